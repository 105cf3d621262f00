"""A real acquisition, and five networks for one miscalibrated camera, on real digits."""

from collections.abc import Callable
from dataclasses import replace
from importlib import resources

import numpy as np

from ..datasets import mnist_sample
from ..files import read_array
from ..images import as_images
from .calibration import calibrate
from .camera import Camera
from .classical import reconstruct
from .evaluation import linear_start
from .fit import train
from .layout import Layout
from .presets import PRESETS
from .readings import prepare_readings

SIGMA = 0.9
CALIBRATING = 3  # the most time for the calibration with no pairs, over that of a network


def real_pictures() -> dict[str, np.ndarray]:
    """A bar target (64, 64) by two methods, from 1,024 real pairs of readings by OPaRu2611."""
    camera = Camera.hadamard(64, "zigzag", 1024)
    with resources.as_file(resources.files("kdcs_lite") / "data" / "bar_target.npy") as path:
        readings = prepare_readings(read_array(path), camera, Layout(pairs="interleaved"))
    return {
        "linear inverse": reconstruct(readings, camera, "linear")[0],
        "default": reconstruct(readings, camera)[0],
    }


def run_demo(
    seconds: float = 8.0, announce: Callable[[str], None] = print, show_progress: bool = False
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Unseen digits, and each method's images of them.

    The teacher trains for `seconds`. The other four take as many steps as it did.

    Parameters
    ----------
    seconds : float, optional
    announce : callable, optional
        Is told of each network before it trains.
    show_progress : bool, optional

    Returns
    -------
    unseen : ndarray, (count, 32, 32)
    estimates : dict of ndarray, (count, 32, 32)
        By each method's name.
    """
    images, unseen = (as_images(digits, 32) for digits in mnist_sample())
    ideal = Camera.hadamard(32, "cake-cutting", 256)
    real = ideal.simulated(SIGMA)
    readings, test_readings = real.read(images), real.read(unseen)
    nominal = replace(PRESETS["fast"], calibrated=False)

    announce("1/5 teacher, on an exact camera")
    teacher = train(
        images, ideal, preset=nominal, minutes=seconds / 60, show_progress=show_progress
    )
    shared = {"steps": teacher.training["steps"], "show_progress": show_progress}
    announce(f"2/5 plain student, on a camera with a fixed error of sigma = {SIGMA}")
    plain = train(images, real, preset=nominal, **shared)
    announce("3/5 distilled student, from the teacher's weights and with its soft targets")
    distilled = train(images, real, preset=nominal, teacher=teacher, **shared)
    announce("4/5 calibration with no pairs: half of the images, and only readings of the others")
    half, minutes = len(images) // 2, CALIBRATING * seconds / 60
    found = calibrate(
        None,
        readings[half:],
        ideal,
        unpaired=images[:half],
        minutes=minutes,
        show_progress=show_progress,
    )
    blind = train(images[:half], found, **shared)
    announce("5/5 calibration with pairs: the images, each with its readings")
    calibrated = train(images, ideal, readings, **shared)

    return unseen, {
        "linear MMSE": linear_start(plain, test_readings),
        "plain student": plain.reconstruct(test_readings, force=True),
        "distilled student": distilled.reconstruct(test_readings, force=True),
        "calibrated, no pairs": blind.reconstruct(test_readings, force=True),
        "calibrated, with pairs": calibrated.reconstruct(test_readings, force=True),
        "teacher (exact camera)": teacher.reconstruct(ideal.read(unseen), force=True),
    }
