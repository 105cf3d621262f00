"""Checks on arrays and settings at the library's public edges."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import InputError
from .recording import Traced

MEMORY_LIMIT = 4 << 30  # bytes that one array or one dense fit may take
_REAL = (np.dtype(np.float32), np.dtype(np.float64))


def floating(values: ArrayLike, name: str = "the array") -> np.ndarray:
    """The values in native float32, float64, complex64 or complex128. Integers become float64.

    Parameters
    ----------
    values : array_like
    name : str
        What a message calls them.

    Returns
    -------
    ndarray
        Of the same shape. It is not a copy unless the type had to change.

    Examples
    --------
    >>> floating([1, 2]).dtype, floating(np.float16(1)).dtype
    (dtype('float64'), dtype('float32'))
    """
    array: Any = values if type(values) is Traced else np.asarray(values)
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind not in "biufc":
        raise InputError(f"{name} must hold numbers, not {array.dtype}")
    if kind == "c":
        return array.astype(np.complex64 if size == 8 else np.complex128, copy=False)
    return array.astype(np.float32 if kind == "f" and size <= 4 else np.float64, copy=False)


def real(values: ArrayLike, name: str = "the input") -> np.ndarray:
    """As `floating`, refusing complex numbers."""
    if type(values) is np.ndarray and values.dtype in _REAL:
        return values
    array = floating(values, name)
    if array.dtype.kind == "c":
        raise InputError(f"{name} must be real, not complex")
    return array


def finite(values: ArrayLike, name: str) -> np.ndarray:
    """As `floating`, refusing NaN and infinity with their count and first position.

    Examples
    --------
    >>> finite([1, np.nan], "y")
    Traceback (most recent call last):
    kdcs_lite.errors.InputError: y: 1 non-finite value(s), the first at index (1,)
    """
    array = floating(values, name)
    good = np.isfinite(array)
    if not good.all():
        first = tuple(int(i) for i in np.unravel_index(np.argmin(good), good.shape))
        count = good.size - np.count_nonzero(good)
        raise InputError(f"{name}: {count} non-finite value(s), the first at index {first}")
    return array


def finite_real(values: ArrayLike, name: str) -> np.ndarray:
    """As `floating`, refusing complex numbers, NaN and infinity."""
    return finite(real(values, name), name)


def at_least(value: float, least: float, name: str) -> None:
    """Refuse a `value` that is below `least` or not finite."""
    if not (math.isfinite(value) and value >= least):
        raise InputError(f"{name} must be a finite number of at least {least}, not {value}")


def positive(value: float, name: str) -> None:
    """Refuse a `value` that is not above 0, or not finite."""
    if not (math.isfinite(value) and value > 0):
        raise InputError(f"{name} must be a finite number above 0, not {value}")


def whole(value: int, least: int, name: str, most: float = math.inf) -> None:
    """Refuse a `value` that is not an integer from `least` to `most`, both included."""
    if not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value}")
    if value > most:
        raise InputError(f"{name} must be at most {most}, not {value}")


def flag(value: object, name: str) -> None:
    """Refuse a `value` that is not a boolean: the text "false" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, without quotes, not {value!r}")


def one_of(value: object, choices: Collection[str], name: str) -> None:
    """Refuse a `value` that is not among the `choices`, and list them."""
    if value not in choices:
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")


def named[T](value: str | T, choices: Mapping[str, T], name: str) -> T:
    """The choice that a string names. Anything else is returned as it is.

    Parameters
    ----------
    value : str or object
    choices : mapping of str to object
    name : str
        What a message calls a choice, such as "preset".

    Returns
    -------
    object
    """
    if isinstance(value, str):
        one_of(value, choices, name)
        return choices[value]
    return value


def fits_memory(size: float, what: str, alternative: str) -> None:
    """Refuse a job of more than MEMORY_LIMIT bytes before it starts.

    Parameters
    ----------
    size : float
        In bytes.
    what, alternative : str
        For the message: what needs the memory, and what the user could do instead.
    """
    if size > MEMORY_LIMIT:
        raise InputError(
            f"{what} needs {size / 2**30:,.1f} GB, past the limit of {MEMORY_LIMIT >> 30} GB: "
            f"{alternative}"
        )
