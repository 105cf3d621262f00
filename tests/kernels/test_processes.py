"""Promises that only a fresh process can show."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def python(*args, **environment):
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_and_help_load_no_heavy_library():
    code = "import sys, kdcs_lite.cli.main as m; m.build_parser(); print(*sys.modules)"
    assert not {"numpy", "numba", "matplotlib"} & set(python("-c", code).split())


def test_kernels_work_with_no_writable_cache():
    # Numba may use only the folder in NUMBA_CACHE_DIR, and there is none.
    code = "import kdcs_lite; print(kdcs_lite.fwht([1, 2, 3, 4]).tolist())"
    environment = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    assert python("-c", code, **environment) == "[10.0, -2.0, -4.0, 0.0]\n"


CONCURRENT = """
import multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from kdcs_lite import fwht, nn

rng = np.random.default_rng(0)
x, w = rng.standard_normal((8, 16, 16, 1), np.float32), nn.he_normal((3, 3, 1, 8), rng)

def work(_):
    rows = fwht(np.tile([1.0, 2, 3, 4], (100_000, 1)))
    return rows[-1].tolist(), nn.conv3x3(x, w, w[0, 0, 0]).tobytes()

if __name__ == "__main__":
    serial = work(0)
    assert serial[0] == [10, -2, -4, 0]
    if sys.argv[1] == "threads":
        results = list(ThreadPoolExecutor(4).map(work, range(400)))
    else:
        with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
            results = pool.map_async(work, range(4)).get(120)
    print(all(result == serial for result in results))
"""


@pytest.mark.parametrize("how", ["threads", pytest.param("fork", marks=posix_only), "spawn"])
def test_kernels_run_in_threads_and_children(tmp_path, how):
    (tmp_path / "run.py").write_text(CONCURRENT)
    environment = {"KDCS_THREADS": "3", "NUMBA_THREADING_LAYER": "workqueue"}
    assert python(tmp_path / "run.py", how, **environment) == "True\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 features")
@pytest.mark.parametrize("features", ["+sse2", "+avx512f,-avx512f"], ids=["128 bits", "512 bits"])
def test_kernels_at_other_vector_widths(features):
    # LLVM obeys the last flag, so it splits 512-bit vectors into what any x86 processor runs.
    tests = Path(__file__).parents[1]
    names = ("layers", "hadamard", "generative", "sparse_recovery")
    files = [file for name in names for file in tests.rglob(f"test_{name}.py")]
    chosen = "(convolution_and or dense_layer or recursion or frozen_stack) and f4 or wide_systems"
    printed = python(
        *("-m", "pytest", "-n0", *files, "-k", chosen),
        NUMBA_CPU_NAME="x86-64",
        NUMBA_CPU_FEATURES=features,
    )
    assert "23 passed" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_the_thread_count_follows_affinity():
    code = "import os, kdcs_lite; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
    assert python("-c", code + "print(kdcs_lite.thread_count())", KDCS_THREADS="") == "1\n"


def test_the_thread_count_holds_blas():
    code = (
        "import numpy, threadpoolctl, kdcs_lite.kernels.threads as t;"
        "print(t.blas_within_setting()(threadpoolctl.threadpool_info)()[0]['num_threads'])"
    )
    assert python("-c", code, KDCS_THREADS="1") == "1\n"
