"""Telling fine texture from noise, where the noise's level is not known.

Neighbours predict neither, so cross-validation takes both for noise. But noise in a linear image is
Gaussian, takes dark pixels below zero, and has the spectrum of A⁺ w in any patch that it dominates.
What breaks those rules belongs to the scene.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..images import Size
from .inverse import DampedInverse
from .primal_dual import laplacian_spectrum

PATCH = 8
MOST_PATCHES = 64  # along each side
NOISE_PIXELS = 1 << 15  # of the simulated noise, unless one image has more


def _patch_spectra(images: np.ndarray) -> np.ndarray:
    """The power (count, patches, 64) of each cosine, in patches that overlap by half at most."""
    from scipy.fft import dctn

    down, across = (max(PATCH // 2, side // MOST_PATCHES) for side in images.shape[1:])
    patches = sliding_window_view(images, (PATCH, PATCH), (1, 2))[:, ::down, ::across]
    return dctn(patches, axes=(3, 4), norm="ortho").reshape(len(images), -1, PATCH**2) ** 2


class TextureTest:
    """Whether a linear image's finest detail is the scene's own.

    Parameters
    ----------
    inverse : DampedInverse
    damping : float
        That of the linear images.
    size : (int, int)
    """

    def __init__(self, inverse: DampedInverse, damping: float, size: Size) -> None:
        self.inverse, self.damping, self.size = inverse, damping, size

    @cached_property
    def noise(self) -> np.ndarray:
        """Linear images (count, height, width) of unit noise."""
        m, n = self.inverse.A.shape
        w = np.random.default_rng(0).normal(size=(max(NOISE_PIXELS // n, 1), m))
        return self.inverse(w, self.damping, iterations=20).reshape(-1, *self.size)

    @cached_property
    def spectrum(self) -> np.ndarray:
        """The mean power (64,) that unit noise gives each cosine of a patch."""
        return _patch_spectra(self.noise).mean(axis=(0, 1))

    def __call__(self, x_0: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Booleans (batch,): true where the linear image x_0 (batch, n) has less noise than s."""
        if min(self.size) < PATCH:
            return np.zeros(len(s), bool)
        # The finer cosines, among those that the patterns measure.
        d = laplacian_spectrum((PATCH, PATCH)).ravel()
        measured = self.spectrum >= 0.25 * self.spectrum.max()
        fine = measured & (d > np.quantile(d[measured], 0.3))
        if fine.sum() < 4 or np.ptp(d[fine]) < 0.1:
            return np.zeros(len(s), bool)
        images, s_pixel = x_0.reshape(-1, *self.size), s * self.noise.std()
        power = _patch_spectra(images)[..., fine] / self.spectrum[fine] + 1e-30
        level, u = power.mean(axis=2), np.log(d[fine]) - np.log(d[fine]).mean()
        slopes = -np.vecdot(power, u) / level / (u @ u)  # p of each patch, where power ∝ d⁻ᵖ

        # In the quieter half of the patches, noise would have p = 0 within a standard error.
        quiet = level <= np.median(level, axis=1, keepdims=True)
        error = np.sqrt(2 * 2.5 / (u @ u))  # of one patch's p; 2.5 allows for their overlap
        falling = np.sum(slopes, axis=1, where=quiet) / np.sqrt(quiet.sum(axis=1)) / error
        # Between the edges of a flat scene, patches at the noise's own level do have p = 0.
        at_noise = level <= np.maximum(2 * s**2, np.quantile(level, 0.1, axis=1))[:, None]
        no_floor = (falling > 3) & (np.mean(slopes, axis=1, where=at_noise) > 0.2)
        # Where s would account for much of the image, a mistake costs more: less evidence serves.
        overall = slopes.sum(axis=1) / np.sqrt(slopes.shape[1]) / error
        doubtful = (np.maximum(falling, overall) > 2.2) & (s_pixel > 0.45 * x_0.std(axis=1))
        # A noisy photograph's power falls too, but only to s², even in the finest cosines.
        no_floor |= doubtful & (power[..., u >= np.median(u)].mean(axis=(1, 2)) < s**2)

        lit = x_0 * np.sign(x_0.mean(axis=1, keepdims=True))
        never_negative = np.mean(lit < -0.25 * s_pixel[:, None], axis=1) < 0.002
        return never_negative & (no_floor | self._bounded(images))

    def _bounded(self, images: np.ndarray) -> np.ndarray:
        """Whether the fine detail has a kurtosis clearly below a Gaussian's 3."""
        from scipy.fft import dctn, idctn

        detail = idctn(dctn(images, axes=(1, 2)) * (laplacian_spectrum(self.size) > 2), axes=(1, 2))
        squares = detail.reshape(len(images), -1) ** 2
        least = 3 - 2.8 * np.sqrt(24 / min(self.inverse.A.shape))
        return np.mean(squares**2, axis=1) < least * np.mean(squares, axis=1) ** 2
