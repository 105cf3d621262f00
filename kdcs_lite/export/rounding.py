"""Weights as 8-bit or 16-bit integers, with a scale for each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks, mimo, spc, unrolled
from ..errors import InputError
from ..files.codec import decode, encode

BITS = (8, 16, 32)


def integers(weights: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """q and s with weights ≈ s q, where s has one float32 for each run along the last axis."""
    peaks = np.abs(weights).max(axis=-1, keepdims=True)
    scales = np.where(peaks > 1e-30, peaks / (2 ** (bits - 1) - 1), 1).astype(np.float32)
    return np.rint(weights / scales).astype(f"int{bits}"), scales


def _rounded(weights: np.ndarray, bits: int) -> np.ndarray:
    return np.multiply(*integers(weights, bits), dtype=np.float32)


def check_exportable(model: object) -> None:
    """Refuse anything but a trained network."""
    if not isinstance(model, spc.Model | mimo.Model | unrolled.Model):
        kind = type(model)
        raise InputError(
            "only a camera model (spc.Model), a trained detector (mimo.Model) or your own network "
            f"(unrolled.Model) can be exported, not a {kind.__module__}.{kind.__name__}"
        )
    if isinstance(model, mimo.Model) and model.calibration:
        raise InputError("an export cannot apply the radio's calibration that this model holds")


def has_weights(model: Any) -> bool:
    """Whether fewer bits change the model. EP's few parameters stay in double precision."""
    return not (isinstance(model, mimo.Model) and isinstance(model.network, mimo.EP))


def rounded(model: Any, bits: int) -> Any:
    """The model that the C code with weights of so many bits computes.

    Layers' weights and the camera's matrices are rounded. A square matrix is an inverse or has
    one, which magnifies errors, so it keeps at least 16 bits. EP has no weights to round.

    Parameters
    ----------
    model : spc.Model, mimo.Model or unrolled.Model
    bits : {8, 16, 32}

    Returns
    -------
    spc.Model, mimo.Model or unrolled.Model
        Its weights are floats still, with the values that the integers stand for.
    """
    check_exportable(model)
    checks.one_of(str(bits), [str(choice) for choice in BITS], "number of bits")
    if bits == 32 or not has_weights(model):
        return model
    params = {name: _rounded(p, bits) if p.ndim > 1 else p for name, p in model.params.items()}
    if not isinstance(model, spc.Model):
        return replace(model, params=params)
    tree, arrays = encode(model.sensing)
    for name, array in arrays.items():
        if array.ndim == 2 and array.size > 1024:  # A blur's kernel is left alone.
            arrays[name] = _rounded(array, 16 if array.shape[0] == array.shape[1] else bits)
    return replace(model, params=params, sensing=decode(tree, arrays))
