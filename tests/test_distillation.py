"""What a teacher does, beyond the printed losses."""

import math
from dataclasses import replace

import numpy as np
import pytest

from kdcs_lite import InputError, mimo, nn, spc
from kdcs_lite.images import to_signals
from kdcs_lite.mimo.fit import Objective as LinkObjective
from kdcs_lite.spc.objective import Examples, Objective
from kdcs_lite.training import SOFT_TARGETS, Distillation, Stage, distillation_loss

IDEAL = spc.Camera.hadamard(16, count=64)
LARGE = replace(spc.PRESETS["fast"], architecture=spc.Architecture(4, 3, 16, "exact"))
SMALL = replace(LARGE, architecture=spc.Architecture(1, 3, 8, "exact"))


def stages(*values):
    return [Stage(np.full((2, 4), float(value)), lambda x: 2 * x) for value in values]


@pytest.mark.parametrize(
    ("norm", "x_gap", "g_gap"), [("l2", 6, 12), ("squared", 36, 144), ("mean", 9, 36)]
)
def test_each_norm_on_the_last_stage_of_unequal_networks(norm, x_gap, g_gap):
    how = Distillation(0.1, 1, norm, last=1)
    loss = distillation_loss(stages(9, 9, 4), stages(7, 1), how)
    assert loss == pytest.approx(math.log(3) * (0.1 * g_gap + x_gap))
    with pytest.raises(InputError, match="cannot be matched"):
        distillation_loss(stages(9, 9, 4), stages(7, 1), replace(how, last=3))


def test_a_soft_target_is_used_only_while_the_teacher_is_better():
    x, how = np.zeros((2, 4)), replace(SOFT_TARGETS, soft=0.25)
    assert (how.target(x, stages(3), stages(2)) == 0.5).all()
    assert (how.target(x, stages(1), stages(2)) == 0).all()


@pytest.fixture(scope="module")
def teacher(digits):
    return spc.train(digits[200:], IDEAL.simulated(0.1, drift=True), preset=LARGE, steps=300)


def test_a_teachers_error_can_be_a_part_of_the_students(digits, teacher, rng):
    examples = Examples(to_signals(digits), None, IDEAL.simulated(0.4, drift=True))
    recipe = replace(LARGE, distillation=Distillation(readings="part"))
    x, ours, theirs = Objective(teacher, recipe, examples, np.arange(50), 0, teacher).draw(0, rng)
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
    with pytest.raises(InputError, match="need a teacher"):
        psnr(digits, 5, unlabelled=readings)


def test_a_detector_starts_from_its_teacher_except_under_the_papers_preset():
    link, network = mimo.Link(2, 4, "bpsk", "detnet", real=True), mimo.DetNet(3)
    recipes = {k: replace(mimo.PRESETS[k], network=network, batch=20) for k in ("detnet", "paper")}
    teacher = mimo.train(link, (7, 13), preset=recipes["paper"], steps=1, seed=5)
    for name, recipe in recipes.items():
        student = mimo.train(link, (7, 13), preset=recipe, teacher=teacher, steps=1)
        moved = np.abs(student.params["1.W1"] - teacher.params["1.W1"]).max()
        assert (moved < 1e-3) == (name == "detnet")


def test_ep_can_teach_detnet(rng):
    link = mimo.Link(2, 4, "qpsk", "receive")
    recipe = replace(mimo.PRESETS["detnet"], network=mimo.DetNet(3), batch=50)
    teacher = mimo.Model(mimo.EP(), mimo.EP().initial_params(), link.describe())
    taught, alone = (LinkObjective(link, (0, 3), recipe, t) for t in (teacher, None))
    params, batch = recipe.network.initial_params(4, rng), taught.draw(0, rng)
    loss, gradients = nn.value_and_grad(taught.loss, params, batch, rng)
    assert loss < 0.9 * alone.loss(params, batch, rng)  # E[x | y] is nearer to zero than x is.
    assert taught.how == SOFT_TARGETS
    assert all(g.dtype == np.float32 for g in gradients.values())


def test_a_teachers_own_pilots_do_not_matter_to_a_larger_student(rng):
    link = mimo.Link(2, 2, "qpsk", "receive", pilots=2)
    teacher = mimo.Model(mimo.EP(), mimo.EP().initial_params(), link.describe())
    student = mimo.train(mimo.Link(3, 3, "qpsk", "receive"), (5, 9), teacher=teacher, steps=1)
    assert student.training["distilled"]
