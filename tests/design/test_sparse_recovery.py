import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, nnls

from kdcs_lite import InputError, datasets, design, set_threads, solvers
from kdcs_lite.kernels.wide_systems import WideSystems
from kdcs_lite.operators import Hadamard

systems = st.tuples(st.integers(1, 30), st.integers(1, 40), st.integers(0, 2), st.integers(0, 999))


def system(m, n, kind, seed):
    """Gaussian columns of very different lengths, or small integers, which are full of ties."""
    rng = np.random.default_rng(seed)
    A = (
        rng.integers(1 - kind, 2, (m, n))
        if kind
        else rng.normal(size=(m, n)) * 100 ** rng.random(n)
    )
    return A, A @ (rng.integers(0, 3, n) * (rng.random(n) < 0.4)), rng


def highs(A, y, nonnegative):
    B = A if nonnegative else np.hstack([A, -A])
    return linprog(np.ones(B.shape[1]), A_eq=B, b_eq=y).fun


@pytest.mark.parametrize("nonnegative", [False, True])
@given(systems)
def test_basis_pursuit_reaches_the_optimum_of_highs(nonnegative, sizes):
    A, y, _ = system(*sizes)
    x = solvers.basis_pursuit(A, y, nonnegative)
    assert np.abs(x).sum() == pytest.approx(highs(A, y, nonnegative), abs=1e-6)
    np.testing.assert_allclose(A @ x, y, atol=1e-7)
    assert not nonnegative or x.min() >= 0


@pytest.mark.parametrize("measurements", [20, 40, 100])
def test_basis_pursuit_on_the_papers_signals(measurements):
    x = datasets.power_law_sparse(500)
    A = design.draw_matrix(design.proportional(x), measurements)  # Many columns are zero.
    y = x[:3] @ A.T
    expected = [highs(A, row, True) for row in y]
    np.testing.assert_allclose(solvers.basis_pursuit(A, y, True).sum(axis=1), expected, atol=1e-7)


@pytest.mark.parametrize("nonnegative", [False, True])
@given(systems, st.floats(0.01, 30))
def test_lasso_meets_the_optimality_conditions(nonnegative, sizes, weight):
    A, y, rng = system(*sizes)
    y = y + rng.normal(size=len(y))
    x = solvers.lasso(A, y, weight, nonnegative)
    g = A.T @ (y - A @ x)
    assert (g if nonnegative else np.abs(g)).max() <= weight + 1e-6
    np.testing.assert_allclose(g[x != 0], weight * np.sign(x[x != 0]), atol=1e-6)


def test_readings_that_nothing_explains_give_least_squares(rng):
    A, y = rng.normal(size=(30, 8)), rng.normal(size=30)
    np.testing.assert_allclose(solvers.basis_pursuit(A, y), np.linalg.lstsq(A, y)[0], atol=1e-9)
    np.testing.assert_allclose(solvers.basis_pursuit(A, y, True), nnls(A, y)[0], atol=1e-9)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_any_units_and_any_operator(scale):
    A, x = Hadamard(64, np.random.default_rng(0).permutation(64)[:32]), np.eye(64)[[3, 9]] * scale
    np.testing.assert_allclose(solvers.basis_pursuit(A, A.forward(x)), x, atol=1e-9 * scale)
    assert not solvers.basis_pursuit(A, np.zeros(32)).any()
    assert not solvers.basis_pursuit(np.zeros((3, 5)), np.ones(3)).any()


@given(st.integers(1, 40), st.integers(1, 300))
def test_wide_systems_against_a_dense_inverse(m, n):
    rng = np.random.default_rng(0)
    A, d, r = rng.normal(size=(m, n)), rng.random((2, n)), rng.normal(size=(2, m))
    for q, t, d_i, r_i in zip(*WideSystems(A).forms(d, 0.3, r), d, r, strict=True):
        W = np.linalg.solve(A * d_i @ A.T + 0.3 * np.eye(m), A)
        np.testing.assert_allclose([q, t], [np.sum(A * W, axis=0), r_i @ W], atol=1e-9)


def test_bayesian_decoder_is_near_the_exhaustive_posterior_mean(rng):
    n, share = 10, np.geomspace(0.6, 0.05, 10)
    prior = design.SpikeSlab(
        np.array([1 - share, share]), np.zeros((2, n)), np.outer([0, 1], np.ones(n))
    )
    A, x = rng.normal(size=(6, n)), rng.normal(size=(300, n)) * (rng.random((300, n)) < share)
    y = x @ A.T + 0.7 * rng.normal(size=(300, 6))
    evidence, total = 0, 0
    for support in (np.arange(2**n)[:, None] >> np.arange(n)) & 1:
        M = A * support @ A.T + 0.49 * np.eye(6)
        z = np.linalg.solve(M, y.T).T
        p = np.prod(np.where(support, share, 1 - share)) / np.sqrt(np.linalg.det(M))
        p = p * np.exp(-np.sum(y * z, axis=1, keepdims=True) / 2)
        evidence, total = evidence + p, total + p * (z @ A) * support
    best = total / evidence
    assert np.mean((prior(A, y, 0.49) - best) ** 2) < 0.05 * np.mean((best - x) ** 2)


def test_bayesian_decoder_learns_each_entry_and_beats_basis_pursuit():
    x = datasets.power_law_sparse(3000, 200, 6)
    prior = design.SpikeSlab.fit(x[100:])
    np.testing.assert_allclose(1 - prior.pi[0], np.mean(x[100:] > 0, axis=0), atol=1e-3)
    np.testing.assert_allclose(np.sum(prior.pi * prior.mu, 0)[:9], x[100:, :9].mean(0), atol=2e-3)
    bayes, pursuit = (
        np.concatenate(design.Task(decoder, 20).errors(np.ones(200), x[:100], 4, 0))
        for decoder in (prior, design.L1(nonnegative=True))
    )
    assert np.mean(bayes < 1e-12) > 2 * np.mean(pursuit < 1e-12)
    assert bayes.mean() < 0.4 * pursuit.mean()


def test_linear_mmse_is_the_closed_form(rng):
    x = rng.normal(size=(4000, 12)) @ rng.normal(size=(12, 12)) + 3
    A, y, C = rng.normal(size=(5, 12)), rng.normal(size=(3, 5)), np.cov(x.T, bias=True)
    expected = x.mean(0) + (y - A @ x.mean(0)) @ np.linalg.solve(A @ C @ A.T + 2 * np.eye(5), A @ C)
    np.testing.assert_allclose(design.Gaussian.fit(x)(A, y, 2.0), expected, atol=5e-3)


@pytest.mark.parametrize("prior", ["nonneg-sparse", "lasso", "bayes-sparse", "gaussian"])
class TestEveryDecoder:
    x = datasets.power_law_sparse(60, 30, 4) * (np.arange(30) != 7)

    def test_more_readings_than_entries_are_exact_even_for_an_unseen_entry(self, prior):
        A, x = design.draw_matrix(np.ones(30), 45), self.x[:2] + 0.5 * np.eye(30)[7]
        np.testing.assert_allclose(design.make_decoder(prior, self.x)(A, x @ A.T, 0), x, atol=1e-3)

    def test_no_result_depends_on_the_batch_or_the_threads(self, prior):
        A, decoder = design.draw_matrix(np.ones(30), 18), design.make_decoder(prior, self.x)
        y = self.x[:9] @ A.T
        set_threads(1)
        alone = [decoder(A, row, 0.01)[0] for row in y]
        set_threads(None)
        np.testing.assert_allclose(
            decoder(np.asfortranarray(A), y.astype(">f8"), 0.01), alone, atol=1e-6
        )

    def test_bad_input_is_named(self, prior):
        A, decoder = np.ones((4, 30)), design.make_decoder(prior, self.x)
        for given_, cause in (
            ((A, np.ones(5), 0), "needed"),
            ((A * np.nan, np.ones(4), 0), "the matrix: 120 non-finite"),
            ((A, [1, 1, np.inf, 1], 0), "readings: 1 non-finite"),
            ((A * 1j, np.ones(4), 0), "complex"),
            ((A, np.ones(4), -1), "noise variance"),
        ):
            with pytest.raises(InputError, match=cause):
                decoder(*given_)
