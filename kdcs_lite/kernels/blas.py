"""Limits on BLAS's threads, which calls from several Python threads may hold at once."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_requests: dict[int, list[int]] = {}  # for each thread, the limits of its nested blocks
_originals: dict[Any, int] = {}  # the user's count, for each library that is now held below it


@functools.cache
def _libraries() -> tuple[list[Any], list[Any], Any]:
    """Libraries with one limit for the process, those with one for each thread, and a controller
    of no library."""
    import scipy.linalg  # noqa: F401  # SciPy has a BLAS of its own, which is found only if loaded.

    controller = ThreadpoolController().select(user_api="blas")
    local = [
        library
        for library in controller.lib_controllers
        if library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    ]
    shared = [library for library in controller.lib_controllers if library not in local]
    return shared, local, controller.select(user_api=[])


def _apply() -> None:
    """Hold the process to the least of the threads' innermost limits. With none, restore it."""
    shared, _, no_library = _libraries()
    # threadpoolctl obeys only the first thread that sets a limit, until that thread leaves one of
    # its `with` blocks. This block sets nothing itself, and hands the right on.
    with no_library.limit():
        for library in shared:
            now = library.num_threads
            original = _originals.pop(library, now)
            wanted = min([original, *(limits[-1] for limits in _requests.values())])
            if wanted != now:
                library.set_num_threads(wanted)
            if library.num_threads != original:
                _originals[library] = original


def is_limited() -> bool:
    """Whether any thread is inside `blas_threads`."""
    return bool(_requests)


@contextmanager
def blas_threads(count: int = 1) -> Iterator[None]:
    """Limit BLAS, in a block or as a decorator. The last block to end restores the user's setting.

    Its threads spin while they wait. That takes cores from the kernels, and on a busy machine it
    makes small factorisations a hundred times slower.

    Parameters
    ----------
    count : int
        The most threads. An inner block may allow more than the block around it.
    """
    thread = threading.get_ident()

    def leave() -> None:
        with _lock:
            _requests[thread].pop()
            if not _requests[thread]:
                del _requests[thread]
            _apply()

    with ExitStack() as stack:
        for library in _libraries()[1]:
            stack.callback(library.set_num_threads, library.num_threads)
            library.set_num_threads(count)
        with _lock:
            _requests.setdefault(thread, []).append(count)
            stack.callback(leave)
            _apply()
        yield


def _forget_other_threads() -> None:
    global _lock
    _lock = threading.Lock()
    for thread in _requests.keys() - {threading.get_ident()}:
        del _requests[thread]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
