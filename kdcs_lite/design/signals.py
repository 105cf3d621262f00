"""Users' signals, as the design functions take them."""

from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import AmbiguityError, InputError
from ..images import AXES, arranged, image_axes, white_of_type

LARGEST = 1e15  # past this, squares overflow in float32


def count_first(values: ArrayLike, axes: str | None = None) -> np.ndarray:
    """The array with its signals along the first axis, as `axes` names them.

    Without those, a stack that can only be (height, width, count) is taken so.
    """
    array = np.asarray(values)
    if axes is None and array.ndim == 3 and array.size:
        with suppress(AmbiguityError):
            axes = image_axes(array, None)
    if axes and "count" in axes and not axes.startswith("count"):
        return arranged(array, axes, AXES[: array.ndim])
    return array


def as_signals(values: ArrayLike, name: str = "the signals") -> np.ndarray:
    """Floats (count, ...). Stacks of uint8 or uint16 images are scaled to [0, 1]; tables not."""
    array = np.asarray(values)
    if array.ndim >= 3 and array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        array = np.divide(array, white_of_type(array), dtype=np.float32)
    array = np.atleast_2d(checks.finite_real(array, name))
    if not array.size:
        raise InputError(f"{name} are empty, with shape {array.shape}")
    largest = max(array.max(), -array.min())
    if largest > LARGEST or 0 < largest < 1 / LARGEST:
        raise InputError(f"{name} reach {largest:.3g}: rescale them to between 1e-15 and 1e15")
    return array


def as_rows(values: ArrayLike) -> np.ndarray:
    """`as_signals`, each flattened: (count, n)."""
    x = as_signals(values)
    return x.reshape(len(x), -1)


def as_held(values: ArrayLike, n: int) -> np.ndarray:
    """`as_rows`, for validation signals that must have n entries."""
    held = as_rows(values)
    if held.shape[1] != n:
        raise InputError(f"validation signals have {held.shape[1]} entries, not {n}")
    return held


def entry_variances(x: np.ndarray) -> np.ndarray:
    """The variance (n,) of each entry of x (count, n): exactly zero where it is constant."""
    varies = x.max(axis=0) > x.min(axis=0)
    if not varies.any():
        raise InputError(
            f"no entry varies over the {len(x)} training signal(s): at least two must differ"
        )
    mean, step = x.mean(axis=0, dtype=np.float64), max((1 << 20) // x.shape[1], 1)
    squares = sum(((x[i : i + step] - mean) ** 2).sum(axis=0) for i in range(0, len(x), step))
    return varies * squares / len(x)


def split(x: np.ndarray, most: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training signals, and a fifth of all or at most `most` that are held out."""
    if len(x) < 3:
        raise InputError(f"{len(x)} signal(s) are too few to hold some out: give at least 3")
    order = np.random.default_rng([seed, len(x)]).permutation(len(x))
    held = min(max(len(x) // 5, 1), most)
    return x[np.sort(order[held:])], x[order[:held]]
