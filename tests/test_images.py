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
        (np.zeros((5, 3, 32, 32)), "channels last"),
    ],
)
def test_bad_images_are_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        images.as_images(array, 4)
