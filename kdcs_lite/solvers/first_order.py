"""min ½‖A x − y‖² + λ‖x‖₁ and its limit at λ → 0, from products with A and Aᴴ alone.

The dual problem is  max ⟨y, u⟩ − ½ λ‖u‖²  subject to ‖Aᴴ u‖∞ ≤ 1, with ⟨a, b⟩ = Re aᴴb. Each round
of the method of multipliers solves an easier Lasso roughly, at a weight μ ≥ λ that falls:

    x ← argmin ½‖A x − b‖² + μ‖x‖₁   for b = y + (μ − λ) u,        u ← (b − A x) / μ.

Any μ leads to the same solution, where y − A x = λ u. Only the duality gap of x and u ends the
rounds. Over x ≥ 0, read max(0, max v) for ‖v‖∞.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.linalg import norm

from ..errors import DivergenceError
from ..kernels import shrinkage
from ..operators import Operator

# μ falls after a round that was quick, or that left nearly all of the misfit ‖y − A x − λ u‖. It
# rises if the gap is far above a misfit that is small enough, or after a round ran out of steps:
# under a small μ, rounding swamps u.
FALL, QUICK, STALL, LONGEST, LOPSIDED = 4.0, 20, 0.9, 400, 1000
ROUGH = 0.1  # A round ends at a gap that is below both the misfit and this.
NEAR = 0.8  # A column is worked on if its correlation with the residual reaches this share of μ.
LEAST_COLUMNS = 64
# How much the step length t may grow at a time, and how far past 1 / curvature it may prove to be
BOLD, CAREFUL = (10.0, 10.0), (1.2, 2.0)


class Matrix:
    """A dense or a sparse matrix (m, n), whose columns can be had cheaply. It is not copied."""

    def __init__(self, entries: Any) -> None:
        self.entries, self.shape, self._transposed = entries, entries.shape, entries.T

    def matvec(self, x: np.ndarray) -> np.ndarray:
        return self.entries @ x

    def rmatvec(self, r: np.ndarray) -> np.ndarray:
        return (self._transposed @ r.conj()).conj()

    def columns(self, kept: np.ndarray) -> tuple[Matrix, np.ndarray]:
        """A[:, kept], and 1/‖a_j‖² for those columns."""
        part = self.entries[:, kept]
        return Matrix(part), 1 / (abs(part) ** 2).sum(axis=0)


def rounds(
    A: Matrix | Operator,
    y: np.ndarray,
    lam: float,
    signed: bool,
    tolerance: float,
    most: int,
) -> Iterator[tuple[np.ndarray, float, int]]:
    """After each round: x (n,), a bound on its error, and the steps so far.

    For λ > 0 the bound is the duality gap over the objective. For λ = 0 it is the larger of the
    gap over ‖x‖₁, among signals with the same A x, and the misfit, which is the smaller of
    ‖e‖ / ‖y‖ and ‖Aᴴ e‖ / (‖A‖ ‖e‖) for e = y − A x, as in LSQR.

    Parameters
    ----------
    A : Matrix or Operator (m, n)
    y : ndarray (m,)
        Of unit length, and complex if x is.
    lam : float
    signed : bool
        False searches only x ≥ 0.
    tolerance : float
        The least bound that is worth working for.
    most : int
        Steps, after which the rounds end.
    """
    e, c = y, A.rmatvec(y)  # e = y − A x, c = Aᴴ e
    x, mu, gain = np.zeros_like(c), _largest(c, signed), float(norm(c))  # gain ≤ ‖A‖
    if mu <= lam:
        yield x, 0.0, 0
        return
    u, v = e / mu, c / mu  # v = Aᴴ u
    t, total, misfit, factor = 1.0, 0, 1.0, 1 / FALL
    kept: Any = slice(None)
    part, p = A, np.full(len(x), gain**-2)
    while total < most:
        mu = max(mu * factor, lam)
        g = c + (mu - lam) * v
        if isinstance(A, Matrix):
            kept = _working_set(x, abs(g) if signed else g, mu)
            part, p = A.columns(kept)
        goal = tolerance / 2 if mu == lam else np.clip(misfit, tolerance / 2, ROUGH)
        free = x[kept]
        t, steps = _fista(part, free, g[kept], p, mu, signed, t, goal, min(LONGEST, most - total))
        x[kept], total = free, total + steps

        e = y - part.matvec(free)
        c = A.rmatvec(e)
        u, v = (e + (mu - lam) * u) / mu, (c + (mu - lam) * v) / mu
        # With s u feasible, the duality gap is ½‖e − λ s u‖² + λ (‖x‖₁ − ⟨x, s v⟩).
        s, size, before = 1 / max(_largest(v, signed), 1), abs(free).sum(), misfit
        gap, misfit = size - s * np.vdot(x, v).real, float(norm(e - lam * s * u))
        if lam:
            bound = (misfit**2 / 2 + lam * gap) / (norm(e) ** 2 / 2 + lam * size)
        else:
            slope = c if signed else np.where(x > 0, c, np.maximum(c, 0))
            misfit = min(misfit, float(norm(slope)) / (gain * misfit or 1))
            bound = max(gap / (size or 1), misfit)
        if steps < LONGEST and misfit > tolerance:
            factor = 1 / FALL if steps < QUICK or misfit > STALL * before else 1
        else:
            factor = FALL if gap > LOPSIDED * misfit * size else 1
        if np.isnan(bound):
            raise DivergenceError(f"sparse recovery stopped being finite by step {total}")
        yield x, bound, total


def _largest(v: np.ndarray, signed: bool) -> float:
    return float((abs(v) if signed else v).max(initial=0))


def _working_set(x: np.ndarray, pull: np.ndarray, mu: float) -> np.ndarray:
    """The columns that x uses, and about as many again of those likeliest to join them."""
    used = x != 0
    others = np.flatnonzero(~used & (pull > NEAR * mu))
    most = max(np.count_nonzero(used), LEAST_COLUMNS)
    used[others[np.argsort(-pull[others])[:most]]] = True
    return np.flatnonzero(used)


def _fista(
    A: Matrix | Operator,
    x: np.ndarray,
    g: np.ndarray,
    p: np.ndarray,
    mu: float,
    signed: bool,
    t: float,
    goal: float,
    most: int,
) -> tuple[float, int]:
    """Lower ½‖A x − b‖² + μ‖x‖₁ in place, from g = Aᴴ (b − A x). Return the last t, and the steps.

    With d the last step and h = AᴴA d, and a step length t p_j for entry j:

        z = x + β d,        x⁺ = shrink(z + t p (g − β h), t p μ).

    t is 1 over A's curvature along the last x⁺ − z, which for sparse x is far below ‖A‖². The first
    steps have no momentum β and a free t, as Barzilai and Borwein's, which is quickest on easy
    problems. Then β grows, and starts again from 0 whenever it points uphill.
    """
    d, h, step = np.zeros_like(x), np.zeros_like(x), np.empty_like(x)
    Ad, run = np.zeros(A.shape[0]), 0
    for steps in range(1, most + 1):
        beta, (growth, reach) = run / (run + 2), BOLD if steps <= QUICK else CAREFUL
        while True:
            moved, along = shrinkage.propose(step, x, d, g, h, p, beta, t, mu, signed)
            A_step = A.matvec(step)
            change = A_step - beta * Ad
            overshoot = t * np.vdot(change, change).real / (moved or np.inf)
            t /= max(overshoot, 1 / growth)
            if not overshoot > reach:
                break
        d, step, Ad, h = step, d, A_step, A.rmatvec(A_step)
        size, aligned = shrinkage.advance(x, d, g, h)
        run = 0 if along < 0 or steps < QUICK else run + 1
        s = mu / max(_largest(g, signed), mu)
        if not moved or ((1 - s) ** 2 <= goal and mu * size - s * aligned <= goal * mu * size):
            break
    return t, steps
