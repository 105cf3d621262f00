"""Four networks for one miscalibrated camera, trained and scored on real digits."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..datasets import mnist_sample
from ..images import as_images
from .camera import Camera
from .evaluation import linear_start
from .fit import train
from .presets import PRESETS

SIGMA = 0.9


def run_demo(
    seconds: float = 10.0, announce: Callable[[str], None] = print, show_progress: bool = False
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Unseen digits, and each method's images of them.

    The teacher trains for `seconds`. The other three take as many steps as it did.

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

    announce("1/4 teacher, on an exact camera (the first run also compiles the kernels)")
    teacher = train(
        images, ideal, preset=nominal, minutes=seconds / 60, show_progress=show_progress
    )
    shared = {"steps": teacher.training["steps"], "show_progress": show_progress}
    announce(f"2/4 plain student, on a camera with a fixed error of sigma = {SIGMA}")
    plain = train(images, real, preset=nominal, **shared)
    announce("3/4 distilled student, from the teacher's weights and with its soft targets")
    distilled = train(images, real, preset=nominal, teacher=teacher, **shared)
    announce("4/4 calibrated model, which estimates the error from images and their readings")
    calibrated = train(images, ideal, readings, **shared)

    return unseen, {
        "linear MMSE": linear_start(plain, test_readings),
        "plain student": plain.reconstruct(test_readings, force=True),
        "distilled student": distilled.reconstruct(test_readings, force=True),
        "calibrated model": calibrated.reconstruct(test_readings, force=True),
        "teacher (exact camera)": teacher.reconstruct(ideal.read(unseen), force=True),
    }
