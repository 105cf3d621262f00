"""Pictures that do not explain their readings are refused, and those that do are not."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from kdcs_lite import InputError, datasets, images, spc
from kdcs_lite.errors import MisfitError
from kdcs_lite.operators import ORDERS

CAMERA = spc.Camera.hadamard(32, "zigzag", 256)
FULL = spc.Camera.hadamard(32, "zigzag")
PAIRS = spc.Layout(pairs="interleaved")


def landscape(seed, size=(32, 32)):
    """Edges and soft detail at all scales, like a photograph."""
    rng = np.random.default_rng(seed)
    x = sum(w**1.5 * ndimage.gaussian_filter(rng.normal(size=size), w) for w in (1, 2, 4))
    x = x / x.std() + (x > 0)
    return 0.05 + 0.9 * (x - x.min()) / np.ptp(x)


SCENE = landscape(0)


def pairs(x, camera=CAMERA):
    y, total = camera.patterns.forward(x.ravel().astype(float)), x.sum(dtype=float)
    light = np.ravel([total + y, total - y], "F") / 2
    return np.where(abs(light) < 1e-12 * abs(total), 0, light)  # All off is exactly dark.


def psnr(x, truth):
    return -10 * np.log10(np.mean((np.clip(x, 0, 1) - truth) ** 2, axis=(-2, -1))).mean()


@pytest.mark.parametrize(("true", "stated"), [(a, b) for a in ORDERS for b in ORDERS if a != b])
def test_a_wrong_order_is_named(true, stated):
    y = spc.Camera.hadamard(32, true, 256).simulated(noise=1).read(SCENE)
    with pytest.raises(MisfitError, match=f"fit {true} order"):
        spc.reconstruct(y, spc.Camera.hadamard(32, stated, 256))


def test_force_overrides_and_linear_stays_the_exact_inverse():
    y, wrong = CAMERA.read(SCENE), spc.Camera.hadamard(32, "cake-cutting", 256)
    fit = spc.reconstruct(y, wrong, force=True).fit
    assert not fit.ok
    assert "zigzag" in fit.notes[0]
    with pytest.warns(UserWarning, match="zigzag"):
        x = spc.reconstruct(y, wrong, "linear")
    np.testing.assert_allclose(wrong.patterns.forward(x.ravel()), y[0], atol=1e-3)


def test_the_command_names_the_option(kdcs):
    np.save("y.npy", CAMERA.read(SCENE))
    command = "spc reconstruct y.npy --size 32 --order cake-cutting --count 256 --out x.npy"
    assert "--order zigzag" in kdcs(command, status=2)
    assert "zigzag" in kdcs(f"{command} --force")


def test_one_wrong_acquisition_among_right_ones():
    y = CAMERA.read([landscape(seed) for seed in range(5)])
    y[3] = spc.Camera.hadamard(32, "sequency", 256).read(SCENE)
    assert np.flatnonzero(~spc.reconstruct(y, CAMERA, force=True).fit.passed).tolist() == [3]


def test_mistakes_about_axes_and_matrices(rng):
    y = spc.Camera.hadamard((16, 64), "sequency", 512).read(landscape(1, (16, 64)))
    with pytest.raises(MisfitError, match=r"size=\(16, 64\)"):
        spc.reconstruct(y, spc.Camera.hadamard((64, 16), "sequency", 512))
    with pytest.raises(MisfitError, match="counted from 1"):
        spc.reconstruct(CAMERA.read(SCENE), spc.Camera.hadamard(32, CAMERA.patterns.rows + 1))
    M, x = rng.choice([-1.0, 1.0], (256, 256)), landscape(2, (16, 16)).ravel()
    for stated, cause in ((M.T, "transposed"), (M > 0, "±1")):
        with pytest.raises(MisfitError, match=cause):
            spc.reconstruct(M @ x, spc.Camera.of(16, stated))


@pytest.mark.parametrize("method", ["blend", "linear"])
def test_an_inverting_amplifier(method):
    readings = spc.prepare_readings(-pairs(SCENE, FULL), FULL, PAIRS)
    with pytest.raises(MisfitError, match="gain=-1"):
        spc.reconstruct(readings, FULL, method)
    np.testing.assert_allclose(
        spc.reconstruct(readings, FULL, method, gain=-1)[0], SCENE, atol=1e-3
    )
    with pytest.raises(MisfitError, match='masks="01"'):
        spc.reconstruct(-pairs(SCENE)[::2], CAMERA, method, gain=-1)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (CAMERA.read(SCENE), "leave out `pairs`"),
        (pairs(SCENE)[::2], 'masks="01"'),
        (pairs(SCENE).reshape(-1, 2).ravel("F"), "two columns"),
        (np.roll(pairs(SCENE), 1), "offset=1"),
    ],
)
def test_values_that_are_not_pairs(raw, cause):
    with pytest.raises(MisfitError, match=cause):
        spc.prepare_readings(raw, CAMERA, PAIRS)


@pytest.mark.parametrize("marker", [9.9e37, -9.9e37, 65535])
@pytest.mark.parametrize("masks", ["01", None])
def test_an_overload_is_refused_or_left_out(marker, masks):
    raw = pairs(SCENE, FULL)[::2] if masks else FULL.read(SCENE)[0].astype(float)
    raw[737] = marker
    with pytest.raises(MisfitError, match=r"reading 737.*skip_dropouts"):
        spc.prepare_readings(raw, FULL, masks=masks)
    readings = spc.prepare_readings(raw, FULL, masks=masks, skip_dropouts=True)
    assert np.flatnonzero(~readings.valid).tolist() == [737]
    np.testing.assert_allclose(spc.reconstruct(readings, FULL, "linear")[0], SCENE, atol=0.01)
    if not masks:
        with pytest.raises(MisfitError, match="overload"):
            spc.reconstruct(raw, FULL, "linear")


@pytest.mark.parametrize("camera", [CAMERA, FULL])
@pytest.mark.parametrize("share", [0.01, -0.01, 0.3])
def test_ambient_light_leaves_no_bright_corner(camera, share):
    clean, lit = (
        spc.prepare_readings(pairs(SCENE, camera)[::2] + c * SCENE.sum(), camera, masks="01")
        for c in (0, share)
    )
    x = spc.reconstruct(lit, camera)
    np.testing.assert_allclose(x, spc.reconstruct(clean, camera), atol=0.2)
    assert "stray light" in x.fit.notes[0]
    assert abs(spc.reconstruct(lit, camera, "linear")[0, 0, 0] - SCENE[0, 0]) > 1


def test_bright_coarse_pairs_and_dark_masks_are_no_dropouts(rng):
    counts = 100 * pairs(SCENE).reshape(-1, 2)
    counts[:12] *= np.linspace(1.6, 1.15, 12)[:, None]
    assert not spc.prepare_readings(rng.poisson(counts).ravel(), CAMERA, PAIRS).dropouts.any()
    digits = images.as_images(datasets.mnist_sample()[0][:300], 32)
    masks = np.array([pairs(digit)[::2] for digit in digits])
    assert not spc.prepare_readings(masks, CAMERA, masks="01").dropouts.any()
    masks[0, 200] = 0
    found = spc.prepare_readings(masks, CAMERA, masks="01").dropouts
    assert np.argwhere(found).tolist() == [[0, 200]]


def test_a_few_photons_in_each_pair(rng):
    readings = spc.prepare_readings(rng.poisson(pairs(SCENE) / SCENE.sum() / 2), CAMERA, PAIRS)
    assert not readings.dropouts.any()
    assert readings.noise == pytest.approx(0.5**0.5, rel=0.25)


@given(
    st.sampled_from(ORDERS),
    st.sampled_from([32, 100, 256]),
    st.sampled_from([0, 0.3, 30]),
    st.integers(0, 999),
)
def test_a_right_setup_passes(order, count, noise, seed):
    rng, camera = np.random.default_rng(seed), spc.Camera.hadamard(16, order, count)
    x = [landscape(seed, (16, 16)), rng.random((16, 16)), rng.random((16, 16)) > 0.97]
    assert spc.reconstruct(camera.simulated(noise=noise).read(x, seed), camera).fit.ok


def test_pictures_are_arrays_with_their_fit():
    x = spc.reconstruct(CAMERA.simulated(noise=10).read(SCENE), CAMERA, noise=10)
    assert 0.3 < x.fit.residual[0] < 1.3
    assert type(x + 1) is np.ndarray
    assert type(x.mean()) is np.float32
    assert pickle.loads(pickle.dumps(x)).fit.residual == x.fit.residual


@pytest.mark.parametrize("photons", [0.01, 0.1, 1])
@pytest.mark.parametrize("told", [False, True])
def test_dim_light_is_no_worse_than_flat_or_a_large_weight(photons, told):
    x = np.array([landscape(seed) for seed in range(8)])
    y = CAMERA.simulated(photons=photons).read(x)
    noise = np.sqrt(x.sum(axis=(1, 2))[:, None] / photons) if told else None
    flat, soft = y[:, :1, None] / 1024, spc.reconstruct(y, CAMERA, "tikhonov", weight=1e7)
    assert (
        psnr(spc.reconstruct(y, CAMERA, noise=noise), x) > max(psnr(flat, x), psnr(soft, x)) - 0.3
    )


@pytest.mark.parametrize("blur", [0, 0.5, 0.7])
def test_fine_texture_is_not_taken_for_noise(rng, blur):
    x = ndimage.gaussian_filter(rng.random((4, 32, 32)), (0, blur, blur))
    y = FULL.simulated(noise=0.1).read(x)
    assert psnr(spc.reconstruct(y, FULL), x) > psnr(spc.reconstruct(y, FULL, "linear"), x) - 0.5


class TestModels:
    camera = spc.Camera.hadamard(16, count=128)

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, digits):
        small = replace(spc.PRESETS["fast"], architecture=spc.Architecture(4, 3, 8, "exact"))
        return spc.train(digits[:1800], cls.camera, preset=small, steps=150)

    def test_its_own_readings_pass(self, model, digits):
        y = self.camera.read(digits[1800:])
        x = model.reconstruct(y)
        assert x.fit.ok
        assert np.array_equal(x, model.reconstruct(y, force=True))

    def test_other_scenes_get_the_method_that_fits(self, model):
        x = np.array([0.4 * landscape(seed, (16, 16)) for seed in range(4)])
        y = self.camera.read(x)
        with pytest.warns(UserWarning, match="by blend"):
            checked = model.reconstruct(y)
        assert psnr(checked, x) > psnr(model.reconstruct(y, force=True), x) + 2

    def test_other_noise_gets_the_method_that_fits(self, model, digits):
        y = self.camera.simulated(noise=5).read(digits[:8])
        with pytest.warns(UserWarning, match="by blend"):
            checked = model.reconstruct(y)
        assert psnr(checked, digits[:8]) > psnr(model.reconstruct(y, force=True), digits[:8]) + 1

    def test_a_dark_frame_passes(self, model, digits, rng):
        y = self.camera.read(digits[:5])
        y[2] = 1e-3 * rng.normal(size=128)
        assert model.reconstruct(y).fit.ok

    @pytest.mark.parametrize("factor", [1000, 0.001])
    def test_each_acquisitions_level_is_judged(self, model, digits, factor):
        y = self.camera.read(digits[:5]) * [[1], [factor], [1], [factor], [1]]
        with pytest.raises(MisfitError, match=r"2 of 5 acquisitions \(1, 3"):
            model.reconstruct(y)

    def test_mistaken_setups_are_named(self, model, digits):
        with pytest.raises(MisfitError, match="gain=-1"):
            model.reconstruct(-self.camera.read(digits[:1]))
        with pytest.raises(MisfitError, match="sequency order"):
            model.reconstruct(spc.Camera.hadamard(16, "sequency", 128).read(digits[:1]))

    def test_an_acquisition_that_stopped_early_needs_consent(self, model, digits):
        readings = spc.prepare_readings(self.camera.read(digits[:1])[0, :120], self.camera)
        with pytest.raises(InputError, match="partial=True"):
            model.reconstruct(readings)
        assert psnr(model.reconstruct(readings, partial=True), digits[:1]) > 20


@pytest.mark.parametrize("size", [(32, 64), (64, 32), (128, 32)])
def test_a_stretched_scene_is_no_swap_of_the_sides(digits, size):
    camera = spc.Camera.hadamard(size, "zigzag", size[0] * size[1] // 4)
    for readings in camera.read(digits[:10]):
        assert spc.reconstruct(readings, camera, "linear").fit.ok
