"""Channels and frames solved together."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kdcs_lite import spc
from kdcs_lite.errors import InputError
from kdcs_lite.solvers.inverse import DampedInverse
from kdcs_lite.spc.joint.subspace import NoiseTest, unshared
from kdcs_lite.spc.joint.validation import Validation

CAMERA = spc.Camera.hadamard(32, "zigzag", 256)
SPOT = np.hypot(*np.indices((32, 32)) - np.array([[[10]], [[20]]])) < 4


def spectra(channels):
    return np.exp(-((4 * (np.linspace(0, 1, channels) - np.array([[0.2], [0.5], [0.8]]))) ** 2))


def cube_of(scenes, channels):
    return (np.moveaxis(scenes[:3], 0, 2) @ spectra(channels))[None]


def read(x, noise, camera=CAMERA):
    """Readings (count, m, channels) by plain products."""
    y = camera.patterns.matrix() @ x.reshape(len(x), 32 * 32, -1)
    return (y + noise * np.random.default_rng(0).normal(size=y.shape)).astype(np.float32)


def gain(x, y, camera=CAMERA, switch="joint", axis=None, **options):
    """In dB, of solving together over solving alone."""
    alone, together = (
        np.mean(
            (spc.reconstruct(y, camera, **{switch: on}, **options).reshape(x.shape) - x) ** 2, axis
        )
        for on in (False, True)
    )
    return 10 * np.log10(alone / together)


@pytest.mark.parametrize("method", ["auto", "blend"])
def test_a_dim_cube_gains_in_every_channel(scenes, rng, method):
    x = cube_of(scenes, 64)
    y, total = read(x, 0), x.sum(axis=(1, 2))
    plus, minus = (rng.poisson(np.maximum(total + sign * y, 0) * 2) / 4 for sign in (1, -1))
    gains = gain(x, plus - minus, axis=(0, 1, 2), method=method)
    assert gains.mean() > 3
    assert gains.min() > 0.5


def test_only_the_default_is_joint_unless_asked(scenes):
    y = read(cube_of(scenes, 12), 8)
    assert np.array_equal(spc.reconstruct(y, CAMERA), spc.reconstruct(y, CAMERA, joint=True))
    one = spc.reconstruct(y[..., 5], CAMERA, "blend")
    assert np.allclose(spc.reconstruct(y, CAMERA, "blend")[..., 5], one, atol=1e-3)
    linear = spc.reconstruct(y, CAMERA, "linear")
    assert np.allclose(
        linear.reshape(1024, 12), np.linalg.pinv(CAMERA.patterns.matrix()) @ y[0], atol=1e-5
    )
    with pytest.raises(InputError, match="linear"):
        spc.reconstruct(y, CAMERA, "linear", joint=True)


@pytest.mark.parametrize("noise", [0, 4])
@pytest.mark.parametrize("channels", [3, 12])
def test_unrelated_channels_lose_nothing(scenes, channels, noise):
    x = np.moveaxis(scenes[:channels], 0, 2)[None]
    assert gain(x, read(x, noise)) > -0.2


def test_a_narrow_line_stays_in_its_channel(scenes):
    x = cube_of(scenes, 40)
    x[0, SPOT, 17] += 0.3
    found = spc.reconstruct(read(x, 3), CAMERA)[0, SPOT].mean(axis=0)
    bump = found[1:-1] - (found[2:] + found[:-2]) / 2
    assert bump[16] == pytest.approx(0.3, abs=0.1)
    assert abs(np.delete(bump, [15, 16, 17])).max() < 0.05


def test_white_texture_without_noise_is_not_taken_for_noise(rng):
    x, camera = rng.random((1, 32, 32, 10)), spc.Camera.hadamard(32, "zigzag")
    assert abs(spc.reconstruct(read(x, 0, camera), camera) - x).mean() < 0.02


def test_dead_and_noisy_channels_harm_no_other(scenes):
    x, noise = cube_of(scenes, 24), np.full(24, 4.0)
    x[..., 3], noise[3], noise[9] = 0, 0, 400
    found = spc.reconstruct(read(x, noise), CAMERA)
    assert found.fit.ok
    assert not found[..., 3].any()
    good = np.delete(np.arange(24), [3, 9])
    without = spc.reconstruct(read(x, noise)[..., good], CAMERA)
    assert np.mean((found - x)[..., good] ** 2) < 1.15 * np.mean((without - x[..., good]) ** 2)


@settings(max_examples=4)
@given(st.integers(0, 100), st.integers(-9, 9))
def test_each_channel_may_have_its_own_units(scenes, seed, power):
    y = read(cube_of(scenes, 16), 4).astype(float)
    units = 10.0**power * 2.0 ** np.random.default_rng(seed).integers(-6, 7, 16)
    difference = spc.reconstruct(y * units, CAMERA) / units - spc.reconstruct(y, CAMERA)
    assert np.sqrt(np.mean(difference**2)) < 0.01


@pytest.mark.parametrize("shape", [(40, 500), (300, 100)])
def test_factor_analysis_finds_each_channels_noise(rng, shape):
    s = np.geomspace(0.1, 3, shape[0])
    shared = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    found = unshared(s[:, None] * (4 * shared + rng.normal(size=shape)), np.zeros(len(s)))
    assert np.std(np.log(found / s)) < 0.1
    assert np.median(found / s) == pytest.approx(1, abs=0.03)


def test_noise_is_told_from_a_faint_spot(rng):
    test, noise = (
        NoiseTest(Validation(DampedInverse(CAMERA.patterns), (32, 32))),
        rng.normal(size=(400, 256)),
    )
    spot = CAMERA.patterns.forward(SPOT.ravel() - SPOT.mean())
    assert test(noise).mean() < 0.03
    assert test(noise + 10 * spot / np.linalg.norm(spot)).mean() > 0.8


def test_validation_finds_the_best_mixture(scenes, rng):
    x, error = scenes[:8].reshape(8, -1), 0.1 * rng.normal(size=(8, 1024))
    ways = (lambda *_: x - 0.7 * error, lambda *_: x + 0.3 * error)
    trials = Validation(DampedInverse(CAMERA.patterns), (32, 32))
    w = trials.shares(ways, CAMERA.patterns.forward(x), np.full(8, 0.1), prior=0)
    assert np.allclose(w, 0.7, atol=0.05)


def test_the_error_map_knows_of_the_other_channels(scenes):
    x = cube_of(scenes, 24)
    found = spc.reconstruct(read(x, 8), CAMERA, errors=True)
    assert 0.8 < np.mean(abs(found - x) < found.error) < 0.99


def test_a_sequence_gains_and_keeps_a_flash(scenes):
    x = np.array([scenes[0]] * 8)
    x[4, SPOT] += 0.5
    y = read(x, 4)[..., 0]
    assert gain(x, y, switch="neighbours", axis=(1, 2)).min() > 0.5
    found = spc.reconstruct(y, CAMERA)
    assert "use their neighbours" in found.fit.notes[-1]
    assert np.allclose((found - scenes[0])[:, SPOT].mean(axis=1), 0.5 * np.eye(8)[4], atol=0.15)


@pytest.mark.parametrize("noise", [0, 4, 30])
def test_unrelated_acquisitions_keep_exactly_their_own_pictures(scenes, noise):
    y = read(scenes[:6], noise)[..., 0]
    assert np.array_equal(spc.reconstruct(y, CAMERA), spc.reconstruct(y, CAMERA, neighbours=False))


def test_a_stranger_in_a_sequence_keeps_its_own_picture(scenes):
    y = read(scenes[[0] * 6 + [1] + [0] * 3], 4)[..., 0]
    same = spc.reconstruct(y, CAMERA) == spc.reconstruct(y, CAMERA, neighbours=False)
    assert np.flatnonzero(same.all(axis=(1, 2))).tolist() == [6]


def test_colour_frames_use_both(scenes):
    x = np.repeat(cube_of(scenes, 3), 4, axis=0)
    assert gain(x, read(x, 6), switch="neighbours") > 1
