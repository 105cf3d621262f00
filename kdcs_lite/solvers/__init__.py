"""Solvers that need no training, for any operator."""

from .inverse import conjugate_gradients, linear_inverse
from .lmmse import lmmse_gain
from .variational import Solution, regularised

__all__ = ["Solution", "conjugate_gradients", "linear_inverse", "lmmse_gain", "regularised"]
