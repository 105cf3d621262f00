"""The damped least-squares inverse, by the quickest exact route that an operator allows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .. import checks
from ..errors import DivergenceError
from ..kernels.threads import blas_threads
from ..operators import Dense, Operator, Product, as_operator
from ..operators.base import Gram
from ..operators.matrices import MOST_FACTORED, dense_gram

MOST_DENSE = 1 << 23  # the most entries for which a matrix-free operator is formed


def is_small(A: Operator) -> bool:
    """Whether A's dense matrix and its factors are cheap."""
    return min(A.shape) <= MOST_FACTORED and (
        isinstance(A, Dense) or A.shape[0] * A.shape[1] <= MOST_DENSE
    )


def conjugate_gradients(
    M: Callable[[np.ndarray], np.ndarray],
    b: np.ndarray,
    start: np.ndarray | None = None,
    tolerance: float = 1e-8,
    iterations: int = 1000,
) -> np.ndarray:
    """Solve M x = b for each row of b, for Hermitian M ≥ 0. Each row stops by itself.

    Parameters
    ----------
    M : callable
        Applies M to each row of an array (..., n).
    b : ndarray (..., n)
    start : ndarray (..., n), optional
        The first x; by default 0.
    tolerance : float
        A row stops once ‖b − M x‖ is this share of ‖b‖.
    iterations : int
        The most steps.

    Returns
    -------
    ndarray (..., n)
    """

    def dot(u: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.vecdot(u, v).real[..., None]

    x, r = (np.zeros_like(b), b) if start is None else (start, b - M(start))
    p, rr, goal = r, dot(r, r), tolerance**2 * dot(b, b)
    for iteration in range(iterations):
        if not np.isfinite(rr).all():
            raise DivergenceError(f"conjugate gradients diverged at iteration {iteration}")
        active = rr > goal
        if not active.any():
            break
        Mp = M(p)
        curvature = dot(p, Mp)
        alpha = np.divide(rr, curvature, out=np.zeros_like(rr), where=active & (curvature > 0))
        x, r = x + alpha * p, r - alpha * Mp
        previous, rr = rr, dot(r, r)
        p = r + np.divide(rr, previous, out=np.zeros_like(rr), where=active) * p
    return x


class DampedInverse:
    """r ↦ argmin_x ‖A x − r‖² + λ ‖x‖² = Aᴴ (A Aᴴ + λ I)⁻¹ r; the pseudo-inverse at λ = 0."""

    @blas_threads(1)
    def __init__(self, A: Operator) -> None:
        gram = A.gram()
        if gram is None and is_small(A):
            gram = A.factors if isinstance(A, Dense) else dense_gram(A.matrix())
        self.A, self.exact = A, gram is not None
        self.U, self.eigenvalues, rotated = gram or Gram(None, np.empty(0))
        self.B = rotated or (A if self.U is None else Product(self.U.H, A))  # Uᴴ A

    def __call__(self, r: np.ndarray, damping: Any = 0.0, **iterative: Any) -> np.ndarray:
        """`damping` is a number or one for each row of r. The options go to conjugate gradients."""
        A = self.A
        if not self.exact:
            return conjugate_gradients(
                lambda x: A.adjoint(A.forward(x)) + damping * x, A.adjoint(r), **iterative
            )
        return self._from_rotated(self._rotate(r), damping)

    def toward(self, y: np.ndarray, **iterative: Any) -> Callable[[np.ndarray, Any], np.ndarray]:
        """(z, λ) ↦ self(y − A z, λ), for many steps toward the same readings y (..., m)."""
        if not self.exact:
            return lambda z, damping: self(y - self.A.forward(z), damping, **iterative)
        c = self._rotate(y)
        return lambda z, damping: self._from_rotated(c - self.B.forward(z), damping)

    def _rotate(self, r: np.ndarray) -> np.ndarray:
        return r if self.U is None else self.U.adjoint(r)

    def _from_rotated(self, c: np.ndarray, damping: Any) -> np.ndarray:
        return self.B.adjoint(c * (1 / (self.eigenvalues + damping)).astype(c.real.dtype))

    @cached_property
    def power(self) -> float:
        """A typical row's squared norm, leaving out its mean."""
        m, n = self.A.shape
        probes = np.random.default_rng(0).normal(size=(4 if m < 4096 else 1, n))
        probes -= probes.mean(axis=1, keepdims=True)
        return float(np.mean(self.A.forward(probes) ** 2)) or 1.0

    @cached_property
    def white(self) -> np.ndarray:
        """A 1, (m,)."""
        return self.A.forward(np.ones(self.A.shape[1]))

    def flat_level(self, y: np.ndarray) -> np.ndarray:
        """The level (...) of the constant signal that best fits readings y (..., m)."""
        # Patterns that do not measure the mean leave only rounding errors in `white`.
        energy = max(self.white @ self.white, 1e-6 * self.A.shape[1] * self.power)
        return np.vecdot(y, (self.white / energy).astype(y.dtype))

    def whiten(self, r: np.ndarray) -> np.ndarray:
        """Λ^−½ Uᴴ r, where A Aᴴ = U Λ Uᴴ: readings (..., m) as if A's rows were orthonormal."""
        return self._rotate(r) * (self.eigenvalues**-0.5).astype(r.real.dtype)

    def lift(self, c: np.ndarray) -> np.ndarray:
        """Aᴴ U Λ^−½ c: the signals (..., n) of least norm whose whitened readings are c."""
        return self.B.adjoint(c * (self.eigenvalues**-0.5).astype(c.real.dtype))


def linear_inverse(A: Any, y: np.ndarray) -> np.ndarray:
    """The least-squares solution (..., n) of least norm, for readings (..., m).

    Parameters
    ----------
    A : Operator, matrix or LinearOperator (m, n)
    y : ndarray (..., m)

    Returns
    -------
    ndarray (..., n)
    """
    A, y = as_operator(A), checks.finite(y, "readings")
    return DampedInverse(A)(y.astype(np.result_type(y, np.float64)))
