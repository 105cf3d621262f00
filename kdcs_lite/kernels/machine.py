"""Where a kernel's memory comes from, and what runs it.

A function that plans kernels' work takes a machine, `on`, and touches arrays only through it and by
views. `AT_ONCE` does the work. While a recording is compiled, `programs` passes a machine that
notes it instead, so both routes share one plan.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..recording import as_one_call
from . import buffers
from .threads import parallel_for, thread_count


class Machine:
    """Does each thing as it is asked."""

    @property
    def threads(self) -> int:
        return thread_count()

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return np.empty(shape, dtype)

    def aligned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return buffers.aligned(shape, dtype)

    def borrowed(self, count: int, dtype: DTypeLike) -> np.ndarray:
        return buffers.borrowed(count, dtype)

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Work space, which the next request for it overwrites."""
        return buffers.scratch(math.prod(shape), dtype).reshape(shape)

    def native(self, array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        return buffers.native(array, dtype)

    def assign(self, out: np.ndarray, value: Any) -> None:
        out[...] = value

    def run(self, kernel: Any, count: int, *args: Any, grain: int = 1) -> None:
        """`kernel(start, stop, *args)` over range(count), in parts of at least `grain` items."""
        parallel_for(kernel, count, *args, grain=grain)

    def grain(self, work: int) -> int:
        """The least work to share with a thread, given the least that is worth waking one for."""
        return work

    def machine_for(self, *arrays: np.ndarray) -> Machine:
        """The machine for work on these arrays alone: work on constants is done only once."""
        return self


AT_ONCE = Machine()


def planned(plan: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `plan(on, *args)` into a function of `args` that runs at once, and can be recorded."""

    @as_one_call
    @functools.wraps(plan)
    def at_once(*args: Any) -> Any:
        return plan(AT_ONCE, *args)

    at_once.plan = plan  # type: ignore[attr-defined]
    return at_once
