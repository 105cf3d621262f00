from dataclasses import replace

import numpy as np
import pytest
from autograd.test_util import check_grads
from scipy import ndimage
from scipy.linalg import hadamard

from kdcs_lite import nn, spc
from kdcs_lite.operators import Dense
from kdcs_lite.spc.admm import ADMM
from kdcs_lite.spc.examples import Examples
from kdcs_lite.spc.sensing import fitted_sensing, paper_sensing, scaled_adjoint
from kdcs_lite.unrolled import Stage
from kdcs_lite.unrolled.objective import Objective
from kdcs_lite.unrolled.sources import Split

CAMERA = spc.Camera.hadamard((4, 8), count=11)
H = hadamard(32)[CAMERA.patterns.rows]
PAPER = spc.Architecture(stages=3, layers=4, width=3, update="gradient", threshold_after=2)
EXACT = spc.Architecture(stages=3, layers=2, width=3, update="exact")


NOMINAL = paper_sensing(CAMERA.patterns)


def random_params(architecture, rng, channels=1):
    params = ADMM(architecture, NOMINAL, (4, 8), channels).init(None, rng)
    return {name: np.array(p + 0.1 * rng.normal(size=p.shape)) for name, p in params.items()}


def plain_denoiser(params, i, v, net):
    h = v.reshape(1, 4, 8)
    for l in range(1, net.layers + 1):
        w, b = params[f"{i}.w{l}"], params[f"{i}.b{l}"]
        h = np.array(
            [
                b[o]
                + sum(ndimage.correlate(c, w[:, :, k, o], mode="constant") for k, c in enumerate(h))
                for o in range(len(b))
            ]
        )
        h = np.maximum(h, 0) if l < net.layers else h
        if l == net.threshold_after:
            h = np.sign(h) * np.maximum(abs(h) - abs(params[f"{i}.theta"])[:, None, None], 0)
    return v + h.ravel()


def test_the_papers_network_is_algorithm_1(rng):
    params, readings = random_params(PAPER, rng), rng.normal(size=11) * 5
    stages = ADMM(PAPER, NOMINAL, (4, 8))(params, readings[None, None])
    A, y = H / 32**0.5, readings / 32**0.5
    x, u = A.T @ y, 0
    for i, stage in enumerate(stages):
        z = plain_denoiser(params, i, x + u, PAPER)
        x = x - params[f"{i}.alpha"] * (A.T @ (A @ x - y) + params[f"{i}.rho"] * (x - z + u))
        u = u + x - z
        np.testing.assert_allclose(stage.x[0, 0], x, atol=1e-10)
        np.testing.assert_allclose(stage.g[0, 0], A.T @ (A @ x - y), atol=1e-10)


@pytest.mark.parametrize("kind", ["hadamard", "dense", "compact"])
def test_the_exact_update_minimises_the_lagrangian(rng, kind):
    """With the K that training builds, and P and ρ from their definitions."""
    A = H if kind == "hadamard" else H + rng.normal(size=H.shape)
    operator = CAMERA.patterns if kind == "hadamard" else Dense(A)
    images = (rng.normal(size=(20_000, 32)) * np.linspace(0.02, 0.3, 32) + 0.5).astype("f4")
    sensing = fitted_sensing(operator, CAMERA.patterns, (4, 8), images, 0.7, kind == "compact")
    C = np.cov(images.T)
    gain = C @ A.T @ np.linalg.inv(A @ C @ A.T + 0.7 * np.eye(11))
    sample = images[:256] - images.mean(axis=0)
    rho = 0.7 / (np.mean((sample @ (gain @ A).T - sample) ** 2) + 0.7 * np.sum(gain**2) / 32)
    P = np.ones(32) if kind == "hadamard" else np.diag(C) / np.diag(C).mean() + 1e-3

    params = random_params(EXACT, rng) | {f"{i}.alpha": 1.0 for i in range(3)}
    y = H @ rng.random(32)
    x, u = sensing.start(y), 0
    for i, stage in enumerate(ADMM(EXACT, sensing, (4, 8))(params, y[None, None])):
        z = plain_denoiser(params, i, x + u, EXACT).clip(0, 1)
        # argmin ‖A x − y‖² + ρ (x − v)ᵀ P⁻¹ (x − v) at v = z − u
        x = np.linalg.solve(A.T @ A + np.diag(rho / P), A.T @ y + rho * (z - u) / P)
        u = params[f"{i}.beta"] * (u + x - z)
        np.testing.assert_allclose(stage.x[0, 0], x, atol=2e-4)
        # Teacher and student are compared through the nominal operator, not the calibrated one.
        np.testing.assert_allclose(stage.g[0, 0], H.T @ (H @ x - y) / 32, atol=2e-4)


def test_each_loss_by_hand():
    x = np.zeros((2, 1, 32))
    stages = [Stage(x + 9), Stage(x + np.array([[[0.1]], [[0.3]]]))]
    mse, log_mse = (ADMM(EXACT, NOMINAL, (4, 8), 1, c).loss(stages, x) for c in ("mse", "log-mse"))
    assert mse == pytest.approx(0.05)
    assert log_mse == pytest.approx((np.log(0.010001) + np.log(0.090001)) / 2)


def random_model(rng, architecture, dtype):
    params = {k: p.astype(dtype) for k, p in random_params(architecture, rng, 2).items()}
    return spc.Model(architecture, params, NOMINAL, CAMERA, 2)


def objective_and_batch(rng, preset, architecture, dtype):
    recipe = replace(spc.PRESETS[preset], batch=5)
    x, split = rng.random((5, 2, 32)).astype(dtype), Split(np.arange(5), np.arange(1), 0)
    poor, good = (Examples(x, None, CAMERA.simulated(s, drift=True), split) for s in (0.3, 0.1))
    network, teacher = (
        ADMM(architecture, NOMINAL, (4, 8), 2, recipe.loss),
        random_model(rng, architecture, dtype),
    )
    objective = Objective(
        network, poor, recipe.for_images(32), teacher.unrolled, good if preset == "paper" else None
    )
    return objective, random_model(rng, architecture, dtype), objective.draw(0, rng)


def test_the_students_loss_is_equation_3_2(rng):
    objective, student, batch = objective_and_batch(rng, "paper", PAPER, "f8")
    y_s, y_t = batch.observed["y"], batch.observed_by_teacher["y"]
    ours, theirs = student.stages(y_s), objective.teacher.network(objective.teacher.params, y_t)
    expected = np.mean((ours[-1].x - batch.x) ** 2)
    for i, (s, t) in enumerate(zip(ours, theirs, strict=True), 1):
        for gap in (s.x - t.x, ((s.x @ H.T - y_s) - (t.x @ H.T - y_t)) @ H / 32):
            expected += 1e-3 * np.log(i) * np.linalg.norm(gap, axis=(1, 2)).mean()
    assert objective.loss(student.params, batch) == pytest.approx(expected, rel=1e-9)
    assert np.std(y_s - batch.x @ H.T) > 2 * np.std(y_t - batch.x @ H.T) > 0


both_networks = pytest.mark.parametrize(("preset", "net"), [("paper", PAPER), ("fast", EXACT)])


@both_networks
def test_whole_distillation_gradient_by_finite_differences(rng, preset, net):
    objective, student, batch = objective_and_batch(rng, preset, net, "f8")
    check = check_grads(lambda p: objective.loss(p, batch), modes=["rev"], order=1)
    check(student.params)


@both_networks
def test_every_gradient_is_float32(rng, preset, net):
    objective, student, batch = objective_and_batch(rng, preset, net, "f4")
    gradients = nn.value_and_grad(objective.loss, student.params, batch)[1]
    assert {g.dtype for g in gradients.values()} == {np.dtype("f4")}


@both_networks
def test_no_result_depends_on_its_batch(rng, preset, net):
    model = random_model(rng, net, "f4")
    y = CAMERA.read(rng.random((32, 4, 8, 2)))
    alone = np.concatenate([model.reconstruct(y[i : i + 1]) for i in range(32)])
    for count in (1, 3, 32):
        assert np.array_equal(model.reconstruct(y[:count]), alone[:count])


def test_zero_readings_give_exactly_zero_without_biases(rng):
    model = spc.Model(PAPER, ADMM(PAPER, NOMINAL, (4, 8)).init(None, rng), NOMINAL, CAMERA)
    assert not model.reconstruct(np.zeros(11)).any()


def test_on_off_masks_are_balanced(rng):
    masks = (rng.random((40, 256)) < 0.5).astype(float)
    eigenvalues = np.linalg.eigvals(masks @ scaled_adjoint(Dense(masks)).matrix()).real
    assert eigenvalues.max() == pytest.approx(1, abs=1e-3)
    assert eigenvalues.min() > 0.1 > 10 * np.linalg.cond(masks) ** -2


def test_the_start_is_the_linear_mmse_estimate(rng):
    x = (rng.normal(size=(20_000, 32)) @ rng.normal(size=(32, 32)) / 30 + 0.5).astype("f4")
    sensing = fitted_sensing(CAMERA.patterns, CAMERA.patterns, (4, 8), x, noise_variance=0.7)
    C, mu, y = np.cov(x.T), x.mean(axis=0), rng.normal(size=11)
    expected = mu + C @ H.T @ np.linalg.solve(H @ C @ H.T + 0.7 * np.eye(11), y - H @ mu)
    np.testing.assert_allclose(sensing.start(y), expected, atol=1e-3)


def test_leaving_readings_out_equals_never_taking_them(rng):
    A, missing = rng.normal(size=(11, 32)), np.arange(11) % 4 == 1
    sensing = replace(paper_sensing(CAMERA.patterns), K=Dense(np.linalg.pinv(A)))
    K = sensing.without(missing).K.matrix()
    np.testing.assert_allclose(K[:, ~missing], np.linalg.pinv(A[~missing]), atol=1e-6)
    assert not K[:, missing].any()
