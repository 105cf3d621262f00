"""Aligned memory for kernels, reused because fresh pages cost as much as the arithmetic."""

import math
import mmap
import threading
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from .vector import VECTOR_BYTES

ALIGNMENT = 64
LARGE = 4 << 20  # bytes
_local = threading.local()
_returned: deque[np.ndarray] = deque(maxlen=64)


def lane_count(dtype: DTypeLike) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def native(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """The array as kernels are compiled for it: C-ordered, aligned, writable, native bytes."""
    if array.dtype == dtype and array.flags.carray:
        return array
    return np.array(array, dtype, order="C")


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.__array_interface__["data"][0] % ALIGNMENT)


def returnable(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array. A large one goes back to the system once it is dropped, where the
    C library would keep its memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(shape, dtype)
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.ndarray(shape, dtype, memory)


def scratch(count: int, dtype: DTypeLike) -> np.ndarray:
    """The calling thread's work space. Its next call overwrites it."""
    size = count * np.dtype(dtype).itemsize
    if not hasattr(_local, "space") or len(_local.space) < size:
        _local.space = aligned((size,), np.uint8)
    return _local.space[:size].view(dtype)


def borrowed(count: int, dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array whose memory is lent again once it is dropped. Keep no views of it."""
    size = count * np.dtype(dtype).itemsize
    try:
        memory = _returned.pop()
    except IndexError:
        memory = None
    if memory is None or len(memory) < size:
        memory = aligned((size,), np.uint8)
    array = memory[:size].view(dtype)
    weakref.finalize(array, _returned.append, memory)
    return array
