"""Each family against its dense matrix, written out from the textbook's definition."""

import numpy as np
import pytest
from scipy.linalg import hadamard

from kdcs_lite.errors import InputError
from kdcs_lite.files.codec import decode, encode
from kdcs_lite.operators import (
    FAMILIES,
    Cosine,
    Fourier,
    Scrambled,
    SMatrix,
    adjoint_error,
    s_sequence,
)
from kdcs_lite.programs.replay import Replay
from kdcs_lite.solvers.inverse import DampedInverse

SIZES = [(6, 8), (5, 7), (4, 5), (5, 4), (1, 6), (7, 1)]


def fourier(size):
    """The whole plane, so that opposite frequencies repeat each other."""
    (H, W), (i, j), rows = size, np.indices(size).reshape(2, -1), []
    frequencies = np.random.default_rng(0).permutation(np.c_[i - H // 2, j - W // 2])
    for u, v in frequencies:
        theta = 2 * np.pi * (u * i / H + v * j / W)
        rows += [row for row in (np.cos(theta), -np.sin(theta)) if abs(row).max() > 1e-9]
    return Fourier.first(size, frequencies), np.array(rows)


def cosine(size):
    (H, W), (i, j) = size, np.indices(size).reshape(2, -1)
    rows = np.random.default_rng(0).integers(H * W, size=H * W)
    u, v = np.divmod(rows[:, None], W)
    M = np.cos(np.pi * u * (2 * i + 1) / (2 * H)) * np.cos(np.pi * v * (2 * j + 1) / (2 * W))
    return Cosine(size, rows), M


def s_matrix(n):
    return SMatrix(n, range(n)), np.array([np.roll(s_sequence(n), -i) for i in range(n)], float)


def scrambled(n):
    rows, columns = (np.random.default_rng(seed).permutation(n) for seed in (0, 1))
    return Scrambled(n, rows, columns), hadamard(n)[rows][:, columns].astype(float)


CASES = [
    *((make, size) for make in (fourier, cosine) for size in SIZES),
    *((s_matrix, n) for n in (3, 15, 19, 35)),
    (scrambled, 32),
]


@pytest.mark.parametrize(("make", "size"), CASES)
@pytest.mark.parametrize("share", [1, 0.6])
def test_a_family_and_its_inverse_match_the_dense_matrix(make, size, share):
    rng, (A, M) = np.random.default_rng(1), make(size)
    assert A.norm == pytest.approx(np.linalg.norm(M, 2))
    kept = rng.permutation(len(M))[: round(share * len(M))]
    A, M = decode(*encode(A.keep(kept))), M[kept]
    np.testing.assert_allclose(A.matrix(), M, atol=1e-12)
    assert adjoint_error(A, rng) < 1e-12
    np.testing.assert_array_equal(A.all_on(), (abs(M - 1) < 1e-9).all(axis=1))
    np.testing.assert_allclose(A.energies(), np.sum(M**2, axis=1))
    assert A.adjoint(A.forward(np.ones(M.shape[1], np.float32))).dtype == np.float32
    assert A.adjoint(A.forward(np.ones((0, M.shape[1])))).shape == (0, M.shape[1])
    assert A.gram() is not None
    inverse, r = DampedInverse(A), rng.normal(size=(2, len(M)))
    np.testing.assert_allclose(inverse(r), r @ np.linalg.pinv(M, 1e-9).T, atol=1e-9)
    replayed = Replay(lambda _, r: A.forward(inverse(r, 0.3))).rows((), r, 1)
    damped = np.linalg.solve(M @ M.T + 0.3 * np.eye(len(M)), r.T).T @ M
    np.testing.assert_allclose(replayed, damped @ M.T, atol=1e-9)


@pytest.mark.parametrize("n", [3, 7, 11, 15, 35, 43, 63, 143, 323, 1023, 41 * 43])
def test_an_s_matrix_has_the_textbook_inverse(n):
    S = SMatrix.first((1, n)).matrix().round()
    np.testing.assert_array_equal(2 * (2 * S.T - 1) @ S, (n + 1) * np.eye(n))


@pytest.mark.parametrize("name", FAMILIES)
def test_every_order_is_one_complete_set(name):
    sizes = {"s-matrix": [(5, 7)], "fourier": SIZES, "cosine": SIZES}.get(name, [(4, 8)])
    for size in sizes:
        for order in FAMILIES[name].orders:
            A = FAMILIES[name].first(size, order)
            assert A.shape[0] == np.linalg.matrix_rank(A.matrix()) == size[0] * size[1]
            assert A.all_on()[0] == A.signed
            np.testing.assert_array_equal(FAMILIES[name].first(size, A.listing()).rows, A.rows)


def test_the_first_patterns_never_change():
    first = [[0, 0], [0, 1], [1, 0], [-1, 1], [1, 1], [0, 2], [2, 0]]
    assert Fourier.first(8, count=7).listing().tolist() == first
    assert Cosine.first(8, count=6).rows.tolist() == [0, 1, 8, 16, 9, 2]
    assert Scrambled.first((2, 4)).permutation.tolist() == [6, 2, 1, 7, 3, 0, 5, 4]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SMatrix.first(32), "31x33"),
        (lambda: SMatrix(7, [0], [1, 1, 1, 1, 0, 0, 0]), "no row of an S-matrix"),
        (lambda: Scrambled(4, [0], [1, 2, 3, 4]), "counted from 0"),
        (lambda: Fourier.first(8, [0, 1, 2]), "two columns"),
        (lambda: Fourier.first(8, [[0, 0], [0.125, 0]]), "whole cycles"),
        (lambda: Fourier.first(8, count=64), "1 to 34 frequencies"),
        (lambda: Cosine.first(8, "cake-cutting"), "zigzag"),
    ],
)
def test_impossible_patterns_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
