"""Atomic counters, by which threads share out a kernel's work without returning to Python."""

from typing import Any

from numba import types
from numba.core import cgutils

from .compiler import inlined, intrinsic
from .vector import Pointer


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
    """Spin until the counter reaches `value`. Wait only for work that a thread has begun."""
    while _read(counter) < value:
        pass
