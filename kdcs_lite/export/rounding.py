"""Weights as 8-bit or 16-bit integers, with a scale for each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks, mimo, spc
from ..files.codec import decode, encode
from .functions import check_exportable

BITS = (8, 16, 32)


def integers(weights: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """q and s with weights ≈ s q, where s has one float32 for each run along the last axis."""
    peaks = np.abs(weights).max(axis=-1, keepdims=True)
    scales = np.where(peaks > 1e-30, peaks / (2 ** (bits - 1) - 1), 1).astype(np.float32)
    return np.rint(weights / scales).astype(f"int{bits}"), scales


def exact_bits(array: np.ndarray) -> int | None:
    """The fewest bits whose integers, with a scale for each row, give these weights."""
    for bits in (8, 16) if _is_matrix(array) and np.isfinite(array).all() else ():
        if np.allclose(np.multiply(*integers(array, bits)), array, rtol=4e-7, atol=0):
            return bits
    return None


def stored_transposed(matrix: np.ndarray) -> bool:
    """Whether a matrix is better stored as its transpose: it was rounded or laid out that way."""
    plain, flipped = (exact_bits(m) or 32 for m in (matrix, matrix.T))
    return matrix.flags.fnc if plain == flipped else flipped < plain


def _is_matrix(array: np.ndarray) -> bool:
    """Whether its rows are long enough to be worth a scale each."""
    return np.ndim(array) > 1 and array.shape[-1] > 2


def _rounded(weights: np.ndarray, bits: int) -> np.ndarray:
    return np.multiply(*integers(weights, bits), dtype=np.float32)


def has_weights(model: Any) -> bool:
    """Whether fewer bits change the model. EP's few parameters stay as they are."""
    if isinstance(model, mimo.Model) and isinstance(model.network, mimo.EP):
        return False
    return isinstance(model, spc.Model) or any(map(_is_matrix, model.params.values()))


def rounded(model: Any, bits: int) -> Any:
    """The model that an export with weights of so many bits computes.

    Layers' weights and the camera's matrices are rounded. A square matrix is an inverse or has
    one, which magnifies errors, so it keeps at least 16 bits. EP has no weights to round.

    Parameters
    ----------
    model : spc.Model, mimo.Model, unrolled.Model or Function
    bits : {8, 16, 32}

    Returns
    -------
    spc.Model, mimo.Model, unrolled.Model or Function
        Its weights are floats still, with the values that the integers stand for.
    """
    check_exportable(model)
    checks.one_of(str(bits), [str(choice) for choice in BITS], "number of bits")
    if bits == 32 or not has_weights(model):
        return model
    params = {name: _rounded(p, bits) if _is_matrix(p) else p for name, p in model.params.items()}
    if not isinstance(model, spc.Model):
        return replace(model, params=params)
    tree, arrays = encode(model.sensing)
    for name, array in arrays.items():
        if array.ndim == 2 and array.size > 1024:  # A blur's kernel is left alone.
            arrays[name] = _rounded(array, 16 if array.shape[0] == array.shape[1] else bits)
    return replace(model, params=params, sensing=decode(tree, arrays))
