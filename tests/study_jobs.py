"""Jobs for the runner's tests, in a module that other processes can import."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from kdcs_lite.experiments import load_arrays, save_arrays


def noise(out, seed, log=None):
    if log:
        with open(log, "a") as file:
            file.write(f"{seed}\n")
    save_arrays(out, x=np.random.default_rng(seed).normal(size=3))


def scaled(out, source, factor):
    save_arrays(out, x=load_arrays(source)["x"] / factor if factor else 1 / 0)


def crash(out):
    Path(out).write_text("half a result")
    os.kill(os.getpid(), signal.SIGKILL)


def stall_once(out, source, marker):
    """The first attempt says which process it is, and waits to be killed."""
    if not Path(marker).exists():
        Path(f"{marker}.new").write_text(str(os.getpid()))
        os.replace(f"{marker}.new", marker)
        time.sleep(100)
    scaled(out, source, 2)
