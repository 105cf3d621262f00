"""Where a calibration's scenes put light, and what it assumes where they put none."""

import numpy as np

from ...images import Size

LIT = 0.02  # the least relative light of a lit pixel
FAINT = 3e-4  # the relative light below which a fitted illumination is not trusted
LIT_SIDE = 0.25  # the least share of lit pixels along a lit side


def relative_light(X: np.ndarray, size: Size) -> np.ndarray:
    """Each pixel's mean square over the scenes, as a share of the brightest patch's.

    Parameters
    ----------
    X : ndarray (count, n)
    size : (height, width)

    Returns
    -------
    ndarray (height, width)
    """
    from scipy import ndimage

    power = np.einsum("in,in->n", X, X, dtype=np.float64).reshape(size)
    # Closing fills the gaps between the points of sparse scenes, and moves no edge.
    power = ndimage.grey_closing(power, 3)
    return power / (ndimage.uniform_filter(power, 3).max() or 1)


def lit_pixels(X: np.ndarray, size: Size) -> np.ndarray:
    """Booleans (height, width): where the signals X (count, n) let the optics be measured."""
    return relative_light(X, size) >= LIT


def dark_runs(lit: np.ndarray) -> list[list[int]]:
    """[start, stop] of each run of dark pixels, row by row: `lit` in a form for a file's header."""
    edges = np.diff(lit.ravel(), prepend=True, append=True)
    return np.flatnonzero(edges).reshape(-1, 2).tolist()


def lit_from_runs(runs: list[list[int]], size: Size) -> np.ndarray:
    """The inverse of `dark_runs`: booleans (height, width)."""
    lit = np.ones(size[0] * size[1], bool)
    for start, stop in runs:
        lit[start:stop] = False
    return lit.reshape(size)


def lit_sides(lit: np.ndarray) -> np.ndarray:
    """Whether the light reached [[top, bottom], [left, right]], from `lit` (height, width)."""
    return np.array([lit[[0, -1]].mean(axis=1), lit[:, [0, -1]].mean(axis=0)]) >= LIT_SIDE


def continued(e: np.ndarray, light: np.ndarray) -> np.ndarray:
    """The illumination where light fell, fading where none did into a mean of the lit pixels.

    A polynomial of high degree swings freely where no scene holds it. In the mean, a lit pixel at
    distance d counts as 1 / (1 + d² / ℓ²)³, where ℓ is an eighth of the image's side.

    Parameters
    ----------
    e, light : ndarray (height, width)
        The fitted illumination, and the `relative_light` that it acted on.

    Returns
    -------
    ndarray (height, width)
    """
    lit = light >= LIT
    if lit.all():
        return e
    from scipy import signal

    down, across = (np.arange(1 - side, side) * 8 / side for side in e.shape)
    weights = (1 + np.add.outer(down**2, across**2)) ** -3
    total, count = (signal.fftconvolve(weights, part, "valid") for part in (e * lit, 1.0 * lit))
    trust = np.minimum(light / FAINT, 1)
    # Faint pixels may continue the fall of the lit ones, but not swing beyond it.
    e = e.clip(max(e[lit].min() - np.ptp(e[lit]), 0), e[lit].max())
    return trust * e + (1 - trust) * total / count
