"""The library's one thread pool. Kernels release the GIL, so plain threads run them at once.

Numba's own `parallel=True` can abort after a fork or under concurrent calls; this pool cannot.
"""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from queue import SimpleQueue
from typing import Any

from ..errors import InputError
from .blas import blas_threads, is_limited
from .cores import allowed_cores, visible_cores

MAX_THREADS = 1024
_chosen_count: int | None = None
_share = threading.local()  # inside a job: how many threads are that job's own


def set_threads(count: int | None) -> None:
    """Use `count` threads. None restores the default: KDCS_THREADS, or every allowed core.

    Parameters
    ----------
    count : int or None
        From 1 to 1,024. The allowed cores follow the CPU affinity and a container's CPU quota.
    """
    global _chosen_count
    if count is not None and not 1 <= count <= MAX_THREADS:
        raise InputError(f"the thread count must be from 1 to {MAX_THREADS}, not {count}")
    _chosen_count = count


def thread_count() -> int:
    """The number of threads that kernels use. Results never depend on it."""
    if getattr(_share, "count", None):
        return _share.count
    if _chosen_count is None:
        text = os.environ.get("KDCS_THREADS") or str(min(allowed_cores(), MAX_THREADS))
        if not text.isdecimal():
            raise InputError(f"KDCS_THREADS must be a whole number, not {text!r}")
        set_threads(int(text))
    return _chosen_count or 1


class _Task:
    """A job that runs once, on whichever thread reaches it first."""

    def __init__(self, job: Callable[[], Any], threads: int) -> None:
        self.waiting, self.threads = [job], threads
        self.error: BaseException | None = None
        self.running = threading.Lock()
        self.running.acquire()

    def attempt(self) -> None:
        try:
            job = self.waiting.pop()
        except IndexError:
            return
        outer, _share.count = getattr(_share, "count", None), self.threads
        try:
            job()
        except BaseException as error:
            self.error = error
        finally:
            del job  # A worker must not keep the job's arrays alive.
            _share.count = outer
            self.running.release()


def _start_empty_pool() -> None:
    global _queue, _workers
    _queue, _workers = SimpleQueue(), []


_queue: SimpleQueue[_Task]
_workers: list[threading.Thread]
_start_empty_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_empty_pool)


def _work(queue: SimpleQueue[_Task]) -> None:
    while True:
        queue.get().attempt()


def run_together(jobs: Sequence[Callable[[], Any]]) -> None:
    """Run at most `thread_count()` jobs at once, which divide the threads between them.

    The caller takes any job that no worker has begun.
    """
    if len(jobs) == 1:
        jobs[0]()
        return
    while len(_workers) < thread_count() - 1:
        _workers.append(threading.Thread(target=_work, args=(_queue,), daemon=True))
        _workers[-1].start()
    tasks = [_Task(job, max(thread_count() // len(jobs), 1)) for job in jobs]
    for task in tasks[1:]:
        _queue.put(task)
    for task in tasks:
        task.attempt()
    for task in tasks:
        task.running.acquire()
    for task in tasks:
        if task.error is not None:
            raise task.error


def part_count(count: int, grain: int, threads: int) -> int:
    """Into how many parts, of at least `grain` items each, so many threads divide `count` items."""
    return max(1, min(threads, count // max(grain, 1)))


def parallel_for(function: Callable[..., Any], count: int, *args: Any, grain: int = 1) -> None:
    """Call `function(start, stop, *args)` over range(count), in parts of at least `grain` items."""
    parts = part_count(count, grain, thread_count())
    if parts == 1:
        function(0, count, *args)
        return
    edges = [count * part // parts for part in range(parts + 1)]
    run_together([functools.partial(function, *edges[i : i + 2], *args) for i in range(parts)])


def parallel_map(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """[function(item) for item in items]. Each thread takes the next item when it is free."""
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while (taken := _next(waiting)) is not None:
                results[taken[0]] = function(taken[1])
        finally:
            waiting.clear()  # After an error or an interruption, the other threads stop too.

    run_together([work] * max(1, min(thread_count(), len(items))))
    return results


def _next(waiting: deque[Any]) -> Any:
    try:
        return waiting.popleft()
    except IndexError:
        return None


@contextmanager
def blas_within_setting() -> Iterator[None]:
    """Hold BLAS to `thread_count()` if that is not every core, and it is not limited already."""
    unneeded = is_limited() or thread_count() >= visible_cores()
    with nullcontext() if unneeded else blas_threads(thread_count()):
        yield
