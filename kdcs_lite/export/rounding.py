"""Weights as 8-bit or 16-bit integers, with a scale for each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks, mimo, spc
from ..operators.storage import describe, rebuild

BITS = (8, 16, 32)


def integers(weights: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """q and s with weights ≈ s q, where s has one float32 for each run along the last axis."""
    peaks = np.abs(weights).max(axis=-1, keepdims=True)
    scales = np.where(peaks > 1e-30, peaks / (2 ** (bits - 1) - 1), 1).astype(np.float32)
    return np.rint(weights / scales).astype(f"int{bits}"), scales


def _rounded(weights: np.ndarray, bits: int) -> np.ndarray:
    return np.multiply(*integers(weights, bits), dtype=np.float32)


def rounded(model: Any, bits: int) -> Any:
    """The model that the C code with weights of so many bits computes.

    Layers' weights and the camera's matrices are rounded. A square matrix is an inverse or has
    one, which magnifies errors, so it keeps at least 16 bits.
    """
    checks.one_of(str(bits), [str(choice) for choice in BITS], "number of bits")
    if bits == 32 or (isinstance(model, mimo.Model) and isinstance(model.network, mimo.EP)):
        return model
    params = {name: _rounded(p, bits) if p.ndim > 1 else p for name, p in model.params.items()}
    if not isinstance(model, spc.Model):
        return replace(model, params=params)
    arrays: dict[str, np.ndarray] = {}
    parts = {name: describe(part, arrays) for name, part in vars(model.sensing).items()}
    for name, array in arrays.items():
        if array.ndim == 2 and array.size > 1024:  # A blur's kernel is left alone.
            arrays[name] = _rounded(array, 16 if array.shape[0] == array.shape[1] else bits)
    sensing = replace(model.sensing, **{k: rebuild(part, arrays) for k, part in parts.items()})
    return replace(model, params=params, sensing=sensing)
