"""The two passes over x in a step of FISTA, for real or complex vectors.

`solvers/first_order.py` has the equations, in the same letters.
"""

import numpy as np

from .compiler import inlined, kernel


@inlined
def _inner(a: complex, b: complex) -> float:
    return (a.conjugate() * b).real


@inlined
def _is_idle(a: complex) -> bool:
    """Whether it is a complex 0, as most entries are. Real loops run faster with no such branch."""
    return isinstance(a, complex) and a == 0


@kernel
def propose(
    step: np.ndarray,
    x: np.ndarray,
    d: np.ndarray,
    g: np.ndarray,
    h: np.ndarray,
    p: np.ndarray,
    beta: float,
    t: float,
    mu: float,
    signed: bool,
) -> tuple[float, float]:
    """step = x⁺ − x. It returns ‖x⁺ − z‖² and ⟨x⁺ − z, x⁺ − x⟩, each entry's term over p_j."""
    moved = along = 0.0
    for j in range(len(x)):
        pull = g[j] - beta * h[j]
        if _is_idle(x[j]) and d[j] == 0 and _inner(pull, pull) <= mu * mu:
            step[j] = 0
            continue
        v = x[j] + beta * d[j] + t * p[j] * pull
        size = np.sqrt(_inner(v, v)) if signed else v.real
        kept = size - t * p[j] * mu
        step[j] = v * (kept / size if kept > 0 else 0.0) - x[j]
        change = step[j] - beta * d[j]
        moved += _inner(change, change) / p[j]
        along += _inner(change, step[j]) / p[j]
    return moved, along


@kernel
def advance(x: np.ndarray, d: np.ndarray, g: np.ndarray, h: np.ndarray) -> tuple[float, float]:
    """x += d and g −= h. It returns ‖x‖₁ and ⟨x, g⟩."""
    size = aligned = 0.0
    for j in range(len(x)):
        x[j] += d[j]
        g[j] -= h[j]
        if not _is_idle(x[j]):
            size += np.sqrt(_inner(x[j], x[j]))
            aligned += _inner(x[j], g[j])
    return size, aligned
