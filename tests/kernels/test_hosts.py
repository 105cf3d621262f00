"""Sharing a host: its CPU quota, its BLAS, and its cores when there are too few."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_info, threadpool_limits

from kdcs_lite.kernels import blas, cores
from kdcs_lite.kernels.compiler import kernel
from kdcs_lite.kernels.counters import wait_for
from kdcs_lite.kernels.threads import blas_threads
from kdcs_lite.kernels.vector import address

V1, V2 = "cgroup cgroup rw,cpu,cpuacct", "cgroup2 cgroup2 rw,nsdelegate"
PERIOD = {"cpu.cfs_period_us": "100000"}
QUOTAS = {
    "docker, v2": (V2, "/", "0::/", {"cpu.max": "200000 100000"}, 2),
    "a fraction": (V2, "/", "0::/", {"cpu.max": "10000 100000"}, 1),
    "no limit, v2": (V2, "/", "0::/", {"cpu.max": "max 100000"}, 64),
    "more than the cores": (V2, "/", "0::/", {"cpu.max": "9900000 100000"}, 64),
    "a parent's": (V2, "/", "0::/a/b/c", {"a/cpu.max": "2500 1000", "a/b/cpu.max": "8 1"}, 3),
    "docker, v1": (V1, "/d/1", "4:cpu,cpuacct:/d/1", {"cpu.cfs_quota_us": "400000"} | PERIOD, 4),
    "no limit, v1": (V1, "/", "4:cpuacct,cpu:/", {"cpu.cfs_quota_us": "-1"} | PERIOD, 64),
    "a job, v1": (
        V1,
        "/",
        "5:cpuset:/other\n4:cpu,cpuacct:/job\n0::/",
        {"job/cpu.cfs_quota_us": "600", "job/cpu.cfs_period_us": "100"},
        6,
    ),
}


@pytest.mark.skipif(sys.platform == "win32", reason="mounts have POSIX paths")
@pytest.mark.parametrize("case", QUOTAS)
def test_the_cpu_quota_limits_the_cores(tmp_path, monkeypatch, case):
    kind, root, groups, files, expected = QUOTAS[case]
    monkeypatch.setattr(cores, "visible_cores", lambda: 64)
    assert cores.allowed_cores(tmp_path) == 64
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:3 {root} {tmp_path}/fs ro shared:9 - {kind}\n"
    )
    for name, text in files.items():
        (tmp_path / "fs" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "fs" / name).write_text(f"{text}\n")
    assert cores.allowed_cores(tmp_path) == expected


def blas_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    """BLAS at three threads, with no thread left holding the right to change that."""
    if not blas_counts():
        pytest.skip("this BLAS cannot be limited")
    with ThreadPoolExecutor(1) as setter:
        limits = setter.submit(threadpool_limits, 3, "blas").result()
    yield
    with ThreadPoolExecutor(1) as setter:
        setter.submit(limits.restore_original_limits).result()


def overlap(observe):
    """What each of two threads observes as they enter in turn, and leave in the same order."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        blocks = {first: blas_threads(1), second: blas_threads(1)}
        for thread, block in blocks.items():
            thread.submit(block.__enter__).result()
        first.submit(blocks[first].__exit__, None, None, None).result()
        during = second.submit(observe).result()
        second.submit(blocks[second].__exit__, None, None, None).result()
        return during, [thread.submit(observe).result() for thread in blocks]


def test_overlapping_calls_restore_blas(three_threads):
    assert overlap(blas_counts) == ({1}, [{3}, {3}])


def test_overlapping_calls_restore_a_blas_with_a_limit_for_each_thread(monkeypatch):
    class Library(threading.local):
        num_threads = 3

        def set_num_threads(self, count):
            self.num_threads = count

    library, controller = Library(), SimpleNamespace(limit=threading.Lock)
    monkeypatch.setattr(blas, "_libraries", lambda: ([], [library], controller))
    assert overlap(lambda: library.num_threads) == (1, [3, 3])


def test_the_user_can_limit_blas_from_another_thread_afterwards(three_threads):
    def limited():
        with threadpool_limits(2, "blas"):
            return blas_counts()

    with blas_threads(1):
        with blas_threads(2):
            assert blas_counts() == {2}
        assert blas_counts() == {1}
    with ThreadPoolExecutor(1) as other:
        assert other.submit(limited).result() == {2}
    assert blas_counts() == {3}


def test_scipys_blas_is_limited_though_it_is_imported_later():
    code = (
        "import numpy, threadpoolctl, kdcs_lite.kernels.threads as t\n"
        "with t.blas_threads(1):\n"
        "    import scipy.linalg\n"
        "    print(max([1, *(i['num_threads'] for i in threadpoolctl.threadpool_info())]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "1\n"


@kernel
def wait(counter, value):
    wait_for(address(counter), value)


@pytest.mark.skipif(sys.platform != "linux", reason="counts one thread's context switches")
def test_a_waiting_thread_gives_up_its_core():
    import resource

    counter = np.zeros(1, np.intp)
    wait(counter, 0)
    threading.Timer(0.3, counter.fill, [1]).start()
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    wait(counter, 1)
    assert counter[0] == 1
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before > 5
