"""Operators from a dense matrix, a sparse one or a SciPy LinearOperator."""

import threading
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..kernels import dense
from ..kernels.threads import blas_within_setting
from ..recording import as_one_call
from .base import Gram, Operator

MOST_FACTORED = 2048  # the largest Gram matrix that is diagonalised
_NEGLIGIBLE = 1e-12  # eigenvalues of the Gram matrix below this share of the largest count as 0
_one_at_a_time = threading.RLock()  # A user's own code may not be safe in threads.


@register("dense", lambda A: {"matrix": A.entries})
class Dense(Operator):
    """A real or complex matrix. It keeps its own copy.

    Parameters
    ----------
    matrix : array_like, (m, n)

    Examples
    --------
    >>> A = Dense([[1, 2, 3], [0, 1, 0]])
    >>> A.forward([1, 1, 1]), A.adjoint([1, 1])
    (array([6., 1.]), array([1., 3., 3.]))
    """

    thread_safe = True

    def __init__(self, matrix: ArrayLike) -> None:
        self.entries = np.array(checks.finite(matrix, "the matrix"))
        if self.entries.ndim != 2 or not self.entries.size:
            raise InputError(f"a matrix needs two axes, neither empty, not {self.entries.shape}")
        self.shape = (self.entries.shape[0], self.entries.shape[1])
        self.dtype = np.result_type(self.entries, np.float64)
        self._packed: dict[tuple[bool, np.dtype], dense.Packed] = {}

    def _times(self, x: np.ndarray, adjoint: bool) -> np.ndarray:
        if self.dtype.kind == "c":
            right = self.entries.conj() if adjoint else self.entries.T
            with blas_within_setting():
                return x @ right.astype(np.result_type(x, np.complex64), copy=False)
        if x.dtype.kind == "c":
            return self._times(x.real, adjoint) + 1j * self._times(x.imag, adjoint)
        key = (adjoint, x.dtype)
        if key not in self._packed:
            self._packed[key] = dense.pack(self.entries if adjoint else self.entries.T, x.dtype)
        return dense.multiply(x, self._packed[key])

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self._times(x, False)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._times(y, True)

    def __rmul__(self, factor: complex) -> Operator:
        return Dense(np.asarray(factor).item() * self.entries)

    def _row_block(self, start: int, stop: int) -> np.ndarray:
        return self.entries[start:stop].astype(self.dtype)

    def keep(self, kept: np.ndarray) -> Operator:
        return Dense(self.entries[kept])

    @cached_property
    def factors(self) -> Gram:
        """`dense_gram`, kept so that each further acquisition is quick."""
        return dense_gram(self.matrix())

    def is_broad(self) -> bool:
        return bool(np.mean(self.entries != 0) > 0.25)


def dense_gram(matrix: np.ndarray) -> Gram:
    """The eigenvectors (m, min(m, n)) and eigenvalues of M Mᴴ, for a matrix M (m, n)."""
    if matrix.shape[0] <= matrix.shape[1]:
        eigenvalues, U = np.linalg.eigh(matrix @ matrix.conj().T)
    else:
        U, singular, _ = np.linalg.svd(matrix, full_matrices=False)
        eigenvalues = singular**2
    seen = eigenvalues > _NEGLIGIBLE * eigenvalues.max()
    return Gram(Dense(U), np.where(seen, eigenvalues, np.inf))


class External(Operator):
    """A SciPy LinearOperator, or anything else that `aslinearoperator` accepts.

    Parameters
    ----------
    operator : LinearOperator or sparse matrix, (m, n)
        It needs an adjoint, `rmatvec`.
    """

    def __init__(self, operator: Any) -> None:
        from scipy.sparse.linalg import aslinearoperator

        self.operator = aslinearoperator(operator)
        self.shape = (int(self.operator.shape[0]), int(self.operator.shape[1]))
        self.dtype = np.result_type(self.operator.dtype, np.float64)
        try:
            self.operator.rmatvec(np.zeros(self.shape[0]))
        except NotImplementedError:
            raise InputError("the LinearOperator has no adjoint: give it an rmatvec") from None

    def _through(self, method: Any, x: np.ndarray, size: int) -> np.ndarray:
        if self.dtype.kind == "f" and x.dtype.kind == "c":
            return self._through(method, x.real, size) + 1j * self._through(method, x.imag, size)
        dtype = np.result_type(x, np.complex64) if self.dtype.kind == "c" else x.dtype
        with _one_at_a_time:
            return np.array([method(row) for row in x], dtype).reshape(len(x), size)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self._through(self.operator.matvec, x, self.shape[0])

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._through(self.operator.rmatvec, y, self.shape[1])


class RealParts(Operator):
    """Re A above Im A: what a complex operator does to real signals, as a real operator.

    Parameters
    ----------
    operator : Operator, (m, n)
        The result has shape (2m, n).
    """

    def __init__(self, operator: Operator) -> None:
        self.operator, self.shape = operator, (2 * operator.shape[0], operator.shape[1])

    def _forward(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.kind == "c":
            return self._forward(x.real) + 1j * self._forward(x.imag)
        y = self.operator._forward(x)
        return np.hstack([y.real, y.imag])

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind == "c":
            return self._adjoint(y.real) + 1j * self._adjoint(y.imag)
        m = self.operator.shape[0]
        return self.operator._adjoint(y[:, :m] + 1j * y[:, m:]).real.copy()


def as_operator(A: Any) -> Operator:
    """An Operator from an Operator, an array, a sparse matrix or a SciPy LinearOperator.

    Parameters
    ----------
    A : Operator, array_like, sparse matrix or LinearOperator, (m, n)

    Returns
    -------
    Operator, (m, n)

    Examples
    --------
    >>> from scipy import sparse
    >>> as_operator(sparse.eye(2, 3)).forward([5, 6, 7])
    array([5., 6.])
    """
    if isinstance(A, Operator):
        return A
    return External(A) if hasattr(A, "matvec") or hasattr(A, "tocsr") else Dense(A)


def keep_rows(A: Operator, kept: np.ndarray) -> Operator:
    """A[kept], as the same kind of operator where that is possible.

    Parameters
    ----------
    A : Operator, (m, n)
    kept : ndarray, (k,) or (m,)
        Distinct row numbers, or a boolean mask that is true k times.

    Returns
    -------
    Operator, (k, n)
    """
    return A.keep(kept)


def gaussian_matrix(m: int, n: int, rng: np.random.Generator) -> Dense:
    """Independent N(0, 1/m) entries, so that columns have unit norm on average.

    Parameters
    ----------
    m, n : int
    rng : Generator

    Returns
    -------
    Dense, (m, n)
    """
    return Dense(rng.normal(size=(m, n)) / np.sqrt(m))
