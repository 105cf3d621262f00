import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse
from stored.runs import interrupted_at_step

from kdcs_lite import InputError, nn, operators, set_threads, unrolled
from kdcs_lite.errors import DivergenceError
from kdcs_lite.unrolled import Distillation, Model, Recipe, Simulated, Stage, fit


@dataclass(frozen=True)
class Descent(unrolled.Network):
    """x ← x + α_i Aᴴ (y − A x)."""

    A: operators.Operator
    stages: int = 3

    def init(self, source, rng):
        return {"alpha": np.full(self.stages, 0.1, np.float32)}

    def __call__(self, params, y):
        stages = [Stage(self.A.adjoint(0 * y), lambda x: self.A.adjoint(self.A.forward(x) - y))]
        for i in range(self.stages):
            last = stages[-1]
            stages.append(Stage(last.x - params["alpha"][i] * last.g, last.fidelity))
        return stages[1:]


def gaussian(count, rng):
    return rng.normal(size=(count, 4))


A = operators.Dense(np.eye(4))
SOURCE, RECIPE = Simulated(A, gaussian, sigma=0.1, noise=0.1), Recipe(nn.Schedule(0.05), steps=30)


@pytest.fixture(scope="module")
def model():
    return fit(Descent(A), SOURCE, RECIPE)


@pytest.mark.parametrize(
    "matrix", [np.eye(4), sparse.eye(4), np.fft.fft(np.eye(4), norm="ortho")], ids=type
)
def test_one_stage_learns_the_wiener_gain(tmp_path, matrix):
    source = Simulated(matrix, gaussian, noise=0.5)
    fit(Descent(source.A, 1), source, RECIPE, steps=300).save(tmp_path / "m.npz")
    loaded = Model.load(tmp_path / "m.npz")
    assert loaded.params["alpha"][0] == pytest.approx(1 / (1 + 0.5**2), abs=0.02)
    y = source.A.forward(np.ones(4))
    np.testing.assert_allclose(loaded.estimate(y), loaded.params["alpha"][0], rtol=1e-5)


def test_recorded_pairs_train_too(rng):
    x = rng.normal(size=(200, 4))
    learned = fit(Descent(A, 1), unrolled.Recorded(x, 2 * x), RECIPE, steps=200)
    assert learned.params["alpha"][0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("taught", [False, True])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, model, taught):
    options = {"teacher": model if taught else None, "checkpoint": tmp_path / "c.npz"}
    with pytest.raises(KeyboardInterrupt), interrupted_at_step(17):
        fit(Descent(A), SOURCE, RECIPE, **options)
    set_threads(3)
    with interrupted_at_step(0):
        resumed = fit(Descent(A), SOURCE, RECIPE, **options)
    set_threads(None)
    unbroken = fit(Descent(A), SOURCE, RECIPE, teacher=options["teacher"])
    assert np.array_equal(resumed.params["alpha"], unbroken.params["alpha"])


def test_a_checkpoint_of_other_code_data_or_settings_is_refused(tmp_path, model):
    class Edited(Descent):
        def loss(self, stages, x):
            return 2 * super().loss(stages, x)

    run = {"network": Descent(A), "source": SOURCE, "recipe": RECIPE, "checkpoint": tmp_path / "c"}
    fit(**run)
    for change in (
        {"network": Edited(A)},
        {"network": Descent(2 * A)},
        {"source": replace(SOURCE, sigma=0.2)},
        {"source": replace(SOURCE, signals=lambda count, rng: rng.random((count, 4)))},
        {"recipe": replace(RECIPE, batch=8)},
        {"recipe": replace(RECIPE, warm_start=False), "teacher": model},
        {"validation": (np.ones((2, 4)), {"y": np.ones((2, 4))})},
        {"seed": 1},
    ):
        with pytest.raises(InputError, match="other data or settings"):
            fit(**run | change)


def test_only_a_student_like_its_teacher_starts_warm_and_the_record_says_so(model):
    alike, deeper = (fit(Descent(A, n), SOURCE, RECIPE, teacher=model, steps=1) for n in (3, 4))
    np.testing.assert_allclose(alike.params["alpha"], model.params["alpha"], atol=0.026)
    assert (alike.training["recipe"]["warm_start"], alike.training["rate"]) == (True, 0.025)
    assert (deeper.training["recipe"]["warm_start"], deeper.training["rate"]) == (False, 0.05)
    assert model.training["recipe"]["distillation"] is None


def test_the_papers_losses_pull_each_stage_to_the_teachers(model):
    teacher = replace(model, params={"alpha": np.float32([0.3, 0.2, 0.9])})
    recipe = replace(RECIPE, distillation=Distillation(10, 10, readings="part"), warm_start=False)
    taught = {"teacher": teacher, "teacher_source": SOURCE}
    student = fit(Descent(A), SOURCE, recipe, steps=300, **taught)
    # Stage 1 has the weight log 1 = 0, so only the product of the first two steps is held.
    assert np.prod(1 - student.params["alpha"][:2]) == pytest.approx(0.7 * 0.8, abs=0.02)
    assert student.params["alpha"][2] == pytest.approx(0.9, abs=0.05)


def test_parts_that_do_not_fit_are_named(model):
    own = replace(RECIPE, distillation=Distillation())
    wide = replace(model, network=Descent(operators.Dense(np.ones((3, 4)))))
    for cause, options in (
        ("teacher_source", {"recipe": own, "teacher": model}),
        ("teacher_source", {"teacher": model, "teacher_source": SOURCE}),
        ("the teacher cannot take", {"teacher": wide}),
        (r"estimates of \(2, 5\)", {"network": Descent(operators.Dense(np.ones((4, 5))))}),
        ("dataclass", {"network": Descent}),
        ("must be real", {"start": {"alpha": np.ones(3, complex)}}),
        ("validation pairs", {"validation": (np.ones((3, 4)), {"y": np.ones((2, 4))})}),
    ):
        with pytest.raises(InputError, match=cause):
            fit(**{"network": Descent(A), "source": SOURCE, "recipe": RECIPE} | options)


def test_estimates_do_not_depend_on_the_pieces(model, rng, monkeypatch):
    y = rng.normal(size=(11, 4))
    whole = model.estimate(y)
    monkeypatch.setattr("kdcs_lite.unrolled.network.PIECE_ENTRIES", 12)
    assert np.array_equal(model.estimate(y=y), whole)
    assert whole.dtype == np.float32


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (np.ones((2, 5)), r"\(count, 4\)"),
        (np.ones((0, 4)), r"\(count, 4\)"),
        ([1, 2, 3, np.nan], "non-finite"),
        ([1, 2, 3, 1e300], "non-finite"),
        ([1, 2, 3, 1j], "real"),
    ],
)
def test_bad_readings_are_refused(model, y, cause):
    with pytest.raises(InputError, match=cause):
        model.estimate(y)


def test_divergence_names_the_stage(model):
    with pytest.raises(DivergenceError, match="stage 2"):
        replace(model, params={"alpha": np.float32([0.5, np.inf, 1])}).estimate(np.ones(4))


def test_a_file_keeps_everything_and_needs_its_class(model, tmp_path):
    model.save(tmp_path / "m.npz")
    loaded = Model.load(tmp_path / "m.npz")
    assert (loaded.inputs, loaded.training) == (model.inputs, model.training)
    code = "import sys; from kdcs_lite import unrolled; unrolled.Model.load(sys.argv[1])"
    failed = subprocess.run([sys.executable, "-c", code, tmp_path / "m.npz"], capture_output=True)
    assert b"'Descent', which this program has not defined" in failed.stderr
    replace(model, network=Descent(A, 4)).save(tmp_path / "m.npz")
    with pytest.raises(InputError, match="do not fit Descent"):
        Model.load(tmp_path / "m.npz")
