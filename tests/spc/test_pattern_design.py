from dataclasses import replace

import numpy as np
import pytest

from kdcs_lite import InputError, images, nn, spc
from kdcs_lite.operators import Noise
from kdcs_lite.spc import pattern_design
from kdcs_lite.spc.pattern_network import PatternNetwork, linear_model, noise_variance


@pytest.fixture(scope="module")
def small(digits):
    return images.resize(digits, (8, 8))


def linear_error(patterns, train, test, noise):
    A, x = patterns.reshape(len(patterns), -1).astype(float), train.reshape(len(train), -1)
    C, z = np.cov(x.T), test.reshape(len(test), -1) - x.mean(axis=0)
    K = C @ A.T @ np.linalg.inv(A @ C @ A.T + noise**2 * np.eye(len(A)))
    return np.mean((z @ A.T @ K.T - z) ** 2) + noise**2 * np.sum(K**2) / len(C)


def test_patterns_and_their_leading_parts_beat_hadamard_on_unseen_digits(small):
    made = spc.design(small[:1500], 8, 12, noise=0.1, steps=150)
    assert made.patterns.shape == (12, 8, 8)
    assert set(made.patterns.ravel()) == {-1, 1}
    assert made.scores["network"] > made.scores["zigzag"] + 1
    zigzag = spc.Camera.hadamard(8, "zigzag").patterns.matrix()
    for k in (3, 6, 12):
        ours, theirs = (
            linear_error(A[:k], small[:1500], small[1500:], 0.1) for A in (made.patterns, zigzag)
        )
        assert ours < theirs


def test_hadamard_is_kept_where_learning_fails(small, monkeypatch):
    monkeypatch.setattr(pattern_design, "linear_design", lambda *_, **__: -np.ones((12, 64)))
    made = spc.design(small[:300], 8, 12, noise=0.1, steps=1)
    order = next(iter(made.scores))
    expected = spc.Camera.hadamard(8, order, 12).patterns.matrix()
    assert np.array_equal(made.patterns.reshape(12, 64), expected)


@pytest.mark.parametrize("signed", [True, False])
def test_the_noise_is_the_simulated_cameras(signed, rng):
    A, x = np.array([[1, 1, -signed, 1.0]]), np.array([0.9, 0.2, 0.7, 0.4])
    noise = Noise(0.3, 0.2, 0.1, signed)
    y = noise.read(spc.Camera.of(2, A).patterns, np.tile(x, (40_000, 1)), rng)
    assert np.isclose(y.var(), noise_variance(noise, x @ x, x.sum(), A @ x), rtol=0.03)


def test_the_covariance_is_the_samples_or_stationary_as_held_out_images_favour(small, rng):
    x = small.reshape(-1, 64)
    model, _ = linear_model(x[:1500], x[1500:], (8, 8), 12, Noise(0.1))
    assert np.allclose(model.times(np.eye(64)), np.cov(x[:1500].T), atol=5e-3)
    x = images.resize(rng.random((230, 3, 5), np.float32), (6, 10)).reshape(-1, 60)
    model, rows = linear_model(x[:10], x[10:], (6, 10), 12, Noise(0.01))
    C = model.times(np.eye(60))
    assert np.allclose(C, C.T, atol=1e-6)
    assert np.linalg.matrix_rank(C, 1e-5) > 14
    assert np.allclose(rows[0] @ rows[0].T, 60 * np.eye(12), atol=1e-3)


def test_the_network_is_the_trained_one_and_its_gradient_reaches_the_patterns(small, rng):
    W, x = np.sign(rng.normal(size=(12, 64))), small.reshape(-1, 64)
    trained = spc.train(small, spc.Camera.of(8, W).simulated(noise=0.1), steps=30)
    model, _ = linear_model(x, x[:200], (8, 8), 12, Noise(0.1))
    network = PatternNetwork(trained, model, Noise(0.1), "binary", 0.2)
    x_0, noise = x[:16, None], rng.standard_normal((16, 12), np.float32)
    params = trained.params | {"W": W.astype(np.float32)}
    theirs = trained.unrolled.estimate(x_0 @ W.T + 0.1 * noise[:, None])
    assert np.mean((network(params, x_0, noise)[-1].x - theirs) ** 2) < 0.01 * x.var()

    network = replace(network, model=replace(model, noise_variance=lambda A: 0.0))  # so ρ is fixed

    def loss(params):
        return network.loss(network(params, x_0, noise), x_0)

    g = nn.value_and_grad(loss, params)[1]["W"]
    ahead, behind = (loss(params | {"W": params["W"] + h * np.sign(g)}) for h in (1e-3, -1e-3))
    assert np.isclose((ahead - behind) / 2e-3, abs(g).sum(), rtol=0.05)


def test_the_command_writes_masks_that_the_others_take(kdcs, small):
    scenes = np.stack([small[:60, 1:7], small[60:120, 1:7], small[120:180, 1:7]], axis=-1)
    np.save("x.npy", scenes)
    camera = "--size 6x8 --photons 100 --sigma 0.01 --drift"
    kdcs(f"spc design --images x.npy {camera} --count 20 --masks 01 --steps 5 --out p.npy")
    patterns = np.load("p.npy")
    same = spc.design(scenes, (6, 8), 20, masks="01", photons=100, sigma=0.01, steps=5)
    assert np.array_equal(patterns, same.patterns)
    assert set(patterns.ravel()) == {0, 1}
    kdcs(f"spc simulate --images x.npy --first 2 {camera} --matrix p.npy --out y.npy")
    kdcs("spc reconstruct y.npy --size 6x8 --matrix p.npy --method linear --out pictures.npy")
    kdcs("spc patterns --size 6x8 --matrix p.npy --kind 01 --out frames.npy")
    assert np.array_equal(np.load("frames.npy"), patterns)


def test_without_images_it_designs_for_natural_scenes_within_any_time(monkeypatch):
    monkeypatch.setattr(pattern_design, "SCENE_PIXELS", 1)
    monkeypatch.setattr(pattern_design, "SCENE_SIDE", 32)
    made = spc.design(None, (6, 10), 60, minutes=1e-4)
    assert made.patterns.shape == (60, 6, 10)
    assert list(made.scores) == ["linear"]


@pytest.mark.parametrize("count", [1, 3])
def test_heavy_noise_repeats_one_pattern(count, rng):
    flat = rng.random((500, 1, 1)) * np.ones((4, 4))
    patterns = spc.design(flat, 4, count, noise=2, steps=20).patterns
    assert (abs(patterns.sum(axis=(1, 2))) >= 14).all()


def test_bad_input_is_refused(small):
    for change, message in (
        ({"count": 65}, "at most 64"),
        ({"size": 128, "count": 4096}, "at most 2,048 rows"),
        ({"size": 1024}, "at most 512"),
        ({"images": small[:9]}, "at least 10 different"),
        ({"images": np.ones((20, 8, 8))}, "at least 10 different"),
        ({"masks": "grey"}, "kind of masks"),
        ({"noise": -1}, "noise"),
        ({"minutes": 0}, "minutes"),
    ):
        with pytest.raises(InputError, match=message):
            spc.design(**{"images": small, "size": 8, "count": 4} | change)
