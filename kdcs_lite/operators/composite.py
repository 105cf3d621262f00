"""Small matrix-free pieces, and their products."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..recording import as_one_call
from .base import Operator


@register("product", lambda A: {"factors": A.factors}, lambda factors: Product(*factors))
class Product(Operator):
    """A₁ A₂ ⋯ A_k: the last factor acts first.

    Parameters
    ----------
    *factors : Operator
        Each has as many columns as the next has rows.

    Examples
    --------
    >>> Product(Selection(3, [0, 2]), Diagonal([1, 2, 3])).forward([1, 1, 1])
    array([1., 3.])
    """

    def __init__(self, *factors: Operator) -> None:
        shapes = [A.shape for A in factors]
        if any(a[1] != b[0] for a, b in itertools.pairwise(shapes)):
            raise InputError(f"operators of shapes {shapes} cannot be multiplied")
        self.factors, self.shape = factors, (shapes[0][0], shapes[-1][1])
        self.dtype = np.result_type(*(A.dtype for A in factors))
        self.detectors = max(A.detectors for A in factors if A.shape[0] == self.shape[0])

    def _forward(self, x: np.ndarray) -> np.ndarray:
        for A in reversed(self.factors):
            x = A._forward(x)
        return x

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        for A in self.factors:
            y = A._adjoint(y)
        return y


@register("diagonal", lambda A: {"d": A.d})
class Diagonal(Operator):
    """diag(d) for real d.

    Parameters
    ----------
    d : array_like, (n,)
    """

    def __init__(self, d: ArrayLike) -> None:
        self.d = checks.finite_real(d, "the diagonal").flatten()
        self.shape = (len(self.d), len(self.d))

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return x * self.d.astype(x.real.dtype, copy=False)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._forward(y)


@register("selection", lambda A: {"n": A.shape[1], "kept": A.kept})
class Selection(Operator):
    """The rows `kept`, all different, of the n x n identity.

    Parameters
    ----------
    n : int
    kept : array_like, (m,) or (n,)
        Row numbers, or a boolean mask.
    """

    def __init__(self, n: int, kept: ArrayLike) -> None:
        self.kept = np.arange(n)[np.asarray(kept)]
        self.shape = (len(self.kept), n)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        return x.take(self.kept, axis=1)  # Indexing would give Fortran's order.

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        x = np.zeros((len(y), self.shape[1]), y.dtype)
        x[:, self.kept] = y
        return x


@register("shrink-mean", lambda A: {"m": A.shape[0], "c": A.c})
class ShrinkMean(Operator):
    """I − (1 − c) 1 1ᵀ / m, which scales the mean of m values by c.

    Parameters
    ----------
    m : int
    c : float
        0 removes the mean, and 1 leaves it.
    """

    def __init__(self, m: int, c: float) -> None:
        self.c, self.shape = float(c), (m, m)

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return x - (1 - self.c) * x.mean(axis=1, keepdims=True)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._forward(y)
