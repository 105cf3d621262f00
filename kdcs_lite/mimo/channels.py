"""Channels (count, rx, tx) whose entries have unit power on average."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError, option
from ..kernels.threads import blas_within_setting, parallel_map
from ..operators import gaussian_noise
from .axes import Axes, arranged_channels

MANY_ENTRIES = 1 << 22
BLOCK = 1 << 17


def _gaussian_entries(shape: tuple[int, ...], rng: np.random.Generator, real: bool) -> np.ndarray:
    """`gaussian_noise`, or for many entries Box and Muller's method, on all threads:

    √(−2 log u) (cos 2πv, sin 2πv) for uniform u and v. With 24 bits of u, its tails end at 5.8 σ.
    """
    dtype, size = np.float32 if real else np.complex64, math.prod(shape) * (2 - real)
    if size < MANY_ENTRIES:
        return gaussian_noise(shape, rng, dtype)
    blocks = np.empty((-(-size // BLOCK), 2, BLOCK // 2), np.float32)

    def fill(job: tuple[np.ndarray, int]) -> None:
        u, v = np.random.default_rng(job[1]).random(dtype=np.float32, out=job[0])
        radius = np.sqrt(-(1 + real) * np.log(1 - u))  # A complex part has half the variance.
        v *= 2 * math.pi
        u[:], v[:] = radius * np.cos(v), radius * np.sin(v)

    parallel_map(fill, list(zip(blocks, rng.integers(1 << 63, size=len(blocks)), strict=True)))
    return blocks.ravel()[:size].view(dtype).reshape(shape)


def rayleigh(
    count: int,
    rx: int,
    tx: int,
    rng: np.random.Generator,
    real: bool = False,
    correlation: float = 0.0,
) -> np.ndarray:
    """H = R_rx^½ W R_tx^½ for independent Gaussian W, where R[i, j] = correlation^|i − j|.

    Parameters
    ----------
    count, rx, tx : int
    rng : numpy.random.Generator
    real : bool
        Real entries in place of complex ones. Either have unit power.
    correlation : float
        Between neighbouring antennas, at both ends.

    Returns
    -------
    ndarray (count, rx, tx)
        In single precision.
    """
    W = _gaussian_entries((count, rx, tx), rng, real)
    if not correlation:
        return W
    R = (correlation ** abs(np.subtract.outer(range(n), range(n))) for n in (rx, tx))
    left, right = (np.linalg.cholesky(part).astype(W.dtype) for part in R)
    with blas_within_setting():
        return left @ W @ right.T


def finite_items(array: np.ndarray, axes: int, name: str, skip: bool) -> np.ndarray:
    """Which items, of `axes` axes each, are finite. Others are an error, or a warning if `skip`."""
    good = np.isfinite(array).all(axis=tuple(range(-axes, 0)))
    if not good.all():
        first = tuple(int(i) for i in np.argwhere(~good)[0])
        message = (
            f"{np.sum(~good)} of {good.size} {name} are not finite, the first at index {first}"
        )
        if not skip or not good.any():
            raise InputError(f"{message}: {option('skip_non_finite', True)} leaves them out")
        warnings.warn(f"{message}: left out", stacklevel=3)
    return good


def measured_channels(
    values: ArrayLike,
    skip_non_finite: bool = False,
    *,
    axes: Axes | None = None,
    rx: int | None = None,
    tx: int | None = None,
) -> np.ndarray:
    """Measurements (..., rx, tx) as one set, scaled as a whole to unit power.

    Parameters
    ----------
    values : array_like (..., rx, tx)
        A shape whose last axes do not look like antennas, such as (4, 4, 500), is refused unless
        `axes`, `rx` or `tx` settles it.
    skip_non_finite : bool
        Leave out channels that hold NaN or infinity, with a warning.
    axes : str, optional
        A name for each axis, such as "tx,rx,subcarrier".
    rx, tx : int, optional
        The numbers of antennas.

    Returns
    -------
    ndarray (count, rx, tx)
        In single precision.

    Examples
    --------
    >>> measured_channels(np.ones((2, 3, 30)), axes="tx,rx,subcarrier").shape
    (30, 3, 2)
    """
    H = arranged_channels(checks.floating(values, "channels"), axes, rx, tx)
    H = H[None] if H.ndim == 2 else H
    H = H[finite_items(H, 2, "channels", skip_non_finite)]
    power = np.mean(np.square(abs(H), dtype=np.float64))
    if not power:
        raise InputError("the channels are all zero")
    return (H / power**0.5).astype(np.complex64 if H.dtype.kind == "c" else np.float32)
