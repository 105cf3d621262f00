"""A Bayesian sparse decoder: each entry has its own learned prior, and EP gives the posterior mean.

Entry i is 0 with probability π_0i, and otherwise a mixture of Gaussians N(μ_ki, s_ki). Expectation
propagation stands a Gaussian N(r_i, d_i) in for each prior. With M = A diag(d) Aᵀ + σ² I,

    q_i = a_iᵀ M⁻¹ a_i,   t_i = a_iᵀ M⁻¹ (y − A r)
    c = 1/q − d,   u = r + t/q                      what the readings alone say: x_i ~ N(u, c)
    x, v = the mean and variance of N(u, c) times the true prior
    d* = 1 / (1/v − 1/c),   r* = x + d* (x − u)/c   the Gaussian that would give x and v
    d ← d + β (d* − d),   r ← r + β (r* − r)
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..kernels.threads import blas_threads, parallel_map
from ..kernels.wide_systems import WideSystems
from ..solvers.sparse import linear_system
from .signals import as_rows, entry_variances

STEP = 0.5  # β, at first
WIDEST = 5.0  # the largest d*, over the cavity's variance c
NEAR = 1e-4  # x's variance plus its squared change, over the prior's, below which β is 0.95
SETTLED = 1e-12  # such a change that ends the iteration
PSEUDO_COUNT = 20.0  # values' worth of trust that each entry's slab gives to all entries' slab
ENTRIES_AT_ONCE = 1 << 14
MOST_VALUES = 1 << 20  # that the slabs are fitted to


@dataclass(frozen=True)
class SpikeSlab:
    """The Bayesian sparse decoder.

    Parameters
    ----------
    pi, mu, s : ndarray (components, n)
        The weights, means and variances of each entry's prior. Component 0 is the spike at zero.
    iterations : int
        The most that EP takes.
    """

    pi: np.ndarray
    mu: np.ndarray
    s: np.ndarray
    iterations: int = 100

    def __post_init__(self) -> None:
        checks.whole(self.iterations, 2, "iterations", 100_000)
        fits = self.pi.ndim == 2 and self.pi.shape == self.mu.shape == self.s.shape
        if not (fits and self.pi.min() > 0 and self.s.min() >= 0 and self.s.any(axis=0).all()):
            raise InputError("the sparse prior's arrays do not fit each other")

    @classmethod
    def fit(cls, signals: ArrayLike, components: int = 3) -> SpikeSlab:
        """Count each entry's zeros, and fit its other values by expectation maximisation.

        Parameters
        ----------
        signals : array_like (count, ...)
        components : int
            The Gaussians beside the spike.

        Returns
        -------
        SpikeSlab
        """
        x = as_rows(signals)
        entry_variances(x)
        checks.whole(components, 1, "components", 32)
        n, counts = x.shape[1], np.count_nonzero(x, axis=0)
        some = x[:: -(-counts.sum() // MOST_VALUES)] if len(x) > 100 else x
        entries, values = np.nonzero(some)[1], some[some != 0].astype(np.float64)
        slab = _fit_slabs(entries, values, n, components)
        share = (counts + 0.5) / (len(x) + 1)  # never 0 or 1: no value becomes impossible
        pi, mu, s = (np.vstack([np.zeros(n), part]) for part in slab)
        pi[0], pi[1:] = 1 - share, share * pi[1:]
        return cls(pi, mu, s)

    def moments(self, u: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each entry, given that it is u ± √c.

        Parameters
        ----------
        u, c : ndarray (count, n)

        Returns
        -------
        ndarray (count, n), ndarray (count, n)
        """
        pi, mu, s = self.pi[:, None], self.mu[:, None], self.s[:, None]
        precision, gap = 1 / (s + c), u - mu
        exponent = gap * gap * precision
        exponent -= exponent.min(axis=0)
        p = pi * np.sqrt(precision) * np.exp(-0.5 * np.minimum(exponent, 200))
        p /= p.sum(axis=0)
        gain = s * precision
        means = mu + gain * gap
        x = np.sum(p * means, axis=0)
        return x, np.sum(p * (gain * c + (means - x) ** 2), axis=0)

    @blas_threads(1)
    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        """The posterior mean of each signal.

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
        A, y = linear_system(A, y, self.pi.shape[1], noise_var)
        checks.fits_memory(16 * len(A) ** 2, "this decoder", "use fewer measurements")
        A, step = A.astype(np.float64, copy=False), max(ENTRIES_AT_ONCE // A.shape[1], 1)
        systems = WideSystems(A)
        pieces = [y[i : i + step] for i in range(0, max(len(y), 1), step)]
        return np.vstack(parallel_map(lambda y: self._propagate(A, systems, y, noise_var), pieces))

    def _propagate(
        self, A: np.ndarray, systems: WideSystems, y: np.ndarray, noise_var: float
    ) -> np.ndarray:
        """Signals that settle leave the batch. The rest give the mean of their later estimates."""
        mean = np.sum(self.pi * self.mu, axis=0)
        variance = np.sum(self.pi * (self.s + (self.mu - mean) ** 2), axis=0)
        least, scale = 1e-12 * variance.mean(), variance.sum()
        noise_var = max(noise_var, least * np.mean(A**2) * A.shape[1], 1e-200)
        low, high = np.min(self.mu - 8 * self.s**0.5), np.max(self.mu + 8 * self.s**0.5)
        r, d = np.tile(mean, (len(y), 1)), np.tile(variance, (len(y), 1))
        result, previous = np.zeros_like(r), r
        live, skipped = np.arange(len(y)), self.iterations // 4
        for i in range(self.iterations):
            q, t = systems.forms(d, noise_var, y[live] - r @ A.T)
            q += least / scale**2  # An unmeasured entry keeps its prior.
            c, u = np.maximum(1 / q - d, least), r + t / q
            x, v = self.moments(u, c)
            wanted = np.maximum(v * c / np.maximum(c - v, v / WIDEST), least)
            change = np.sum((x - previous) ** 2, axis=1, keepdims=True) / scale
            beta = np.where(change + v.sum(axis=1, keepdims=True) / scale < NEAR, 0.95, STEP)
            r = r + beta * (x + wanted * (x - u) / c - r)
            d = d + beta * (wanted - d)
            if i >= skipped:
                result[live] += x.clip(low, high) / (self.iterations - skipped)
            going = change[:, 0] > SETTLED
            result[live[~going]] = x[~going]
            live, r, d, previous = live[going], r[going], d[going], x[going]
            if not len(live):
                break
        return result


def _fit_slabs(
    entries: np.ndarray, values: np.ndarray, n: int, components: int
) -> list[np.ndarray]:
    """Weights, means and variances (components, n). Rarely seen entries lean on the pooled fit."""
    least = 1e-4 * np.mean(values**2)
    pooled = np.array(
        [
            np.full(components, 1 / components),
            np.quantile(values, (np.arange(components) + 0.5) / components),
            np.full(components, values.var() / components + least),
        ]
    )
    pi, mu, s = np.repeat(pooled[..., None], n, axis=2)
    for _ in range(15):
        log_p = np.log(pi / np.sqrt(s))[:, entries] - (values - mu[:, entries]) ** 2 / (
            2 * s[:, entries]
        )
        p = np.exp(np.maximum(log_p - log_p.max(axis=0), -100))
        p /= p.sum(axis=0)
        sums = np.array([[np.bincount(entries, p_k * values**e, n) for p_k in p] for e in range(3)])
        sums += sums.sum(axis=2, keepdims=True) * (PSEUDO_COUNT / len(values))
        pi, mu = sums[0] / sums[0].sum(axis=0), sums[1] / sums[0]
        s = np.maximum(sums[2] / sums[0] - mu**2, 0) + least
    return [pi, mu, s]
