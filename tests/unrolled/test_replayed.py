"""Each of the library's networks is replayed whole, and gives what plain autograd gives."""

from dataclasses import replace

import autograd
import numpy as np
import pytest

from kdcs_lite import mimo, spc, unrolled
from kdcs_lite.mimo.fit import Transmissions
from kdcs_lite.programs.machine_code import PYTHON_CALL, addresses
from kdcs_lite.spc.examples import Examples
from kdcs_lite.unrolled.objective import Objective
from kdcs_lite.unrolled.sources import Split


def camera(preset, digits):
    recipe = spc.PRESETS[preset]
    recipe = replace(recipe, batch=2, architecture=replace(recipe.architecture, stages=3))
    sensor = spc.Camera.hadamard(16, count=64).simulated(0.3)
    model = spc.train(digits[:80], sensor, preset=recipe, steps=2)
    x = digits[:80].reshape(80, 1, -1)
    return model.unrolled, Examples(x, None, sensor, Split(np.arange(70), np.arange(70, 80), 0))


def detector(preset, _):
    link, recipe = mimo.Link(3, 4, "16qam", "receive"), mimo.PRESETS[preset]
    recipe = replace(recipe, batch=9, network=replace(recipe.network, stages=3))
    model = mimo.train(link, (10, 15), preset=recipe, steps=2)
    return model.unrolled, Transmissions(link, (10, 15), model.network.dtype)


NETWORKS = {"fast": camera, "paper": camera, "ep": detector, "detnet": detector}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_distillation_step_is_plain_autograds(digits, rng, name):
    teacher, source = NETWORKS[name](name, digits)
    use = unrolled.Distillation(0.1, 0.1, soft=0.5)
    objective = Objective(
        teacher.network, source, unrolled.Recipe(batch=7, distillation=use), teacher, source
    )
    for step in range(3):  # The teacher leads on some batches, and not on others.
        params = {
            k: (p + 0.02 * rng.normal(size=p.shape)).astype(p.dtype)
            for k, p in teacher.params.items()
        }
        batch = objective.draw(step, rng)
        value, gradients = objective.gradient(params, batch, rng)
        expected_value, expected = autograd.value_and_grad(objective.loss)(params, batch)
        ours, theirs = (
            np.concatenate([np.ravel(g[k]) for k in params]) for g in (gradients, expected)
        )
        assert value == pytest.approx(expected_value, rel=1e-4)
        assert np.linalg.norm(ours - theirs) < 2e-3 * np.linalg.norm(theirs)
    in_python = addresses([PYTHON_CALL])[PYTHON_CALL]
    assert objective._replay.refusal is None
    assert not any(in_python in p.words for p in objective._replay._programs.values())
    plain = teacher.network.estimate(teacher.params, **batch.observed)
    np.testing.assert_allclose(teacher.run(batch.observed), plain, rtol=1e-4, atol=1e-5)


def test_weights_that_change_are_never_replayed_as_they_were(digits):
    model, y = camera("fast", digits)[0], np.ones((1, 1, 64), np.float32)
    before = model.estimate(y)
    with pytest.raises(ValueError, match="read-only"):
        model.params["0.b3"][:] = 1
    model.params["2.b3"] = model.params["2.b3"] + 0.5
    assert not np.allclose(model.estimate(y), before)
