import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdcs_lite import nn
from kdcs_lite.unrolled.matrices import (
    ENTRIES,
    LEAST_NOISE,
    LinearModel,
    Projected,
    linear_design,
    relaxed,
)


def covariance(n, rng):
    F = rng.normal(size=(n, n)) * 0.6 ** np.arange(n)[:, None]
    return F.T @ F


def model_of(C, noise_variance):
    return LinearModel(lambda A: A @ C, np.diag(C), lambda A: noise_variance)


def error(A, C, noise_variance):
    """The trace of the posterior covariance, in its information form."""
    s2 = noise_variance + LEAST_NOISE * np.trace(C)
    return np.trace(np.linalg.inv(np.linalg.inv(C) + A.T @ A / s2))


@given(st.integers(1, 9), st.integers(2, 7), st.floats(0, 3), st.integers(0, 99))
def test_each_leading_part_has_its_posterior_error(m, n, noise_variance, seed):
    rng = np.random.default_rng(seed)
    A, C = rng.normal(size=(m, n)), covariance(n, rng) + 0.01 * np.eye(n)
    model = model_of(C, noise_variance)
    expected = [error(A[:k], C, noise_variance) for k in range(1, m + 1)]
    assert np.allclose(np.exp(model.log_errors(model.gain(A)[1])), expected, rtol=1e-5)


def test_the_gradient_is_that_of_the_posterior_errors(rng):
    A, D, C = rng.normal(size=(4, 6)), rng.normal(size=(4, 6)), covariance(6, rng)

    def loss(A):
        log_e = np.log([error(A[:k], C, 0.3) for k in range(1, 5)])
        return log_e[-1] + 0.7 * log_e.mean()

    gradient = nn.value_and_grad(lambda p: model_of(C, 0.3).loss(p["A"], 0.7), {"A": A})[1]["A"]
    assert np.isclose(np.vdot(gradient, D), (loss(A + 1e-5 * D) - loss(A - 1e-5 * D)) / 2e-5)


def test_a_real_matrix_reaches_water_filling(rng):
    C, m, n, s2 = covariance(8, rng), 3, 8, 2.0
    values = np.linalg.eigvalsh(C)[::-1]
    level = (m * n / s2 + np.sum(1 / values[:m])) / m  # of each measured direction's precision
    assert level > 1 / values[m - 1]
    A = linear_design(model_of(C, s2), [rng.normal(size=(m, n))], "real")
    assert np.isclose(np.mean(A**2), 1)
    assert np.isclose(error(A, C, s2), m / level + values[m:].sum(), rtol=5e-3)


@pytest.mark.parametrize(("entries", "levels"), [("binary", (-1, 1)), ("01", (0, 1))])
def test_two_levels_come_near_an_exhaustive_search(entries, levels, rng):
    C = covariance(6, rng)
    errors = [error(np.reshape(A, (2, 6)), C, 0.5) for A in itertools.product(levels, repeat=12)]
    start = np.linalg.eigh(C)[1][:, -2:].T * 6**0.5
    A = relaxed(linear_design(model_of(C, 0.5), [start], entries), entries)
    assert set(A.ravel()) == set(levels)
    assert error(A, C, 0.5) <= np.quantile(errors, 0.01)


@pytest.mark.parametrize("entries", ENTRIES)
def test_a_step_keeps_the_constraint_and_moves_other_weights_as_soap_does(entries, rng):
    params = {"W": rng.uniform(0, 1, (3, 5)), "w": rng.normal(size=(3, 5))}
    ours, theirs, state, plain = params, {"w": params["w"]}, {}, {}
    for t in range(1, 5):
        g = {name: rng.normal(size=(3, 5)) for name in params}
        ours, state = Projected(entries=entries).update(ours, g, state, t, 0.5)
        theirs, plain = nn.Soap().update(theirs, g, plain, t, 0.5)
    W = ours["W"]
    assert np.array_equal(ours["w"], theirs["w"])
    assert abs(W).max() <= 1 if entries in ("binary", "01") else np.isclose(np.mean(W**2), 1)
    assert entries != "nonnegative" or W.min() >= 0
