"""A batch of small least-squares systems, with differentiable products and solves."""

from typing import Any

import numpy as np
from autograd.extend import defvjp, defvjp_argnums, primitive
from autograd.tracer import isbox

from .. import checks
from ..errors import InputError
from ..kernels import small_systems


class NormalEquations:
    """G = AᵀA and b = Aᵀy for each of a batch of real systems, in A's precision.

    Gradients flow to the arguments of the methods, not to A or y.

    Parameters
    ----------
    A : ndarray, (batch, m, n)
    y : ndarray, (batch, m)

    Attributes
    ----------
    b : ndarray, (batch, n)

    Examples
    --------
    >>> system = NormalEquations(np.ones((1, 3, 1)), np.array([[1.0, 2.0, 5.0]]))
    >>> system.solve(np.ones((1, 1)), system.b)
    (array([[2.]]), array([[0.25]]))
    """

    def __init__(self, A: np.ndarray, y: np.ndarray) -> None:
        both = _normal_equations(A, y)
        self._G, self.b = both[0], both[1]

    def _check(self, *vectors: Any) -> None:
        if any(v.shape != self.b.shape for v in vectors):
            raise InputError(f"these systems take vectors of shape {self.b.shape}")

    def times(self, x: Any) -> Any:
        """G x for x (batch, n)."""
        self._check(x)
        return _times(x, self._G)

    def solve(self, diagonal: Any, r: Any) -> tuple[Any, Any]:
        """Σ r and the diagonal of Σ, for Σ = (G + diag(diagonal))⁻¹, all (batch, n)."""
        self._check(diagonal, r)
        both = _solve(diagonal, r, self._G, kept=[] if isbox(diagonal) or isbox(r) else None)
        return both[0], both[1]

    def solve_whole(self, diagonal: np.ndarray, r: np.ndarray) -> tuple[Any, Any, Any]:
        """As `solve`, and then all of Σ (batch, n, n). It has no gradient."""
        self._check(diagonal, r)
        both, Sigma = small_systems.solve(self._G, diagonal, r, True)
        return both[0], both[1], small_systems.unpacked(Sigma, *r.shape)


@primitive
def _normal_equations(A: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    A = checks.floating(A)
    if A.dtype.kind == "c" or A.ndim != 3 or np.shape(y) != A.shape[:2] or not A.size:
        raise InputError(
            f"real A (batch, m, n) and y (batch, m) are needed, not {A.shape}, {np.shape(y)}"
        )
    return small_systems.normal_equations(A, checks.real(y))


@primitive
def _times(x: np.ndarray, G: np.ndarray) -> np.ndarray:
    return small_systems.times(G, x)


defvjp(_times, lambda _, x, G: lambda g: _times(g, G))  # G is symmetric.


@primitive
def _solve(diagonal: np.ndarray, r: np.ndarray, G: np.ndarray, *, kept: list | None) -> np.ndarray:
    both, Sigma = small_systems.solve(G, diagonal, r, kept is not None)
    if kept is not None:
        kept.append(Sigma)
    return both


def _solve_vjp(argnums: tuple[int, ...], result: np.ndarray, args: Any, kwargs: Any) -> Any:
    def vjp(g: np.ndarray) -> list[np.ndarray]:
        # dΣ = −Σ diag(d diagonal) Σ
        Sigma = kwargs["kept"][0]
        d_r = small_systems.times(Sigma, g[0])
        d_diagonal = -d_r * result[0] - small_systems.times(Sigma * Sigma, g[1])
        return [(d_diagonal, d_r)[i] for i in argnums]

    return vjp


defvjp_argnums(_solve, _solve_vjp)
