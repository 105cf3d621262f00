"""What a picture shows that the sizes of its readings do not.

A scene is smooth between a few edges. A fault lays a bright corner, or ghosts of those edges, over
the smooth parts. So the slopes g = ∇ Aᵀ r of the linear picture are taken as Gaussian, each with
the variance of those around it.
"""

import numpy as np

from ..camera import Camera
from .scenes import Scenes

FLAT = 0.02  # of the slopes' mean power: the least variance


def slopes_of(r: np.ndarray, scenes: Scenes, camera: Camera) -> np.ndarray:
    """g (..., 2, height, width) for scene residuals r (..., detectors, M)."""
    A, batch = camera.patterns, r.shape[:-2]
    y = np.zeros((*r.shape[:-1], A.shape[0] // scenes.detectors))
    y[..., scenes.rows] = r
    x = A.adjoint(y.reshape(*batch, -1)).reshape(*batch, *camera.size)
    g = np.zeros((*batch, 2, *camera.size))
    g[..., 0, 1:, :], g[..., 1, :, 1:] = np.diff(x, axis=-2), np.diff(x)
    return g


def slope_variances(g: np.ndarray, M: int, first: bool, least: float = 0.0) -> np.ndarray:
    """1 / weight of slopes g (..., 2, height, width), which M readings determine.

    At `first` a fault may swell the variances itself, so none counts as more than the mean.
    """
    from scipy.ndimage import gaussian_filter

    power, pixels = g**2, g.shape[-2] * g.shape[-1] / M  # for each reading
    mean = power.mean(axis=(-3, -2, -1), keepdims=True)
    local = gaussian_filter(power, pixels**0.5, truncate=2.5, axes=(-2, -1)) + FLAT * mean
    return 2 * pixels * ((np.minimum(local, mean) if first else local) + least) + 1e-200


def roughness(g: np.ndarray, M: int) -> np.ndarray:
    """The negative log-likelihood (...) of slopes g (..., 2, height, width), less a constant."""
    return M / 2 * np.log(slope_variances(g, M, False)).mean(axis=(-3, -2, -1))
