"""Stacks of images: (count, height, width) or (count, height, width, channels), in [0, 1]."""

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .errors import InputError
from .kernels.threads import blas_within_setting

Size = tuple[int, int]
MOST_PIXELS = 4096 * 4096
OVERSHOOT = 0.5  # how far past [0, 1] resampling or noise may have taken a float image


def as_size(size: int | Size) -> Size:
    """(height, width) from that pair, or from a square's side."""
    height, width = (size, size) if isinstance(size, int | np.integer) else size
    checks.whole(height, 1, "the height")
    checks.whole(width, 1, "the width")
    if int(height) * int(width) > MOST_PIXELS:
        raise InputError(f"a size of {height}x{width} is past the limit of 4096x4096 pixels")
    return int(height), int(width)


def as_images(values: ArrayLike, size: int | Size | None = None) -> np.ndarray:
    """A float32 stack in [0, 1] from floats, uint8 or uint16, resized to `size` if given."""
    array = np.asarray(values)
    if array.ndim == 2 and (size is None or array.shape == as_size(size)):
        array = array[None]
    if array.ndim not in (3, 4) or not array.size:
        raise InputError(
            "images must have shape (count, height, width) or (count, height, width, channels), "
            f"not {array.shape}"
        )
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:
        raise InputError(f"images of shape {array.shape} must have their channels last")
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        array = np.divide(array, np.iinfo(array.dtype).max, dtype=np.float32)
    array = checks.finite_real(array, "images")
    low, high = array.min(), array.max()
    if low < -OVERSHOOT or high > 1 + OVERSHOOT:
        raise InputError(
            f"images must be floats in [0, 1], uint8 or uint16, but these run from {low:.4g} to "
            f"{high:.4g}: divide them by the value of white"
        )
    array = array.astype(np.float32, copy=False)
    return array if size is None else resize(array, as_size(size))


def resize(images: np.ndarray, size: Size) -> np.ndarray:
    """Bilinear resampling between pixel centres, averaging where it shrinks."""
    if images.shape[1:3] == size:
        return images
    shape = (len(images), *size, *images.shape[3:])
    checks.fits_memory(4 * np.prod(shape, dtype=float), f"a stack of {shape}", "use fewer images")
    down, across = (_triangle(old, new) for old, new in zip(images.shape[1:3], size, strict=True))
    planes = np.moveaxis(images, (1, 2), (-2, -1))
    with blas_within_setting():
        return np.ascontiguousarray(np.moveaxis(down @ planes @ across.T, (-2, -1), (1, 2)))


def _triangle(old: int, new: int) -> np.ndarray:
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    weights = np.maximum(1 - abs(np.arange(old) - centres[:, None]) / max(old / new, 1), 0)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def to_signals(images: np.ndarray) -> np.ndarray:
    """(count, channels, n): each channel flattened row by row, as operators take it."""
    count, height, width = images.shape[:3]
    return images.reshape(count, height * width, -1).swapaxes(1, 2)


def from_signals(signals: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `to_signals`, to items of `shape`."""
    return np.ascontiguousarray(signals.swapaxes(1, 2)).reshape(len(signals), *shape)
