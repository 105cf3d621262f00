"""Single passes over small arrays, where NumPy would take several, or a call for each row.

The arrays of one call have one shape, and the result has the first one's type.
"""

from collections.abc import Sequence

import numpy as np

from ..errors import InputError
from . import buffers
from .compiler import brief_kernel
from .copies import copy
from .vector import address


@brief_kernel
def _combine(out: np.ndarray, alpha: float, a: np.ndarray, beta: float, b: np.ndarray) -> None:
    alpha, beta = out.dtype.type(alpha), out.dtype.type(beta)
    for i in range(len(out)):
        out[i] = alpha * a[i] + beta * b[i]


@brief_kernel
def _ramp(y: np.ndarray, s: np.ndarray, slope: float) -> None:
    slope, one = y.dtype.type(slope), y.dtype.type(1)
    for i in range(len(y)):
        value = slope * s[i]
        y[i] = one if value > one else -one if value < -one else value


@brief_kernel
def _ramp_reverse(ds: np.ndarray, y: np.ndarray, g: np.ndarray, slope: float) -> float:
    slope, zero = y.dtype.type(slope), y.dtype.type(0)
    total = zero
    for i in range(len(y)):
        inside = g[i] if abs(y[i]) < 1 else zero
        ds[i] = slope * inside
        total += inside * y[i]
    return total


@brief_kernel
def _place(target: np.ndarray, at: int, source: np.ndarray, start: int, width: int) -> None:
    rows, t_row, s_row = len(source), target.shape[1], source.shape[1]
    copy(address(target) + at, t_row, address(source) + start, s_row, rows, width)


def _flat(array: np.ndarray, like: np.ndarray) -> np.ndarray:
    if array.shape != like.shape:
        raise InputError(f"the shapes {like.shape} and {array.shape} must be equal")
    return buffers.native(array, like.dtype).ravel()


def combine(alpha: float, a: np.ndarray, beta: float, b: np.ndarray) -> np.ndarray:
    """α a + β b."""
    out = np.empty(a.shape, a.dtype)
    _combine(out.ravel(), float(alpha), _flat(a, out), float(beta), _flat(b, out))
    return out


def ramp(s: np.ndarray, slope: float) -> np.ndarray:
    """y = clip(slope · s, −1, 1)."""
    y = np.empty(s.shape, s.dtype)
    _ramp(y.ravel(), _flat(s, y), float(slope))
    return y


def ramp_reverse(y: np.ndarray, g: np.ndarray, slope: float) -> tuple[np.ndarray, float]:
    """slope · g, and Σ g y, both over the entries that are not clipped."""
    ds = np.empty(y.shape, y.dtype)
    return ds, _ramp_reverse(ds.ravel(), _flat(y, ds), _flat(g, ds), float(slope))


def place(target: np.ndarray, at: int, source: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Copy source[:, start:stop] into a fresh real matrix, from column `at` on, and return that."""
    (rows, columns), width = target.shape, stop - start
    if not (
        source.ndim == 2
        and len(source) == rows
        and 0 <= start <= stop <= source.shape[1]
        and 0 <= at <= columns - width
    ):
        raise InputError(f"columns {start} to {stop} of {source.shape} do not fit {target.shape}")
    _place(target, at, buffers.native(source, target.dtype), start, width)
    return target


def cut(source: np.ndarray, start: int, stop: int) -> np.ndarray:
    """A copy of source[:, start:stop]."""
    return place(
        np.empty((len(source), max(stop - start, 0)), source.dtype), 0, source, start, stop
    )


def side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Real matrices of one height, joined in the highest of their precisions."""
    width = sum(part.shape[1] for part in parts)
    at, whole = 0, np.empty((len(parts[0]), width), np.result_type(*parts))
    for part in parts:
        place(whole, at, part, 0, part.shape[1])
        at += part.shape[1]
    return whole
