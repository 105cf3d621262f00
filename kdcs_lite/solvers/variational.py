"""Total variation and Tikhonov:  min_x ½‖A x − y‖² + λ Σ_pixels φ(∇x).

∇ takes forward differences down and across, which are zero past the edge. φ is |·|₂ for "tv",
|·|₁ for "anisotropic-tv" and ½|·|₂² for "tikhonov". One solver serves all three: Chambolle and
Pock's primal-dual method, with the data term solved exactly in each step.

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
from ..operators import Operator, as_operator, keep_rows
from ..progress import share_bar
from .inverse import DampedInverse

# Each penalty's kernel, and its step t for images of unit spread.
PENALTIES = {
    "tv": (variation.ISOTROPIC, 0.04),
    "anisotropic-tv": (variation.ANISOTROPIC, 0.04),
    "tikhonov": (variation.QUADRATIC, 1.0),
}
# The weights that are tried, for images of unit spread and patterns of unit norm.
TV_WEIGHTS = np.geomspace(1, 1e-3, 10)
TIKHONOV_WEIGHTS = np.geomspace(30, 1e-3, 10)
HELD_OUT = 8  # one reading in this many chooses the weight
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
    penalty: str = "tv",
    weight: float | None = None,
    *,
    tolerance: float = 1e-4,
    iterations: int = 5000,
    show_progress: bool = False,
) -> Solution:
    """Solve for each acquisition of y (..., m) by itself, in y's precision.

    Without a `weight`, each gets the λ that best predicts readings left out of a trial solve. A
    solve ends once x moves by less than `tolerance` of its spread in a step.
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
    readings = readings.reshape(-1, m)
    solver = _Solver(A, size, penalty, iterations)
    chooser = None if weight else _Chooser(solver)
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
            lam = chooser.weights(y_unit, state) if chooser else weight / unit
            solver.run(y_unit, lam, state, tolerance)
            x[part], weights[part] = state[0] * spread, (lam * unit)[:, 0]
            show((start + step) / len(x))
    return Solution(x.reshape(*batch, n), weights.reshape(batch))


State = tuple[np.ndarray, np.ndarray]  # x (batch, n) and q (batch, 2, height, width)


class _Solver:
    def __init__(self, A: Operator, size: Size, penalty: str, iterations: int) -> None:
        self.A, self.size, self.penalty, self.iterations = A, size, penalty, iterations
        self.inverse = DampedInverse(A)
        # A typical pattern's squared norm, leaving out its mean.
        probes = np.random.default_rng(0).normal(size=(4, A.shape[1]))
        self.power = (
            float(np.mean(A.forward(probes - probes.mean(axis=1, keepdims=True)) ** 2)) or 1.0
        )

    def start(self, x: np.ndarray) -> State:
        return np.array(x, order="C"), np.zeros((len(x), 2, *self.size), x.dtype)

    def run(self, y: np.ndarray, lam: np.ndarray, state: State, tolerance: float) -> None:
        """Iterate in place. Each item leaves the batch when it has settled."""
        (kind, t), shape = PENALTIES[self.penalty], (-1, *self.size)
        active, (x, q) = np.arange(len(y)), state
        previous, correction, damping = x, np.zeros_like(x), (lam / t).astype(y.dtype)
        for iteration in range(1, self.iterations + 1):
            v = variation.dual_step(q, x.reshape(shape), previous.reshape(shape), t, kind)
            v = v.reshape(x.shape)
            # Where the inverse is iterative, it goes on from its last answer.
            residual = y - self.A.forward(v)
            correction = self.inverse(residual, damping, start=correction, iterations=3)
            previous, x = x, np.add(v, correction, out=v)
            if iteration % CHECK_EVERY and iteration < self.iterations:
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


class _Chooser:
    """Picks λ by solving without some readings, from the largest λ down, and predicting them."""

    def __init__(self, solver: _Solver) -> None:
        self.A, m = solver.A, solver.A.shape[0]
        self.held = np.random.default_rng(0).permutation(m) < m // HELD_OUT
        kept = keep_rows(self.A, ~self.held)
        self.trial = _Solver(kept, solver.size, solver.penalty, solver.iterations)
        self.grid = solver.power * (
            TIKHONOV_WEIGHTS if solver.penalty == "tikhonov" else TV_WEIGHTS
        )

    def weights(self, y: np.ndarray, state: State) -> np.ndarray:
        """λ (batch, 1)."""
        trial, errors = self.trial.start(np.zeros_like(state[0])), []
        for lam in self.grid:
            self.trial.run(y[:, ~self.held], np.full((len(y), 1), lam), trial, 3e-4)
            errors.append(abs(self.A.forward(trial[0]) - y)[:, self.held].sum(axis=1))
        return self.grid[::-1][np.argmin(errors[::-1], axis=0), None]
