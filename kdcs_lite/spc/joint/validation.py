"""Choosing between two ways to solve, by readings that neither was given.

Between their pictures lie x₀ + w (x₁ − x₀). The best w is the slope of the truth's x − x₀ on
x₁ − x₀. Both ways solve a trial, y + s b / 2 with b ~ N(0, I) and some readings held out. Then

    the held-out readings    show w for what the patterns miss,
    y − 2 s b                shows w for what they measure, as its noise is independent.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...images import Size
from ...operators import keep_rows
from ...solvers.inverse import DampedInverse
from ...solvers.primal_dual import laplacian_spectrum

# (inverse of A (m, n), readings (k, m), their noise (k,) or None) ↦ signals (k, n), noise (k,)
Solver = Callable[[DampedInverse, np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray]]
# (inverse of A (m, n), readings (k, m), their noise (k,)) ↦ signals (k, n)
Way = Callable[[DampedInverse, np.ndarray, np.ndarray], np.ndarray]

LEAST_READINGS = 32  # Fewer leave too few to hold out.
HELD_OUT = 10  # one reading in this many
DOUBT = 0.5  # the deviation of the common w, before the readings speak
SPREAD = 0.25  # the deviation of one signal's w about the common one


class Validation:
    """Trials for one operator.

    Parameters
    ----------
    inverse : DampedInverse
        Of the operator A (m, n).
    size : (int, int)
        The pictures' height and width.
    """

    def __init__(self, inverse: DampedInverse, size: Size) -> None:
        self.inverse, self.A, self.size = inverse, inverse.A, size

    @cached_property
    def held(self) -> np.ndarray:
        """Booleans (m,): some of the finer patterns, which smooth scenes reach least."""
        from scipy.fft import idctn

        rng, d = np.random.default_rng(0), laplacian_spectrum(self.size)
        spectra = rng.standard_normal((8, *self.size)) / np.where(d > 0, d, np.inf) ** 0.5
        smooth = idctn(spectra, axes=(1, 2), norm="ortho").reshape(8, -1) + 1
        reach = np.mean(self.A.forward(smooth) ** 2, axis=0)
        finer = rng.permutation(np.argsort(reach)[: len(reach) // 2])
        return np.isin(np.arange(len(reach)), finer[: len(reach) // HELD_OUT])

    @cached_property
    def _rest(self) -> DampedInverse:
        return DampedInverse(keep_rows(self.A, ~self.held))

    def detail(self, y: np.ndarray) -> np.ndarray:
        """Readings (..., m) without those of the flat picture that fits them best."""
        return y - self.inverse.flat_level(y.astype(float))[..., None] * self.inverse.white

    def linear(self, y: np.ndarray) -> np.ndarray:
        """The linear signals (k, n) of readings (k, m), slightly damped."""
        return self.inverse(y, 1e-3 * self.inverse.power, iterations=20)

    def shares(
        self, ways: tuple[Way, Way], y: np.ndarray, s: np.ndarray, prior: float
    ) -> np.ndarray:
        """The second way's share w in each picture.

        Parameters
        ----------
        ways : (Way, Way)
        y : ndarray, (k, m)
        s : ndarray, (k,)
            The noise's deviation.
        prior : float
            The share where the readings cannot tell.

        Returns
        -------
        ndarray, (2, k, 1)
            In [0, 1]: for what the patterns measure, and for what they miss.
        """
        held, sb = self.held, s[:, None] * np.random.default_rng(1).standard_normal(y.shape)
        trial, s_trial = (y + sb / 2)[:, ~held].astype(y.dtype), np.hypot(s, s / 2)
        first, second = (self.A.forward(way(self._rest, trial, s_trial)) for way in ways)
        miss, gap = np.where(held, y, y - 2 * sb) - first, (second - first).astype(float)
        return np.array([_slopes(miss[:, k], gap[:, k], prior) for k in (~held, held)])

    def mixed(self, x_0: np.ndarray, x_1: np.ndarray, w: np.ndarray) -> np.ndarray:
        """Signals (k, n) between x_0 and x_1, by the `shares` w."""
        gap, w = x_1 - x_0, w.astype(x_0.dtype)
        return x_0 + w[1] * gap + (w[0] - w[1]) * self.linear(self.A.forward(gap))


def _slopes(miss: np.ndarray, gap: np.ndarray, prior: float) -> np.ndarray:
    """w (k, 1) of miss ≈ w · gap, both (k, readings).

    Each row's slope is drawn toward the common one, and that toward the prior, by its variance.
    """
    # In the common slope each row counts alike, however bright it is.
    unit = np.mean(miss**2 + gap**2, axis=1, keepdims=True) + 1e-100
    cross, square = miss * gap / unit, gap**2 / unit
    common = shrunk_slope(cross.sum(axis=0), square.sum(axis=0), prior, DOUBT)[0]
    return shrunk_slope(cross, square, common, SPREAD)


def shrunk_slope(cross: np.ndarray, square: np.ndarray, prior: Any, doubt: float) -> np.ndarray:
    """w = Σ cross / Σ square (..., 1), drawn toward a prior of deviation `doubt`, within [0, 1].

    For miss ≈ w · gap, the terms (..., readings) are cross = miss · gap and square = gap².
    """
    energy = square.sum(axis=-1, keepdims=True) + 1e-100
    w = cross.sum(axis=-1, keepdims=True) / energy
    variance = np.sum(((cross - w * square) / energy) ** 2, axis=-1, keepdims=True)
    trust = square.any(axis=-1, keepdims=True) * doubt**2 / (doubt**2 + variance)
    return (prior + trust * (w - prior)).clip(0, 1)
