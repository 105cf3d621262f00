import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from kdcs_lite import InputError, datasets, design, files
from kdcs_lite.design import candidates
from kdcs_lite.design.allocation import to_budget

X = datasets.power_law_sparse(1500, 120, 6)


def test_synthetic_signals_follow_the_paper():
    x = datasets.power_law_sparse(4000)
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1)
    np.testing.assert_allclose(
        np.mean(x > 0, axis=0)[:5], [1, 0.694, 0.463, 0.347, 0.278], atol=0.02
    )
    assert np.count_nonzero(x) / 4000 == pytest.approx(10, abs=0.15)


def test_proportional_by_hand():
    x = np.array([[0, 0.1, 0], [2, 0.1, 4], [1, 0.1, 2]])
    assert design.proportional(x, 2).tolist() == pytest.approx([1.2, 0, 4.8], abs=1e-15)
    assert design.proportional(x, 2, floor=0.5).tolist() == pytest.approx([1, 1, 4])


@given(st.lists(st.floats(0, 1e6), max_size=30), st.floats(0.01, 100), st.floats(0, 0.99))
def test_every_allocation_meets_the_budget_and_the_floor(weights, power, floor):
    v = to_budget(np.array([*weights, 1.0]), power, floor)
    assert v.mean() == pytest.approx(power)
    assert v.min() >= floor * power


def test_matrices_have_the_designed_columns_and_follow_their_seed():
    A = design.draw_matrix([0, 0.25, 4], 20000, 3)
    np.testing.assert_allclose(A.var(axis=0), [0, 0.25, 4], rtol=0.03)
    np.testing.assert_array_equal(A[:5], design.draw_matrix([0, 0.25, 4], 5, 3))
    assert not np.allclose(A[:5], design.draw_matrix([0, 0.25, 4], 5, 4))


def test_iterative_raises_the_worst_entries_with_any_decoder():
    task = design.Task(lambda A, y, _: np.tile([1, 6, 3, 5, 2, 4], (len(y), 1)), 4)
    found = design.iterative(np.zeros((5, 6)), task, 2, iterations=2, alpha=1 / 3)
    expected = np.exp(0.1 * (0.95 + 0.95**2) * np.array([-1, 1, 0, 1, -1, 0]))
    np.testing.assert_allclose(found.variances, 2 * expected / expected.mean())
    assert [record["error"] for record in found.history] == pytest.approx([91 / 6] * 2)


@pytest.mark.parametrize("signed", [False, True])
def test_l1_weights_minimise_the_statistical_dimension(signed):
    def dimension(w, pi):
        tail = integrate.quad(lambda g: (g - w) ** 2 * stats.norm.pdf(g), w, 12)[0]
        return pi * (1 + w * w) + (1 - pi) * (1 + signed) * tail

    best = [optimize.fminbound(dimension, 0, 6, (pi,), 1e-4) for pi in (0.001, 0.3)]
    np.testing.assert_allclose(
        candidates.l1_weights(np.array([0.001, 0.3]), signed), best, atol=2e-3
    )


def test_the_gaussian_model_predicts_the_decoders_error(rng):
    F, psi, v = rng.normal(size=(20, 200)) * rng.random(200), rng.random(200), 0.1 + rng.random(200)
    C = F.T @ F + np.diag(psi)
    np.testing.assert_allclose(
        candidates.posterior_variances(v, F, psi),
        np.diag(np.linalg.inv(np.linalg.inv(C) + np.diag(v))),
    )
    scale = optimize.brentq(
        lambda s: s * (v @ candidates.posterior_variances(s * v, F, psi) + 30) - 60, 1e-6, 1e3
    )
    x = rng.multivariate_normal(np.zeros(200), C, 2000)
    errors = design.Task(design.Gaussian(np.zeros(200), F, psi), 60, 30).errors(v, x, 40, 0)
    predicted = candidates.posterior_variances(scale * v, F, psi).mean()
    assert np.mean(errors) == pytest.approx(predicted, rel=0.03)


def test_descent_finds_water_filling_in_heavy_noise():
    """With independent entries and noise far above the signal, v_i = max(c − τ/var_i, 0)."""
    variances = np.geomspace(1, 0.05, 40)
    *_, weights = candidates.gradient_path(
        design.Gaussian(variances, np.zeros((0, 40)), variances), 4000, 4000, 150
    )
    level = optimize.brentq(lambda c: np.maximum(c - 1 / variances, 0).sum() - 40, 0, 100)
    np.testing.assert_allclose(
        to_budget(weights, 1), np.maximum(level - 1 / variances, 0), atol=0.2
    )


@pytest.mark.parametrize(
    ("prior", "noise", "gain"), [("nonneg-sparse", 0, 0.85), ("gaussian", 1, 1)]
)
def test_the_default_beats_the_published_methods_on_new_signals(prior, noise, gain):
    designs = [design.fit(X, 22, noise, prior, method, trials=1000) for method in design.METHODS]
    new = datasets.power_law_sparse(2000, 120, 6, seed=1)
    errors = [np.mean(d.task.errors(d.variances, new, 40, 0)) for d in designs]
    assert errors[0] < gain * min(errors[1:])
    assert all(d.variances.sum() == pytest.approx(120) and d.variances.min() > 0 for d in designs)
    assert {"uniform", "proportional"} < {record["candidate"] for record in designs[0].history}


def test_the_default_keeps_an_entry_that_never_varied_measurable():
    made = design.fit(X * (np.arange(120) != 2), 40, 0, "nonneg-sparse", trials=300)
    A, x = made.matrix(), X[X[:, 2] > 0][:50]
    assert np.mean(np.abs(made.recover(A, x @ A.T) - x).max(axis=1) < 1e-8) > 0.9


@pytest.mark.parametrize("prior", ["nonneg-sparse", "gaussian", "bayes-sparse"])
def test_more_measurements_than_entries_and_few_signals(prior):
    made = design.fit(X[:3, :6], 9, 0, prior, trials=20, batch=2)
    A = made.matrix()
    np.testing.assert_allclose(made.recover(A, X[9:12, :6] @ A.T), X[9:12, :6], atol=1e-3)


@pytest.mark.parametrize(
    ("signals", "options", "cause"),
    [
        (X[0], {}, "too few"),
        (X[0], {"method": "proportional"}, "at least two must differ"),
        (np.full((9, 4), 0.1), {}, "no entry varies"),
        (np.where(X.max() == X, np.nan, X), {}, "non-finite"),
        (X * 1e200, {}, "rescale"),
        (X - 0.5, {"prior": "nonneg-sparse"}, "use sparse"),
        (X, {"noise_var": math.nan}, "noise variance"),
        (X, {"floor": 1}, "floor"),
        (X, {"prior": "conv-vae"}, "needs pictures"),
        (X, {"prior": lambda A, y, _: y}, "decoder returned shape"),
        (X, {"stpes": 3}, "stpes"),
        (X, {"validation": X[:, :5]}, "5 entries"),
    ],
)
def test_bad_input_is_named(signals, options, cause):
    with pytest.raises(InputError, match=cause):
        design.fit(signals, 10, **options)


@pytest.mark.parametrize("prior", design.PRIORS)
def test_a_saved_design_recovers_the_same(tmp_path, digits, prior):
    options = {"steps": 2} if "vae" in prior else {}
    made = design.fit(digits[:40, 4:11, 3:12], 9, 0.1, prior, "proportional", **options)
    made.save(tmp_path / "design.npz")
    loaded, A = design.Design.load(tmp_path / "design.npz"), made.matrix()
    np.testing.assert_array_equal(loaded.matrix(), A)
    np.testing.assert_array_equal(loaded.recover(A, A[:, 30]), made.recover(A, A[:, 30]))
    assert loaded.recover(A, A[:, 30]).shape == (1, 7, 9)


def test_commands_go_from_signals_to_their_recovery(kdcs):
    np.save("x.npy", X)
    fit = "design fit x.npy --measurements 50 --noise-var 0 --prior nonneg-sparse --trials 200"
    assert "(kept)" in kdcs(f"{fit} --out v.npy --out design.npz --out map.png")
    assert np.load("v.npy").sum() == pytest.approx(120)
    kdcs("design matrix design.npz --seed 4 --out A.mat")
    kdcs("design matrix v.npy --measurements 50 --seed 4 --out A.csv")
    A = files.read_array("A.mat")
    np.testing.assert_allclose(files.read_array("A.csv"), A)
    np.savetxt("y.txt", A @ X[0])  # one column
    for decoder in ("--design design.npz", "--prior sparse"):
        kdcs(f"design recover y.txt --matrix A.csv {decoder} --out found.npy")
        np.testing.assert_allclose(np.load("found.npy"), X[:1], atol=1e-9)
    kdcs(f"{fit} --prior vae --method proportional --out p.csv")
    np.testing.assert_allclose(files.read_array("p.csv").ravel(), 120 * X.var(0) / X.var(0).sum())
    assert "also an input" in kdcs(f"{fit} --out x.npy", 2)
    assert "v.npy: variances alone" in kdcs("design matrix v.npy --out A.npy", 2)
    assert "x.npy" in kdcs("design recover x.npy --matrix A.csv --prior sparse --out z.npy", 2)


def test_compare_reports_every_method_and_keeps_its_jobs(kdcs):
    np.save("x.npy", X)
    compare = (
        "design compare x.npy --noise-var 0 --prior nonneg-sparse gaussian --trials 100 --out c"
    )
    compare += " --methods uniform proportional l1-ae --l1-steps 150 --measurements 15"
    kdcs(compare)
    rows = {(r["decoder"], r["method"]): r for r in json.loads(Path("c.json").read_text())}
    assert len(rows) == 7
    for method in ("proportional", "l1-ae"):
        row = rows["nonneg-sparse", method]
        assert row["gain"] - row["gain_margin"] > 0
    assert rows["unrolled", "l1-ae"]["error"] < 0.7 * X.var(axis=0).mean()
    stamps = {path: path.stat().st_mtime_ns for path in Path("c-jobs").glob("*.npz")}
    kdcs(f"{compare} 3".replace("l1-ae ", ""))
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    assert Path("c-maps.png").exists()


def test_long_signals_are_decoded_fewer_times(rng):
    def decoded(n):
        counts = []

        def decoder(A, y, noise_var):
            counts.append(len(y))
            return y @ A / n

        design.fit(rng.normal(size=(20, n)), 100, 0.0, decoder, "iterative")
        return sum(counts)

    assert (decoded(1000), decoded(10_000)) == (2000, 100)
