"""Total variation and Tikhonov:  min_x ½‖A x − y‖² + λ Σ_pixels φ(∇x).

∇ takes forward differences down and across, which are zero past the edge. φ(d) is

    "tv"  |d|₂        "anisotropic-tv"  |d|₁        "tikhonov"  ½|d|₂²
    "smooth-tv"  Huber's function: |d|₂²/2δ up to δ, then |d|₂ − δ/2. It keeps edges and draws no
                 staircases on slopes. δ is a tenth of the linear image's standard deviation.

One solver serves them all: Chambolle and Pock's primal-dual method, with the data term solved
exactly in each step.

    q ← prox_φ*(q + ∇(2 x − x_previous) / 8t),   v = x − t ∇ᵀq
    x ← v + Aᵀ(A Aᵀ + λ/t I)⁻¹(y − A v)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import DivergenceError, InputError
from ..images import Size, as_size
from ..kernels import variation
from ..operators import Operator, as_operator
from ..progress import share_bar
from .inverse import DampedInverse

# Each penalty's bound on q, its δ, and its step t for images of unit spread.
PENALTIES = {
    "smooth-tv": (variation.ISOTROPIC, 0.1, 0.1),
    "tv": (variation.ISOTROPIC, 0.0, 0.04),
    "anisotropic-tv": (variation.ANISOTROPIC, 0.0, 0.04),
    "tikhonov": (variation.UNBOUNDED, 1.0, 1.0),
}
# The weights that are tried, for images of unit spread and patterns of unit norm.
TV_WEIGHTS = np.geomspace(0.5, 5e-4, 10)
TIKHONOV_WEIGHTS = np.geomspace(30, 1e-3, 10)
PROBE = 0.03  # ε, on the same scale
TRIAL_ITERATIONS = 30
CHECK_EVERY = 10
PIXELS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Solution:
    """The minimisers x (..., n) and each one's weight λ (...)."""

    x: np.ndarray
    weight: np.ndarray


def regularised(
    A: Any,
    y: ArrayLike,
    size: int | Size,
    penalty: str = "smooth-tv",
    weight: float | None = None,
    *,
    noise: ArrayLike | None = None,
    tolerance: float = 1e-4,
    iterations: int = 5000,
    show_progress: bool = False,
) -> Solution:
    """Solve for each acquisition of y (..., m) by itself, in y's precision.

    Without a `weight`, each chooses its own λ: best with the standard deviation of its `noise`, a
    number or an array (...). Otherwise fine texture can be mistaken for noise, and smoothed.
    A solve ends once x moves by less than `tolerance` of its spread in a step.
    """
    A, size, readings = as_operator(A), as_size(size), checks.finite_real(y, "readings")
    (m, n), batch = A.shape, readings.shape[:-1]
    checks.one_of(penalty, PENALTIES, "penalty")
    if A.dtype.kind == "c" or n != size[0] * size[1] or readings.shape[-1:] != (m,):
        raise InputError(
            f"readings {readings.shape} of {size} images need a real operator that fits them, not "
            f"{A.dtype} {A.shape}"
        )
    if weight is not None:
        checks.positive(weight, "the weight")
    if noise is not None:
        noise = np.broadcast_to(checks.finite_real(noise, "the noise"), batch).ravel()
    readings = readings.reshape(-1, m)
    solver = _Solver(A, size, penalty)
    x, weights = np.empty((len(readings), n), readings.dtype), np.empty(len(readings))
    step = max(1, PIXELS_AT_ONCE // n)
    with share_bar(penalty, 0, show_progress) as show:
        for start in range(0, len(x), step):
            part = slice(start, start + step)
            # Work on images of unit spread: λ then scales as x does, except for Tikhonov.
            x_0 = solver.inverse(readings[part], 1e-3 * solver.power, iterations=20)
            spread = x_0.std(axis=1, keepdims=True) + 1e-4 * abs(x_0).mean(axis=1, keepdims=True)
            spread[spread == 0] = 1
            unit = np.ones_like(spread) if penalty == "tikhonov" else spread
            y_unit, state = readings[part] / spread, solver.start(x_0 / spread)
            s = None if noise is None else noise[part] / spread[:, 0]
            lam = weight / unit if weight else solver.chosen_weights(y_unit, state[0], s)
            solver.run(y_unit, lam, state, tolerance, iterations)
            x[part], weights[part] = state[0] * spread, (lam * unit)[:, 0]
            show((start + step) / len(x))
    return Solution(x.reshape(*batch, n), weights.reshape(batch))


State = tuple[np.ndarray, np.ndarray]  # x (batch, n) and q (batch, 2, height, width)


class _Solver:
    def __init__(self, A: Operator, size: Size, penalty: str) -> None:
        self.A, self.size, self.penalty = A, size, penalty
        self.inverse = DampedInverse(A)
        # A typical pattern's squared norm, leaving out its mean.
        probes = np.random.default_rng(0).normal(size=(4, A.shape[1]))
        self.power = (
            float(np.mean(A.forward(probes - probes.mean(axis=1, keepdims=True)) ** 2)) or 1.0
        )

    def start(self, x: np.ndarray) -> State:
        return np.array(x, order="C"), np.zeros((len(x), 2, *self.size), x.dtype)

    def run(
        self, y: np.ndarray, lam: np.ndarray, state: State, tolerance: float, iterations: int
    ) -> None:
        """Iterate in place. Each item leaves the batch when it has settled."""
        (kind, delta, t), shape = PENALTIES[self.penalty], (-1, *self.size)
        active, (x, q) = np.arange(len(y)), state
        previous, correction, damping = x, np.zeros_like(x), (lam / t).astype(y.dtype)
        for iteration in range(1, iterations + 1):
            v = variation.dual_step(q, x.reshape(shape), previous.reshape(shape), t, kind, delta)
            v = v.reshape(x.shape)
            # Where the inverse is iterative, it goes on from its last answer.
            residual = y - self.A.forward(v)
            correction = self.inverse(residual, damping, start=correction, iterations=3)
            previous, x = x, np.add(v, correction, out=v)
            if iteration % CHECK_EVERY and iteration < iterations:
                continue
            moved = np.sqrt(np.mean((x - previous) ** 2, axis=1))
            if not np.isfinite(moved).all():
                raise DivergenceError(f"{self.penalty} diverged by iteration {iteration}")
            state[0][active], state[1][active] = x, q
            going = moved > tolerance
            if not going.any():
                return
            if not going.all():
                parts = (active, y, x, q, previous, correction, damping)
                active, y, x, q, previous, correction, damping = (p[going] for p in parts)

    def chosen_weights(self, y: np.ndarray, x_0: np.ndarray, s: np.ndarray | None) -> np.ndarray:
        """The λ (batch, 1) with the least estimated error, for r = y − A x and T = tr ∂r/∂y:

            ‖r‖² − 2 s² T     Stein's unbiased estimate, if the noise s (batch,) is known
            ‖r‖² / T²         generalised cross-validation otherwise

        T ≈ bᵀ (r(y + ε b) − r(y)) / ε for random signs b. Trials go from the largest λ down.
        """
        grid = self.power * (TIKHONOV_WEIGHTS if self.penalty == "tikhonov" else TV_WEIGHTS)
        b = np.random.default_rng(0).choice([-1, 1], y.shape[1]).astype(y.dtype)
        epsilon = PROBE * self.power**0.5
        both = np.concatenate([y, y + epsilon * b])
        state, scores = self.start(np.concatenate([x_0, x_0])), []
        for lam in grid:
            self.run(both, np.full((len(both), 1), lam), state, 0, TRIAL_ITERATIONS)
            r, probed = np.split(both - self.A.forward(state[0]), 2)
            rr, T = np.vecdot(r, r), np.vecdot(probed - r, b).astype(np.float64) / epsilon
            scores.append(rr / np.maximum(T, 1e-100) ** 2 if s is None else rr - 2 * s**2 * T)
        return grid[np.argmin(scores, axis=0), None]
