import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdcs_lite import InputError, datasets, design, operators, solvers
from kdcs_lite.design import learning


@pytest.fixture
def waves(rng):
    return np.cumsum(np.cumsum(rng.normal(size=(400, 32)), axis=1), axis=1) / 30


def errors(made):
    return {record["candidate"]: record["error"] for record in made.history}


@pytest.mark.parametrize("entries", ["real", "nonnegative", "binary", "01"])
def test_a_learned_matrix_meets_its_constraint_and_beats_a_drawn_one(entries, waves):
    made = design.learn(waves, 6, 0.01, entries=entries, power=4, steps=200)
    A = made.matrix()
    assert errors(made)["linear"] < 0.7 * errors(made)["drawn"]
    assert np.allclose(made.variances, np.mean(A**2, axis=0))
    assert set(A.ravel()) == {0, 2} if entries == "01" else np.isclose(np.mean(A**2), 4)
    assert entries != "binary" or set(A.ravel()) == {-2, 2}
    assert entries != "nonnegative" or A.min() >= 0


@settings(max_examples=8)
@given(st.integers(1, 12), st.integers(1, 8), st.integers(3, 30), st.sampled_from([1e-9, 1, 1e9]))
def test_any_small_noiseless_problem_gets_a_matrix(m, n, count, scale):
    x = scale * (5 + np.random.default_rng(count).normal(size=(count, n)))
    A = design.learn(x, m, entries="binary", steps=20).matrix()
    assert A.shape == (m, n)
    assert (abs(A) == 1).all()
    assert np.isclose(np.mean(design.learn(x, m, entries="nonnegative", steps=5).matrix() ** 2), 1)


@pytest.mark.parametrize("basis", ["fourier", np.eye(32, 40), "wavelet"])
def test_an_l1_decoder_may_have_any_basis(basis, waves):
    made = design.learn(waves, 6, 0, design.L1(basis=basis), "binary", trials=3, steps=3)
    assert ("network" in errors(made)) == (str(basis) != "fourier")


def test_the_sparse_network_converges_to_the_lasso(rng, monkeypatch):
    monkeypatch.setattr(learning, "STAGES", 400)
    A, x = np.sign(rng.normal(size=(8, 16))), rng.normal(size=(3, 16))
    Psi = operators.Basis("cosine", 16)
    params = {"W": A, "log_theta": np.full(400, np.log(0.3)), "log_rho": np.log(7.0)}
    found = learning.SparseNetwork(A, "binary", Psi, False)(params, x, np.zeros((3, 8)))[-1].x
    assert np.allclose(found, solvers.lasso(A, x @ A.T, 0.3 * 7, basis="cosine"), atol=1e-3)


def test_basis_pursuit_gains_from_the_network_on_unseen_signals():
    x = datasets.power_law_sparse(1300, 60, 4)
    made = design.learn(x[:1000], 12, 0, "nonneg-sparse", "binary", steps=300, trials=200)
    drawn = np.sign(design.draw_matrix(np.ones(60), 12))
    ours, theirs = (made.task.errors(A, x[1000:], 1, 0)[0].mean() for A in (made.matrix(), drawn))
    assert made.history[0]["candidate"] == "network"
    assert ours < 0.6 * theirs


def test_your_own_decoder_chooses(waves):
    def least_norm(A, y, noise_var):
        return y @ np.linalg.pinv(A).T

    made = design.learn(waves, 6, 0.01, least_norm, "binary", validation=waves[:50], steps=30)
    x = waves[np.arange(500) % 50]
    assert np.isclose(
        made.task.errors(made.matrix(), x, 1, 0)[0].mean(), min(errors(made).values())
    )


def test_the_commands_keep_the_matrix_with_its_decoder(kdcs, waves):
    np.save("x.npy", waves)
    learn = "design learn x.npy --measurements 6 --noise-var 0.01 --prior gaussian --steps 50"
    assert "(kept)" in kdcs(f"{learn} --entries binary --out d.npz --out A.npy")
    A = np.load("A.npy")
    assert np.array_equal(A, design.learn(waves, 6, 0.01, entries="binary", steps=50).matrix())
    kdcs("design matrix d.npz --seed 3 --measurements 4 --out first.npy")
    assert np.array_equal(np.load("first.npy"), A[:4])
    assert "at most 6" in kdcs("design matrix d.npz --measurements 7 --out more.npy", 2)
    np.save("y.npy", waves[:3] @ A.T)
    kdcs("design recover y.npy --design d.npz --out found.npy")
    assert np.mean((np.load("found.npy") - waves[:3]) ** 2) < 0.01 * waves.var()
    assert "give --matrix" in kdcs("design recover y.npy --prior sparse --out found.npy", 2)


def test_bad_input_is_refused(waves):
    for change, message in (
        ({"entries": "ternary"}, "kind of entries"),
        ({"measurements": 3000}, "at most 2,048 rows"),
        ({"validation": waves[:, :5]}, "have 5 entries"),
        ({"steps": 5, "minutes": 1}, "either steps or minutes"),
        ({"power": 0}, "the power"),
    ):
        with pytest.raises(InputError, match=message):
            design.learn(waves, **{"measurements": 4} | change)


def test_a_stack_with_its_count_last_is_recognised(digits):
    first, last = digits[:100], digits[:100].transpose(1, 2, 0)
    expected = design.fit(first, 5, method="proportional").variances
    assert np.allclose(design.fit(last, 5, method="proportional").variances, expected)
    assert design.fit(last, 5, method="uniform", axes="count").shape == (16, 100)
    assert design.learn(last, 2, validation=last, steps=1).shape == (16, 16)
