"""The Walsh-Hadamard transform, and the operator made of some of its rows."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..kernels import buffers, hadamard
from .base import Gram, Operator
from .orders import check_power_of_two, sequency_rows


@primitive
def fwht(
    x: ArrayLike, *, order: str = "natural", scale: str = "none", out: np.ndarray | None = None
) -> np.ndarray:
    """H x along the last axis, whose length n is a power of two. Differentiable.

    Parameters
    ----------
    x : array_like, (..., n)
        Floats and complex numbers keep their precision; integers become float64.
    order : {"natural", "sequency"}
        Sylvester's, or that in which row k has k sign changes.
    scale : {"none", "ortho", "mean"}
        "ortho" divides by √n. "mean" divides by n, which inverts "none".
    out : ndarray, optional
        A C-ordered array of the result's shape and type to write into. It may be x.

    Returns
    -------
    ndarray, (..., n)

    Examples
    --------
    >>> fwht([1, 2, 3, 4])
    array([10., -2., -4.,  0.])
    >>> fwht(_, scale="mean")
    array([1., 2., 3., 4.])
    """
    checks.one_of(order, ("natural", "sequency"), "order")
    checks.one_of(scale, ("none", "ortho", "mean"), "scale")
    values = checks.floating(x)
    n = values.shape[-1] if values.ndim else 0
    check_power_of_two(n, "the length of the last axis")
    values = buffers.native(values, values.dtype)
    if out is None:
        out = buffers.aligned(values.shape, values.dtype)
    elif out.shape != values.shape or out.dtype != values.dtype or not out.flags.carray:
        raise InputError(f"out must be a writable C-ordered {values.dtype} array of {values.shape}")
    elif out is not values and np.may_share_memory(out, values):
        values = values.copy()
    hadamard.transform(out.reshape(-1, n), values.reshape(-1, n))
    if order == "sequency":
        out[...] = out[..., sequency_rows(n)]
    if scale != "none":
        out *= 1 / (n if scale == "mean" else math.sqrt(n))
    return out


def _fwht_vjp(_: Any, x: Any, *, out: None = None, **options: str) -> Any:
    return lambda g: fwht(g, **options)  # H is symmetric in both orders.


defvjp(fwht, _fwht_vjp)


@register("hadamard", lambda A: {"n": A.shape[1], "rows": A.rows})
class Hadamard(Operator):
    """The given natural-order rows of the n x n Sylvester matrix of ±1, never formed.

    Parameters
    ----------
    n : int
        A power of two.
    rows : array_like, (m,)
        Row numbers from 0, as `hadamard_rows` gives them. They may repeat.

    Examples
    --------
    >>> Hadamard(4, [0, 3]).matrix()
    array([[ 1.,  1.,  1.,  1.],
           [ 1., -1., -1.,  1.]])
    """

    thread_safe = True

    def __init__(self, n: int, rows: ArrayLike) -> None:
        check_power_of_two(n, "the number of pixels")
        numbers = np.atleast_1d(checks.finite_real(rows, "rows").squeeze())
        if numbers.ndim != 1 or not numbers.size or (numbers % 1).any():
            raise InputError(f"rows must be one list of whole numbers, not shape {numbers.shape}")
        if numbers.min() < 0 or numbers.max() >= n:
            raise InputError(
                f"rows run from {numbers.min():.0f} to {numbers.max():.0f}, but {n} pixels have "
                f"rows 0 to {n - 1}: check the size, and that rows are counted from 0"
            )
        self._rows = numbers.astype(np.intp)
        self.shape = (len(numbers), int(n))

    @property
    def rows(self) -> np.ndarray:
        """The row numbers (m,)."""
        return self._rows.copy()  # The kernels trust the checked original.

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return hadamard.subsample(x, self._rows)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return hadamard.superpose(y, self._rows, self.shape[1])

    def keep(self, kept: np.ndarray) -> Operator:
        return Hadamard(self.shape[1], self._rows[kept])

    def gram(self) -> Gram:
        return Gram(None, self.shape[1] * np.bincount(self._rows)[self._rows].astype(np.float64))

    @cached_property
    def norm(self) -> float:
        """‖A‖₂ = √(n k), where the most repeated row occurs k times."""
        return math.sqrt(self.shape[1] * np.bincount(self._rows).max())
