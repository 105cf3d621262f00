"""Basis pursuit and the Lasso, solved exactly for a batch of readings."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import DivergenceError, InputError
from ..kernels import active_set
from ..operators import Operator


def linear_system(
    A: Any, y: ArrayLike, n: int | None = None, noise_var: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """A finite real matrix (m, n), from an array or an operator, and readings (count, m).

    Parameters
    ----------
    A : array_like or Operator (m, n)
        Real.
    y : array_like (count, m) or (m,)
    n : int, optional
        The number of columns that A must have.
    noise_var : float
        Only checked.

    Returns
    -------
    ndarray (m, n), ndarray (count, m)
    """
    checks.at_least(noise_var, 0, "the noise variance")
    A = checks.finite_real(A.matrix() if isinstance(A, Operator) else A, "the matrix")
    y = np.atleast_2d(checks.finite_real(y, "readings"))
    if A.ndim != 2 or not A.size or y.shape[1:] != A.shape[:1] or not len(y):
        raise InputError(
            f"a matrix (m, n) and readings (count, m) are needed, not {A.shape} and {y.shape}"
        )
    if n not in (None, A.shape[1]):
        raise InputError(f"the matrix has {A.shape[1]} columns, but the signals have {n} entries")
    checks.fits_memory(8 * len(y) * A.shape[1], "the result", "give fewer readings at once")
    return A, y


def lasso(A: Any, y: ArrayLike, weight: float, nonnegative: bool = False) -> np.ndarray:
    """argmin ½‖A x − y‖² + weight ‖x‖₁, over x ≥ 0 if asked.

    Parameters
    ----------
    A : array_like or Operator (m, n)
        Real.
    y : array_like (count, m) or (m,)
    weight : float
    nonnegative : bool

    Returns
    -------
    ndarray (count, n) or (n,)

    Examples
    --------
    >>> lasso(np.eye(2), [3.0, 0.5], weight=1.0)
    array([2., 0.])
    """
    checks.at_least(weight, 0, "the weight")
    matrix, rows = (array.astype(np.float64, copy=False) for array in linear_system(A, y))
    x, converged = active_set.solve(matrix, rows, float(weight), not nonnegative)
    if not converged.all():
        raise DivergenceError(
            f"sparse recovery did not converge for signal {converged.argmin()}: the matrix is too "
            "badly conditioned"
        )
    return x[0] if np.ndim(y) == 1 else x


def basis_pursuit(A: Any, y: ArrayLike, nonnegative: bool = False) -> np.ndarray:
    """argmin ‖x‖₁ subject to A x = y, and to x ≥ 0 if asked: the Lasso as its weight falls to zero.

    Where no x gives y, as with noise and more readings than entries, x is a least-squares fit.

    Parameters
    ----------
    A : array_like or Operator (m, n)
        Real.
    y : array_like (count, m) or (m,)
    nonnegative : bool

    Returns
    -------
    ndarray (count, n) or (n,)

    Examples
    --------
    >>> basis_pursuit([[1.0, 2.0]], [4.0]).round(6)
    array([0., 2.])
    """
    return lasso(A, y, 0.0, nonnegative)
