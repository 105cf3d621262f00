import gc
import math

import autograd.numpy as anp
import numpy as np
import pytest

from kdcs_lite import InputError, nn, set_threads, training
from kdcs_lite.errors import DivergenceError
from kdcs_lite.training import Settings

W = np.arange(6, dtype=np.float32).reshape(3, 2)
START = {"w": np.zeros((3, 2), np.float32), "b": np.zeros((), np.float32)}


def draw(step, rng):
    x = rng.standard_normal((10, 3), np.float32)
    return x, x @ W + 1


def loss(params, batch, rng):
    return anp.mean((anp.dot(batch[0], params["w"]) + params["b"] - batch[1]) ** 2)


def test_adam_by_hand():
    adam, params, state = nn.Adam(0.5, 0.75, 0), {"p": np.array([1.0])}, {}
    for t, g in ((1, 2.0), (2, -4.0)):
        params, state = adam.update(params, {"p": np.array([g])}, state, t, 0.1)
    # m = −1.5 and v = 4.75 after the second step
    assert params["p"] == pytest.approx(0.9 + 0.1 * (1.5 / 0.75) / math.sqrt(4.75 / (1 - 0.75**2)))


def test_soap_does_not_depend_on_the_coordinates(rng):
    left, right = (np.linalg.qr(rng.normal(size=(4, 4)))[0] for _ in range(2))
    gradients, ends = rng.normal(size=(30, 4, 4)), []
    for sequence in (gradients, left @ gradients @ right):
        params, state = {"w": np.zeros((4, 4))}, {}
        for t, g in enumerate(sequence, 1):
            params, state = nn.Soap(epsilon=1e-4).update(params, {"w": g}, state, t, 0.1)
        ends.append(params["w"])
    np.testing.assert_allclose(left @ ends[0] @ right, ends[1], atol=1e-8)


def test_schedules():
    assert nn.Schedule(2, "cosine")(0, 1 / 3) == pytest.approx(1.5)
    assert nn.Schedule(9e-4, "staircase")(149, 0.9) == pytest.approx(9e-4 * 0.97**2)
    linear = nn.Schedule(1, "linear", warmup=0.2)
    assert [linear(0, s) for s in (0.1, 0.2, 0.6)] == pytest.approx([0.5, 1, 0.5])


@pytest.mark.parametrize("optimiser", [nn.Adam(), nn.Soap()])
def test_training_finds_the_known_solution(optimiser):
    settings = Settings(steps=400, schedule=nn.Schedule(0.2), optimiser=optimiser)
    params = training.train(loss, START, draw, settings).params
    np.testing.assert_allclose(params["w"], W, atol=0.01)
    assert params["w"].dtype == params["b"].dtype == np.float32
    assert not START["w"].any()


def test_pieces_at_once_do_not_depend_on_the_threads(rng):
    def noisy(params, batch, rng):
        return loss(params, batch, rng) * rng.random()

    batch, found = draw(0, rng), []
    for count in (1, 3, None):
        set_threads(count)
        found.append(training.batch_gradient(noisy, START, batch, np.random.default_rng(0), 2, 4))
    assert len({(value, g["w"].tobytes()) for value, g in found}) == 1


@pytest.mark.parametrize("together", [1, 4])
def test_pieces_add_up_to_the_whole_batch(rng, together):
    batch = draw(0, rng)
    (a, whole), (b, pieces) = (
        training.batch_gradient(loss, START, batch, rng, piece, together) for piece in (10, 3)
    )
    assert a == pytest.approx(b)
    np.testing.assert_allclose(pieces["w"], whole["w"], rtol=1e-5)


def test_validation_keeps_the_best_weights():
    settings = Settings(steps=40, schedule=nn.Schedule(0.02, "constant"), validations=40)
    result = training.train(loss, START, draw, settings, validate=lambda p: abs(p["w"][2, 1] - 0.3))
    assert result.steps == 40
    assert result.params["w"][2, 1] == pytest.approx(0.3, abs=0.011)


def test_a_budget_in_minutes_follows_the_clock(monkeypatch):
    ticks = iter(range(1000))
    monkeypatch.setattr("kdcs_lite.training.loop.time.perf_counter", lambda: next(ticks))
    assert training.train(loss, START, draw, Settings(minutes=0.5)).steps == 30


def failing_at(bad_step, failure):
    return lambda step, rng: failure() if step == bad_step else draw(step, rng)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("optimiser", [nn.Adam(), nn.Soap()])
def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, optimiser):
    settings, path = Settings(steps=50, optimiser=optimiser, piece=4), tmp_path / "c.npz"
    with pytest.raises(KeyboardInterrupt):
        training.train(loss, START, failing_at(23, interrupt), settings, checkpoint=path)
    # Step 0 would interrupt a run that began again.
    resumed = training.train(loss, START, failing_at(0, interrupt), settings, checkpoint=path)
    unbroken = training.train(loss, START, draw, settings)
    assert all(np.array_equal(resumed.params[k], unbroken.params[k]) for k in START)


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    path = tmp_path / "c.npz"
    training.train(loss, START, draw, Settings(steps=3), checkpoint=path, identity=W)
    before = path.read_bytes()
    for settings, identity in ((Settings(steps=4), W), (Settings(steps=3), W + 1)):
        with pytest.raises(InputError, match="other data or settings"):
            training.train(loss, START, draw, settings, checkpoint=path, identity=identity)
    assert path.read_bytes() == before


def test_a_run_resumes_however_its_work_is_split(tmp_path):
    path = tmp_path / "c.npz"
    with pytest.raises(KeyboardInterrupt):
        training.train(loss, START, failing_at(5, interrupt), Settings(steps=9), checkpoint=path)
    split = Settings(steps=9, piece=3, together=2)
    resumed = training.train(loss, START, failing_at(0, interrupt), split, checkpoint=path)
    unbroken = training.train(loss, START, draw, Settings(steps=9))
    np.testing.assert_allclose(resumed.params["w"], unbroken.params["w"], rtol=1e-4)


def test_a_non_finite_loss_stops_and_keeps_a_good_checkpoint(tmp_path):
    poisoned = failing_at(7, lambda: (np.ones((2, 3), "f4"), np.full((2, 2), np.nan, "f4")))
    settings, path = Settings(steps=20), tmp_path / "c.npz"
    with pytest.raises(DivergenceError, match="loss is not finite at step 8"):
        training.train(loss, START, poisoned, settings, checkpoint=path)
    resumed = training.train(loss, START, failing_at(0, interrupt), settings, checkpoint=path)
    assert np.array_equal(
        resumed.params["w"], training.train(loss, START, draw, settings).params["w"]
    )


@pytest.mark.parametrize(
    "options", [{}, {"steps": 1, "minutes": 1}, {"steps": 0}, {"minutes": math.nan}]
)
def test_bad_budgets(options):
    with pytest.raises(InputError):
        Settings(**options)


def test_every_sample_comes_once_an_epoch():
    drawn = np.concatenate([training.shuffled(10, 4, step, seed=1) for step in range(5)])
    assert sorted(drawn[:10]) == sorted(drawn[10:]) == [*range(10)]
    assert drawn[:10].tolist() != drawn[10:].tolist()


@pytest.mark.parametrize("collecting", [False, True])
def test_a_failed_step_leaves_the_collector_as_it_was(rng, collecting):
    (gc.enable if collecting else gc.disable)()
    with pytest.raises(ZeroDivisionError):
        training.batch_gradient(lambda *_: 1 / 0, START, draw(0, rng), rng, 100)
    found = gc.isenabled()
    gc.enable()
    assert found == collecting
