"""Measuring time and memory for benchmarks."""

import sys
import time
from collections.abc import Callable
from typing import Any


def best_seconds(job: Callable[[], Any], budget: float = 3.0) -> float:
    """The shortest of the calls, two or more, that fill `budget` seconds after one to warm up.

    Parameters
    ----------
    job : callable
        It takes no arguments.
    budget : float
        In seconds.

    Returns
    -------
    float
        Seconds of wall-clock time.
    """
    job()
    spent, calls, best = 0.0, 0, float("inf")
    while calls < 2 or spent < budget:
        began = time.perf_counter()
        job()
        took = time.perf_counter() - began
        spent, calls, best = spent + took, calls + 1, min(best, took)
    return best


def peak_megabytes() -> int | None:
    """The most memory that this process has held, where the system tells.

    Returns
    -------
    int or None
        Resident memory in units of 2²⁰ bytes. None on Windows.
    """
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak >> (20 if sys.platform == "darwin" else 10)
