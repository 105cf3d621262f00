import numpy as np
import pytest

from kdcs_lite import mimo
from kdcs_lite.errors import InputError, MisfitError


def blocks(rng, length, V, unit=1.0, shape=(400, 5)):
    H = unit * rng.normal(size=(*shape, 3, 2, 2)) @ [1, 1j]
    X = np.exp(2j * np.pi * rng.random((length, 2))) * [1, 0.6]
    noise = rng.normal(size=(*shape, length, 3, 2)) @ [1, 1j] * unit * (V / 2) ** 0.5
    return H, X, X @ H.mT + noise


@pytest.mark.parametrize(
    ("V", "unit", "stated"), [(0.01, 1, True), (4, 1e-6, True), (1, 1e4, False)]
)
def test_the_error_has_the_variance_given_and_is_uncorrelated(rng, V, unit, stated):
    H, X, Y = blocks(rng, 4, V, unit)
    found = mimo.estimate_channel(X, Y, V * unit**2 if stated else None)
    error, E = (found.channels - H) / unit, found.channel_error_var / unit**2
    assert E.shape == found.noise_var.shape == (400, 5)
    assert np.mean(abs(error) ** 2) == pytest.approx(E.mean(), rel=0.04)
    assert abs(np.mean(error * found.channels.conj() / unit)) < 0.04 * E.mean() ** 0.5
    assert np.allclose(found.noise_var / unit**2, V, rtol=0.03)


def test_without_noise_each_blocks_own_pilots_give_its_channel(rng):
    H, X = rng.normal(size=(6, 3, 2)), rng.normal(size=(6, 2, 2))
    assert np.allclose(mimo.estimate_channel(X, X @ H.mT, 0).channels, H)


def test_bad_pilots_are_refused(rng):
    _, X, Y = blocks(rng, 4, 0.01, shape=(9,))
    for arguments, cause in (
        ((X.T, Y.mT), "one in each row"),
        ((X[:, [0, 0]], Y), "cannot tell"),
        ((X[:2], Y[:, :2]), "noise_var"),
        ((X, Y, [1, 2]), "broadcast"),
        ((X, Y, -1), "at least 0"),
    ):
        with pytest.raises(InputError, match=cause):
            mimo.estimate_channel(*arguments)
    with pytest.raises(MisfitError, match="order"):
        mimo.estimate_channel(X[::-1], Y, 0.01)
    Y[2, 0, 0] = np.nan
    with pytest.warns(UserWarning, match="left out"):
        found = mimo.estimate_channel(X, Y, skip_non_finite=True)
    assert np.isnan(found.channels).any(axis=(1, 2)).tolist() == [i == 2 for i in range(9)]
