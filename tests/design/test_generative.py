from itertools import pairwise

import autograd.numpy as anp
import numpy as np
import pytest
from autograd import grad
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from kdcs_lite import design, files, nn, set_threads
from kdcs_lite.design.autoencoders import ConvNet, DenseNet
from kdcs_lite.design.l1_autoencoder import decode
from kdcs_lite.design.vae import negative_bound


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@given(st.integers(0, 9), st.lists(st.integers(1, 260), min_size=3, max_size=4))
def test_a_frozen_stack_equals_plain_layers(dtype, rows, widths):
    rng = np.random.default_rng(0)
    x, g = (rng.normal(size=(rows, widths[i])).astype(dtype) for i in (0, -1))
    weights = [nn.he_normal(shape, rng).astype(dtype) for shape in pairwise(widths)]
    biases = [rng.normal(size=width).astype(dtype) for width in widths[1:]]

    def plain(x):
        for l, (w, b) in enumerate(zip(weights, biases, strict=True)):
            x = anp.dot(anp.maximum(x, 0) if l else x, w) + b
        return x

    for layers in (weights, [nn.frozen(w) for w in weights]):
        ours = nn.dense_stack(x, layers, biases)
        dx = grad(lambda x, layers=layers: anp.sum(nn.dense_stack(x, layers, biases) * g))(x)
        assert ours.dtype == dx.dtype == dtype
        np.testing.assert_allclose(ours, plain(x), atol=1e-4)
        np.testing.assert_allclose(dx, grad(lambda x: anp.sum(plain(x) * g))(x), atol=1e-4)


def test_batch_norm_against_its_formula(rng):
    args, g = [rng.normal(size=shape) for shape in ((6, 3), 3, 3)], rng.normal(size=(6, 3))

    def plain(x, scale, shift):
        return (x - anp.mean(x, 0)) / anp.sqrt(anp.var(x, 0) + 1e-3) * scale + shift

    np.testing.assert_allclose(nn.batch_norm(*args), plain(*args))
    ours, theirs = (grad(lambda a, f=f: anp.sum(f(*a) * g))(args) for f in (nn.batch_norm, plain))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b)


def test_sigmoid_and_cross_entropy_at_any_size():
    logits, target = np.array([-1e4, -3, 0, 2, 1e4]), np.array([0.2, 1, 0.5, 0, 0.9])
    np.testing.assert_allclose(nn.sigmoid(logits), special.expit(logits), atol=1e-15)
    expected = -target @ special.log_expit(logits) - (1 - target) @ special.log_expit(-logits)
    assert nn.cross_entropy(logits, target) == pytest.approx(expected)


@pytest.mark.parametrize("network", [DenseNet((7,), 2, 5), ConvNet((17, 10, 3), 2, 16)])
def test_the_bounds_gradient_by_finite_differences(rng, network):
    params = {f"{k}.w": 0.1 * rng.normal(size=s) for k, s in network.shapes().items()}
    params |= {f"{k}.b": 0.1 * rng.normal(size=s[-1]) for k, s in network.shapes().items()}
    x, d = (
        rng.random((3, np.prod(network.shape))),
        {k: rng.normal(size=p.shape) for k, p in params.items()},
    )

    def loss(params):
        return negative_bound(network, params, x, np.random.default_rng(0), 2.0)

    ahead, behind = (loss({k: p + e * d[k] for k, p in params.items()}) for e in (1e-7, -1e-7))
    slope = sum(np.vdot(g, d[k]) for k, g in nn.value_and_grad(loss, params)[1].items())
    assert slope == pytest.approx((ahead - behind) / 2e-7, rel=1e-4)


def test_the_bound_is_the_cross_entropy_plus_the_divergence(rng):
    network, x = DenseNet((7,), 2, 5), rng.random((3, 7))
    params = {f"{k}.w": 0.5 * rng.normal(size=s) for k, s in network.shapes().items()}
    params |= {f"{k}.b": 0.5 * rng.normal(size=s[-1]) for k, s in network.shapes().items()}
    mu, log_s2 = np.split(network.encode(params, x), 2, axis=1)
    s = np.exp(log_s2 / 2)
    z = mu + s * np.random.default_rng(1).standard_normal(mu.shape)
    p = special.expit(network.decode(params, z))
    cross_entropy = -np.sum(x * np.log(p) + (1 - x) * np.log(1 - p))
    # KL(q ‖ N(0, 1)) = −E_q log N(0, 1) − the entropy of q
    divergence = np.sum((np.log(2 * np.pi) + mu**2 + s**2) / 2 - stats.norm.entropy(mu, s))
    bound = negative_bound(network, params, x, np.random.default_rng(1), 2.0)
    assert bound == pytest.approx((2 * cross_entropy + divergence) / 3)


@pytest.fixture(scope="module")
def prior(digits):
    return design.train_vae(5 * digits[100:] - 2, latent=8, width=100, steps=600)


def test_latent_search_finds_a_generated_signal(rng, prior):
    x = prior.generate(rng.normal(size=(8, 8)))
    A = design.draw_matrix(np.ones(256), 200)
    assert (
        np.mean((design.LatentSearch(prior)(A, x @ A.T, 0) - x) ** 2) < 0.02 * x.var(axis=0).mean()
    )


def test_latent_search_recovers_new_digits_whatever_the_batch(digits, prior):
    x, A = 5 * digits[:30].reshape(30, -1) - 2, design.draw_matrix(np.ones(256), 25)
    search = design.LatentSearch(prior)
    found = search(A, x @ A.T, 0)
    assert np.mean((found - x) ** 2) < 0.6 * x.var(axis=0).mean()
    set_threads(1)
    alone = search(A, (x @ A.T)[7], 0)
    set_threads(None)
    np.testing.assert_allclose(alone[0], found[7], atol=1e-3)


def test_a_convolutional_prior_from_a_folder_of_colour_pictures(kdcs, digits):
    pictures = digits[:120, ..., None] * np.array([1, 0.5, 0.2], np.float32)
    files.write_pictures("folder/p.png", pictures[:110])
    fit = "design fit folder --colour --measurements 150 --noise-var 0 --method proportional"
    kdcs(f"{fit} --prior conv-vae --latent 16 --steps 200 --out design.npz --out map.png")
    made, x = design.Design.load("design.npz"), pictures[110:]
    A = made.matrix()
    error = np.mean((made.recover(A, x.reshape(10, -1) @ A.T) - x) ** 2)
    assert error < 0.6 * pictures.var(axis=0).mean()


def test_l1_autoencoders_decoder_as_published(rng):
    A, x_0 = rng.standard_normal((4, 9), "f4") / 3, rng.random((5, 9), "f4")
    params, x = {"A": A, "log_beta": np.log(np.float32(0.3))}, x_0 @ A.T @ A
    for t in range(10):
        params |= {f"{t}.scale": np.float32(0.9), f"{t}.shift": np.float32(t / 50)}
        x = 0.9 * (x - 0.3 / (t + 1) * np.sign(x) @ (np.eye(9) - A.T @ A)) + t / 50
    estimate = decode(params, x_0 @ A.T, lambda _, x, scale, shift: scale * x + shift)
    np.testing.assert_allclose(estimate, np.maximum(x, 0), atol=1e-5)
