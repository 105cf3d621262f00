"""The threads that run programs. They wait at mailboxes in machine code, so that a job reaches them
in under a microsecond, where waking a Python thread takes as long as a small network."""

import functools
import os
import threading
from queue import SimpleQueue

import numpy as np

from . import buffers, interpreter
from .cores import allowed_cores
from .interpreter import AWAKE, BOX, HELD
from .threads import MAX_THREADS, thread_count

PIECES_AT_ONCE = 16  # for each crew, between two chances of a Ctrl-C
_cores = functools.cache(allowed_cores)


def crew_threads() -> int:
    """The thread setting, up to the cores that there are: these threads spin while they wait."""
    return min(thread_count(), _cores())


class _Workers:
    """Thread t serves mailbox t. The caller is thread 0, and there is one caller at a time."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.boxes = buffers.aligned((MAX_THREADS, BOX), np.intp)
        self.boxes.fill(0)
        self.alarms: list[SimpleQueue[None]] = []

    def hold(self, threads: int) -> None:
        while len(self.alarms) < threads - 1:
            idle = np.zeros(BOX, np.intp)
            interpreter.serve(idle)  # It is compiled here, and not behind the caller's back.
            alarm: SimpleQueue[None] = SimpleQueue()
            box = self.boxes[len(self.alarms) + 1]
            threading.Thread(target=_work, args=(alarm, box), daemon=True).start()
            self.alarms.append(alarm)
        for t in range(1, threads):
            self.boxes[t, HELD] = 1
            if not self.boxes[t, AWAKE]:
                self.boxes[t, AWAKE] = 1
                self.alarms[t - 1].put(None)


def _work(alarm: SimpleQueue[None], box: np.ndarray) -> None:
    while True:
        alarm.get()
        interpreter.serve(box)


def _start_afresh() -> None:
    global _workers
    _workers = _Workers()


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def run_pieces(
    program: np.ndarray,
    arrays: list[np.ndarray],
    samples: int,
    pieces: int,
    crews: int,
    threads: int,
    space: np.ndarray,
) -> bool:
    """Run a program on `threads` threads in all, and say whether it succeeded.

    The arrays are C-ordered. `space` has the program's memory for each crew.
    """
    objects, workers = np.fromiter(map(id, arrays), np.intp, len(arrays)), _workers
    ours = threads > 1 and workers.lock.acquire(blocking=False)
    try:
        if ours:
            workers.hold(threads)
        # With mailboxes that nobody serves, the caller does everything.
        boxes = workers.boxes if ours else np.zeros((threads, BOX), np.intp)
        for first in range(0, pieces, PIECES_AT_ONCE * crews):
            last = min(first + PIECES_AT_ONCE * crews, pieces)
            if not interpreter.run(program, objects, samples, first, last, crews, space, boxes):
                return False
        return True
    finally:
        if ours:
            workers.boxes[1:threads, HELD] = 0
            workers.lock.release()
