import csv
import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from autograd.test_util import check_grads
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from kdcs_lite import InputError, mimo, nn, training
from kdcs_lite.mimo import Constellation, Link
from kdcs_lite.mimo.detnet import psi
from kdcs_lite.mimo.fit import Transmissions
from kdcs_lite.mimo.problem import real_form
from kdcs_lite.mimo.soft_bits import DOUBT, TEMPER, TRUST
from kdcs_lite.unrolled.objective import Objective


def complex_normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


@given(st.integers(1, 20), st.integers(1, 30), st.integers(1, 30))
def test_batched_systems_equal_numpys(batch, m, n):
    rng = np.random.default_rng(0)
    A, y, d, r = (
        rng.normal(size=(batch, m, n)),
        rng.normal(size=(batch, m)),
        *rng.random((2, batch, n)),
    )
    system, G = nn.NormalEquations(A, y), A.mT @ A
    Sigma = np.linalg.inv(G + (d + 0.1)[..., None] * np.eye(n))
    ours = (system.b, system.times(r), *system.solve(d + 0.1, r))
    products = (np.einsum("bij,bj->bi", M, v) for M, v in ((A.mT, y), (G, r), (Sigma, r)))
    for got, expected in zip(ours, (*products, np.diagonal(Sigma, 0, 1, 2)), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-10)


@pytest.mark.parametrize("detector", ["ml", "kbest"])
@pytest.mark.parametrize(
    ("modulation", "tx"), [("bpsk", 1), ("bpsk", 5), ("qpsk", 3), ("16qam", 1), ("64qam", 1)]
)
@pytest.mark.parametrize("E", [0, 0.3])
def test_searches_equal_brute_force(rng, detector, modulation, tx, E):
    constellation = Constellation(modulation)
    digits = np.array(
        [*itertools.product(range(len(constellation.levels)), repeat=tx * constellation.axes)]
    )
    x, bits = constellation.symbols(digits), constellation.bits(digits)
    H, y, V = complex_normal(rng, 9, 2, tx), complex_normal(rng, 9, 2), rng.random(9) + 0.1
    result = mimo.detect(H, y, modulation, V, E, detector)
    variance = V[:, None] + E * np.sum(abs(x) ** 2, axis=1)
    score = -np.sum(abs(y[..., None] - H @ x.T) ** 2, axis=1) / variance - 2 * np.log(variance)
    assert np.array_equal(result.symbols, x[score.argmax(axis=1)])
    assert np.array_equal(result.bits, bits[score.argmax(axis=1)])
    one, zero = (logsumexp(score[..., None, None], axis=1, b=bits == bit) for bit in (1, 0))
    np.testing.assert_allclose(result.llr, one - zero, atol=1e-5)


def test_zero_forcing_sees_only_the_estimate():
    def zf(H, y):
        return mimo.detect(H, y, "bpsk", 0, detector="zf").symbols.tolist()

    assert zf([[1, 0], [0, 1], [1, 1]], [1, -1, 0]) == [[1, -1]]
    assert zf([[1, 2], [0, 1]], [-1, -1]) == [[1, -1]]
    assert zf(np.eye(2), [-1, -1]) == [[-1, -1]]


def test_lmmse_soft_bits_match_the_closed_form(rng):
    H, y = rng.normal(size=(4, 3)), rng.normal(size=4)
    llr = mimo.detect(H, y, "bpsk", 0.5, 0.1, "lmmse").llr.ravel()
    for i in range(3):
        others = np.delete(H, i, axis=1)
        covariance = others @ others.T + (0.5 + 0.1 * 3) * np.eye(4)
        assert llr[i] == pytest.approx(-2 * H[:, i] @ np.linalg.solve(covariance, y))


def test_ep_equals_the_iteration_in_means_and_variances(rng):
    H, y = rng.normal(size=(6, 5)), rng.normal(size=6)
    lam, gamma = np.ones(5), np.zeros(5)
    for _ in range(10):
        Sigma = np.linalg.inv(H.T @ H / 2 + np.diag(lam))
        mu, s = Sigma @ (H.T @ y / 2 + gamma), np.diag(Sigma)
        h2 = s / (1 - s * lam)
        t = h2 * (mu / s - gamma)
        mean = np.tanh(t / h2)
        v = np.maximum(1 - mean**2, 1e-4)
        v = np.minimum(v, 1 / (1 / h2 + 0.1))
        gamma = 0.3 * (mean / v - t / h2) + 0.7 * gamma
        lam = 0.3 * (1 / v - 1 / h2) + 0.7 * lam
    network = mimo.EP(10, "bpsk")
    problem = real_form(H[None], y[None], np.full(1, 2.0), np.zeros(1), network.constellation)
    log_p = network.estimate(network.initial_params(), **problem._asdict())[0]
    np.testing.assert_allclose(log_p[1] - log_p[0], -2 * t / h2, rtol=1e-6)

    # Its soft bits: each hypothesis takes the likeliest of three accounts of it.
    linear = mimo.detect(H, y, "bpsk", 2, 0, "lmmse").llr.ravel()
    z = (np.mean((y - H @ mean) ** 2) / 2 - 1) * 3**0.5
    trust = max(TRUST - DOUBT * z, -TRUST)
    accounts = [(-2 * t / h2, trust), (linear, -trust), (TEMPER * linear, 0)]
    one, zero = (np.max([np.minimum(s * a, 0) + w for a, w in accounts], 0) for s in (1, -1))
    found = mimo.detect(H, y, "bpsk", 2, 0, "ep")
    np.testing.assert_allclose(found.llr.ravel(), one - zero, rtol=1e-6, atol=1e-12)
    assert np.array_equal(found.symbols[0], np.sign(mean))


@pytest.mark.parametrize("detector", mimo.DETECTORS)
@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_without_noise_every_detector_is_exact_at_any_scale(rng, detector, scale):
    H, x = (
        scale * complex_normal(rng, 30, 5, 3),
        Constellation("16qam").symbols(rng.integers(4, size=(30, 6))),
    )
    result = mimo.detect(H, (H @ x[..., None])[..., 0], "16qam", 0, detector=detector)
    assert np.array_equal(result.symbols, x)
    assert np.array_equal(result.llr > 0, result.bits)


@pytest.mark.parametrize("detector", mimo.DETECTORS)
@pytest.mark.parametrize("V", [0, 0.1])
@pytest.mark.parametrize(
    "H", [np.ones((3, 3)), np.zeros((2, 2)), [[1, 0.3j, 0.1]]], ids=["singular", "zero", "wide"]
)
def test_degenerate_channels_give_finite_results_or_a_clear_error(detector, V, H):
    y = np.sum(H, axis=1) * (1 + 1j) / 2**0.5
    if detector == "zf":
        with pytest.raises(InputError, match="independent columns"):
            mimo.detect(H, y, "qpsk", V, detector=detector)
    else:
        assert np.isfinite(mimo.detect(H, y, "qpsk", V, detector=detector).llr).all()


def test_detectors_rank_as_theory_says():
    names = ("zf", "lmmse", "ep", "kbest", "ml")
    link = Link(4, 4, "16qam", "receive", sigma=0.05)
    zf, lmmse, ep, kbest, ml, bound = mimo.error_rates(
        link, dict(zip(names, names, strict=True)), [18]
    )
    assert zf.ber > lmmse.ber > ep.ber > ml.ber > bound.ber
    assert kbest.ber == pytest.approx(ml.ber, rel=0.03)


def test_psi_is_the_soft_sign_and_its_staircase():
    s = np.linspace(-1.5, 1.5, 61)
    np.testing.assert_allclose(
        psi(s, -0.4, np.array([1.0, -1])), np.clip(s / 0.4, -1, 1), atol=1e-12
    )
    levels = Constellation("16qam").levels
    np.testing.assert_allclose(psi(levels * 1.1, 0.1, levels), levels)


def test_detnet_is_algorithm_2(rng):
    link, network = Link(3, 5, "bpsk", "detnet", real=True), mimo.DetNet(4, "bpsk")
    params = {
        k: p + 0.1 * rng.normal(size=p.shape) for k, p in network.initial_params(3, rng).items()
    }
    problem = link.receive(*link.draw(5, rng), 10, rng)
    stages = network(params, **problem._asdict())
    for i, (A, y) in enumerate(zip(problem.A.astype(float), problem.y, strict=True)):
        A, y, x, v = (
            A / np.sqrt(np.mean(A**2)),
            y / np.sqrt(np.mean(A**2)),
            np.zeros(3),
            np.zeros(6),
        )
        for l, stage in enumerate(stages):
            z = np.maximum(
                np.r_[A.T @ y, x, A.T @ A @ x, v] @ params[f"{l}.W1"] + params[f"{l}.b1"], 0
            )
            heads = z @ params[f"{l}.W23"] + params[f"{l}.b23"]
            x = 0.9 * x + 0.1 * np.clip(heads[:3] / abs(params[f"{l}.t"]), -1, 1)
            v = 0.9 * v + 0.1 * heads[3:]
            np.testing.assert_allclose([stage.x[i], stage.g[i]], [x, A.T @ (A @ x - y)], atol=1e-12)


@pytest.mark.parametrize("preset", ["ep", "detnet"])
def test_distillation_gradients_and_their_independence_of_the_batch(rng, preset):
    link, recipe = Link(2, 3, "16qam", "receive", sigma=0.2), mimo.PRESETS[preset]
    recipe = replace(recipe, network=replace(recipe.network, stages=3), batch=5)
    recipe = replace(recipe, distillation=mimo.PRESETS["paper"].distillation)
    start = recipe.network.initial_params(4, rng)
    ours, theirs = (
        {k: np.array(p + 0.05 * rng.normal(size=p.shape)) for k, p in start.items()} for _ in "st"
    )
    teacher = mimo.Model(recipe.network, theirs, replace(link, sigma=0).describe())
    network = teacher.unrolled.network
    source, exact = (
        Transmissions(replace(link, sigma=s), (5, 10), network.dtype) for s in (0.2, 0)
    )
    objective = Objective(network, source, recipe.for_teacher(teacher), teacher.unrolled, exact)
    batch = objective.draw(0, rng)
    # EP's cross-entropy is meant to train the sharpness alone: at no sharpness it is flat.
    flat = {"sharpness": -50.0} if preset == "ep" else {}
    check_grads(lambda p: objective.loss({**p, **flat}, batch), modes=["rev"], order=1)(ours)
    whole, singly = (
        training.batch_gradient(lambda p, b, _: objective.loss(p, b), ours, batch, rng, p)[1]
        for p in (5, 1)
    )
    for name in ours:
        np.testing.assert_allclose(singly[name], whole[name], atol=1e-12)
    gradients = nn.value_and_grad(
        replace(objective, teacher=None, teacher_source=None).loss, start, batch
    )[1]
    assert all(gradients[name].dtype == start[name].dtype for name in start)


def test_a_detectors_student_minimises_equation_3_2(rng):
    link, network = Link(3, 6, "bpsk", "detnet", real=True, sigma=0.3), mimo.DetNet(4, "bpsk")
    ours, theirs = ({k: 10.0 * p for k, p in network.initial_params(3, rng).items()} for _ in "st")
    teacher = mimo.Model(network, theirs, link.describe()).unrolled
    source, exact = (Transmissions(replace(link, sigma=s), (5, 10)) for s in (0.3, 0))
    recipe = replace(mimo.PRESETS["paper"], batch=5).for_teacher(None)
    objective = Objective(network, source, recipe, teacher, exact)
    batch = objective.draw(0, rng)
    student, taught = network(ours, **batch.observed), network(theirs, **batch.observed_by_teacher)
    gaps = [
        np.log(l) * np.linalg.norm(gap, axis=1).mean()
        for l, (s, t) in enumerate(zip(student, taught, strict=True), 1)
        for gap in (s.x - t.x, s.g - t.g)
    ]
    own = network.loss(student, batch.x, **batch.labels)
    assert objective.loss(ours, batch) - own == pytest.approx(1e-2 * sum(gaps), rel=1e-3)


def test_eps_loss_by_hand(rng):
    link, network = Link(2, 3, "16qam", "receive"), mimo.EP(2, "16qam")
    source = Transmissions(link, (5, 10))
    truth = source.draw(6, 0, rng)
    x, observed = truth["x"], source.observe(truth, rng)
    stages = network(network.initial_params(), **observed)
    p = np.exp(stages[-1].log_p)
    np.testing.assert_allclose(link.constellation.levels @ p, stages[-1].x)
    entropy = -np.log(np.take_along_axis(p, truth["indices"][:, None], axis=1)).mean()
    expected = np.mean((stages[-1].x - x) ** 2) + 1e-3 * entropy
    assert network.loss(stages, x, **network.labels(x, observed)) == pytest.approx(expected)
    assert network.error(stages[-1].log_p, x) == pytest.approx(expected)


def test_learned_ep_beats_classical_ep_on_correlated_channels():
    link = Link(4, 8, "16qam", "receive", correlation=0.7)
    model = mimo.train(link, (14, 22), preset=replace(mimo.PRESETS["ep"], batch=200), steps=100)
    ep, learned, _ = mimo.error_rates(link, {"ep": "ep", "learned": model}, [19], errors=4000)
    assert learned.high < ep.low


def test_commands_train_distil_and_compare(kdcs):
    link = "--tx 3 --rx 8 --modulation bpsk --real --convention detnet"
    train = f"mimo train {link} --preset detnet --stages 12 --batch 200 --rate 0.01"
    train += " --snr 7 13 --steps 80"
    kdcs(f"{train} --out teacher.npz")
    kdcs(f"{train} --sigma 0.3 --teacher teacher.npz --out =$_student$.npz")
    printed = kdcs(
        f"mimo ber {link} --sigma 0.3 --snr 7 9 --detectors zf --models =$_student$.npz --out r"
    )
    assert "DetNet's SNR" in printed
    zf, student, _ = json.loads(Path("r.json").read_text())["points"][:3]
    assert student["ber"] < 1.5 * zf["ber"] < 0.1
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert rows[1]["detector"] == "'=$_student$.npz"
    assert Path("r.png").exists()
    assert "is for 3 transmitters" in kdcs(f"{train} --tx 2 --teacher teacher.npz --out s.npz", 2)


def test_the_detect_command(kdcs, rng):
    H, x = complex_normal(rng, 4, 2), Constellation("qpsk").symbols(rng.integers(2, size=(6, 4)))
    y = x @ H.T
    y[4, 0] = np.nan
    for name, array in (("H", H), ("y", y), ("V", np.full(6, 0.01))):
        np.save(name, array)
    command = "mimo detect --channels H.npy --received y.npy --modulation qpsk"
    command += " --noise-var V.npy --out r.npz"
    assert "1 of 6 received vectors are not finite, the first at index (4,)" in kdcs(command, 2)
    kdcs(f"{command} --skip-non-finite")
    with np.load("r.npz") as result:
        assert np.array_equal(result["symbols"], x * (np.arange(6) != 4)[:, None])
        assert result["llr"].shape == result["bits"].shape == (6, 2, 2)
        assert not result["llr"][4].any()


def test_detnets_loss_as_published(rng):
    link, network = Link(3, 6, "bpsk", "detnet", real=True), mimo.DetNet(4)
    H, digits = link.draw(5, rng)
    problem, x = link.receive(H, digits, 5, rng), link.constellation.levels[digits]
    stages = [training.Stage(rng.normal(size=x.shape), None) for _ in range(4)]
    x_LS = (np.linalg.pinv(H) @ problem.y[..., None])[..., 0]
    errors = [np.log(l) * np.sum((x - stage.x) ** 2) for l, stage in enumerate(stages, 1)]
    loss = network.loss(stages, x, **network.labels(x, problem._asdict()))
    assert loss == pytest.approx(sum(errors) / np.sum((x - x_LS) ** 2), rel=5e-3)


def test_detnet_keeps_the_weights_with_the_fewest_errors_whatever_their_loss():
    link, network = Link(3, 6, "qpsk", "receive"), mimo.DetNet(4, "qpsk")
    levels, digits = link.constellation.levels, np.array([[0, 1, 1, 0]])
    timid, one_wrong = 0.01 * levels[digits], levels[digits] * [1, 1, 1, -0.01]
    errors = [network.error(x, levels[digits]) for x in (timid, one_wrong)]
    assert errors == pytest.approx([0, 0.25], abs=1e-5)
    recipe = replace(mimo.PRESETS["detnet"], network=network, batch=200, steps=40)
    model = mimo.train(link, (8, 8), preset=recipe)
    kept = min(record["validation"] for record in model.training["history"])
    measured = mimo.error_rates(link, {"": model}, [8], errors=2000, most_vectors=8000)[0].ber
    assert kept == pytest.approx(measured, rel=0.15)


@pytest.mark.parametrize("snr", [60, 80])
def test_ep_does_not_get_worse_as_the_noise_vanishes(snr, rng):
    H, bits = mimo.rayleigh(60, 16, 16, rng), rng.integers(2, size=(60, 16, 8))
    variance = 16 * np.mean(abs(H) ** 2) * 10 ** (-snr / 10)
    noise = rng.normal(0, np.sqrt(variance / 2), (60, 16, 2)) @ [1, 1j]
    y = (H @ mimo.Constellation("256qam").modulate(bits))[..., 0] + noise
    assert np.array_equal(mimo.detect(H, y, "256qam", variance, detector="ep").bits, bits)
