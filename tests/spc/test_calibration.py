from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from kdcs_lite import InputError, images, spc
from kdcs_lite.operators import Dense
from kdcs_lite.spc.calibration.dense_error import DenseRegression

SMALL, LARGE = spc.Camera.hadamard(16, count=64), spc.Camera.hadamard(32, count=256)


@pytest.mark.parametrize("count", [12, 300])
def test_dense_regression_is_the_posterior_at_its_own_estimates(rng, count):
    B, X = rng.normal(size=(200, 20)), rng.normal(size=(count, 20))
    Y = 1.3 * (X @ (B + 0.5 * rng.normal(size=B.shape)).T + 0.8 * rng.normal(size=(count, 200)))
    regression = DenseRegression(X)
    fit = regression.fit(Dense(B), Y)
    ratio = regression.lam[0] * (1 / fit.learnt[0] - 1)
    assert (fit.gain, fit.sigma) == pytest.approx((1.3, 0.5), rel=0.08)
    assert ratio == pytest.approx((0.8 / 0.5) ** 2, rel=0.35)
    inverse = np.linalg.inv(X.T @ X + ratio * np.eye(20))
    expected = B + (Y / fit.gain - X @ B.T).T @ X @ inverse
    np.testing.assert_allclose(fit.operator.matrix(), expected, atol=1e-5)
    x = rng.normal(size=20)
    assert fit.variance(x[None]) == pytest.approx(fit.sigma**2 * ratio * x @ inverse @ x)


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("count", [150, 2000])
def test_the_error_the_noise_and_the_gain_come_from_pairs_alone(digits, count, noise):
    real = replace(SMALL.simulated(0.6, noise=noise), gain=(250.0,))
    found = spc.calibrate(digits[:count], real.read(digits[:count]), SMALL)
    assert found.findings["errors"] == ["dense"]
    assert found.findings["sigma"] == pytest.approx(0.6, rel=0.05)
    assert found.gain[0] == pytest.approx(250, rel=0.02)
    if count == 2000:
        assert found.noise.gaussian == pytest.approx(noise, abs=0.02)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (0, 0, 0)),
        ({"sigma": 0.4, "drift": True}, (0, 0.4, 0)),
        ({"noise": 0.7}, (0.7, 0, 0)),
        ({"photons": 20}, (0, 0, 0.05)),
    ],
)
def test_with_nothing_fixed_to_find_the_nominal_operator_is_kept(digits, options, expected):
    found = spc.calibrate(digits, SMALL.simulated(**options).read(digits), SMALL)
    assert found.operator is SMALL.patterns
    assert found.gain == (1.0,)
    noise = found.noise
    assert (noise.gaussian, noise.drift, noise.photon) == pytest.approx(expected, rel=0.04)


def through_optics(images, mode):
    i, j = np.mgrid[-1:1:32j, -1:1:32j]
    blurred = ndimage.gaussian_filter(images * (1 - (i**2 + j**2) / 4), (0, 0.8, 0.8), mode=mode)
    return ndimage.shift(blurred, (0, 0, 1), order=0, mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "grid-wrap"])
def test_light_blur_and_shift_are_recovered(scenes, rng, tmp_path, mode):
    y = LARGE.read(through_optics(scenes, mode))
    y += 0.01 * np.sqrt(np.mean(y**2)) * rng.standard_normal(y.shape, np.float32)
    spc.calibrate(scenes[:100], y[:100], LARGE).save(tmp_path / "c.npz")
    found = spc.Camera.load(tmp_path / "c.npz")
    assert found.findings["errors"] == ["illumination", "blur"]
    assert found.findings["shift"] == pytest.approx([0, 1], abs=0.05)
    assert found.findings["blur"] == pytest.approx(0.8, abs=0.12)
    assert found.findings["dimmest_illumination"] == pytest.approx(0.5, abs=0.06)
    assert found.gain[0] == pytest.approx(1, abs=0.02)
    gap = replace(found, noise=LARGE.noise).read(scenes[100:]) - y[100:]
    assert gap.std() < 0.012 * np.sqrt(np.mean(y**2))


def test_a_gain_for_each_reading_is_recovered(scenes, rng):
    gains = 1 + 0.1 * rng.normal(size=256)
    found = spc.calibrate(scenes, LARGE.simulated(noise=0.05).read(scenes) * gains, LARGE)
    assert found.findings["errors"] == ["gains"]
    expected = gains[:, None] * LARGE.patterns.matrix()
    np.testing.assert_allclose(found.gain[0] * found.operator.matrix(), expected, atol=0.02)


@pytest.mark.parametrize("count", [8, 20, 100])
def test_few_noisy_pairs_never_make_things_worse(scenes, count):
    for seed in range(3):
        real = LARGE.simulated(0.02, noise=3, seed=seed)
        found = spc.calibrate(scenes[:count], real.read(scenes[:count], seed), LARGE)
        x = scenes[100:].reshape(20, -1)
        ours, nominal = (
            np.linalg.norm(A.forward(x) - real.operator.forward(x))
            for A in (found.operator, LARGE.patterns)
        )
        assert ours <= 1.001 * nominal


def test_pairs_in_the_wrong_order_are_refused(digits):
    with pytest.raises(InputError, match="same order"):
        spc.calibrate(digits[:300], SMALL.read(digits[300:600]), SMALL)


def test_a_dense_fit_too_large_for_memory_is_refused_with_the_alternative():
    camera = spc.Camera.hadamard(512, count=65536)
    with pytest.raises(InputError, match=r"needs 5\d\d\.\d GB.*illumination"):
        spc.calibrate(np.ones((8, 512, 512)), np.ones((8, 65536)), camera, errors=["dense"])


ROWS, COLUMNS = np.mgrid[-1:1:32j, -1:1:32j]


def guide_camera(scenes):
    """The blur and the dim corners of the camera guide."""
    blurred = ndimage.gaussian_filter(scenes, (0, 0.8, 0.8))
    return LARGE.read(blurred * (1 - (ROWS**2 + COLUMNS**2) / 4))


def nearly_ideal_camera(scenes):
    blurred = ndimage.gaussian_filter(scenes, (0, 0.4, 0.4))
    return LARGE.read(blurred * (1 - (ROWS**2 + COLUMNS**2) / 30))


def calibrated_on(known, read, noise, seed=0):
    y = read(known)
    return spc.calibrate(known, y + noise * np.random.default_rng(seed).normal(size=y.shape), LARGE)


@pytest.mark.parametrize(
    ("kind", "read", "count", "noise", "seed"),
    [
        ("digits", guide_camera, 100, 0.14, 0),
        ("digits", guide_camera, 100, 0, 1),
        ("digits", nearly_ideal_camera, 100, 0.14, 2),
        ("digits", nearly_ideal_camera, 20, 2, 3),
        ("disc", guide_camera, 60, 0.14, 0),
        ("left half", nearly_ideal_camera, 60, 0.14, 0),
    ],
)
def test_scenes_unlike_its_own_are_no_worse_off(digits, scenes, kind, read, count, noise, seed):
    known = {
        "digits": images.resize(digits[100 * seed :][:count], (32, 32)),
        "disc": scenes[:count] * (ROWS**2 + COLUMNS**2 < 0.3),
        "left half": scenes[:count] * (COLUMNS < 0),
    }[kind]
    found, unlike = calibrated_on(known, read, noise, seed), scenes[100:]
    ours, nominal = (
        np.linalg.norm(
            replace(camera, noise=LARGE.noise, uncertainty=0).read(unlike) - read(unlike)
        )
        for camera in (found, LARGE)
    )
    assert ours < nominal


def test_the_report_claims_nothing_where_the_scenes_were_dark(scenes, tmp_path):
    disc = ROWS**2 + COLUMNS**2 < 0.5
    calibrated_on(scenes[:60] * disc, guide_camera, 0.05).save(tmp_path / "c.npz")
    found = spc.Camera.load(tmp_path / "c.npz")
    report = "\n".join(spc.calibration_report(found))
    assert f"lit {disc.mean():.0%} of the pixels" in report
    assert "among the lit pixels, and unknown elsewhere" in report
    assert found.findings["dimmest_illumination"] == pytest.approx(1 - 0.5 / 4, abs=0.02)
    panels = {axes.get_title(): axes for axes in spc.calibration_figure(found).axes}
    np.testing.assert_array_equal(panels["illumination"].images[0].get_array().mask, ~disc)


def test_optics_beneath_a_dense_error_keep_their_own_values(scenes, rng):
    A_u = 0.5 * rng.normal(size=(256, 1024))
    found = calibrated_on(scenes, lambda x: guide_camera(x) + x.reshape(-1, 1024) @ A_u.T, 0.05)
    assert found.findings["errors"] == ["illumination", "blur", "dense"]
    assert found.findings["blur"] == pytest.approx(0.8, abs=0.15)
    assert found.findings["sigma"] == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize(
    "odd",
    [
        lambda x: x - 0.5,
        lambda x: -x / 2,
        lambda x: 1e-12 * x,
        lambda x: x * (np.arange(1024) == 0).reshape(32, 32),
        lambda x: x * (np.arange(len(x)) < 1)[:, None, None],
        lambda x: x * (np.arange(len(x)) % 2)[:, None, None],
        lambda x: 0 * x + x[0],
        lambda x: 0 * x + x[:, :1, :1],
        lambda x: 0 * x + 1,
        lambda x: 0 * x,
    ],
)
def test_odd_images_give_the_gain_or_a_message(scenes, odd):
    x = odd(scenes[:12])
    try:
        found = spc.calibrate(x, 3 * x.reshape(12, -1) @ LARGE.patterns.matrix().T, LARGE)
    except InputError as error:
        assert ("rescale them" if x.min() < 0 else "nothing to calibrate") in str(error)
    else:
        assert found.gain[0] == pytest.approx(3, rel=1e-3)
        assert spc.calibration_report(found)


@pytest.mark.parametrize(("degrees", "zoom"), [(2, 1), (0, 1.04), (-3, 0.97)])
def test_rotation_and_magnification_carry_over_to_other_scenes(digits, scenes, degrees, zoom):
    def read(x):
        inverse = np.diag([1, 1 / zoom, 1 / zoom])
        x = ndimage.affine_transform(x, inverse, [0, *[15.5 - 15.5 / zoom] * 2], mode="nearest")
        return LARGE.read(ndimage.rotate(x, degrees, (2, 1), reshape=False, mode="nearest").clip(0))

    found = calibrated_on(images.resize(digits[:60], (32, 32)), read, 0.14)
    assert found.findings["rotation"] == pytest.approx(degrees, abs=0.15)
    assert found.findings["magnification"] == pytest.approx(zoom, abs=0.005)
    ours, nominal = (camera.read(scenes) - read(scenes) for camera in (found, LARGE))
    assert ours.std() < 0.4 * nominal.std()
