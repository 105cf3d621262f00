"""Leaning on `blend` as far as the trial of `withheld` favours it.

The network meets ever stronger rivals, and stops at one that it clearly beats: in a large picture
its own smooth start, then a rough `blend`, and only then the real one.
"""

import numpy as np

from ...images import Size
from ...solvers.inverse import DampedInverse
from ...solvers.variational import blend
from .inference import Problem
from .network import laplacian
from .weights import GeneralModel
from .withheld import NOISIER, Withholding, share

CLEAR = 0.7  # of the start's squared error, below which `blend` does not reach the network
SURE = 0.75  # a share from which a rough `blend` serves
DIM = 10  # a pixel's noise over the picture's contrast, beyond which the network did not train
PRECISION = 0.04  # of the contrast: the network did not train for smaller errors


def beats_its_start(
    model: GeneralModel, fewer: Withholding, y: np.ndarray, size: Size, s: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The network's signals, and whether readings that it lacked clearly prefer them.

    Parameters
    ----------
    model, fewer, y, size, s
        The readings are (batch, m), and their noise (batch,).

    Returns
    -------
    x : ndarray, (batch, n)
        After the trial it takes in the withheld readings, by one step.
    clear : ndarray of bool, (batch,)
    """
    A, problem = fewer.A, Problem(fewer, y, size, s)
    x = problem.solve(model).astype(y.dtype)
    r, r_start = (y - A.forward(v) for v in (x, problem.signals(problem.start).astype(y.dtype)))
    miss, start = (np.mean(fewer.components(v)[:, fewer.held] ** 2, axis=1) for v in (r, r_start))
    error = np.maximum(miss - s**2, 0.1 * miss) / fewer.power + 1e-30  # τ², for each pixel
    damping = (s**2 / error).astype(y.dtype)[:, None]
    x += fewer.whole(r, damping, iterations=20) - fewer(r, damping, iterations=20)
    return x, (miss < CLEAR * start) & (start > fewer.power * (PRECISION * x.std(axis=1)) ** 2)


def leaning(
    x: np.ndarray,
    model: GeneralModel,
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray,
    told: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The network's signals, moved toward `blend`, and the noise (batch,) that they assume.

    Parameters
    ----------
    x : ndarray, (batch, n)
        What the `model` made of the readings y (batch, m) with noise s (batch,).
    model, inverse, y, size, s
    told : bool
        Whether s is known. If not, `blend` finds its own.
    """
    A, fewer = inverse.A, Withholding(inverse, size)
    sb = s[:, None] * np.random.default_rng(0).standard_normal(y.shape[1])
    given = (y + sb / 2).astype(y.dtype)
    second = Problem(fewer, given, size, NOISIER * s).solve(model, mirrored=True).astype(y.dtype)
    own = A.forward(second)
    # The trial's picture errs otherwise. In what the patterns miss, take the mean of the two.
    x = x + (second - x - _measured(second - x, inverse)) / 2
    fresh = np.where(fewer.held, fewer.components(y), fewer.components(y - 2 * sb))

    def shares(rival: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The network's share (2, items, 1) of what the patterns measure, and of the rest."""
        predicted = fewer.components(A.forward(rival.astype(float)))
        miss, gap = fresh[items] - predicted, fewer.components(own[items]) - predicted
        parts = (~fewer.held, 2 * NOISIER * s[items]), (fewer.held, s[items])
        return np.array([share(miss[:, k], gap[:, k], noise) for k, noise in parts])[..., None]

    everyone = np.ones(len(y), bool)
    w = shares(_rough_blend(fewer, given, size, NOISIER * s, x), everyone)
    w[0, s == 0] = 1
    pixel_noise = s / inverse.power**0.5
    doubted = (w < SURE).any(axis=(0, 2)) | (pixel_noise > DIM / 4 * x.std(axis=1))
    if not doubted.any():
        return x, s
    best = blend(inverse, y[doubted], size, s[doubted] if told else None)
    rival, w = best.x, shares(blend(fewer, given[doubted], size, weights=best.weight).x, doubted)
    assert best.noise is not None
    dimness = best.noise / inverse.power**0.5 / (DIM * rival.std(axis=1, dtype=float) + 1e-50)
    gap = (x[doubted] - rival) / (1 + np.minimum(dimness, 1e3)[:, None] ** 4)
    measured = _measured(gap, inverse)
    # A gap as slight as the network's own grain needs a clearer verdict.
    slight = PRECISION * rival.std(axis=1) / (gap.std(axis=1, dtype=float) + 1e-50)
    x[doubted] = rival + w[0] * measured + w[1] ** (1 + slight[:, None] ** 2) * (gap - measured)
    s = s.copy()
    s[doubted] = np.maximum(s[doubted], best.noise)
    return x, s


def _measured(x: np.ndarray, inverse: DampedInverse) -> np.ndarray:
    """The part of signals (batch, n) that the patterns see."""
    return inverse(inverse.A.forward(x), 1e-5 * inverse.power, iterations=20)


def _rough_blend(
    inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray, like: np.ndarray
) -> np.ndarray:
    """`blend` in few steps, with the weights of a prior that is as rough as the signals `like`."""
    like = like.reshape(-1, *size).astype(float)
    spread = like.std(axis=(1, 2)) + 1e-3 * s / inverse.power**0.5 + 1e-100
    slopes = sum(abs(np.diff(like, axis=a)).sum(axis=(1, 2)) for a in (1, 2)) / like[0].size
    bends = np.mean(laplacian(like) ** 2, axis=(1, 2))
    weights = (
        0.5 * s**2 / (slopes + 1e-3 * spread) + 1e-5 * inverse.power * spread,
        0.5 * s**2 / (bends + 1e-8 * spread**2) + 1e-5 * inverse.power,
    )
    return blend(inverse, y, size, weights=weights, tolerance=1e-3, iterations=30).x
