"""Complex, matrix-free and large sparse recovery, against optimality conditions and HiGHS."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog, nnls
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from kdcs_lite import InputError, operators, solvers
from kdcs_lite.errors import DivergenceError
from kdcs_lite.operators import Basis, gaussian_noise
from kdcs_lite.solvers import first_order


def foreign(A):
    """An operator that, like PyLops', is no subclass of SciPy's."""
    return SimpleNamespace(shape=A.shape, dtype=A.dtype, matvec=A.dot, rmatvec=A.conj().T.dot)


FORMS = (np.asarray, np.asfortranarray, sparse.coo_matrix, foreign, operators.Dense)


@pytest.fixture
def first_order_only(monkeypatch):
    """Treat every operator as too large to form."""
    for limit in ("SMALL", "MOST_DENSE"):
        monkeypatch.setattr(solvers.sparse, limit, 0)


def spikes(rng, n, count, dtype=complex):
    x = np.zeros(n, dtype)
    x[rng.choice(n, count, replace=False)] = gaussian_noise((count,), rng, dtype)
    return x


def assert_optimal(A, x, y, weight, share):
    g, used = A.conj().T @ (y - A @ x) / weight, x != 0
    assert abs(g).max() <= 1 + share
    np.testing.assert_allclose(g[used], x[used] / abs(x[used]), atol=share)


def partial_fourier(rng, m, n):
    rows = rng.choice(n, m, replace=False)

    def rmatvec(y):
        spectrum = np.zeros(n, complex)
        spectrum[rows] = y
        return np.fft.ifft(spectrum, norm="ortho")

    return LinearOperator((m, n), lambda x: np.fft.fft(x, norm="ortho")[rows], rmatvec)


def steering(m, n):
    return np.exp(1j * np.pi * np.outer(np.arange(m), np.linspace(-1, 1, n, endpoint=False)))


@given(st.integers(1, 45), st.integers(1, 60), st.floats(0.01, 1.2), st.sampled_from(FORMS))
def test_the_complex_lasso_meets_the_optimality_conditions(m, n, share, form):
    rng = np.random.default_rng([m, n])
    A = gaussian_noise((m, n), rng, complex) * 5 ** rng.random(n)
    y = gaussian_noise((2, m), rng, complex)
    weight = share * abs(y @ A.conj()).max()
    for x, row in zip(solvers.lasso(form(A), y, weight, tolerance=1e-9), y, strict=True):
        assert_optimal(A, x, row, weight, 1e-4)


@pytest.mark.parametrize("m", [12, 48])
def test_a_coherent_dictionary_is_solved_exactly(rng, m):
    A = steering(m, 15 * m)
    y = A[:, [20, 70, 130]] @ [1, 1j, 0.5] + 0.05 * gaussian_noise((m,), rng, complex)
    assert_optimal(A, solvers.lasso(A, y, 1.0), y, 1.0, 1e-5)


def test_complex_basis_pursuit_lies_between_the_polygons_of_highs(rng):
    A, y = gaussian_noise((6, 15), rng, complex), gaussian_noise((6,), rng, complex)
    B = np.kron(A, np.exp(2j * np.pi * np.arange(256) / 256))
    outer = linprog(np.ones(B.shape[1]), A_eq=np.r_[B.real, B.imag], b_eq=np.r_[y.real, y.imag]).fun
    x = solvers.basis_pursuit(A, y)
    np.testing.assert_allclose(A @ x, y, atol=1e-10)
    assert outer * np.cos(np.pi / 256) <= abs(x).sum() <= outer


@pytest.mark.parametrize("nonnegative", [False, True])
def test_first_order_basis_pursuit_reaches_the_optimum_of_highs(rng, first_order_only, nonnegative):
    A = rng.normal(size=(20, 60))
    y, B = A @ rng.random(60), A if nonnegative else np.c_[A, -A]
    least = linprog(np.ones(B.shape[1]), A_eq=B, b_eq=y).fun
    for form in (aslinearoperator, sparse.csr_array):
        x = solvers.basis_pursuit(form(A), y, nonnegative, tolerance=1e-8)
        assert abs(x).sum() == pytest.approx(least, rel=1e-6)
        assert np.linalg.norm(A @ x - y) <= 1e-8 * np.linalg.norm(y)
        assert not nonnegative or x.min() >= 0


def test_first_order_gives_least_squares_where_nothing_explains_y(rng, first_order_only):
    A, y = rng.normal(size=(40, 9)), rng.normal(size=40)
    for nonnegative, expected in enumerate((np.linalg.lstsq(A, y)[0], nnls(A, y)[0])):
        x = solvers.basis_pursuit(aslinearoperator(A), y, bool(nonnegative))
        np.testing.assert_allclose(x, expected, atol=1e-5)


@given(st.integers(0, 999), st.floats(1e-3, 0.9), st.booleans())
def test_the_bound_holds_after_every_round(seed, share, signed):
    rng = np.random.default_rng(seed)
    A, y = rng.normal(size=(15, 90)), np.eye(15)[0]
    lam = share * abs(A[0]).max()

    def objective(x):
        return np.sum((A @ x - y) ** 2) / 2 + lam * abs(x).sum()

    least = objective(solvers.lasso(A, y, lam, not signed))
    B = operators.Dense(A) if seed % 2 else first_order.Matrix(A)
    for x, bound, _ in first_order.rounds(B, y, lam, signed, 1e-6, 5000):
        assert 1 - least / objective(x) <= bound + 1e-12
        if bound <= 1e-6:
            break
    assert bound <= 1e-6


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_a_large_operator_is_never_formed_whatever_its_units(rng, scale):
    A, x = scale * partial_fourier(rng, 4096, 16384), spikes(rng, 16384, 200)
    y = [A @ x, np.zeros(4096)]
    solvers.basis_pursuit(A, y[0], tolerance=0.1)  # It loads the kernels.
    tracemalloc.start()
    found, peak = solvers.basis_pursuit(A, y), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, [x, 0 * x], atol=1e-5)
    assert peak < 30 * x.nbytes


@pytest.mark.parametrize("weight", [0, 1e-3])
def test_an_operator_that_computes_in_single_precision(rng, first_order_only, weight):
    M, x = rng.standard_normal((100, 400), np.float32), spikes(rng, 400, 8, float)
    A = LinearOperator(M.shape, lambda v: M @ np.float32(v), lambda v: np.float32(v) @ M)
    np.testing.assert_allclose(solvers.lasso(A, A @ x, weight), x, atol=1e-4)


def test_not_converging_is_an_error(rng):
    A, y = partial_fourier(rng, 2048, 8192), gaussian_noise((2048,), rng, complex)
    with pytest.raises(DivergenceError, match=r"signal 1: after 30 steps the relative duality gap"):
        solvers.basis_pursuit(A, [0 * y, y], iterations=30)


@pytest.mark.parametrize("basis", [*operators.BASES, "own", "own operator"])
@pytest.mark.parametrize("shape", [(90,), (9, 10)])
@pytest.mark.parametrize("form", [np.asarray, aslinearoperator, sparse.csr_array])
def test_a_signal_that_is_sparse_in_a_basis_is_recovered(rng, basis, shape, form):
    Psi = rng.normal(size=(90, 120)) if "own" in basis else Basis(basis, shape).matrix()
    basis = {"own": Psi, "own operator": aslinearoperator(Psi)}.get(basis, basis)
    A, x = rng.normal(size=(50, 90)), (Psi @ spikes(rng, Psi.shape[1], 3, float)).real
    found = solvers.basis_pursuit(form(A), A @ x, basis=basis, shape=shape)
    assert found.dtype == float
    np.testing.assert_allclose(found, x.reshape(shape), atol=1e-5)


def test_the_lasso_in_a_complex_basis_is_the_lasso_of_the_product(rng):
    A, y = gaussian_noise((20, 30), rng, complex), rng.normal(size=20)
    F = np.fft.ifft(np.eye(30), norm="ortho")
    c = F.conj().T @ solvers.lasso(A, y, 2, basis="fourier")
    assert_optimal(A @ F, c * (abs(c) > 1e-12), y, 2, 1e-5)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("nonnegative", [False, True])
def test_real_signals_from_complex_readings(rng, form, nonnegative):
    A, y = gaussian_noise((9, 30), rng, complex), gaussian_noise((9,), rng, complex)
    expected = solvers.lasso(np.r_[A.real, A.imag], np.r_[y.real, y.imag], 0.5, nonnegative)
    x = solvers.lasso(form(A), y, 0.5, nonnegative, real=not nonnegative)
    assert x.dtype == float
    np.testing.assert_allclose(x, expected, atol=1e-9)


M = np.arange(12).reshape(3, 4) + 1j * np.eye(3, 4)


@pytest.mark.parametrize(
    ("A", "options", "cause"),
    [
        (M, {"shape": (2, 3)}, r"4 columns, but the signals have shape \(2, 3\)"),
        (M, {"basis": "db4"}, "unknown basis"),
        (M, {"basis": np.eye(3, 4)}, "a row for each of the signal's 4 entries"),
        (M, {"basis": "cosine", "nonnegative": True}, "both signs"),
        (M, {"basis": 1j * np.eye(4), "real": True}, "a real basis"),
        (M, {"tolerance": 0}, "tolerance"),
        (M, {"iterations": 0}, "iterations"),
        (M.T, {}, "are needed"),
        (sparse.csr_array(M * np.nan), {}, "non-finite"),
        (aslinearoperator(M * np.nan), {}, "non-finite"),
        (LinearOperator((3, 4), M.dot), {}, "no adjoint"),
        (LinearOperator((3, 4), M.dot, M.T.dot), {}, "adjoint does not match"),
        (LinearOperator((3, 4), M.dot, lambda y: (y @ M.conj()).real), {}, "real=True"),
    ],
)
def test_bad_input_is_named(A, options, cause):
    with pytest.raises(InputError, match=cause):
        solvers.lasso(A, [1, 2j, -1], 0.1, **options)
