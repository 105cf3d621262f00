"""Atomic counters, by which threads share out a kernel's work without returning to Python."""

import ctypes
import sys
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils

from .compiler import inlined, intrinsic
from .vector import Pointer

SPINS = 50_000  # reads of a counter before a thread sleeps: some tens of microseconds
LONGEST_SLEEP = 2000  # microseconds

# The system's sleep, linked by name: an address could not be kept in the cache.
if sys.platform == "win32":
    _SLEEP, _SLEEP_UNIT = ctypes.windll.kernel32.Sleep, 1000
else:
    _SLEEP, _SLEEP_UNIT = ctypes.CDLL(None).usleep, 1
binding.add_symbol("kdcs_sleep", ctypes.cast(_SLEEP, ctypes.c_void_p).value)
_sleep: Any = types.ExternalFunction("kdcs_sleep", types.void(types.uint32))


@intrinsic
def claim(_: Any, counter: Any) -> Any:
    """Return the integer that `counter` points to, and add one to it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], cgutils.intp_t(1), "acq_rel")

    return types.intp(counter), emit


@intrinsic
def _read(_: Any, counter: Any) -> Any:
    return types.intp(counter), lambda _, builder, __, args: builder.load_atomic(
        args[0], "acquire", 8
    )


@inlined
def wait_for(counter: Pointer, value: int) -> None:
    """Return once the counter reaches `value`. Wait only for work that a thread has begun.

    A short wait spins. A longer one sleeps, since the thread that it waits for may need this core.
    """
    for _ in range(SPINS):
        if _read(counter) >= value:
            return
    microseconds = 20
    while _read(counter) < value:
        _sleep(microseconds // _SLEEP_UNIT)
        microseconds = min(2 * microseconds, LONGEST_SLEEP)
