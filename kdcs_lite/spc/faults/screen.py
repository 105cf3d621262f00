"""Score tests at "no fault", for whole batches, which spare a sound acquisition the fit.

Each z is the correlation of a residual with what one fault would add to it, times the root of its
length. So it is 0 ± 1 if that fault is absent.
"""

import numpy as np

from ..camera import Camera
from ..exposures import Exposures
from .edges import slope_variances, slopes_of
from .likelihood import ROUNDING
from .model import previous
from .scenes import Scenes, curves

SUSPECT = 4.2  # z
FOR_EACH_DEGREE = 2.5  # z²
FAINT = 2.5  # z, among a picture's slopes, whose variances a fault swells


def _cosines(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The cosine of the angle between u and v (..., M)."""
    return np.vecdot(u, v) / np.sqrt(np.vecdot(u, u) * np.vecdot(v, v) + 1e-300)


def _smooth_test(z: np.ndarray) -> np.ndarray:
    """Neyman's test for a curve of any degree, from the scores (count, k) of orthonormal ones."""
    return np.cumsum(z * z - FOR_EACH_DEGREE, axis=1).max(axis=1) > SUSPECT**2 - FOR_EACH_DEGREE


def odd_readings(y: np.ndarray, scenes: Scenes) -> np.ndarray:
    """Booleans (count,): whether the residuals of y (count, m) follow time, or each other."""
    if scenes.scanning:
        return np.zeros(len(y), bool)
    y = y.reshape(len(y), scenes.detectors, -1)
    r = scenes.residual(y)
    suspect = _smooth_test(np.sign(r).sum(axis=1).dot(scenes.offsets) / scenes.detectors**0.5)
    if scenes.graded:
        return suspect
    y, variance = y[..., scenes.rows], np.mean(r**2, axis=2, keepdims=True) + 1e-200
    gain = np.sum(r * (y - r) / variance, axis=1)
    gain = (gain - gain.mean(axis=1, keepdims=True)) / (gain.std(axis=1, keepdims=True) + 1e-200)
    lag = _cosines(r[..., 1:], y[..., :-1] - y.mean(axis=2, keepdims=True)).mean(axis=1)
    return suspect | _smooth_test(gain @ scenes.offsets) | (lag * r[0].size ** 0.5 > SUSPECT)


def odd_edges(y: np.ndarray, scenes: Scenes, camera: Camera) -> np.ndarray:
    """Booleans (count,): whether the pictures of y (count, m) hint at an offset or at lag."""
    y = y.reshape(len(y), scenes.detectors, -1)
    g, ghosts = slopes_of(scenes.residual(np.array([y, previous(y)])), scenes, camera)
    T = np.broadcast_to(curves(y.shape[2], 1)[:, None], (2, *y.shape[1:]))
    offset, drift = slopes_of(scenes.residual(T), scenes, camera)
    w = 1 / slope_variances(g, scenes.detectors * len(scenes.rows), first=True)
    score = [
        np.sum(w * g * j, axis=(1, 2, 3)) / np.sqrt(np.sum(w * j**2, axis=(1, 2, 3)) + 1e-200)
        for j in (offset, drift, ghosts)
    ]
    return (np.hypot(*score[:2]) > FAINT) | (score[2] > FAINT)


def odd_sums(shown: Exposures, detectors: int, good: np.ndarray, starts_on: bool) -> np.ndarray:
    """Booleans (count,): whether the `good` (count, patterns) sums follow time or the readings, or
    exceed the light that the first pattern reads, if that `starts_on` everywhere."""
    e = shown.values.mean(axis=1, dtype=float)
    shape, N = (len(e), detectors, -1), e.shape[2]
    sums, good = e.sum(axis=2).reshape(shape), good.reshape(shape)
    last = (e[..., -1].reshape(shape) - sums / N) * good
    level = np.sum(sums * good, 2, keepdims=True) / np.maximum(good.sum(2, keepdims=True), 1)
    r = (sums - level) * (good & (abs(sums - level) > ROUNDING * abs(level)))
    P = r.shape[2]
    drift = _cosines(r.sum(axis=1)[:, None], curves(P, min(P // 8, 8)))
    leak = [_cosines(r[..., 1:], v).sum(axis=1) for v in (last[..., 1:], last[..., :-1])]
    z = abs(np.c_[drift, np.transpose(leak) / detectors**0.5]).max(axis=1) * P**0.5
    dark = starts_on * abs(level[:, 0, 0] - N / 2 * e[:, 0] @ shown.W[:, 0])
    return (z > SUSPECT) | (dark > SUSPECT * (r[:, 0].std(axis=1) + ROUNDING * abs(level[:, 0, 0])))
