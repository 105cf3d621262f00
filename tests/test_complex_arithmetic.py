"""Solvers and operators on complex input, against dense matrices."""

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from kdcs_lite import InputError, metrics, operators, solvers
from kdcs_lite.operators import Dense, Hadamard, Product, as_operator
from kdcs_lite.solvers.inverse import DampedInverse


def draw(rng, *shape):
    return operators.gaussian_noise(shape, rng, complex)


def test_the_lmmse_gain_conjugates(rng):
    A, L = draw(rng, 4, 7), draw(rng, 7, 7)
    C = L @ L.conj().T
    expected = np.linalg.inv(A.conj().T @ A / 0.1 + np.linalg.inv(C)) @ A.conj().T / 0.1
    np.testing.assert_allclose(solvers.lmmse_gain(A, A @ C, 0.1), expected, atol=1e-10)


def test_the_lmmse_gain_of_whole_numbers():
    np.testing.assert_allclose(solvers.lmmse_gain([[2]], [[2]], 0.5), [[2 / 4.5]])


BUILDERS = {
    "wide": lambda rng: Dense(draw(rng, 9, 16)),
    "tall": lambda rng: Dense(draw(rng, 20, 16)),
    "scaled": lambda rng: (1 + 2j) * Hadamard(16, np.arange(9)),
    "adjoint": lambda rng: Product(Dense(draw(rng, 9, 16)), 1j * Hadamard(16, np.arange(16))).H,
    "scipy": lambda rng: as_operator(aslinearoperator(draw(rng, 9, 16))),
    "real": lambda rng: Hadamard(16, np.arange(9)),
}


@pytest.mark.parametrize("kind", BUILDERS)
@pytest.mark.parametrize("part", [np.asarray, np.real])
def test_matrices_norms_and_inverses(rng, kind, part):
    A = BUILDERS[kind](rng)
    M, y = A.forward(np.eye(A.shape[1])).T, part(draw(rng, 3, A.shape[0]))
    np.testing.assert_allclose(A.matrix(), M, atol=1e-12)
    assert A.norm == pytest.approx(np.linalg.norm(M, 2), rel=1e-3)
    np.testing.assert_allclose(solvers.linear_inverse(A, y), y @ np.linalg.pinv(M).T, atol=1e-8)
    normal = M.conj().T @ M + 0.3 * np.eye(A.shape[1])
    damped = np.linalg.solve(normal, M.conj().T @ y.T).T
    np.testing.assert_allclose(DampedInverse(A)(y, 0.3), damped, atol=1e-8)
    iterated = solvers.conjugate_gradients(lambda x: x @ normal.T, A.adjoint(y))
    np.testing.assert_allclose(iterated, damped, atol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda z: solvers.regularised(z, z[:1].real, 4, "tv"),
        lambda z: operators.Diagonal(z[0]),
        lambda z: metrics.psnr(z[None], z[None]),
        lambda z: metrics.ssim(z[None].real, z[None]),
    ],
)
def test_what_is_defined_for_real_numbers_only_refuses_complex_ones(rng, call):
    with pytest.raises(InputError, match="real"):
        call(draw(rng, 16, 16))
