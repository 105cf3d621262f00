import shutil

import numpy as np
import pytest
from stored import runs

from kdcs_lite import spc
from kdcs_lite.spc.presets import default_preset

DEEP, FAST = (spc.PRESETS[name].architecture for name in ("deep", "fast"))


@pytest.mark.parametrize(
    ("pixels", "steps", "minutes", "taught", "expected"),
    [
        (1024, None, None, None, "deep"),
        (1024, None, 5, None, "deep"),
        (1024, None, 0.1, None, "fast"),
        (1024, 9999, None, None, "fast"),
        (1 << 16, None, None, None, "fast"),
        (1024, None, None, FAST, "fast"),
        (1024, 10, None, DEEP, "deep"),
    ],
)
def test_the_default_fits_the_budget_and_the_teacher(pixels, steps, minutes, taught, expected):
    assert default_preset(pixels, steps, minutes, taught, None) == expected


def test_a_released_checkpoint_goes_on_with_its_own_network(tmp_path):
    checkpoint = shutil.copy(runs.FOLDER / "camera_recorded.checkpoint.npz", tmp_path)
    assert default_preset(1024, None, None, None, checkpoint) == "fast"


def test_a_student_of_the_deep_network_starts_from_its_weights(kdcs, digits):
    teacher = spc.train(digits[:40], spc.Camera.hadamard(16, count=64), preset="deep", steps=1)
    teacher.save("teacher.npz")
    np.save("x.npy", digits[:40])
    patterns = "--size 16 --order cake-cutting --count 64 --sigma 0"
    kdcs(f"spc train --images x.npy {patterns} --teacher teacher.npz --steps 1 --out student.npz")
    student = spc.Model.load("student.npz")
    assert student.architecture == DEEP
    assert student.training["recipe"]["warm_start"]
