"""Image quality, for each image of a stack (count, height, width[, channels]) with white at 1."""

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .errors import InputError

WINDOW = 7
_PIXELS_AT_ONCE = 1 << 16


def _white_at_one(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return array / np.iinfo(array.dtype).max
    return checks.finite_real(array, name)


def _pair(truth: ArrayLike, estimate: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = _white_at_one(truth, "the true images"), _white_at_one(estimate, "estimates")
    if x.shape != y.shape or x.ndim not in (3, 4) or not x.size:
        raise InputError(f"two stacks of images of one shape are needed, not {x.shape}, {y.shape}")
    return x, y


def psnr(truth: ArrayLike, estimate: ArrayLike) -> np.ndarray:
    """−10 log₁₀ of the mean squared error, in dB: infinite for equal images.

    Parameters
    ----------
    truth, estimate : array_like (count, height, width[, channels])
        Floats with white at 1, or uint8 or uint16 with white at their largest value.

    Returns
    -------
    ndarray (count,)

    Examples
    --------
    >>> psnr(np.zeros((1, 2, 2)), np.full((1, 2, 2), 0.1)).round(6)
    array([20.])
    """
    x, y = _pair(truth, estimate)
    with np.errstate(divide="ignore"):
        return -10 * np.log10(((x - y) ** 2).reshape(len(x), -1).mean(axis=1, dtype=np.float64))


def mean_psnr(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The mean PSNR. No image counts for more than 100 dB, as an exact one would hide the rest.

    Parameters
    ----------
    truth, estimate : array_like (count, height, width[, channels])
        Floats with white at 1, or uint8 or uint16 with white at their largest value.

    Returns
    -------
    float
    """
    return float(np.minimum(psnr(truth, estimate), 100).mean())


def ssim(truth: ArrayLike, estimate: ArrayLike) -> np.ndarray:
    """Structural similarity with scikit-image's defaults: the mean over 7x7 windows of

    (2 μ_x μ_y + c₁)(2 σ_xy + c₂) / ((μ_x² + μ_y² + c₁)(σ_x² + σ_y² + c₂)),   c₁ = 0.01², c₂ = 0.03²

    Parameters
    ----------
    truth, estimate : array_like (count, height, width[, channels])
        Floats with white at 1, or uint8 or uint16 with white at their largest value.

    Returns
    -------
    ndarray (count,)
    """
    xs, ys = _pair(truth, estimate)
    if min(xs.shape[1:3]) < WINDOW:
        raise InputError(f"SSIM needs images of at least {WINDOW}x{WINDOW}, not {xs.shape[1:3]}")
    c1, c2, unbiased = 0.01**2, 0.03**2, WINDOW**2 / (WINDOW**2 - 1)
    scores, step = [], max(1, _PIXELS_AT_ONCE // xs[0].size)
    for i in range(0, len(xs), step):
        x, y = xs[i : i + step].astype(np.float64), ys[i : i + step].astype(np.float64)
        mu_x, mu_y = _window_mean(x), _window_mean(y)
        variances = unbiased * (_window_mean(x * x + y * y) - mu_x**2 - mu_y**2)
        covariance = unbiased * (_window_mean(x * y) - mu_x * mu_y)
        local = (2 * mu_x * mu_y + c1) * (2 * covariance + c2)
        local /= (mu_x**2 + mu_y**2 + c1) * (variances + c2)
        scores.append(local.reshape(len(x), -1).mean(axis=1))
    return np.concatenate(scores)


def _window_mean(x: np.ndarray) -> np.ndarray:
    for _ in range(2):
        count = x.shape[1] - WINDOW + 1
        x = np.add.reduce([x[:, i : i + count] for i in range(WINDOW)]).swapaxes(1, 2)
    return x / WINDOW**2
