import math
from dataclasses import replace

import numpy as np
import pytest
from autograd.test_util import check_grads

from kdcs_lite import InputError, nn
from kdcs_lite.training import SOFT_TARGETS, Distillation, Stage, distillation_loss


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


def test_distillation_losses_as_published(rng):
    A, (y_s, y_t) = rng.normal(size=(3, 5)), rng.normal(size=(2, 4, 3))
    x_s, x_t = rng.normal(size=(2, 6, 4, 5))  # 6 stages of 4 samples

    def stages(xs, y):
        return [Stage(x, lambda x: (x @ A.T - y) @ A) for x in xs]

    expected = 0
    for i in range(1, 7):
        for k in range(4):
            s, t = x_s[i - 1, k], x_t[i - 1, k]
            gap = A.T @ (A @ s - y_s[k]) - A.T @ (A @ t - y_t[k])
            expected += math.log(i) * (0.3 * np.linalg.norm(gap) + 0.07 * np.linalg.norm(s - t)) / 4
    got = distillation_loss(stages(x_s, y_s), stages(x_t, y_t), Distillation(0.3, 0.07))
    assert got == pytest.approx(expected)


def test_a_student_equal_to_its_teacher_has_zero_loss_and_gradient(rng):
    x = rng.standard_normal((4, 5), np.float32)

    def gap(params):
        student, teacher = ([Stage(v, lambda v: 2 * v)] * 3 for v in (params["x"], x))
        return distillation_loss(student, teacher, Distillation())

    value, gradients = nn.value_and_grad(gap, {"x": x})
    assert value == 0
    assert gradients["x"].dtype == np.float32
    assert not gradients["x"].any()


@pytest.mark.parametrize("norm", ["l2", "squared", "mean"])
def test_complex_stages_have_the_right_value_and_gradient(rng, norm):
    A, a, b = (rng.normal(size=(3, 3, 2)) @ [1, 1j] for _ in range(3))

    def loss(w):
        student, teacher = ([Stage(x, lambda x: x @ A)] * 2 for x in (w * a, b))
        return distillation_loss(student, teacher, Distillation(0.3, 0.7, norm))

    power, count = {"l2": (1, 1), "squared": (2, 1), "mean": (2, 3)}[norm]
    x_gap, g_gap = (np.mean(np.linalg.norm(e, axis=1) ** power) for e in (a - b, (a - b) @ A))
    assert loss(1.0) == pytest.approx(math.log(2) * (0.3 * g_gap + 0.7 * x_gap) / count)
    for w in (rng.normal(size=3), rng.normal(size=3) + 1j):
        check_grads(loss, modes=["rev"], order=1)(w)


def test_the_loss_on_gradients_needs_a_fidelity():
    plain = [Stage(np.ones((1, 2)))] * 2
    with pytest.raises(InputError, match="fidelity"):
        distillation_loss(plain, plain, Distillation())
