from dataclasses import replace

import numpy as np
import pytest
from autograd.test_util import check_grads
from scipy import ndimage
from scipy.linalg import hadamard

from kdcs_lite import nn, spc
from kdcs_lite.operators import Dense
from kdcs_lite.spc.admm import admm, initial_params
from kdcs_lite.spc.objective import Examples, Objective
from kdcs_lite.spc.sensing import fitted_sensing, paper_sensing, scaled_adjoint

CAMERA = spc.Camera.hadamard((4, 8), count=11)
H = hadamard(32)[CAMERA.patterns.rows]
PAPER = spc.Architecture(stages=3, layers=4, width=3, update="gradient", threshold_after=2)
EXACT = spc.Architecture(stages=3, layers=2, width=3, update="exact")


def random_params(architecture, rng, channels=1):
    params = initial_params(architecture, channels, rng)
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
    stages = admm(params, readings[None, None], paper_sensing(CAMERA.patterns), PAPER, (4, 8))
    A, y = H / 32**0.5, readings / 32**0.5
    x, u = A.T @ y, 0
    for i, stage in enumerate(stages):
        z = plain_denoiser(params, i, x + u, PAPER)
        x = x - params[f"{i}.alpha"] * (A.T @ (A @ x - y) + params[f"{i}.rho"] * (x - z + u))
        u = u + x - z
        np.testing.assert_allclose(stage.x[0, 0], x, atol=1e-10)
        np.testing.assert_allclose(stage.g[0, 0], A.T @ (A @ x - y), atol=1e-10)


def test_the_exact_update_minimises_the_lagrangian(rng):
    A, rho, y = H + rng.normal(size=H.shape), 3.0, H @ rng.random(32)
    K = Dense(A.T @ np.linalg.inv(A @ A.T + rho * np.eye(11)))
    sensing = replace(paper_sensing(CAMERA.patterns), A=Dense(A), K=K, K_0=K)
    params = random_params(EXACT, rng) | {f"{i}.alpha": 1.0 for i in range(3)}
    x, u = K.forward(y), 0
    for i, stage in enumerate(admm(params, y[None, None], sensing, EXACT, (4, 8))):
        z = plain_denoiser(params, i, x + u, EXACT).clip(0, 1)
        x = np.linalg.solve(A.T @ A + rho * np.eye(32), A.T @ y + rho * (z - u))
        u = params[f"{i}.beta"] * (u + x - z)
        np.testing.assert_allclose(stage.x[0, 0], x, atol=1e-10)
        # Teacher and student are compared through the nominal operator, not the calibrated one.
        np.testing.assert_allclose(stage.g[0, 0], H.T @ (H @ x - y) / 32, atol=1e-10)


def objective_and_batch(rng, preset, architecture, dtype):
    def model():
        params = {k: p.astype(dtype) for k, p in random_params(architecture, rng, 2).items()}
        return spc.Model(architecture, params, paper_sensing(CAMERA.patterns), CAMERA, 2)

    recipe = replace(spc.PRESETS[preset], architecture=architecture, batch=5)
    examples = Examples(
        rng.random((5, 2, 32)).astype(dtype), None, CAMERA.simulated(0.3, drift=True)
    )
    objective = Objective(model(), recipe, examples, np.arange(5), teacher=model())
    return objective, objective.draw(0, rng)


both_networks = pytest.mark.parametrize(("preset", "net"), [("paper", PAPER), ("fast", EXACT)])


@both_networks
def test_whole_distillation_gradient_by_finite_differences(rng, preset, net):
    objective, batch = objective_and_batch(rng, preset, net, "f8")
    check = check_grads(lambda p: objective.loss(p, batch, rng), modes=["rev"], order=1)
    check(objective.student.params)


@both_networks
def test_every_gradient_is_float32(rng, preset, net):
    objective, batch = objective_and_batch(rng, preset, net, "f4")
    gradients = nn.value_and_grad(objective.loss, objective.student.params, batch, rng)[1]
    assert {g.dtype for g in gradients.values()} == {np.dtype("f4")}


@both_networks
def test_no_result_depends_on_its_batch(rng, preset, net):
    model = objective_and_batch(rng, preset, net, "f4")[0].student
    y = CAMERA.read(rng.random((32, 4, 8, 2)))
    alone = np.concatenate([model.reconstruct(y[i : i + 1]) for i in range(32)])
    for count in (1, 3, 32):
        assert np.array_equal(model.reconstruct(y[:count]), alone[:count])


def test_zero_readings_give_exactly_zero_without_biases(rng):
    model = spc.Model(PAPER, initial_params(PAPER, 1, rng), paper_sensing(CAMERA.patterns), CAMERA)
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
