"""Total variation and Tikhonov:  min_x ½‖A x − y‖² + λ φ(D x).

With ∇ the forward differences down and across, zero past the edge, and Δ = ∇ᵀ∇, φ sums over pixels

    "tv"  |∇x|₂        "anisotropic-tv"  |∇x|₁        "tikhonov"  ½ (Δx)²
    "smooth-tv"  Huber's |∇x|₂²/2δ up to δ, then |∇x|₂ − δ/2. It keeps edges and draws no stairs
                 on slopes. δ is a tenth of the linear image's standard deviation.

One solver serves them all: Chambolle and Pock's primal-dual method, with the data term solved
exactly in each step.

    q ← prox_sφ*(q + s D(2 x − x_previous)),   s = 1 / (t ‖D‖²)
    v = x − t Dᵀq,   x ← v + Aᵀ(A Aᵀ + λ/t I)⁻¹(y − A v)

D is ∇, except for Tikhonov. There D = I, as the cosine transform diagonalises Δ and so gives the
proximal step exactly.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from ..errors import DivergenceError
from ..images import Size
from ..kernels.variation import slope_step
from .inverse import DampedInverse

CHECK_EVERY = 10

State = tuple[np.ndarray, np.ndarray]  # x (batch, n) and q (batch, 2, height, width)


@lru_cache(maxsize=2)
def laplacian_spectrum(size: Size) -> np.ndarray:
    """The eigenvalues d (height, width) of Δ = Cᵀ diag(d) C, where C is the cosine transform."""
    down, across = (2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in size)
    return down[:, None] + across


def _curvature_step(
    q: np.ndarray, x: np.ndarray, previous: np.ndarray, t: np.ndarray
) -> np.ndarray:
    """q ← Cᵀ d² / (d² + s) C (q + s (2 x − previous)) in its first plane. Returns x − t q."""
    from scipy.fft import dctn, idctn

    d2 = np.square(laplacian_spectrum(x.shape[1:]), dtype=x.dtype)
    s = (1 / t).astype(x.dtype)[:, None, None]
    spectrum = dctn(q[:, 0] + s * (2 * x - previous), axes=(1, 2), overwrite_x=True)
    spectrum *= d2 / (d2 + s)
    q[:, 0] = idctn(spectrum, axes=(1, 2), overwrite_x=True)
    return x - q[:, 0] / s


def _slope_rate(least: float, lam: np.ndarray) -> np.ndarray:
    return least * np.sqrt(np.maximum(lam, 1))


# Each penalty's dual step, and its t as a function of λ, for images of unit spread and patterns of
# unit norm. The data pull on x by t/λ in a step, so t grows with λ.
PENALTIES: dict[str, tuple[Callable[..., np.ndarray], Callable[[np.ndarray], np.ndarray]]] = {
    "smooth-tv": (partial(slope_step, delta=0.1, isotropic=True), partial(_slope_rate, 0.1)),
    "tv": (partial(slope_step, delta=0.0, isotropic=True), partial(_slope_rate, 0.04)),
    "anisotropic-tv": (partial(slope_step, delta=0.0, isotropic=False), partial(_slope_rate, 0.04)),
    "tikhonov": (_curvature_step, lambda lam: 1 + lam),
}


class PrimalDual:
    """The iteration above, for one operator and any penalty.

    Parameters
    ----------
    inverse : DampedInverse
        Of the operator A (m, n).
    size : (int, int)
        The images' height and width.
    """

    def __init__(self, inverse: DampedInverse, size: Size) -> None:
        self.A, self.inverse, self.size, self.power = inverse.A, inverse, size, inverse.power

    def start(self, y: np.ndarray) -> State:
        """The state at the flat images that best fit the readings y (batch, m)."""
        n, level = self.A.shape[1], self.inverse.flat_level(y)
        return np.repeat(level[:, None], n, axis=1), np.zeros((len(y), 2, *self.size), y.dtype)

    def run(
        self,
        penalty: str,
        y: np.ndarray,
        lam: np.ndarray,
        state: State,
        tolerance: float,
        iterations: int,
    ) -> None:
        """Iterate in place. Each item leaves the batch when it has settled.

        Parameters
        ----------
        penalty : str
        y : ndarray (batch, m)
        lam : ndarray (batch,)
        state : State
        tolerance : float
            An item has settled once its pixels move by less than this in a step.
        iterations : int
            The most steps.
        """
        (dual_step, rate), shape = PENALTIES[penalty], (-1, *self.size)
        active, (x, q), t = np.arange(len(y)), state, rate(lam.astype(float) / self.power)
        previous, correction, damping = x, np.zeros_like(x), (lam / t).astype(y.dtype)[:, None]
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
                parts = (active, y, x, q, t, previous, correction, damping)
                active, y, x, q, t, previous, correction, damping = (p[going] for p in parts)
