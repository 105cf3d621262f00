import itertools

import numpy as np
import pytest
from scipy.io import savemat

from kdcs_lite import InputError, mimo


def noise_free(rng, count, rx, tx):
    H = mimo.rayleigh(count, rx, tx, rng)
    x = mimo.Constellation("qpsk").symbols(rng.integers(2, size=(count, tx, 2)))
    return H, (H @ x[..., None])[..., 0], x


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
@pytest.mark.parametrize("columns", [False, True])
def test_any_order_of_unequal_axes_is_settled_by_the_shapes(rng, order, columns):
    H, y, x = noise_free(rng, 30, 3, 2)
    if (order, columns) == ((1, 0, 2), True):  # This one is a valid link as it stands.
        with pytest.raises(InputError, match="do not fit"):
            mimo.detect(H.transpose(order), y.T, "qpsk", 0)
        return
    found = mimo.detect(H.transpose(order), y.T if columns else y, "qpsk", 0)
    assert np.array_equal(found.symbols, x)
    assert bool(found.fit.notes) == (order != (0, 1, 2) or columns)


def test_matlabs_layouts(rng):
    H, y, x = noise_free(rng, 500, 4, 4)
    for vectors in (y, y.T, y.T[:, None], y[..., None]):
        assert np.array_equal(mimo.detect(H.transpose(1, 2, 0), vectors, "qpsk", 0).symbols, x)
    H, y, x = noise_free(rng, 200, 4, 1)
    assert np.array_equal(mimo.detect(H[..., 0], y, "qpsk", 0).symbols, x)
    H, y, x = noise_free(rng, 1, 4, 2)
    assert np.array_equal(mimo.detect(H[0], y.T, "qpsk", 0).symbols, x)


def test_named_axes_settle_what_the_shapes_cannot(rng):
    H, y, x = noise_free(rng, 4, 4, 4)
    assert np.array_equal(mimo.detect(H.T, y.T, "qpsk", 0, axes="tx,rx,count").symbols, x)
    H, y, x = noise_free(rng, 5, 4, 1)
    with pytest.raises(InputError, match=r'several ways.*axes="count,rx" for 5'):
        mimo.detect(H[..., 0], y, "qpsk", 0)
    for axes in ("count,rx", ["count", "rx", "tx"]):
        assert np.array_equal(mimo.detect(H[..., 0], y, "qpsk", 0, axes=axes).symbols, x)


@pytest.mark.parametrize("axes", ["rx,tx", "a,b,c", "rx,rx,tx", ""])
def test_axes_that_do_not_name_the_array_are_refused(axes):
    with pytest.raises(InputError, match="name each axis"):
        mimo.measured_channels(np.ones((5, 2, 2)), axes=axes)


@pytest.mark.parametrize("shape", [(4, 4, 500), (2, 3, 30), (100, 2, 3, 30), (200, 4), (4, 500, 4)])
def test_channels_whose_last_axes_are_not_antennas_get_a_question(shape):
    with pytest.raises(InputError, match="Name the axes"):
        mimo.measured_channels(np.ones(shape))


@pytest.mark.parametrize("shape", [(4, 4), (64, 8), (10, 60, 30), (500, 4, 8), (3, 256, 4, 4)])
def test_ordinary_channels_do_not(shape):
    assert mimo.measured_channels(np.ones(shape)).shape[1:] == shape[-2:]


def test_the_command_asks_for_the_axes_of_wifi_channels(rng, kdcs):
    H = mimo.rayleigh(30, 3, 2, rng)
    savemat("packet.mat", {"csi": H.T})
    savemat("reordered.mat", {"csi": H})
    ber = "mimo ber --modulation qpsk --convention receive --snr 5 --out rates --channels"
    assert "--axes tx,rx,count" in kdcs(f"{ber} packet.mat", 2)
    expected = kdcs(f"{ber} reordered.mat").split("wrote")[0]
    assert expected.startswith("2 tx, 3 rx")
    for options in ("--axes tx,rx,subcarrier", "--tx 2 --rx 3"):
        assert kdcs(f"{ber} packet.mat {options}").startswith(expected)


@pytest.mark.parametrize("S", [np.eye(4), np.eye(4) + 0j, np.ones((16, 4, 4))])
def test_a_covariance_is_not_taken_for_one_variance_each(rng, S):
    H, y, _ = noise_free(rng, 16, 4, 2)
    with pytest.raises(InputError, match="For a covariance"):
        mimo.detect(H, y, "qpsk", S)
    assert mimo.detect(H, y, "qpsk", np.full((16, 1), 0.01)).fit.ok
