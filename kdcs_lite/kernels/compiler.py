"""How kernels are compiled: without the GIL, and cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import extending, njit

from .cache import KernelCache

# Reordered sums and fused multiply-adds are allowed; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It checks no bounds: its caller must."""
    dispatcher: Any = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No writable folder, or no source files: no cache.
        dispatcher._cache = KernelCache(function)
    return dispatcher


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(**_INTERNAL)(function)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM: `typer` maps argument types to (signature, emitter)."""
    return extending.intrinsic(typer)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small subroutine into its callers, so that its vectors stay in registers."""
    return njit(forceinline=True, **_INTERNAL)(function)
