"""Atomic words, by which threads share out work and wait for it without returning to Python."""

import ctypes
import sys
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils

from .compiler import inlined, intrinsic, subroutine
from .vector import Pointer

SPINS = 2000  # reads of a word in one pause: under a microsecond
EAGER = 100  # pauses in which a thread keeps its core,
PATIENCE = 4000  # and up to which it only offers it to others, before it begins to sleep
NAP = 200  # microseconds

# The system's functions are linked by name: an address could not be kept in the cache.
if sys.platform == "win32":
    _SYSTEM = {
        "sleep": ctypes.windll.kernel32.Sleep,
        "yield": ctypes.windll.kernel32.SwitchToThread,
    }
else:
    _SYSTEM = {"sleep": ctypes.CDLL(None).usleep, "yield": ctypes.CDLL(None).sched_yield}
for _name, _function in _SYSTEM.items():
    binding.add_symbol(f"kdcs_{_name}", ctypes.cast(_function, ctypes.c_void_p).value)
_sleep: Any = types.ExternalFunction("kdcs_sleep", types.void(types.uint32))
_yield: Any = types.ExternalFunction("kdcs_yield", types.void())
_NAP = 1 if sys.platform == "win32" else NAP  # Windows counts milliseconds.


@intrinsic
def claim(_: Any, word: Any) -> Any:
    """Return the integer that `word` points to, and add one to it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", args[0], cgutils.intp_t(1), "acq_rel")

    return types.intp(word), emit


@intrinsic
def read(_: Any, word: Any) -> Any:
    return types.intp(word), lambda _, builder, __, args: builder.load_atomic(args[0], "acquire", 8)


@intrinsic
def publish(_: Any, word: Any, value: Any) -> Any:
    """Store a value. A thread that reads it sees all that was written before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[1], args[0], "release", 8)

    return types.void(word, types.intp), emit


@intrinsic
def change(_: Any, word: Any, old: Any, new: Any) -> Any:
    """Replace `old` by `new`, and say whether the word held `old`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*args, "acq_rel", "acquire"), 1)

    return types.boolean(word, types.intp, types.intp), emit


@subroutine
def pause(word: Pointer, value: int, pauses: int) -> bool:
    """Whether the word soon holds `value`. If not, other threads get this core for a while."""
    for _ in range(SPINS):
        if read(word) == value:
            return True
    if pauses >= PATIENCE:
        _sleep(_NAP)
    elif pauses >= EAGER:
        _yield()
    return False


@inlined
def wait_for(word: Pointer, value: int) -> None:
    """Return once the word holds `value`. Wait only for work that a thread has begun."""
    pauses = 0
    while not pause(word, value, pauses):
        pauses += 1
