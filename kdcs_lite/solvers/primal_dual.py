"""Total variation and Tikhonov:  min_x ½‖A x − y‖² + λ Σ_pixels φ(D x).

With ∇ the forward differences down and across, zero past the edge, and Δ = ∇ᵀ∇, φ(D x) is

    "tv"  |∇x|₂        "anisotropic-tv"  |∇x|₁        "tikhonov"  ½ (Δx)²
    "smooth-tv"  Huber's |∇x|₂²/2δ up to δ, then |∇x|₂ − δ/2. It keeps edges and draws no stairs
                 on slopes. δ is a tenth of the linear image's standard deviation.

One solver serves them all: Chambolle and Pock's primal-dual method, with the data term solved
exactly in each step.

    q ← prox_sφ*(q + s D(2 x − x_previous)),   s = 1 / (t ‖D‖²)
    v = x − t Dᵀq,   x ← v + Aᵀ(A Aᵀ + λ/t I)⁻¹(y − A v)
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..errors import DivergenceError
from ..images import Size
from ..kernels import variation
from .inverse import DampedInverse

# Each penalty's dual step, and its t for images of unit spread.
PENALTIES: dict[str, tuple[Callable[..., np.ndarray], float]] = {
    "smooth-tv": (partial(variation.slope_step, delta=0.1, isotropic=True), 0.1),
    "tv": (partial(variation.slope_step, delta=0.0, isotropic=True), 0.04),
    "anisotropic-tv": (partial(variation.slope_step, delta=0.0, isotropic=False), 0.04),
    "tikhonov": (variation.curvature_step, 0.3),
}
CHECK_EVERY = 10

State = tuple[np.ndarray, np.ndarray]  # x (batch, n) and q (batch, 2, height, width)


class PrimalDual:
    """The iteration above, for one operator and any penalty."""

    def __init__(self, inverse: DampedInverse, size: Size) -> None:
        self.A, self.inverse, self.size = inverse.A, inverse, size
        # A typical pattern's squared norm, leaving out its mean.
        probes = np.random.default_rng(0).normal(size=(4, self.A.shape[1]))
        probes -= probes.mean(axis=1, keepdims=True)
        self.power = float(np.mean(self.A.forward(probes) ** 2)) or 1.0

    def start(self, x: np.ndarray) -> State:
        return np.array(x, order="C"), np.zeros((len(x), 2, *self.size), x.dtype)

    def run(
        self,
        penalty: str,
        y: np.ndarray,
        lam: np.ndarray,
        state: State,
        tolerance: float,
        iterations: int,
    ) -> None:
        """Iterate in place. Each item leaves the batch when it has settled."""
        (dual_step, t), shape = PENALTIES[penalty], (-1, *self.size)
        active, (x, q) = np.arange(len(y)), state
        previous, correction, damping = x, np.zeros_like(x), (lam / t).astype(y.dtype)
        for iteration in range(1, iterations + 1):
            v = dual_step(q, x.reshape(shape), previous.reshape(shape), t).reshape(x.shape)
            # Where the inverse is iterative, it goes on from its last answer.
            residual = y - self.A.forward(v)
            correction = self.inverse(residual, damping, start=correction, iterations=3)
            previous, x = x, np.add(v, correction, out=v)
            if iteration % CHECK_EVERY and iteration < iterations:
                continue
            moved = np.sqrt(np.mean((x - previous) ** 2, axis=1))
            if not np.isfinite(moved).all():
                raise DivergenceError(f"{penalty} diverged by iteration {iteration}")
            state[0][active], state[1][active] = x, q
            going = moved > tolerance
            if not going.any():
                return
            if not going.all():
                parts = (active, y, x, q, previous, correction, damping)
                active, y, x, q, previous, correction, damping = (p[going] for p in parts)
