"""How likely a sound instrument is to record the exposures e. They leave three residuals:

    scene  r of `Scenes`: the readings less those of a smooth picture
    sums   each pair's sum, or that of a frequency's phase steps, less the mean of all
    dark   that mean, less what the all-on pattern's reading implies: the ambient light

All are linear in e. Each follows Student's t with a scale of its own, so no few readings decide.
"""

import numpy as np

from ...operators import Family
from ..camera import Camera
from ..exposures import Exposures
from .scenes import Scenes, is_timed

SCENE_FREEDOM, SUM_FREEDOM = 4, 20  # ν: a scene's readings have heavier tails than noise has
ROUNDING = 1e-5  # of the exposures' level: the least scale of a residual
LEAST_SCALE = 0.02  # of a typical reading: the same


class Likelihood:
    """For one acquisition, whose exposures are (..., detectors, K) in the sequence of time.

    Parameters
    ----------
    shown : Exposures
    camera : Camera
    scenes : Scenes
        Of the readings to use.
    """

    def __init__(self, shown: Exposures, camera: Camera, scenes: Scenes) -> None:
        self.shown, self.camera, self.scenes, A = shown, camera, scenes, camera.patterns
        self.detectors, self.N = scenes.detectors, len(shown.W)
        self.pattern = shown.patterns()[scenes.rows]
        self.steady = shown.steady and not is_timed(camera)
        self.summed = np.unique(self.pattern)[1:] if self.steady else np.empty(0, int)
        all_on = A.all_on()[self.scenes.rows] if isinstance(A, Family) and self.steady else []
        self.all_on = self.pattern[np.flatnonzero(all_on)[:1]]
        M = len(self.scenes.rows) * self.detectors
        self.scene, self.sums = slice(M), slice(M, M + len(self.summed) * self.detectors)

    def _by_pattern(self, e: np.ndarray) -> np.ndarray:
        return e.reshape(*e.shape[:-1], -1, self.N)

    def unsteadiness(self, e: np.ndarray) -> np.ndarray:
        """Each pattern's sum less the mean (..., detectors, patterns); 0 if they need not agree."""
        sums = self._by_pattern(e).dot(np.full(self.N, float(self.steady)))
        return sums - sums[..., self.summed].mean(axis=-1, keepdims=True) if self.steady else sums

    def readings(self, e: np.ndarray) -> np.ndarray:
        """(..., detectors, readings of each)."""
        return self.shown.readings(self._by_pattern(e))

    def residuals(self, e: np.ndarray, for_sums: np.ndarray | None = None) -> np.ndarray:
        """Scene, sums and dark (..., R), in turn. The last two may have exposures of their own."""
        parts = [self.scenes.residual(self.readings(e))]
        if self.steady:
            e = (e if for_sums is None else for_sums).copy()
            uneven = self.unsteadiness(e)
            e[..., 0] -= uneven[..., 0]  # What a lagging detector held at the start is not known.
            first = self._by_pattern(e)[..., self.all_on, :]
            dark = first.sum(axis=-1) - uneven[..., self.all_on] * (self.all_on > 0)
            parts += [uneven[..., self.summed], dark - self.N / 2 * first @ self.shown.W[:, 0]]
        return np.concatenate([part.reshape(*e.shape[:-2], -1) for part in parts], axis=-1)

    def expected(self, e: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """e (detectors, K) without its scene and sums residuals, and without the latter alone."""
        for_sums = e - np.repeat(self.unsteadiness(e), self.N, axis=-1) / self.N
        y = self.readings(e)
        r = np.zeros_like(y)
        r[:, self.scenes.rows] = self.scenes.residual(y)
        return for_sums - self.shown.spread(r, e.shape[1] // self.N).reshape(e.shape), for_sums

    def scales(self, r: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
        """s and ν (R,) of the residuals r (R,), for exposures of about this `level`."""
        bands, size = self.scenes.bands, abs(r)
        groups = np.full(len(r), -1)
        groups[self.scene] = (
            bands + np.arange(self.detectors)[:, None] * (bands.max() + 1)
        ).ravel()
        groups[groups < 0] = groups.max() + 1
        counted = slice(self.sums.stop)
        s = np.bincount(groups[counted], size[counted]) / np.maximum(
            np.bincount(groups[counted]), 1
        )
        s = 1.1 * s[groups] + LEAST_SCALE * np.median(size[self.scene]) + ROUNDING * level
        nu = np.full(len(r), 1e9)
        nu[self.scene], nu[self.sums] = SCENE_FREEDOM, SUM_FREEDOM
        if self.scenes.scanning:
            s[self.scene] = np.inf
        return s, nu

    def weights(self, r: np.ndarray, level: float) -> np.ndarray:
        """w (R,), such that Σ w r² / 2 has the slope of the negative log-likelihood at r."""
        s, nu = self.scales(r, level)
        return (nu + 1) / (nu * s**2 + r**2)
