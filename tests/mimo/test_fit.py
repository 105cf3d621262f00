import pickle
from dataclasses import asdict, replace

import numpy as np
import pytest

from kdcs_lite import mimo, nn
from kdcs_lite.mimo.fit import Transmissions
from kdcs_lite.training import SOFT_TARGETS, Distillation, varied
from kdcs_lite.unrolled.objective import Objective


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
    network, source = mimo.DetNet(3, "qpsk"), Transmissions(link, (0, 3), np.float32)
    taught, alone = (
        Objective(network, source, recipe.for_teacher(teacher), t) for t in (teacher.unrolled, None)
    )
    params, batch = network.init(source, rng), taught.draw(0, rng)
    loss, gradients = nn.value_and_grad(taught.loss, params, batch)
    assert loss < 0.9 * alone.loss(params, batch)  # E[x | y] is nearer to zero than x is.
    assert all(g.dtype == np.float32 for g in gradients.values())


def test_a_teachers_own_pilots_do_not_matter_to_a_larger_student(rng):
    link = mimo.Link(2, 2, "qpsk", "receive", pilots=2)
    teacher = mimo.Model(mimo.EP(), mimo.EP().initial_params(), link.describe())
    student = mimo.train(mimo.Link(3, 3, "qpsk", "receive"), (5, 9), teacher=teacher, steps=1)
    assert student.training["distilled"]


def test_an_explicit_distillation_is_used_and_the_record_says_what_was():
    link, explicit = mimo.Link(2, 4, "qpsk", "receive"), Distillation(1e-2, 1e-2, rate=0.5)
    teacher = mimo.Model(mimo.EP(3), mimo.EP(3).initial_params(), link.describe())
    default = varied(mimo.PRESETS["detnet"], "network", {"stages": 3, "batch": 20})
    found = []
    for recipe, used in (
        (pickle.loads(pickle.dumps(default)), SOFT_TARGETS),  # as a study's worker gets it
        (replace(default, distillation=explicit), explicit),
        (varied(default, "network", {"distillation": {"gradient": 1e-2}}), explicit),
    ):
        record = mimo.train(link, (5, 9), preset=recipe, teacher=teacher, steps=1).training
        assert record["recipe"]["distillation"] == asdict(used)
        assert not record["recipe"]["warm_start"]
        assert record["rate"] == pytest.approx(9e-4)
        found.append(record["history"][-1]["loss"])
    assert found[0] != found[1] == found[2]


def test_a_large_link_trains_on_single_vectors(kdcs):
    link = "--tx 192 --rx 192 --modulation qpsk --convention receive"
    assert "wrote" in kdcs(
        f"mimo train {link} --snr 5 9 --stages 1 --batch 1 --steps 1 --out m.npz"
    )
