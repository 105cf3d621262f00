"""Solvers that need no training, for any operator."""

from .inverse import conjugate_gradients, linear_inverse
from .lmmse import lmmse_gain
from .sparse import basis_pursuit, lasso
from .variational import Solution, regularised

__all__ = [
    "Solution",
    "basis_pursuit",
    "conjugate_gradients",
    "lasso",
    "linear_inverse",
    "lmmse_gain",
    "regularised",
]
