"""Timing calls and commands, and writing the figures. It imports nothing heavy."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from kdcs_lite.timing import best_seconds

Row = tuple[object, ...]
Table = Iterator[Row]
Turn = Callable[[], dict[str, float]]  # one measurement: seconds for each call, by job

CORES = os.process_cpu_count()
BENCH_SECONDS = 0.7  # for each timing of a published network
SETTLING_SECONDS = 0.2  # until an engine's idle threads stop spinning


def duration(seconds: float) -> str:
    unit, size = next(u for u in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)) if seconds > 0.999 * u[1])
    return f"{seconds / size:.3g} {unit}"


def versus(ours: float, theirs: float) -> Row:
    """Both times, and how many times as fast ours is."""
    return duration(ours), duration(theirs), f"{theirs / ours:.3g}x"


def in_turns(
    jobs: Sequence[Callable], rounds: int = 3, budget: float = 0.1, timer: Callable = best_seconds
) -> list[float]:
    """Each job's best time. They take turns, as a shared machine's clock wanders."""
    times = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for i, job in enumerate(jobs):
            time.sleep(0.05)  # The other side's threads stop spinning.
            times[i] = min(times[i], timer(job, budget))
    return times


def mean_seconds(job: Callable, budget: float = 0.4) -> float:
    """The mean of the calls that fill `budget` seconds, after one to warm up."""
    job()
    began, calls = time.perf_counter(), 0
    while (spent := time.perf_counter() - began) < budget or not calls:
        job()
        calls += 1
    return spent / calls


def fastest(candidates: Sequence[Callable]) -> Callable:
    """The quickest of several ways to do one job."""
    for candidate in 3 * list(candidates):  # Some compile themselves in their first calls.
        candidate()
    times = in_turns(candidates, rounds=2, timer=mean_seconds)
    return candidates[times.index(min(times))]


def run_kdcs(command: str) -> tuple[str, float, int]:
    """What a command prints, its time, and its peak memory in MB: at least the caller's."""
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "kdcs_lite", *command.split()], stdout=subprocess.PIPE, text=True
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    return printed, time.perf_counter() - began, usage.ru_maxrss >> 10
