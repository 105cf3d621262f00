import numpy as np
import pytest

from kdcs_lite import InputError, datasets, design
from kdcs_lite.operators import Basis


def sparse_in(basis, shape=(8, 8), count=200):
    rng = np.random.default_rng(0)
    c = datasets.power_law_sparse(count, 64, 3) * rng.choice([-1, 1], (count, 64))
    if basis == "principal":
        return c @ np.linalg.qr(rng.normal(size=(64, 64)))[0]
    return Basis(basis, shape).forward(c[:, rng.permutation(64)]).reshape(count, *shape)


@pytest.mark.parametrize("basis", ["cosine", "wavelet", "hartley"])
@pytest.mark.parametrize("shape", [(64,), (8, 8)])
def test_the_basis_that_made_the_signals_is_chosen_and_saved(tmp_path, basis, shape):
    x = sparse_in(basis, shape) + 1e-9
    design.fit(x[5:], 36, 0, "sparse", "uniform").save(tmp_path / "d.npz")
    made = design.Design.load(tmp_path / "d.npz")
    assert made.task.decoder.basis == basis
    y = x[:5].reshape(5, 64) @ made.matrix().T
    np.testing.assert_allclose(made.recover(made.matrix(), y), x[:5], atol=1e-6)


def test_principal_components_are_chosen_only_if_they_serve_held_out_signals(rng):
    assert design.make_decoder("lasso", sparse_in("principal")).basis.shape == (64, 64)
    # These 20 signals are very sparse in their own principal components.
    assert design.make_decoder("lasso", rng.normal(size=(20, 64))) == design.L1(threshold=1)


def test_scales_are_used_only_if_they_serve_held_out_signals(rng):
    Psi, A = Basis("cosine", 64), rng.normal(size=(24, 64))
    x = Psi.forward(rng.normal(size=(300, 64)) / np.arange(1, 65))
    scaled, y = design.make_decoder("sparse", x[20:]), x[:20] @ A.T
    errors = [np.sum((d(A, y, 0) - x[:20]) ** 2) for d in (scaled, design.L1(basis="cosine"))]
    assert errors[0] < 0.7 * errors[1]
    few = Psi.forward(rng.normal(size=(20, 64)) * (rng.random((20, 64)) < 0.05))
    assert design.make_decoder("sparse", few) == design.L1(basis="cosine", shape=(64,))


def test_sparse_samples_and_non_negative_priors_keep_the_plain_basis():
    assert design.make_decoder("sparse", datasets.mnist_sample()[0][:200]) == design.L1()
    assert design.make_decoder("nonneg-sparse", sparse_in("cosine") + 9) == design.L1(True)
    assert design.make_decoder("sparse", sparse_in("cosine"), basis="samples") == design.L1()


@pytest.mark.parametrize(
    ("prior", "basis", "cause"),
    [
        ("gaussian", "cosine", "only"),
        ("nonneg-lasso", "cosine", "signs"),
        ("lasso", "x", "unknown"),
    ],
)
def test_a_basis_that_cannot_be_used_is_refused(prior, basis, cause):
    with pytest.raises(InputError, match=cause):
        design.fit(sparse_in("cosine") + 9, 8, 0, prior, basis=basis)


def test_commands(kdcs):
    x, A = sparse_in("wavelet"), design.draw_matrix(np.ones(64), 36)
    for name, array in {"x": x + 1e-9, "A": A, "y": x[:3].reshape(3, 64) @ A.T}.items():
        np.save(name, array)
    fit = "design fit x.npy --measurements 36 --noise-var 0 --prior sparse --trials 20 --out d.npz"
    assert "in the cosine basis" in kdcs(f"{fit} --method uniform --basis cosine")
    assert "in the wavelet basis" in kdcs(fit)
    recover = "design recover y.npy --matrix A.npy --out found.npy"
    for decoder in ("--design d.npz", "--prior sparse --basis wavelet --size 8"):
        kdcs(f"{recover} {decoder}")
        np.testing.assert_allclose(np.load("found.npy"), x[:3], atol=1e-6)
    assert "its own basis" in kdcs(f"{recover} --design d.npz --basis cosine", 2)
