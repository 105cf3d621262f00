"""Where jobs run: in this process, in processes of their own, or on a Dask cluster.

Each kind has `slots`; `start(job, out, needs)`, which returns a future; `finished(futures)`, which
waits until at least one is done and returns those; and `close()`.
"""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import InputError, StudyError
from ..files import atomic_write
from ..kernels.threads import set_threads, thread_count
from .jobs import Job, execute, execute_elsewhere

POLL_SECONDS = 0.05
ROLL_CALL_SECONDS = 2.0  # between counts of a cluster's workers
CLOSING_SECONDS = 5.0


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

    def finished(self, futures: Collection[Future]) -> list[Future]:
        return list(futures)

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

    def finished(self, futures: Collection[Future]) -> list[Future]:
        return list(wait(futures, return_when=FIRST_COMPLETED).done)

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
    """Dask runs a job again if its worker dies. Results come back to this machine's folder.

    The scheduler sees only bytes, so it needs neither this package nor the jobs' code. All waiting
    is done by the caller's thread, where Ctrl-C reaches it.
    """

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
        self.address, self.had_workers = address, True
        self.sent: dict[Path, Any] = {}
        self.running: dict[Future, tuple[Any, Path]] = {}  # Dask's future, and where its file goes
        try:
            answers = self.client.run(_on_worker(), __version__, on_error="return")
            for worker, fault in answers.items():
                if fault is not None:
                    raise InputError(f"{worker}: {fault}. Install kdcs_lite {__version__} there")
            self._count_workers()
        except BaseException:
            self.close()
            raise

    def _count_workers(self) -> None:
        """Say so whenever the last worker is gone. More may come: a queue may be starting them."""
        has_workers, self.counted = bool(self.client.nthreads()), time.monotonic()
        if self.had_workers and not has_workers:
            message = f"no workers at {self.address}: waiting for `dask worker {self.address}`"
            warnings.warn(message, stacklevel=2)
        self.had_workers = has_workers

    def start(self, job: Job, out: Path, needs: dict[str, Path]) -> Future:
        from distributed.protocol import pickle

        call = pickle.dumps(partial(execute_elsewhere, job.function, job.settings))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            for path in set(needs.values()) - set(self.sent):
                # As a task, unlike scattered data, a file outlives the worker that holds it.
                self.sent[path] = self.client.submit(bytes, path.read_bytes(), pure=False)
            files = {name: self.sent[path] for name, path in needs.items()}
            remote = self.client.submit(_on_worker(), __version__, call, files, pure=False)
        future: Future = Future()
        self.running[future] = remote, out
        return future

    def finished(self, futures: Collection[Future]) -> list[Future]:
        while True:
            done = next((future for future in futures if self.running[future][0].done()), None)
            if self.client.status != "running":
                raise StudyError(f"lost the Dask scheduler {self.address}; finished jobs are kept")
            if done:
                break
            if time.monotonic() > self.counted + ROLL_CALL_SECONDS:
                with suppress(OSError):  # The client's status will tell.
                    self._count_workers()
            time.sleep(POLL_SECONDS)
        remote, out = self.running.pop(done)
        try:
            content = remote.result()
            with atomic_write(out) as file:
                file.write(content)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)
        return [done]

    def close(self) -> None:
        with suppress(TimeoutError):
            self.client.close(timeout=CLOSING_SECONDS)


def _on_worker() -> Callable[..., bytes | None]:
    """What a Dask worker runs. As a local function it travels whole, and needs no import there."""

    def job(version: str, call: bytes = b"", files: Any = None) -> bytes | None:
        import pickle

        import kdcs_lite

        # Every job checks, since a worker may join at any time.
        if kdcs_lite.__version__ != version:
            raise RuntimeError(f"a worker has kdcs_lite {kdcs_lite.__version__}, not {version}")
        return pickle.loads(call)(**files) if call else None

    return job
