import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdcs_lite import InputError
from kdcs_lite.files.codec import decode, encode
from kdcs_lite.operators import BASES, Basis, Cosine, adjoint_error
from kdcs_lite.operators.bases import HIGH, LOW


@pytest.mark.parametrize("name", BASES)
@given(st.lists(st.integers(1, 19), min_size=1, max_size=2), st.sampled_from([[], [3]]))
def test_every_shape_has_a_unitary_basis(name, sides, channels):
    rng, Psi = np.random.default_rng(0), decode(*encode(Basis(name, sides + channels)))
    x = rng.normal(size=(2, Psi.shape[1]))
    np.testing.assert_allclose(Psi.adjoint(Psi.forward(x)), x, atol=1e-12)
    assert adjoint_error(Psi, rng) < 1e-14
    single = Psi.forward(x.astype(np.float32))
    assert single.real.dtype == np.float32
    np.testing.assert_allclose(single, Psi.forward(x), atol=1e-5)


def test_atoms_are_the_closed_forms():
    i, j = np.divmod(np.arange(15), 5)
    angle = 2 * np.pi * (np.outer(i, i) / 3 + np.outer(j, j) / 5)
    cosines = Cosine((3, 5), np.arange(15)).matrix().T
    for name, atoms in {
        "fourier": np.exp(1j * angle),
        "hartley": np.cos(angle) + np.sin(angle),
        "cosine": cosines,
    }.items():
        expected = atoms / np.linalg.norm(atoms, axis=0)
        np.testing.assert_allclose(Basis(name, (3, 5)).matrix(), expected, atol=1e-12)


def level(n):
    """One level of the wavelet transform, as a matrix."""
    k, W = n // 2, np.zeros((n, n))
    for i, t in np.ndindex(k, 8):
        W[[i, n - k + i], (2 * i + t) % (2 * k)] += LOW[t], HIGH[t]
    W[k, -1] += n % 2
    return W


@pytest.mark.parametrize("shape", [(1, 37), (16, 16), (21, 10)])
def test_wavelets_are_the_pyramid_of_dense_matrices(rng, shape):
    x = rng.normal(size=shape)
    expected, (h, w) = x.copy(), shape
    while max(h, w) > 1:
        expected[:h, :w] = level(h) @ expected[:h, :w] @ level(w).T
        h, w = h - h // 2, w - w // 2
    np.testing.assert_allclose(Basis("wavelet", shape).adjoint(x.ravel()), expected.ravel())


def test_a_cubic_has_no_fine_details_but_where_it_wraps_around():
    fine = Basis("wavelet", 64).adjoint(np.linspace(-1, 2, 64) ** 3)[32:]
    assert abs(fine[:-3]).max() < 1e-12 < abs(fine[-1])


@pytest.mark.parametrize("arguments", [("dct", 8), ("cosine", 0), ("cosine", 2.5), ("cosine", ())])
def test_bad_names_and_shapes_are_refused(arguments):
    with pytest.raises(InputError, match=r"unknown basis|each side"):
        Basis(*arguments)
