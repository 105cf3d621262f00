"""What every operator provides: a forward map, its adjoint and a shape. The rest is derived."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, primitive

from .. import checks
from ..errors import InputError
from ..files.codec import register

BLOCK_ENTRIES = 1 << 20


class Gram(NamedTuple):
    """A Aᴴ = U Λ Uᴴ.

    Parameters
    ----------
    U : Operator (m, k) or None
        Orthonormal columns. None stands for I, where A's rows are orthogonal. A row that occurs
        several times then has the eigenvalue of their sum at each place.
    eigenvalues : ndarray, (k,)
        Λ's diagonal, with ∞ in place of 0, so that 1/Λ is the pseudo-inverse.
    rotated : Operator (k, n), optional
        Uᴴ A, where that is quicker than the two in turn.
    """

    U: Operator | None
    eigenvalues: np.ndarray
    rotated: Operator | None = None


class Operator(ABC):
    """A linear map A of shape (m, n), applied to the last axis of a batch.

    `forward` and `adjoint` keep the precision of their input and are differentiable by autograd.
    `scipy.sparse.linalg` accepts an operator wherever it accepts a matrix.

    A subclass sets `shape`, and writes `_forward` and `_adjoint`. Where it knows a quicker way, it
    also writes `keep` and `gram`.

    Attributes
    ----------
    shape : tuple of int, (m, n)
    dtype : dtype
        float64, or complex128 if A has complex entries.
    thread_safe : bool
        Whether several threads may apply it at once.
    detectors : int
        How many take readings at the same time. Each one's readings stand together.

    Examples
    --------
    >>> class Difference(Operator):
    ...     shape = (2, 3)
    ...
    ...     def _forward(self, x):
    ...         return x[:, 1:] - x[:, :-1]
    ...
    ...     def _adjoint(self, y):
    ...         return -np.diff(y, prepend=0, append=0)
    >>> Difference().forward([1, 4, 9])
    array([3., 5.])
    >>> adjoint_error(Difference(), np.random.default_rng(0)) < 1e-12
    True
    """

    shape: tuple[int, int]
    dtype: np.dtype = np.dtype(np.float64)
    thread_safe: bool = False
    detectors: int = 1

    @abstractmethod
    def _forward(self, x: np.ndarray) -> np.ndarray:
        """Rows A x (batch, m) for floating-point x (batch, n)."""

    @abstractmethod
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        """Rows Aᴴ y (batch, n) for floating-point y (batch, m)."""

    def forward(self, x: Any) -> Any:
        """A x, for each vector of a batch.

        Parameters
        ----------
        x : array_like, (..., n)

        Returns
        -------
        ndarray, (..., m)
        """
        return _apply(x, self, False)

    def adjoint(self, y: Any) -> Any:
        """Aᴴ y, for each vector of a batch.

        Parameters
        ----------
        y : array_like, (..., m)

        Returns
        -------
        ndarray, (..., n)
        """
        return _apply(y, self, True)

    # SciPy's names, which put vectors in columns.
    def matvec(self, x: np.ndarray) -> np.ndarray:
        """A x (m[, count]) for x (n[, count]). It is also `A @ x`."""
        return self.forward(np.transpose(x)).T

    def rmatvec(self, y: np.ndarray) -> np.ndarray:
        """Aᴴ y (n[, count]) for y (m[, count])."""
        return self.adjoint(np.transpose(y)).T

    matmat = __matmul__ = matvec
    rmatmat = rmatvec

    @property
    def H(self) -> Operator:
        """The adjoint, as an operator."""
        return Adjoint(self)

    def __rmul__(self, factor: complex) -> Operator:
        return Scaled(self, factor)

    __mul__ = __rmul__
    __array_ufunc__ = None  # makes NumPy's scalars defer to __rmul__

    def matrix(self) -> np.ndarray:
        """The dense matrix, in double precision.

        Returns
        -------
        ndarray, (m, n)
        """
        m, n = self.shape
        checks.fits_memory(16 * m * n, f"a dense {m} x {n} matrix", "keep it matrix-free")
        return np.concatenate(list(self.row_blocks()))

    def keep(self, kept: np.ndarray) -> Operator:
        """A[kept], as the same kind of operator where that is possible.

        Parameters
        ----------
        kept : ndarray, (k,) or (m,)
            Distinct row numbers, or a boolean mask that is true k times.

        Returns
        -------
        Operator, (k, n)
        """
        from .composite import Product, Selection

        return Product(Selection(self.shape[0], kept), self)

    def gram(self) -> Gram | None:
        """The eigenvectors and eigenvalues of A Aᴴ, where A's structure gives them.

        Returns
        -------
        Gram or None
        """
        return None

    def covers_every_pixel(self) -> bool:
        """Whether each row's + and − exposures together take in all the light, as for ±1."""
        blocks = (abs(block) for block in self.row_blocks())
        first = next(blocks)
        return all(np.allclose(block, first[0, 0]) for block in itertools.chain([first], blocks))

    def is_broad(self) -> bool:
        """Whether each row is known to see much of the scene, so that none can land on a star."""
        return False

    def displayed(self) -> tuple[int, Iterator[np.ndarray]]:
        """How many patterns a device shows in turn, and those (rows, n), a few at a time."""
        return self.shape[0], self.row_blocks()

    def stored_form(self) -> Operator:
        """What a file holds of an operator that is the user's own code: its dense matrix."""
        from .matrices import Dense

        return Dense(self.matrix())

    def digested_form(self) -> tuple[np.ndarray, np.ndarray]:
        """What tells such an operator from others: A x and Aᴴ y for fixed random x and y."""
        y, x = (np.random.default_rng(0).normal(size=size) for size in self.shape)
        return self.forward(x), self.adjoint(y)

    def _row_block(self, start: int, stop: int) -> np.ndarray:
        count = min(stop, self.shape[0]) - start
        return self.adjoint(np.eye(count, self.shape[0], start)).conj()

    def row_blocks(self) -> Iterator[np.ndarray]:
        """The dense matrix in double precision, a few rows at a time.

        Yields
        ------
        ndarray, (rows, n)
        """
        step = max(1, BLOCK_ENTRIES // max(self.shape))
        return (self._row_block(start, start + step) for start in range(0, self.shape[0], step))

    @cached_property
    def norm(self) -> float:
        """The spectral norm ‖A‖₂, by Lanczos iteration."""
        from scipy.sparse.linalg import svds

        start = np.random.default_rng(0).normal(size=min(self.shape))
        if min(self.shape) < 8:
            return float(np.linalg.norm(self.matrix(), 2))
        tall = self if self.shape[0] >= self.shape[1] else self.H
        if not tall.adjoint(tall.forward(start)).any():  # Lanczos cannot start from that.
            return 0.0
        return float(svds(self, 1, v0=start, tol=1e-4, return_singular_vectors=False)[0])


@primitive
def _apply(values: Any, operator: Operator, adjoint: bool) -> np.ndarray:
    array = checks.floating(values)
    size_out, size_in = operator.shape[::-1] if adjoint else operator.shape
    if array.shape[-1:] != (size_in,):
        raise InputError(f"the operator needs a last axis of {size_in}, not shape {array.shape}")
    rows = (operator._adjoint if adjoint else operator._forward)(array.reshape(-1, size_in))
    return rows.reshape(*array.shape[:-1], size_out)


def _apply_vjp(_: Any, values: Any, operator: Operator, adjoint: bool) -> Any:
    def vjp(g: Any) -> Any:
        if not (anp.iscomplexobj(g) or operator.dtype.kind == "c"):
            return _apply(g, operator, not adjoint)
        # Autograd's convention is the plain transpose: Aᵀ g = conj(Aᴴ conj(g)).
        back = anp.conj(_apply(anp.conj(g), operator, not adjoint))
        return back if anp.iscomplexobj(values) else anp.real(back)

    return vjp


defvjp(_apply, _apply_vjp)


@register("adjoint", lambda A: {"operator": A.operator})
class Adjoint(Operator):
    """Aᴴ, as `A.H` gives it.

    Parameters
    ----------
    operator : Operator, (m, n)
        The result has shape (n, m).
    """

    def __init__(self, operator: Operator) -> None:
        self.operator, self.dtype = operator, operator.dtype
        self.shape = (operator.shape[1], operator.shape[0])

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self.operator._adjoint(x)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self.operator._forward(y)


@register("scaled", lambda A: {"operator": A.operator, "factor": A.factor})
class Scaled(Operator):
    """c A, as `c * A` gives it.

    Parameters
    ----------
    operator : Operator, (m, n)
    factor : float or complex
    """

    def __init__(self, operator: Operator, factor: complex) -> None:
        self.operator, self.shape, self.detectors = operator, operator.shape, operator.detectors
        self.factor = np.asarray(factor).item()  # A Python number never widens float32.
        self.dtype = np.result_type(operator.dtype, self.factor)

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self.factor * self.operator._forward(x)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self.operator._adjoint(self.factor.conjugate() * y)

    def keep(self, kept: np.ndarray) -> Operator:
        return Scaled(self.operator.keep(kept), self.factor)

    def gram(self) -> Gram | None:
        gram = self.operator.gram() if self.factor else None
        return gram and Gram(gram.U, abs(self.factor) ** 2 * gram.eigenvalues)


def are_equal(A: Operator, B: Operator) -> bool:
    """Whether two operators agree on a random vector, to single precision.

    Parameters
    ----------
    A, B : Operator

    Returns
    -------
    bool
    """
    if A.shape != B.shape:
        return False
    probe = np.random.default_rng(0).normal(size=A.shape[1])
    ours, theirs = A.forward(probe), B.forward(probe)
    return bool(np.linalg.norm(ours - theirs) <= 1e-5 * np.linalg.norm(ours))


def adjoint_error(operator: Operator, rng: np.random.Generator) -> float:
    """|⟨A x, y⟩ − ⟨x, Aᴴ y⟩| / (‖A x‖ ‖y‖) for random complex x and y: near 1e-16 if right.

    Parameters
    ----------
    operator : Operator
    rng : Generator
        Draws x and y.

    Returns
    -------
    float
    """
    y, x = (rng.normal(size=size) + 1j * rng.normal(size=size) for size in operator.shape)
    Ax = operator.forward(x)
    gap = abs(np.vdot(Ax, y) - np.vdot(x, operator.adjoint(y)))
    return float(gap / (np.linalg.norm(Ax) * np.linalg.norm(y) or 1))
