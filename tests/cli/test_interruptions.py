"""After a kill or a full disk the previous output is whole, and the job goes on to its result."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from tqdm import tqdm

from kdcs_lite import files
from kdcs_lite.cli.main import main

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and limits")

CAMERA = "--size 16 --order zigzag --count 64 --sigma 0"
LINK = "--tx 2 --rx 3 --modulation qpsk --convention receive"
DESIGN = "x.npy --measurements 9 --noise-var 1"
JOBS = {
    "spc train": f"--images x.npy {CAMERA} --stages 2 --steps 30 --out OUT/a.npz",
    "spc patterns": "--size 64 --order zigzag --count 1500 --out OUT/a.npy",
    "mimo train": f"{LINK} --snr 3 9 --stages 3 --steps 30 --out OUT/a.npz",
    "mimo ber": f"{LINK} --snr 3 9 --errors 99999 --max-vectors 40000 --out OUT/a",
    "design fit": f"{DESIGN} --prior vae --steps 12 --method uniform --out OUT/a.npz",
    "design compare": f"{DESIGN} --prior gaussian --methods uniform iterative --out OUT/a",
    "reproduce": "--file study.toml --workers 1 --out OUT",
}
STUDY = "[a]\nkind='mimo'\ntx=2\nrx=3\nstages=2\nbatch=20\nsteps=20\nvectors=200\nsigmas=[0, 0.3]"


@pytest.fixture(autouse=True)
def inputs(kdcs, digits, monkeypatch):
    np.save("x.npy", digits[:50])
    Path("study.toml").write_text(STUDY)
    for module in ("training.loop", "mimo.error_rates"):  # A kill may then land within a save.
        monkeypatch.setattr(import_module(f"kdcs_lite.{module}"), "CHECKPOINT_SECONDS", 0)


def command(job, folder):
    return f"{job} {JOBS[job].replace('OUT', folder)}"


def result(folder):
    """The numbers that a job wrote, without the times in its header."""
    (path,) = (p for p in Path(folder).glob("a.*") if p.name in ("a.npz", "a.npy", "a.csv"))
    if path.suffix != ".npz":
        return path.read_bytes()
    with files.open_archive(path, files.archive_kind(path)) as archive:
        return {name: array.tobytes() for name, array in archive.arrays.items()}


def started(line):
    def run():
        tqdm.set_lock(threading.RLock())  # A killed child must not keep the parent's lock.
        main(line.split())

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    return child


def leftovers():
    return [*Path().rglob("*.partial"), *Path().rglob("*.checkpoint.npz")]


def forget_finished_jobs():
    for path in Path("cut").glob("*jobs/*.npz"):
        path.unlink()


@pytest.mark.parametrize("job", JOBS)
def test_kills_at_random_moments(kdcs, rng, job):
    kdcs(command(job, "cut"))
    began = time.perf_counter()
    kdcs(command(job, "whole"))
    seconds = time.perf_counter() - began
    forget_finished_jobs()
    for stop in [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL] * int(os.getenv("KDCS_KILLS", 1)):
        child = started(command(job, "cut"))
        time.sleep(rng.uniform(0, seconds / 2))
        os.kill(child.pid, stop)
        child.join()
        assert result("cut") == result("whole")
    for path in Path("cut").glob("a.*"):
        if "checkpoint" not in path.name:
            path.unlink()
    kdcs(command(job, "cut"))
    assert result("cut") == result("whole")
    assert not leftovers()


def test_a_killed_run_goes_on_from_its_checkpoint(kdcs):
    line = command("spc train", "cut").replace("--steps 30", "--steps 100")
    child = started(line)
    while not Path("cut/a.checkpoint.npz").exists() and child.is_alive():
        time.sleep(0.005)
    child.kill()
    child.join()
    assert "resuming" in kdcs(line)
    kdcs(line.replace("cut/", "whole/"))
    assert result("cut") == result("whole")


@contextmanager
def full_disk():
    """No file may pass 300 bytes."""
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("job", JOBS)
def test_a_full_disk(kdcs, job):
    kdcs(command(job, "cut"))
    before = result("cut")
    forget_finished_jobs()
    with full_disk():
        printed = kdcs(command(job, "cut"), 2)
    assert "File too large" in printed
    assert result("cut") == before
    assert not leftovers()
    kdcs(command(job, "cut"))
    assert result("cut") == before


@pytest.mark.parametrize(
    "line",
    [
        "spc simulate --images x.npy --size 16 --order zigzag --out x.npy",
        "spc reconstruct link.npy --size 16 --order zigzag --out ./x.npy",
        "spc patterns --size 16 --rows x.npy --out p.npy --rows-out x.npy",
        "spc calibrate --images pics --readings x.npy --out c.npz --picture pics/0.png",
        "spc train --images x.npy --sigma 0 --teacher m.npz --out m.npz",
        "mimo detect --channels m.npz:H --received y --modulation bpsk --noise-var 1 --out m.npz",
        f"mimo train {LINK} --snr 3 9 --teacher m.npz --out m.npz",
        f"mimo ber {LINK} --snr 3 --channels a.csv --out a",
        f"design fit {DESIGN} --prior sparse --out v.npy --out x.npy",
        "design fit pics --measurements 9 --noise-var 1 --prior sparse --out pics/0.png",
        "design matrix a.csv --measurements 3 --out a.csv",
        "design recover x.npy --matrix a.csv --prior sparse --out a.csv",
        f"design compare {DESIGN} --prior sparse --test a.csv --out a",
        "export report.txt --out .",
    ],
)
def test_no_command_overwrites_its_input(kdcs, line):
    Path("pics").mkdir()
    Path("link.npy").symlink_to("x.npy")
    for name in ("pics/0.png", "m.npz", "a.csv", "report.txt"):
        Path(name).write_text("1")
    np.save("x.npy", np.arange(9))
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "also an input" in kdcs(line, 2)
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
