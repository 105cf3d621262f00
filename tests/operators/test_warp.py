import numpy as np
from scipy import ndimage

from kdcs_lite.operators import Warp, adjoint_error


def test_a_warp_is_scipys_affine_transform_about_the_centre(rng):
    x, M, centre = rng.random((6, 9)), np.array([[1.1, 0.2], [-0.3, 0.8]]), np.array([2.5, 4])
    expected = ndimage.affine_transform(x, M, centre - M @ centre, order=1, mode="nearest")
    W = Warp(x.shape, M)
    np.testing.assert_allclose(W.forward(x.ravel()), expected.ravel(), atol=1e-12)
    assert adjoint_error(W, rng) < 1e-14
    assert W.forward(x.ravel().astype("f4")).dtype == "f4"
