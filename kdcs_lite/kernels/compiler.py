"""How kernels are compiled: without the GIL, and cached on disk where that is possible."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import extending, njit

# Reordered sums and fused multiply-adds are allowed; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It checks no bounds: its caller must."""
    # Numba's cache notices changes to a kernel's own file, but not to the subroutines that it uses.
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Numba found no writable folder for its cache.
        return njit(nogil=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    return njit(**_INTERNAL)(function)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """An operation written in LLVM: `typer` maps argument types to (signature, emitter)."""
    return extending.intrinsic(typer)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a small subroutine into its callers, so that its vectors stay in registers."""
    return njit(forceinline=True, **_INTERNAL)(function)
