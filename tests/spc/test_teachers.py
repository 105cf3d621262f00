from dataclasses import replace

import numpy as np
import pytest

from kdcs_lite import spc
from kdcs_lite.images import to_signals
from kdcs_lite.spc.examples import Examples
from kdcs_lite.training import Distillation
from kdcs_lite.unrolled.objective import Objective
from kdcs_lite.unrolled.sources import Split

IDEAL = spc.Camera.hadamard(16, count=64)
LARGE = replace(spc.PRESETS["fast"], architecture=spc.Architecture(4, 3, 16, "exact"))
SMALL = replace(LARGE, architecture=spc.Architecture(1, 3, 8, "exact"))


@pytest.fixture(scope="module")
def teacher(digits):
    return spc.train(digits[200:], IDEAL.simulated(0.1, drift=True), preset=LARGE, steps=300)


def test_a_teachers_error_can_be_a_part_of_the_students(digits, teacher, rng):
    poor = Examples(to_signals(digits), None, IDEAL.simulated(0.4, drift=True), Split.of(50, 0))
    good, guide = replace(poor, camera=teacher.camera), teacher.unrolled
    recipe = replace(LARGE, distillation=Distillation(readings="part")).for_images(256)
    batch = Objective(guide.network, poor, recipe, guide, good).draw(0, rng)
    x, ours, theirs = batch.x, batch.observed["y"], batch.observed_by_teacher["y"]
    clean = IDEAL.patterns.forward(x)
    np.testing.assert_allclose(theirs - clean, (ours - clean) / 4, atol=1e-4)


def psnr(digits, count, **options):
    camera = options.pop("camera", IDEAL.simulated(0.1, drift=True))
    model = spc.train(digits[200 : 200 + count], camera, steps=60, **options)
    return spc.score(digits[:200], model.reconstruct(camera.read(digits[:200]))).psnr


def test_the_default_helps_a_student_like_its_teacher(digits, teacher):
    camera = IDEAL.simulated(0.15, drift=True)
    alone = psnr(digits, 1000, preset=LARGE, camera=camera)
    assert psnr(digits, 1000, preset=LARGE, camera=camera, teacher=teacher) > alone + 0.3


def test_an_unsuited_teacher_does_no_harm(digits, teacher):
    options = {"preset": SMALL, "camera": IDEAL.simulated(0.9, drift=True)}
    assert psnr(digits, 1000, teacher=teacher, **options) > psnr(digits, 1000, **options) - 0.01


def test_unlabelled_readings_stand_in_for_images(digits, teacher):
    readings = teacher.camera.read(digits[500:])
    taught = psnr(digits, 5, preset=SMALL, teacher=teacher, unlabelled=readings)
    assert taught > psnr(digits, 5, preset=SMALL) + 1.5
