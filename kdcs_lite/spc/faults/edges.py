"""What the picture shows that the sizes of its readings do not.

A scene is smooth between a few edges. Readings that have leaked into their neighbours, or stand
beside the wrong patterns, lay ghosts of those edges over the smooth parts.
"""

import numpy as np

from ..camera import Camera
from .scenes import Scenes

FLAT = 0.2  # of the mean slope: slopes below it count alike


def picture_of(r: np.ndarray, scenes: Scenes, camera: Camera) -> np.ndarray:
    """Aᵀ r (..., height, width) for scene residuals r (..., detectors, M), up to a factor."""
    A, batch = camera.patterns, r.shape[:-2]
    y = np.zeros((*r.shape[:-1], A.shape[0] // scenes.detectors), np.float32)
    y[..., scenes.rows] = r / (abs(r).max() or 1)
    return A.adjoint(y.reshape(*batch, -1)).reshape(*batch, *camera.size)


def roughness(y: np.ndarray, scenes: Scenes, camera: Camera) -> np.ndarray:
    """M · mean log(|∇x| + ε) (...), for the pictures x of readings y (..., detectors, m).

    It serves as a negative log-likelihood. Any steady offset is left out first.
    """
    r = scenes.residual(y)
    x = picture_of(r - np.median(r, axis=-1, keepdims=True), scenes, camera)
    down, across = np.diff(x, axis=-2, append=x[..., -1:, :]), np.diff(x, append=x[..., -1:])
    slope = np.sqrt(down**2 + across**2)
    slope += FLAT * slope.mean(axis=(-2, -1), keepdims=True) + 1e-30
    return r.shape[-2] * r.shape[-1] * np.log(slope).mean(axis=(-2, -1), dtype=float)
