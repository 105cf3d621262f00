"""Grids, covariances, priors and constellations, as a receiver has them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.special import logsumexp

from kdcs_lite import InputError, MisfitError, mimo
from kdcs_lite.mimo import Constellation
from kdcs_lite.mimo.constellations import BITS


def normal(rng, *shape):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5


def grid(rng, channels, vectors, modulation="16qam", V=0.01, rx=3, tx=2):
    constellation, H = Constellation.of(modulation), normal(rng, *channels, rx, tx)
    bits = rng.integers(2, size=(*vectors, tx * constellation.bits_per_symbol))
    x = constellation.modulate(bits)
    return H, (H @ x[..., None])[..., 0] + V**0.5 * normal(rng, *vectors, rx), x


@pytest.mark.parametrize(
    ("detector", "channels", "vectors"),
    [
        ("lmmse", (4, 5, 1), (4, 5, 6)),
        ("lmmse", (4, 1, 6), (4, 5, 6)),
        ("zf", (6,), (4, 5, 6)),
        ("lmmse", (), (301,)),
        ("auto", (4, 1, 1), (4, 5, 6)),
        ("ep", (4, 5, 6), (4, 5, 6)),
    ],
)
def test_a_grid_gives_what_its_vectors_give_one_by_one(rng, detector, channels, vectors):
    H, y, _ = grid(rng, channels, vectors)
    V = 0.01 * (1 + rng.random(channels))
    found = mimo.detect(H, y, "16qam", V, 1e-3, detector)
    each = np.broadcast_to(H, (*vectors, 3, 2)).reshape(-1, 3, 2).copy()
    V = np.broadcast_to(V, vectors).ravel()
    flat = mimo.detect(each, y.reshape(-1, 3), "16qam", V, 1e-3, detector)
    assert found.llr.shape == found.bits.shape == (*vectors, 2, 4)
    assert found.detected.shape == found.fit.residual.shape == found.fit.passed.shape == vectors
    np.testing.assert_allclose(found.llr.ravel(), flat.llr.ravel(), rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(found.fit.residual.ravel(), flat.fit.residual)
    assert np.array_equal(found.symbols, flat.symbols.reshape(*vectors, 2))


def test_a_grid_with_named_axes_and_a_lost_channel(rng):
    H, y, x = grid(rng, (4, 1), (4, 5), V=0)
    H[2, 0, 1, 1], x[2] = np.nan, 0
    given = H.transpose(2, 3, 0, 1), y.transpose(2, 0, 1), "16qam", 0, 0, "lmmse", True
    with pytest.warns(UserWarning, match="left out"):
        found = mimo.detect(*given, axes="rx,tx,subcarrier,symbol")
    assert np.array_equal(found.symbols, x)
    assert np.array_equal(found.detected, x[..., 0] != 0)


def interfered(rng, count=200):
    H, y, x = grid(rng, (count,), (count,), "qpsk", rx=4)
    g = 10 * normal(rng, 4)
    return H, y + g * normal(rng, count, 1), x, 0.01 * np.eye(4) + np.outer(g, g.conj())


@pytest.mark.parametrize("detector", ["auto", "lmmse", "ep"])
@pytest.mark.parametrize("each", [False, True])
def test_a_covariance_equals_whitening_by_hand(rng, detector, each):
    H, y, x, S = interfered(rng)
    W = np.linalg.inv(sqrtm(S))
    by_hand = mimo.detect(W @ H, y @ W.T, "qpsk", 1.0, detector=detector)
    S = np.tile(S, (len(y), 1, 1)) if each else S
    found = mimo.detect(H, y, "qpsk", detector=detector, noise_cov=S)
    np.testing.assert_allclose(found.llr, by_hand.llr, rtol=1e-6)
    assert np.mean(found.symbols != x) < 0.01


def test_a_white_covariance_is_a_variance_also_with_a_channel_error(rng):
    H, y, _ = grid(rng, (20,), (20,), V=0.1)
    white = mimo.detect(H, y, "16qam", None, 0.03, noise_cov=0.05 * np.eye(3))
    np.testing.assert_allclose(white.llr, mimo.detect(H, y, "16qam", 0.05, 0.03).llr, atol=1e-8)


def test_mistakes_are_named_under_a_covariance_too(rng):
    H, y, _, S = interfered(rng, 60)
    with pytest.raises(MisfitError, match="fit H conjugated"):
        mimo.detect(H.conj(), y, "qpsk", noise_cov=S)
    with pytest.raises(MisfitError, match="check `noise_cov`"):
        mimo.detect(H, y, "qpsk", noise_cov=0.01 * np.eye(4) + S / 1e3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise_cov": np.triu(np.ones((3, 3)))}, "not Hermitian"),
        ({"noise_cov": 1j * np.ones((3, 3)) + 4 * np.eye(3)}, "not Hermitian"),
        ({"noise_cov": np.diag([1, -0.5, 1])}, "not positive definite.*-0.5"),
        ({"noise_cov": np.outer([1, 0.3, 0.7], [1, 0.3, 0.7])}, "not positive definite"),
        ({"noise_cov": np.full((3, 3), np.nan)}, "covariance.*finite|NaN"),
        ({"noise_cov": np.eye(2)}, r"must be \(3, 3\)"),
        ({"noise_cov": np.tile(np.eye(3), (4, 1, 1))}, r"broadcast to the vectors \(4, 5\)"),
        ({"noise_var": np.ones(4)}, r"broadcast to the vectors \(4, 5\)"),
        ({"noise_var": None}, "give the noise"),
        ({"H": np.ones((4, 3, 2))}, "must broadcast.*length 1"),
        ({"H": np.ones((4, 5, 2, 2))}, "must broadcast"),
        ({"prior": np.zeros((4, 5, 4, 2))}, r"shape \(4, 5, 2, 4\)"),
        ({"prior": np.zeros((2, 4))}, r"shape \(4, 5, 2, 4\)"),
        ({"prior": np.full((4, 5, 2, 4), np.nan)}, "NaN"),
        ({"modulation": [1, 2, 3]}, "2, 4, 8"),
        ({"modulation": [1, 1j, 1, -1]}, "same point twice"),
        ({"k": 0}, "`k` must be"),
        ({"k": 8, "detector": "ep"}, "kbest and auto"),
    ],
)
def test_bad_input_is_refused_with_its_cause(rng, options, cause):
    H, y, _ = grid(rng, (4, 1), (4, 5))
    with pytest.raises(InputError, match=cause):
        mimo.detect(**{"H": H, "y": y, "modulation": "16qam", "noise_var": 0.01} | options)


def all_points(constellation):
    width = constellation.bits_per_symbol
    return constellation.modulate(np.arange(2**width)[:, None] >> np.arange(width)[::-1] & 1)[:, 0]


@pytest.mark.parametrize("name", ["8psk", "16psk", "256qam"])
def test_new_constellations_have_unit_energy_and_gray_labels(name):
    points = all_points(Constellation(name))
    assert np.mean(abs(points) ** 2) == pytest.approx(1)
    i, j = np.nonzero(np.isclose(abs(points[:, None] - points), Constellation(name).spacing))
    assert len(i) == (960 if name == "256qam" else 2 * len(points))
    assert (np.bitwise_count(i ^ j) == 1).all()
    assert points[0] == pytest.approx((5 + 5j) / 170**0.5 if name == "256qam" else 1)


@pytest.mark.parametrize("name", BITS)
def test_a_named_constellation_given_as_points_is_recognised(name):
    named = Constellation(name)
    np.testing.assert_allclose(Constellation.of(all_points(named)).levels, named.levels)


@given(st.integers(1, 6), st.booleans(), st.sampled_from([0.3, 300]), st.integers(0, 9))
def test_any_points_map_and_demap_by_their_labels(width, real, scale, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=2**width) if real else normal(rng, 2**width)
    constellation, log_p = Constellation.of(points), scale * rng.normal(size=(2**width, 5, 1))
    assert np.array_equal(all_points(constellation), points)
    labels = constellation.labels[:, None]
    one, zero = (logsumexp(np.where(labels == bit, log_p, -np.inf), axis=0) for bit in (1, 0))
    np.testing.assert_allclose(constellation.llr(log_p)[:, 0], one - zero, rtol=2e-3, atol=1e-9)


@pytest.mark.parametrize("detector", mimo.DETECTORS)
def test_every_detector_finds_lopsided_points_at_any_scale(rng, detector):
    points = 1e3 * (normal(rng, 8) + 1)
    H, y, x = grid(rng, (30, 1), (30, 2), points, 1.0, rx=6, tx=5)
    found = mimo.detect(H, y, points, 1.0, detector=detector)
    assert np.array_equal(found.symbols, x)
    assert np.array_equal(found.llr > 0, found.bits)


def test_the_commands_take_it_all(kdcs, rng):
    points, bits = np.exp(2j * np.pi * rng.permutation(8) / 8), rng.integers(2, size=(4, 5, 5, 3))
    np.save("points", points)
    np.save("bits", bits)
    kdcs("mimo modulate --bits bits.npy --modulation points.npy --out x.npy")
    H, S, prior = normal(rng, 4, 1, 6, 5), 1e-3 * (np.eye(6) + 1), 2.0 * bits - 1
    y = (H @ np.load("x.npy")[..., None])[..., 0] + normal(rng, 4, 5, 6) @ sqrtm(S)
    for name, array in {"H": H, "y": y, "S": S, "prior": prior, "bad": -S}.items():
        np.save(name, array)
    command = "mimo detect --channels H.npy --received y.npy --modulation points.npy --out r.npz"
    kdcs(f"{command} --noise-cov S.npy --prior prior.npy --k 8")
    with np.load("r.npz") as result:
        assert np.array_equal(result["bits"], bits)
        expected = mimo.detect(H, y, points, noise_cov=S, prior=prior, k=8)
        assert np.array_equal(result["llr"], expected.llr)
    assert "not positive definite" in kdcs(f"{command} --noise-cov bad.npy", 2)
    assert "priors must have the shape" in kdcs(f"{command} --noise-var 1 --prior S.npy", 2)
    assert "--noise-var or --noise-cov" in kdcs(command, 2)
    assert "unknown modulation" in kdcs(f"{command} --noise-var 1 --modulation 32qam", 2)
