import tracemalloc

import autograd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.linalg import hadamard

from kdcs_lite import InputError, fwht
from kdcs_lite.operators import ORDERS, Hadamard, hadamard_rows


def recursive_transform(x):
    if x.shape[-1] == 1:
        return x
    halves = recursive_transform(x.reshape(*x.shape[:-1], 2, -1))
    a, b = halves[..., 0, :], halves[..., 1, :]
    return np.concatenate([a + b, a - b], axis=-1)


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("power", range(19))
def test_transform_matches_the_recursion(rng, dtype, power):
    x = rng.normal(size=(1 if power > 14 else 3, 2**power, 2)) @ [1, 1j]
    x = (x if dtype[0] == "c" else x.real).astype(dtype)
    y = fwht(x, scale="ortho")
    assert y.dtype == dtype
    expected = recursive_transform(x.astype(complex)) / 2 ** (power / 2)
    np.testing.assert_allclose(y, expected, atol=50 * np.finfo(dtype).eps)


def test_order_and_scale_conventions():
    x = [4, 2, 2, 0, 0, 2, -2, 0]
    assert fwht(x).tolist() == [8, 0, 8, 0, 8, 8, 0, 0]
    assert fwht(x, order="sequency", scale="mean").tolist() == [1, 1, 0, 1, 0, 0, 1, 0]


def test_integers_are_promoted():
    y = fwht([1, 0, 1, 0, 0, 1, 1, 0], scale="ortho")
    np.testing.assert_allclose(y, np.array([4, 2, 0, -2, 0, 2, 0, 2]) / 8**0.5)
    assert fwht(np.full(8, 255, np.uint8))[0] == 2040


@pytest.mark.parametrize("n", [0, 12, 784])
def test_other_lengths_are_named(n):
    with pytest.raises(ValueError, match=f"not {n}$"):
        fwht(np.zeros(n))


@given(st.integers(0, 10), st.integers(0, 5), st.integers(0, 99))
def test_transform_is_its_own_inverse_and_keeps_its_input(power, batch, seed):
    x = np.random.default_rng(seed).normal(size=(batch, 2**power))
    copy = x.copy()
    np.testing.assert_allclose(fwht(fwht(x), scale="mean"), copy, atol=1e-12)
    assert np.array_equal(x, copy)


def test_awkward_memory_layouts(rng):
    x = rng.normal(size=(4, 256))
    misaligned = np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)
    for variant in (x.astype(">f8"), np.asfortranarray(x), x.repeat(2, 1)[:, ::2], misaligned):
        assert np.array_equal(fwht(variant), fwht(x))


def test_writing_in_place(rng):
    x = rng.normal(size=(3, 128))
    expected = x @ hadamard(128)
    assert fwht(x, out=x) is x
    np.testing.assert_allclose(x, expected, atol=1e-12)
    with pytest.raises(InputError, match="out must be"):
        fwht(x, out=x[:2])


@pytest.mark.parametrize("order", ["natural", "sequency"])
def test_transform_gradient(rng, order):
    w = rng.normal(size=16)
    gradient = autograd.grad(lambda x: (fwht(x, order=order) * w).sum())(np.zeros(16))
    np.testing.assert_allclose(gradient, fwht(np.eye(16), order=order) @ w)


def sign_changes(patterns, axis):
    return (np.diff(patterns, axis=axis) != 0).sum(axis=axis)


def test_sequency_order():
    assert hadamard_rows("sequency", (1, 8)).tolist() == [0, 4, 6, 2, 3, 7, 5, 1]
    assert sign_changes(hadamard(64)[hadamard_rows("sequency", (8, 8))], 1).tolist() == [*range(64)]


def test_zigzag_follows_jpeg():
    patterns = hadamard(64)[hadamard_rows("zigzag", (8, 8), 7)].reshape(-1, 8, 8)
    path = zip(sign_changes(patterns, 1)[:, 0], sign_changes(patterns, 2)[:, 0], strict=True)
    assert list(path) == [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2), (0, 3)]


def test_cake_cutting_sorts_by_connected_blocks():
    patterns = hadamard(128).reshape(-1, 8, 16)
    blocks = [ndimage.label(p > 0)[1] + ndimage.label(p < 0)[1] for p in patterns]
    expected = sorted(range(128), key=lambda row: (blocks[row], row))
    assert hadamard_rows("cake-cutting", (8, 16)).tolist() == expected


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("m", [1, 16, 17, 1024])
def test_orders_give_exactly_m_distinct_patterns(order, m):
    rows = hadamard_rows(order, (32, 32), m)
    assert len(rows) == len(set(rows)) == m


@pytest.mark.parametrize("rows", [[-1], [16], [0.5], [], [[0, 1], [2, 3]], [np.nan]])
def test_bad_rows_are_refused(rows):
    with pytest.raises(InputError, match="rows"):
        Hadamard(16, rows)


def test_a_large_operator_stays_matrix_free():
    A, x = Hadamard(256**2, hadamard_rows("zigzag", (256, 256), 16384)), np.ones(256**2)
    A.adjoint(A.forward(x))
    tracemalloc.start()
    back = A.adjoint(A.forward(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    np.testing.assert_allclose(back, 256**2 * x)
