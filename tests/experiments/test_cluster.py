"""Jobs on a Dask cluster of this machine, whose scheduler cannot import kdcs_lite."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from study_jobs import noise, scaled, stall_once

from kdcs_lite import InputError, datasets
from kdcs_lite.errors import StudyError
from kdcs_lite.experiments import Job, design_study, load_arrays, run

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

SCHEDULER = """
import asyncio, sys
sys.modules["kdcs_lite"] = sys.modules["study_jobs"] = None
from distributed import Scheduler

async def main():
    here = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with Scheduler(scheduler_file="scheduler.json", **here) as scheduler:
        await scheduler.finished()

asyncio.run(main())
"""
WORKER = """
import asyncio, sys
from distributed import Worker
{}

async def main():
    here = dict(host="127.0.0.1", dashboard=False, dashboard_address="127.0.0.1:0")
    async with Worker(sys.argv[1], nthreads=1, local_directory=".", **here) as worker:
        await worker.finished()

asyncio.run(main())
"""
OTHER_RELEASE = "import kdcs_lite; kdcs_lite.__version__ = '0.1.0'"


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("waited for a minute")


class LocalCluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def python(self, code, *args, **options):
        paths = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
        command, environment = [sys.executable, "-c", code, *args], {"PYTHONPATH": paths}
        self.processes.append(
            subprocess.Popen(command, env=os.environ | environment, cwd=self.folder, **options)
        )
        return self.processes[-1]

    def add_workers(self, count, setup=""):
        workers = [self.python(WORKER.format(setup), self.address) for _ in range(count)]
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=60)
        return workers


@pytest.fixture
def cluster(tmp_path):
    cluster, file = LocalCluster(tmp_path), tmp_path / "scheduler.json"
    try:
        cluster.python(SCHEDULER)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        cluster.address = json.loads(file.read_text())["address"]
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_results(tmp_path, cluster):
    marker, x = tmp_path / "victim", datasets.power_law_sparse(200, 30, 3)
    jobs = [Job(stall_once, source=Job(noise, seed=5), marker=str(marker))]
    jobs += design_study(x, [(8, 0), (12, 0.1)], ["nonneg-sparse", "gaussian"], trials=50).jobs

    def kill_midway():
        wait_until(marker.exists)
        os.kill(int(marker.read_text()), signal.SIGKILL)

    workers = cluster.add_workers(2)
    threading.Thread(target=kill_midway, daemon=True).start()
    remote = run(jobs, tmp_path / "remote", scheduler=cluster.address)
    assert sorted(worker.poll() or 0 for worker in workers) == [-signal.SIGKILL, 0]
    local = run(jobs, tmp_path / "local")
    for job in jobs:
        np.testing.assert_equal(load_arrays(remote(job)), load_arrays(local(job)))
    with pytest.raises(StudyError, match="ZeroDivisionError"):
        run([Job(scaled, source=jobs[0], factor=0)], tmp_path / "remote", scheduler=cluster.address)


@pytest.mark.parametrize(
    ("setup", "cause"),
    [(OTHER_RELEASE, "has kdcs_lite 0.1.0"), ("sys.modules['kdcs_lite'] = None", "import of kdcs")],
)
def test_a_worker_without_this_release_is_refused(tmp_path, cluster, setup, cause):
    cluster.add_workers(1, setup)
    with pytest.raises(InputError, match=cause):
        run([Job(noise, seed=0)], tmp_path, scheduler=cluster.address)


@pytest.mark.filterwarnings("ignore:no workers")
def test_so_is_one_that_joins_later(tmp_path, cluster):
    cluster.python(WORKER.format(f"{OTHER_RELEASE}; import time; time.sleep(1)"), cluster.address)
    with pytest.raises((StudyError, InputError), match=r"has kdcs_lite 0\.1\.0"):
        run([Job(noise, seed=0)], tmp_path, scheduler=cluster.address)
    assert not list(tmp_path.glob("*.npz"))


STUDY = """
import signal, sys
from kdcs_lite.experiments import Job, run
from study_jobs import noise, stall_once

signal.signal(signal.SIGINT, signal.default_int_handler)
jobs = [Job(stall_once, source=Job(noise, seed=seed), marker="stalled") for seed in range(20)]
run(jobs, "jobs", scheduler=sys.argv[1])
"""


def test_a_run_says_when_it_has_no_workers_and_ctrl_c_ends_it(tmp_path, cluster):
    log = tmp_path / "log"
    with log.open("w") as stderr:
        study = cluster.python(STUDY, cluster.address, stderr=stderr)
    wait_until(lambda: f"no workers at {cluster.address}" in log.read_text())
    cluster.add_workers(1)
    wait_until((tmp_path / "stalled").exists)
    study.send_signal(signal.SIGINT)
    assert study.wait(60) == -signal.SIGINT
    assert list(tmp_path.glob("jobs/noise-*.npz"))


def test_a_run_ends_when_its_scheduler_dies(tmp_path, cluster):
    cluster.add_workers(1)
    log = tmp_path / "log"
    with log.open("w") as stderr:
        study = cluster.python(STUDY, cluster.address, stderr=stderr)
    wait_until((tmp_path / "stalled").exists)
    cluster.processes[0].kill()
    assert study.wait(100) == 1
    assert "lost the Dask scheduler" in log.read_text()
