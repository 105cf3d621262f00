"""Decoding under a generative prior (Bora et al., 2017): x̂ = G(ẑ), with

    ẑ = argmin ‖A G(z) − y‖² / s² + ‖z‖²,   s² = σ² + the mean over rows of Σ_i A_ji² residual_i

found by Adam from several random starts. s² adds what G cannot represent to the noise.
"""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import grad
from numpy.typing import ArrayLike

from .. import checks
from ..kernels.threads import parallel_map, thread_count
from ..nn import Adam, Schedule, dense, frozen
from ..solvers.sparse import linear_system
from .vae import Vae

ROWS_AT_ONCE = 400  # signals x restarts, on one thread
ENTRIES_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class LatentSearch:
    """The decoder for a generative prior.

    The paper's search is 1,000 steps and 10 restarts at a constant rate of 0.01.

    Parameters
    ----------
    prior : Vae
    steps, restarts : int
        Adam's steps, and the random starts for each signal.
    rate : float
    schedule : str
        The first learning rate, and the kind of `Schedule` that it follows.
    seed : int
        Of the starts.
    """

    prior: Vae
    steps: int = 100
    restarts: int = 10
    rate: float = 0.3
    schedule: str = "linear"
    seed: int = 0

    def __post_init__(self) -> None:
        checks.whole(self.steps, 1, "steps", 10**6)
        checks.whole(self.restarts, 1, "restarts", 1000)
        checks.whole(self.seed, 0, "the seed")
        Schedule(self.rate, self.schedule)

    def starts(self) -> np.ndarray:
        """Every signal's first z (restarts, latent), so that no result depends on its batch."""
        shape = (self.restarts, self.prior.network.latent)
        return np.random.default_rng(self.seed).standard_normal(shape, np.float32)

    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        """G(ẑ) for each signal, from the best of its starts.

        Parameters
        ----------
        A : array_like (ℓ, n)
        y : array_like (count, ℓ)
        noise_var : float
            σ², for each reading.

        Returns
        -------
        ndarray (count, n)
        """
        prior, n = self.prior, len(self.prior.residual)
        A, y = linear_system(A, y, n, noise_var)
        span = prior.high - prior.low
        missed = prior.residual + 1e-6 * span**2
        s = np.sqrt(noise_var + np.einsum("ji,ji,i", A, A, missed) / len(A)) or 1.0
        # (A G(z) − y) / s = unit(z) B − target
        B = frozen(np.multiply(A.T, span / s, dtype=np.float32, casting="same_kind"))
        targets = ((y - prior.low * A.sum(axis=1)) / s).astype(np.float32)
        rows = min(ROWS_AT_ONCE, ENTRIES_AT_ONCE // n)
        count = -(-len(y) * self.restarts // (max(rows, self.restarts) * thread_count()))
        pieces = np.array_split(targets, max(min(count * thread_count(), len(y)), 1))
        return np.vstack(parallel_map(lambda piece: self._search(B, piece), pieces))

    def _search(self, B: Any, targets: np.ndarray) -> np.ndarray:
        target, zero = np.repeat(targets, self.restarts, axis=0), np.zeros(targets.shape[1], "f4")

        def objectives(z: Any) -> Any:
            gap = dense(self.prior.unit(z), B, zero) - target
            return anp.sum(gap * gap, axis=1) + anp.sum(z * z, axis=1)

        gradient = grad(lambda z: anp.sum(objectives(z)))
        schedule, adam = Schedule(self.rate, self.schedule), Adam()
        point = {"z": np.tile(self.starts(), (len(targets), 1))}
        state: dict[str, np.ndarray] = {}
        for t in range(self.steps):
            rate = schedule(t, t / self.steps)
            point, state = adam.update(point, {"z": gradient(point["z"])}, state, t + 1, rate)
        best = objectives(point["z"]).reshape(-1, self.restarts).argmin(axis=1)
        return self.prior.generate(point["z"][np.arange(len(targets)) * self.restarts + best])
