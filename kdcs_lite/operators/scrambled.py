"""Scrambled Hadamard patterns, which look like noise and still have a fast transform."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..images import Size
from ..kernels import hadamard
from .composite import Selection
from .family import Family
from .orders import check_power_of_two


@register("scrambled", lambda A: {"n": A.shape[1], "rows": A.rows, "permutation": A.permutation})
class Scrambled(Family):
    """H[rows][:, permutation], for the n x n Sylvester matrix H of ±1.

    Parameters
    ----------
    n : int
        A power of two.
    rows : array_like, (m,)
        Natural-order row numbers from 0. They may repeat.
    permutation : array_like, (n,), optional
        Each of 0 to n − 1 once. By default, `numpy.random.RandomState(0).permutation(n)`, which is
        the same in every version of NumPy.

    Examples
    --------
    >>> Scrambled(4, [1], [0, 2, 1, 3]).matrix()
    array([[ 1.,  1., -1., -1.]])
    """

    name, orders = "scrambled", ("random", "natural")

    def __init__(self, n: int, rows: ArrayLike, permutation: ArrayLike | None = None) -> None:
        check_power_of_two(n, "the number of pixels")
        self._set_rows(rows, n)
        if permutation is None:
            permutation = np.random.RandomState(0).permutation(n)
        columns = checks.finite_real(permutation, "the permutation").ravel()
        if not np.array_equal(np.sort(columns), np.arange(n)):
            raise InputError(
                f"the permutation must hold each of 0 to {n - 1} once, counted from 0; it has "
                f"{len(columns)} values, up to {columns.max(initial=0):g}"
            )
        self.permutation = columns.astype(np.intp)
        self._to_pixels = Selection(n, self.permutation)
        self._to_columns = Selection(n, np.argsort(self.permutation))

    @classmethod
    def of_rows(cls, size: Size, listing: ArrayLike, **own: Any) -> Self:
        return cls(size[0] * size[1], listing, **own)

    @classmethod
    def ordered_rows(cls, order: str, size: Size) -> np.ndarray:
        """Row 0, which alone reads the mean, then `1 + RandomState(1).permutation(n − 1)`."""
        n = size[0] * size[1]
        if order == "natural":
            return np.arange(n)
        return np.r_[0, 1 + np.random.RandomState(1).permutation(n - 1)]

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return hadamard.subsample(self._to_columns._forward(x), self._rows)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._to_pixels._forward(hadamard.superpose(y, self._rows, self.shape[1]))
