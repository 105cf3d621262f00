"""Scores on test images, beside the linear baseline that any network must beat."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import metrics
from ..errors import naming
from ..images import as_images, from_signals
from .model import Model


@dataclass(frozen=True)
class Score:
    """Means over the images. SSIM is None for images smaller than its window."""

    psnr: float
    ssim: float | None

    def __str__(self) -> str:
        return f"PSNR {self.psnr:5.2f} dB" + (
            "" if self.ssim is None else f"   SSIM {self.ssim:.4f}"
        )


def score(images: ArrayLike, estimates: ArrayLike) -> Score:
    """How near `estimates`, clipped to [0, 1], are to `images` at their size.

    Parameters
    ----------
    images, estimates : array (count, height, width[, channels])
        Floats in [0, 1], uint8 or uint16.

    Returns
    -------
    Score
        The mean PSNR in dB, and the mean SSIM.

    Examples
    --------
    >>> print(score(np.full((1, 4, 4), 0.3), np.full((1, 4, 4), 51, np.uint8)))
    PSNR 20.00 dB
    """
    estimates = np.asarray(estimates)
    size = estimates.shape[1:3] if estimates.ndim > 2 and min(estimates.shape[1:3]) else None
    with naming("the estimates"):
        clipped = as_images(estimates, size, clip=True)
    truth = as_images(images, clipped.shape[1:3])
    if truth.shape[3:] == (1,) or clipped.shape[3:] == (1,):
        truth, clipped = (a[..., 0] if a.shape[3:] == (1,) else a for a in (truth, clipped))
    small = min(clipped.shape[1:3]) < metrics.WINDOW
    psnr = metrics.mean_psnr(truth, clipped)
    return Score(psnr, None if small else float(metrics.ssim(truth, clipped).mean()))


def linear_start(model: Model, readings: ArrayLike) -> np.ndarray:
    """The images that a model starts from: under `fast`, the linear MMSE estimate."""
    y = model.camera.to_default_scale(readings).astype(np.float32)
    return from_signals(model.sensing.start(y), (*model.camera.size, *np.shape(readings)[2:]))
