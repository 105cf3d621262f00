"""The Walsh-Hadamard transform, and the operator made of some of its rows."""

import math
from typing import Any, Self

import numpy as np
from autograd.extend import defvjp, primitive
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..images import Size
from ..kernels import buffers, hadamard
from .family import Family
from .orders import check_power_of_two, hadamard_rows, sequency_rows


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
class Hadamard(Family):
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

    name, orders = "hadamard", ("zigzag", "cake-cutting", "sequency", "natural")

    def __init__(self, n: int, rows: ArrayLike) -> None:
        check_power_of_two(n, "the number of pixels")
        self._set_rows(rows, n)

    @classmethod
    def of_rows(cls, size: Size, listing: ArrayLike, **own: Any) -> Self:
        return cls(size[0] * size[1], listing, **own)

    @classmethod
    def ordered_rows(cls, order: str, size: Size) -> np.ndarray:
        return hadamard_rows(order, size)

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return hadamard.subsample(x, self._rows)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return hadamard.superpose(y, self._rows, self.shape[1])

    def sign_changes(self, size: Size) -> tuple[np.ndarray, np.ndarray]:
        i, j = np.divmod(self._rows, size[1])
        return np.argsort(sequency_rows(size[0]))[i], np.argsort(sequency_rows(size[1]))[j]

    def from_table(self, table: np.ndarray, size: Size) -> dict[str, np.ndarray]:
        """Both axes are in sequency order, or both in Sylvester's."""
        return {
            "sequency": table[..., *self.sign_changes(size)],
            "natural": table[..., *np.divmod(self._rows, size[1])],
        }
