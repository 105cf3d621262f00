"""Where jobs run: in this process, in processes of their own, or on a Dask cluster.

Each kind has `slots`, `start(job, out, needs)`, which returns a future, and `close()`.
"""

import multiprocessing
import os
import signal
import threading
import warnings
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import atomic_write
from ..kernels.threads import set_threads, thread_count
from .jobs import Job, execute, execute_elsewhere


class Here:
    """One job at a time, with every thread."""

    slots = 1

    def start(self, job: Job, out: Path, needs: dict[str, Path]) -> Future:
        future: Future = Future()
        try:
            future.set_result(execute(job.function, out, job.settings | needs))  # type: ignore[func-returns-value]
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        pass


class Processes:
    """Each process is a pool of one, so that a crash takes only its own job."""

    def __init__(self, slots: int) -> None:
        self.slots, self.threads = slots, max(thread_count() // slots, 1)
        self.pools: list[tuple[ProcessPoolExecutor, Future, Future]] = []  # pool, its pid, its job

    def start(self, job: Job, out: Path, needs: dict[str, Path]) -> Future:
        pool, pid = self._free_pool()
        future = pool.submit(execute, job.function, out, job.settings | needs)
        self.pools.append((pool, pid, future))
        return future

    def _free_pool(self) -> tuple[ProcessPoolExecutor, Future]:
        for entry in [entry for entry in self.pools if entry[2].done()]:
            self.pools.remove(entry)
            with suppress(BrokenProcessPool):
                return entry[0], entry[0].submit(os.getpid)
        pool = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _prepare, (self.threads,)
        )
        return pool, pool.submit(os.getpid)

    def close(self) -> None:
        for pool, pid, future in self.pools:
            if not future.done():  # It saves its checkpoint, and ends.
                with suppress(BrokenProcessPool, ProcessLookupError):
                    os.kill(pid.result(), signal.SIGTERM)
            pool.shutdown()


def _prepare(threads: int) -> None:
    """Only the parent answers Ctrl-C, and a worker does not outlive it."""
    set_threads(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


class Cluster:
    """Dask runs a job again if its worker dies. Results come back to this machine's folder."""

    slots = 1 << 30

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise InputError(
                "a scheduler needs Dask: install kdcs_lite's extra `cluster`"
            ) from error
        try:
            self.client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"{address}: cannot reach a Dask scheduler there ({error})") from error
        self.sent: dict[Path, Any] = {}
        self.running: set[Any] = set()

    def start(self, job: Job, out: Path, needs: dict[str, Path]) -> Future:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for path in set(needs.values()) - set(self.sent):
                # As a task, unlike scattered data, a file outlives the worker that holds it.
                self.sent[path] = self.client.submit(bytes, path.read_bytes(), pure=False)
            files = {name: self.sent[path] for name, path in needs.items()}
            remote = self.client.submit(_remote, _Call(job), files, pure=False)
        future: Future = Future()

        def fetch(remote: Any) -> None:
            try:
                with atomic_write(out) as file:
                    file.write(remote.result())
                future.set_result(None)
            except BaseException as error:
                future.set_exception(error)
            self.running.discard(remote)

        self.running.add(remote)
        remote.add_done_callback(fetch)
        return future

    def close(self) -> None:
        self.client.close()


class _Call:
    """Hides a job's settings from Dask, which would read lists and tuples in them as tasks."""

    def __init__(self, job: Job) -> None:
        self.function, self.settings = job.function, job.settings


def _remote(call: _Call, files: dict[str, bytes]) -> bytes:
    return execute_elsewhere(call.function, call.settings, **files)
