import json

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.sparse
from autograd import grad
from autograd.test_util import check_grads
from scipy import ndimage
from scipy.linalg import hadamard
from scipy.sparse import linalg

from kdcs_lite import InputError
from kdcs_lite import operators as op
from kdcs_lite.files import codec

_rng = np.random.default_rng(3)
REAL, COMPLEX = _rng.normal(size=(37, 64)), _rng.normal(size=(5, 9, 2)) @ [1, 1j]
ROWS, KERNEL, D = [5, 0, 63, 5, 17], _rng.normal(size=(5, 5)), _rng.normal(size=64)


def blur_matrix(mode):
    basis = np.eye(28).reshape(28, 4, 7)
    return np.array([ndimage.correlate(b, KERNEL, mode=mode).ravel() for b in basis]).T


# Each operator, beside its matrix from independent maths.
CASES = {
    "hadamard": (op.Hadamard(64, ROWS), hadamard(64)[ROWS]),
    "dense": (op.Dense(REAL), REAL),
    "tall": (op.Dense(REAL.T), REAL.T),
    "complex": (op.Dense(COMPLEX), COMPLEX),
    "adjoint": (op.Dense(COMPLEX).H, COMPLEX.conj().T),
    "scaled": (np.float64(0.3) * op.Hadamard(64, ROWS), 0.3 * hadamard(64)[ROWS]),
    "scipy": (op.as_operator(linalg.aslinearoperator(REAL)), REAL),
    "sparse": (op.as_operator(scipy.sparse.csr_array(REAL)), REAL),
    "product": (op.Product(op.Dense(REAL), op.Diagonal(D)), REAL * D),
    "kept rows": (op.keep_rows(op.Diagonal(D), D > 0), np.diag(D)[D > 0]),
    "shrunk mean": (op.ShrinkMean(9, 0.25), np.eye(9) - 0.75 / 9),
    "borders": (
        op.Borders((2, 4), [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]),
        np.kron([[2, 2], [3, 5]], [[6, 0, 0, 6], [0, 1, 0, 0], [0, 0, 1, 0], [7, 0, 0, 9]]),
    ),
    "blur edge": (op.Blur((4, 7), KERNEL, "edge"), blur_matrix("nearest")),
    "blur mirror": (op.Blur((4, 7), KERNEL, "symmetric"), blur_matrix("reflect")),
    "blur wrap": (op.Blur((4, 7), KERNEL, "wrap"), blur_matrix("wrap")),
    "blur dark": (op.Blur((4, 7), KERNEL, "constant"), blur_matrix("constant")),
}
every_operator = pytest.mark.parametrize(("A", "matrix"), CASES.values(), ids=CASES)


@every_operator
def test_operator_is_its_matrix(rng, A, matrix):
    x = rng.normal(size=(2, 3, A.shape[1]))
    np.testing.assert_allclose(A.forward(x), x @ matrix.T, atol=1e-12)
    np.testing.assert_allclose(A.matrix(), matrix, atol=1e-12)
    assert op.adjoint_error(A, rng) < 1e-13
    assert A.norm == pytest.approx(np.linalg.norm(matrix, 2), rel=1e-4)
    assert A.forward(x[:0]).shape == (0, 3, A.shape[0])


@every_operator
def test_single_precision_is_kept(A, matrix):
    x = np.ones((2, A.shape[1]), "f4" if matrix.dtype.kind != "c" else "c8")
    assert A.forward(x).dtype == A.adjoint(A.forward(x)).dtype == x.dtype
    assert A.forward(x.astype("c8")).dtype == "c8"
    assert grad(lambda x: anp.sum(anp.real(A.forward(x))))(x).dtype == x.dtype


@every_operator
def test_gradients(rng, A, matrix):
    check_grads(A.forward, modes=["rev"])(rng.normal(size=(2, A.shape[1])))
    check_grads(A.adjoint, modes=["rev"])(rng.normal(size=(A.shape[0], 2)) @ [1, 1j])


@every_operator
def test_scipy_solves_with_it(rng, A, matrix):
    y = matrix @ rng.normal(size=A.shape[1])
    x = linalg.lsqr(A, y, atol=1e-13, btol=1e-13, iter_lim=5000)[0]
    np.testing.assert_allclose(matrix @ x, y, atol=1e-6)
    np.testing.assert_allclose(A @ np.eye(A.shape[1]), matrix, atol=1e-12)


@every_operator
def test_storage(A, matrix):
    tree, arrays = codec.encode(A)
    stored = codec.decode(json.loads(json.dumps(tree)), arrays)
    np.testing.assert_allclose(stored.matrix(), matrix, atol=1e-12)


def test_the_adjoint_test_catches_a_bare_transpose(rng):
    wrong = linalg.LinearOperator(COMPLEX.shape, COMPLEX.dot, COMPLEX.T.dot, dtype=complex)
    assert op.adjoint_error(op.as_operator(wrong), rng) > 0.01


def test_adjoint_of_a_complex_multiple():
    A = op.Dense([[1, 1j], [0, 2]])
    for multiple in (1j * A, 1j * op.Product(A)):
        np.testing.assert_allclose(multiple.adjoint([1, 1]), [-1j, -1 - 2j])


def test_wrong_length_is_refused():
    with pytest.raises(InputError, match="last axis of 64"):
        op.Dense(REAL).forward(np.ones(63))


def test_gaussian_matrices_are_scaled_and_seeded():
    a, b = (op.gaussian_matrix(256, 1024, np.random.default_rng(1)).matrix() for _ in range(2))
    assert np.array_equal(a, b)
    assert (a**2).sum(axis=0).mean() == pytest.approx(1, abs=0.02)


def test_complex_noise_is_circular(rng):
    w = op.gaussian_noise((100_000,), rng, np.complex64)
    assert w.dtype == np.complex64
    np.testing.assert_allclose(np.cov(w.real, w.imag), np.eye(2) / 2, atol=0.01)


def test_fixed_error_has_the_size_asked_for(rng):
    A_k = op.Hadamard(256, range(128))
    error = op.with_fixed_error(A_k, 0.7, rng).matrix() - A_k.matrix()
    assert error.std() == pytest.approx(0.7, rel=0.02)


def test_drift_equals_a_new_matrix_for_each_signal(rng):
    A, x = op.Hadamard(16, range(8)), rng.random(16)
    y = op.Noise(gaussian=0.5, drift=0.3).read(A, np.tile(x, (20_000, 1)), rng)
    drawn = (A.matrix() + 0.3 * rng.normal(size=(20_000, 8, 16))) @ x
    drawn += 0.5 * rng.normal(size=drawn.shape)
    np.testing.assert_allclose(y.mean(axis=0), drawn.mean(axis=0), atol=0.04)
    np.testing.assert_allclose(np.cov(y.T), np.cov(drawn.T), atol=0.05)


@pytest.mark.parametrize("signed", [True, False])
def test_photon_noise_is_poisson(rng, signed):
    masks, x = hadamard(8) if signed else (hadamard(8) + 1) / 2, rng.random(8)
    y = op.Noise(photon=0.1, signed=signed).read(op.Dense(masks), np.tile(x, (40_000, 1)), rng)
    np.testing.assert_allclose(y * 10, np.round(y * 10), atol=1e-9)
    np.testing.assert_allclose(y.mean(axis=0), masks @ x, atol=0.02)
    np.testing.assert_allclose(y.var(axis=0), 0.1 * abs(masks) @ x, rtol=0.04)
