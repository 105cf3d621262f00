"""Stacks of images: (count, height, width) or (count, height, width, channels), in [0, 1]."""

import numpy as np
from numpy.typing import ArrayLike

from . import checks
from .errors import AmbiguityError, InputError, option
from .kernels.threads import blas_within_setting

Size = tuple[int, int]
AXES = ("count", "height", "width", "channels")
MOST_PIXELS = 4096 * 4096
OVERSHOOT = 0.5  # how far past [0, 1] resampling or noise may have taken a float image
CLIPPED_RMS = 0.04  # and how much of it, in root mean square


def as_size(size: int | Size) -> Size:
    """(height, width) from that pair, or from a square's side."""
    height, width = (size, size) if isinstance(size, int | np.integer) else size
    checks.whole(height, 1, "the height")
    checks.whole(width, 1, "the width")
    if int(height) * int(width) > MOST_PIXELS:
        raise InputError(f"a size of {height}x{width} is past the limit of 4096x4096 pixels")
    return int(height), int(width)


def as_images(
    values: ArrayLike,
    size: int | Size | None = None,
    *,
    axes: str | None = None,
    white_level: float | None = None,
    clip: bool = False,
) -> np.ndarray:
    """A float32 stack in [0, 1] from floats, uint8 or uint16, resized to `size` if given.

    Parameters
    ----------
    values : array (count, height, width[, channels])
        Axes in another order are recognised where only one is plausible.
    size : int or (height, width), optional
    axes : str, optional
        The order of the axes, such as "height,width,count".
    white_level : float, optional
        The value of white. By default 1 for floats, 255 for uint8 and 65535 for uint16.
    clip : bool
        Clip to [0, 1], as for estimates. Otherwise more than mild overshoot is refused.

    Returns
    -------
    ndarray (count, height, width[, channels])

    Examples
    --------
    >>> stack = as_images(np.full((8, 8, 100), 819, np.uint16), 8, white_level=4095)
    >>> stack.shape, round(float(stack.max()), 3)
    ((100, 8, 8), 0.2)
    """
    array, size = np.asarray(values), None if size is None else as_size(size)
    axes = axes or image_axes(array, size, look=array.shape[1:3] != size)
    array = arranged(array, axes, AXES[: 3 + ("channels" in axes.lower())], optional=("count",))
    if white_level is not None:
        checks.positive(white_level, "the white level")
    if (white := white_level or white_of_type(array)) != 1:
        array = np.divide(
            array if array.dtype.kind == "u" else checks.real(array), white, dtype="f4"
        )
    array = checks.finite_real(array, "images")
    _check_range(array, clip)
    array = (array.clip(0, 1) if clip else array).astype(np.float32, copy=False)
    return array if size is None else resize(array, size)


def arranged(
    array: np.ndarray, axes: str, order: tuple[str, ...], optional: tuple[str, ...] = ()
) -> np.ndarray:
    """The array with its named `axes` in `order`. An `optional` one that it lacks has length 1."""
    names = [name.strip().lower() for name in axes.split(",")]
    absent = [name for name in optional if name not in names]
    if sorted(names + absent) != sorted(order) or len(names) != array.ndim:
        raise InputError(
            f"the axes {axes} do not fit the shape {array.shape}: name each once, from "
            f"{', '.join(order)}"
        )
    array = array.reshape(array.shape + (1,) * len(absent))
    return array.transpose([(names + absent).index(name) for name in order])


def image_axes(array: np.ndarray, size: Size | None, look: bool = True) -> str:
    """The one plausible order of the axes, for a camera of `size`; otherwise a question.

    Without `look`, a shape that fits the usual order is not checked against the pixels.
    """
    shape = array.shape
    if array.ndim == 2 and size in (None, shape) and array.size:
        return "height,width"
    if array.ndim not in (3, 4) or not array.size:
        raise InputError(
            "images must have shape (count, height, width) or (count, height, width, channels), "
            f"not {shape}"
        )
    usual, proportion = ",".join(AXES[: array.ndim]), size[0] / size[1] if size else 1

    def is_image(height: int, width: int) -> bool:
        near = min(height, width) > 4 and 0.4 <= height / width / proportion <= 2.5
        return near or (height, width) == size

    if array.ndim == 4:
        if shape[1:3] != size and shape[1] in (1, 3) and shape[3] > 4:
            return "count,channels,height,width"
        matlab = shape[1:3] != size and shape[2] in (1, 3) and is_image(*shape[:2])
        return "height,width,channels,count" if matlab else usual
    first_two_agree = shape[:2] == size or (shape[0] == shape[1] and shape[1:] != size)
    if not look or not is_image(*shape[:2]) or (is_image(*shape[1:]) and not first_two_agree):
        return usual
    # Neighbouring pixels are alike, and neighbouring images seldom are.
    corner = checks.floating(array[:64, :64, :64], "images")
    first, last = (abs(np.diff(corner, axis=k)).mean() if shape[k] > 1 else 0 for k in (0, 2))
    fits = shape[1:] in (size, shape[:2])
    if (fits and last <= 2 * first) or (is_image(*shape[1:]) and first > 1.2 * last):
        return usual
    if not is_image(*shape[1:]):
        if shape[2] == 3:
            return "height,width,channels"
        if first_two_agree and shape[2] not in (2, 4):
            return "height,width,count"
        if first > 1.2 * last:
            return usual
    first, last, picture = (
        option("axes", axes, flag=f"--image-axes {axes}")
        for axes in (usual, "height,width,count", "height,width,channels")
    )
    raise AmbiguityError(
        f"images of shape {shape} can be read in several ways: pass {first}, {last} or {picture}"
        + _who_takes_it()
    )


def white_of_type(array: np.ndarray) -> int:
    """The value of white: 255 for uint8, 65535 for uint16, else 1. Asks if few bits are used."""
    if array.dtype.kind != "u" or array.dtype.itemsize > 2:
        return 1
    white, brightest = np.iinfo(array.dtype).max, int(array.max())
    is_mask = brightest == 1 and not array.all()
    if is_mask or (white > 255 and 0 < brightest < 1 << 14):
        bits = next(bits for bits in (1, 8, 10, 12, 14) if brightest < 1 << bits)
        raise AmbiguityError(
            f"the brightest pixel is {brightest}, so these may be {bits}-bit images in "
            f"{array.dtype.name}: pass {option('white_level', 2**bits - 1)} if so, or "
            f"{option('white_level', white)} if they are dark{_who_takes_it()}"
        )
    return white


def _who_takes_it() -> str:
    """In Python, where to pass an option that functions such as `spc.train` do not have."""
    return "" if option("axes").startswith("--") else " (to images.as_images or files.read_images)"


def _check_range(images: np.ndarray, clip: bool) -> None:
    """Refuse what lies further outside [0, 1] than resampling or a little noise takes an image."""
    low, high = float(images.min()), float(images.max())
    if low >= 0 and high <= 1:
        return
    sample = images[:: images.size // 4_000_000 + 1]
    excess = abs(sample - sample.clip(0, 1)).clip(max=1e6)
    if clip:  # An estimate may be very noisy, but not in other units.
        mild = abs(sample.mean()) < 4
    else:
        mild = low >= -OVERSHOOT and high <= 1 + OVERSHOOT and sample.mean() > 0
        mild = mild and np.sqrt(np.mean(excess**2)) <= CLIPPED_RMS * min(high - low, 1)
        mild = mild and np.mean(excess > OVERSHOOT / 2) < 0.005
    if not mild:
        remedy = (
            f"divide them by the value of white, or pass it as {option('white_level')}"
            + _who_takes_it()
            if -low < 0.1 * high
            else f"rescale them, as in (x + {-low:.4g}) / {high - low or 1:.4g}"
        )
        raise InputError(
            f"images must be floats in [0, 1], uint8 or uint16, but these run from {low:.4g} to "
            f"{high:.4g}: {remedy}"
        )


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
    """Each channel flattened row by row, as operators take it.

    Parameters
    ----------
    images : ndarray, (count, height, width[, channels])

    Returns
    -------
    ndarray, (count, channels, n)
    """
    count, height, width = images.shape[:3]
    return images.reshape(count, height * width, -1).swapaxes(1, 2)


def from_signals(signals: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `to_signals`, to items of `shape`."""
    return np.ascontiguousarray(signals.swapaxes(1, 2)).reshape(len(signals), *shape)
