import numpy as np
import pytest
from PIL import Image
from skimage import metrics as reference

from kdcs_lite import InputError, images, metrics


@pytest.mark.parametrize("shape", [(3, 7, 20), (2, 16, 16, 3)])
def test_psnr_and_ssim_equal_scikit_images(rng, shape):
    x = rng.random(shape)
    y = x + 0.2 * rng.normal(size=shape)
    channels = {"channel_axis": 2} if len(shape) == 4 else {}
    for i in range(len(x)):
        psnr = reference.peak_signal_noise_ratio(x[i], y[i], data_range=1)
        ssim = reference.structural_similarity(x[i], y[i], data_range=1, **channels)
        assert (metrics.psnr(x, y)[i], metrics.ssim(x, y)[i]) == pytest.approx((psnr, ssim))


@pytest.mark.parametrize("size", [(32, 32), (9, 40)])
def test_resizing_equals_pillows_bilinear(rng, size):
    x = rng.random((28, 28), np.float32)
    expected = Image.fromarray(x).resize(size[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(images.as_images(x[None], size)[0], expected, atol=1e-6)


def test_integers_are_scaled_by_their_type():
    assert images.as_images(np.full((1, 2, 2), 51, np.uint8)) == pytest.approx(0.2)
    assert images.as_images(np.ones((1, 2, 2), np.uint8)) == pytest.approx(1 / 255)
    assert images.as_images(np.ones((1, 2, 2), bool)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.full((1, 4, 4), 255.0), r"\[0, 1\]"),
        (np.full((1, 4, 4), np.inf), "non-finite"),
        (np.zeros((9, 16)), "shape"),
        (np.zeros((0, 4, 4)), "shape"),
        (np.full((1, 4, 4), 4000, np.uint16), "white_level=4095"),
        (np.eye(4, dtype=np.uint8), "white_level=1"),
    ],
)
def test_bad_images_are_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        images.as_images(array, 4)


def test_the_only_plausible_axes_are_taken(scenes):
    stack, picture = np.moveaxis(scenes, 0, 2), np.moveaxis(scenes[:3], 0, 2)
    assert np.array_equal(images.as_images(stack, 32), scenes)
    assert np.array_equal(images.as_images(stack, 16), images.as_images(scenes, 16))
    assert np.array_equal(images.as_images(picture, 32), picture[None])
    colour = scenes.reshape(40, 3, 32, 32)
    for array in (colour, colour.transpose(2, 3, 1, 0)):
        assert np.array_equal(images.as_images(array, 32), np.moveaxis(colour, 1, 3))
    assert images.as_images(scenes[:32, :, :24], 16).shape == (32, 16, 16)
    with pytest.raises(InputError, match='axes="height,width,count"'):
        images.as_images(stack[..., :40], 32)
    named = images.as_images(stack[..., :40], 32, axes="height,width,count")
    assert np.array_equal(named, scenes[:40])


def test_only_mild_overshoot_passes(digits, rng):
    noisy = digits + 0.04 * rng.standard_normal(digits.shape, np.float32)
    assert np.array_equal(images.as_images(noisy), noisy)
    for shifted in (digits - 0.5, digits - 0.1, 1.45 * digits.round(), 0.1 * digits - 0.02):
        with pytest.raises(InputError, match=r"rescale|divide"):
            images.as_images(shifted)
