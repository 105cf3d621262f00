"""Basis pursuit and the Lasso, real or complex, in any basis: which problem, and which solver."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import DivergenceError, InputError, option
from ..kernels import active_set
from ..kernels.threads import blas_within_setting
from ..operators import Basis, Dense, Operator, Product, as_operator
from ..operators.bases import as_basis, as_shape
from ..operators.matrices import RealParts
from . import first_order
from .inverse import MOST_DENSE

SMALL = 1 << 18  # entries of A, up to which the exact method takes milliseconds
FEW_ROWS = 32  # and rows, if A is complex
STEPS_PER_ROW = 4  # first-order steps that take about as long as the exact method would
TIGHT, LOOSE, PATIENCE = 1e-6, 1e-4, 300  # the default tolerances, and the steps between them
ITERATIONS = 20_000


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
    _check_shapes(A.shape, y)
    if n not in (None, A.shape[1]):
        raise InputError(f"the matrix has {A.shape[1]} columns, but the signals have {n} entries")
    return A, y


def _check_shapes(shape: tuple[int, ...], y: np.ndarray) -> None:
    if len(shape) != 2 or 0 in shape or y.shape[1:] != shape[:1] or not len(y):
        raise InputError(
            f"a matrix (m, n) and readings (count, m) are needed, not {shape} and {y.shape}"
        )
    checks.fits_memory(y.itemsize * len(y) * shape[1], "the result", "give fewer readings at once")


def lasso(
    A: Any,
    y: ArrayLike,
    weight: float,
    nonnegative: bool = False,
    *,
    real: bool = False,
    basis: Any = None,
    shape: int | Sequence[int] | None = None,
    tolerance: float | None = None,
    iterations: int = ITERATIONS,
) -> np.ndarray:
    """x = Ψ c, for c = argmin ½‖A Ψ c − y‖² + weight ‖c‖₁. Without a basis, Ψ = I.

    Real arrays and small problems are solved exactly, by an active-set method. The others get a
    first-order method that only multiplies by A and Aᴴ, and stops on the duality gap.

    Parameters
    ----------
    A : array_like, sparse matrix, LinearOperator or Operator (m, n)
        Real or complex.
    y : array_like (count, m) or (m,)
        Real or complex.
    weight : float
    nonnegative : bool
        Search only real c ≥ 0.
    real : bool
        Search only real x, though A or y is complex.
    basis : str, or a matrix or an operator (n, k), optional
        Ψ: "cosine", "wavelet", "fourier" or "hartley", as in `operators.Basis`, or your own, with
        an atom in each column. It need not be square or orthogonal.
    shape : int or sequence of int, optional
        Of one signal, such as an image's (height, width). A acts on it flattened row by row.
    tolerance : float, optional
        The objective is proved to be within this share of the least. By default it is 1e-6, or
        1e-4 for a large problem that needs more than 300 steps.
    iterations : int
        The most first-order steps for one signal.

    Returns
    -------
    ndarray (count, n) or (n,)
        With `shape` in place of n, if it is given.

    Raises
    ------
    DivergenceError
        If a signal does not reach the tolerance.

    Examples
    --------
    >>> lasso(np.eye(2), [3.0, 0.5], weight=1.0)
    array([2., 0.])
    >>> lasso(np.eye(2), [3 + 4j, 0.5j], weight=1.0).round(6)
    array([2.4+3.2j, 0. +0.j ])
    """
    checks.at_least(weight, 0, "the weight")
    checks.whole(iterations, 1, "the number of iterations")
    if tolerance is not None:
        checks.positive(tolerance, "the tolerance")
    A, rows = _matrix_or_operator(A), np.atleast_2d(checks.finite(y, "readings"))
    _check_shapes(A.shape, rows)
    sides = as_shape(A.shape[1] if shape is None else shape)
    if math.prod(sides) != A.shape[1]:
        raise InputError(f"the matrix has {A.shape[1]} columns, but the signals have shape {sides}")
    if (real or nonnegative) and A.dtype.kind == "c":
        A, rows = _real_parts(A), np.hstack([rows.real, rows.imag])
    rows = rows.real if real or nonnegative else rows
    Psi = None if basis is None else _checked_basis(basis, sides, real, nonnegative)
    with blas_within_setting():
        B = A if Psi is None else _times_basis(A, Psi)
        c = _solve(B, rows, float(weight), not nonnegative, tolerance, iterations)
    x = c if Psi is None else Psi.forward(c)
    if isinstance(Psi, Basis) and "c" not in (A.dtype.kind, rows.dtype.kind):
        x = x.real.copy()  # Opposite frequencies have conjugate coefficients.
    return x.reshape(sides if np.ndim(y) == 1 else (-1, *sides))


def basis_pursuit(
    A: Any,
    y: ArrayLike,
    nonnegative: bool = False,
    *,
    real: bool = False,
    basis: Any = None,
    shape: int | Sequence[int] | None = None,
    tolerance: float | None = None,
    iterations: int = ITERATIONS,
) -> np.ndarray:
    """x = Ψ c, for c = argmin ‖c‖₁ subject to A Ψ c = y: the Lasso as its weight falls to zero.

    Where no x gives y, as with noise and more readings than entries, x is a least-squares fit.

    Parameters
    ----------
    A : array_like, sparse matrix, LinearOperator or Operator (m, n)
    y : array_like (count, m) or (m,)
    nonnegative, real, basis, shape, iterations
        As in `lasso`.
    tolerance : float, optional
        As in `lasso`. It also bounds ‖A x − y‖ / ‖y‖.

    Returns
    -------
    ndarray (count, n) or (n,)

    Examples
    --------
    >>> basis_pursuit([[1.0, 2.0]], [4.0]).round(6)
    array([0., 2.])
    >>> basis_pursuit(np.eye(4)[[0, 3]], [5.0, 5.0], basis="cosine").round(6)
    array([5., 5., 5., 5.])
    """
    options: dict[str, Any] = {"tolerance": tolerance, "iterations": iterations}
    return lasso(A, y, 0.0, nonnegative, real=real, basis=basis, shape=shape, **options)


def _matrix_or_operator(A: Any) -> Any:
    """A finite array, a finite sparse array in columns, or an Operator."""
    if hasattr(A, "tocsc"):
        from scipy.sparse import csc_array

        A = csc_array(A)
        checks.finite(A.data, "the matrix's stored entries")
        return A
    if isinstance(A, Dense):
        return A.entries
    return as_operator(A) if hasattr(A, "matvec") else checks.finite(A, "the matrix")


def _real_parts(A: Any) -> Any:
    return np.vstack([A.real, A.imag]) if isinstance(A, np.ndarray) else RealParts(as_operator(A))


def _checked_basis(basis: Any, sides: tuple[int, ...], real: bool, nonnegative: bool) -> Operator:
    Psi = as_basis(basis, sides)
    if Psi.shape[0] != math.prod(sides):
        raise InputError(
            f"the basis has shape {Psi.shape}, but needs a row for each of the signal's "
            f"{math.prod(sides)} entries, and an atom in each column"
        )
    if isinstance(Psi, Basis) and nonnegative:
        raise InputError(
            f"{option('nonnegative')} bounds the coefficients, and {Psi.name} coefficients have "
            "both signs: leave it out"
        )
    if (real or nonnegative) and Psi.dtype.kind == "c" and not isinstance(Psi, Basis):
        raise InputError("a real or non-negative signal needs a real basis, not a complex one")
    return Psi


def _times_basis(A: Any, Psi: Operator) -> Any:
    """A Ψ, which stays an array if A is one."""
    if isinstance(A, np.ndarray):
        return Psi.adjoint(A.conj().astype(np.result_type(A, float))).conj()
    return Product(as_operator(A), Psi)


def _solve(
    A: Any, y: np.ndarray, lam: float, signed: bool, tolerance: float | None, iterations: int
) -> np.ndarray:
    """Rows x (count, n). The exact method takes over where the first-order one is slow."""
    (m, n), dtype = A.shape, np.result_type(A.dtype, y, float)
    y, dense, small = y.astype(dtype), isinstance(A, np.ndarray), m * n <= SMALL
    formable = dense or m * n <= MOST_DENSE
    if isinstance(A, Operator):
        _check_adjoint(A, y[abs(y).max(axis=1).argmax()])
    if (dense or small) if dtype.kind == "f" else (formable and m <= FEW_ROWS):
        return _exactly(A, y, lam, signed)

    tight = tolerance or TIGHT
    loose = tolerance or (TIGHT if small else LOOSE)
    B = A if isinstance(A, Operator) else first_order.Matrix(A.astype(dtype, copy=False))
    most = min(iterations, STEPS_PER_ROW * min(m, n)) if formable else iterations
    x, slow = np.zeros((len(y), n), dtype), []
    for i in np.flatnonzero(y.any(axis=1)):
        level = np.linalg.norm(y[i])
        rounds = first_order.rounds(B, y[i] / level, lam / level, signed, tight, most)
        for found, bound, steps in rounds:
            if bound <= (tight if steps < PATIENCE else loose):
                x[i] = level * found
                break
        else:
            if most == iterations:
                raise DivergenceError(
                    f"sparse recovery did not converge for signal {i}: after {steps} steps the "
                    f"relative duality gap is {bound:.1e}. Raise {option('iterations')}, "
                    f"{option('tolerance')} or the Lasso's weight"
                )
            slow.append(i)
    if slow:
        x[slow] = _exactly(A, y[slow], lam, signed)
    return x


def _check_adjoint(A: Operator, y: np.ndarray) -> None:
    """⟨y, A g⟩ = ⟨Aᴴ y, g⟩ for a multiple g of Aᴴ y. The duality gap proves nothing otherwise."""
    back = checks.finite(A.adjoint(y), "the operator's adjoint")
    g = back * (0.6 + 0.8j if y.dtype.kind == "c" else 1)
    Ag = checks.finite(A.forward(g), "the operator's result")
    if abs(np.vdot(y, Ag) - np.vdot(back, g)) > 1e-4 * np.linalg.norm(y) * np.linalg.norm(Ag):
        raise InputError(
            "the operator's adjoint does not match it: rmatvec must be the conjugate transpose of "
            f"matvec. If it maps real signals to complex readings, give {option('real', True)}"
        )


def _exactly(A: Any, y: np.ndarray, lam: float, signed: bool) -> np.ndarray:
    if isinstance(A, Operator):
        A = A.matrix() if A.shape[0] <= A.shape[1] else A.H.matrix().conj().T
    matrix = A if isinstance(A, np.ndarray) else A.toarray()
    x, converged = active_set.solve(matrix.astype(y.dtype, copy=False), y, lam, signed)
    if not converged.all():
        raise DivergenceError(
            f"sparse recovery did not converge for {np.count_nonzero(~converged)} signal(s): the "
            "matrix is too badly conditioned"
        )
    return x
