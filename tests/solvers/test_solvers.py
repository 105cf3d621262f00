import numpy as np
import pytest
from scipy import optimize
from scipy.linalg import hadamard

from kdcs_lite import InputError, solvers, spc
from kdcs_lite.errors import DivergenceError
from kdcs_lite.operators import Dense, Hadamard, Product

_rng = np.random.default_rng(5)
SIZE, GAUSSIAN = (4, 8), _rng.normal(size=(14, 32))
STEP = np.eye(8, k=1)[:-1] - np.eye(8)[:-1]
DOWN = np.kron(np.vstack([STEP[:3, :4], np.zeros(4)]), np.eye(8))
ACROSS = np.kron(np.eye(4), np.vstack([STEP, np.zeros(8)]))
SCENE = (np.arange(32) % 8 > 3) + 0.2 * _rng.random(32)
OPERATORS = {
    "hadamard": Hadamard(32, [0, 1, 2, 4, 4, 8, 9, 12, 16, 20, 24, 28]),
    "wide": Dense(GAUSSIAN),
    "tall": Dense(_rng.normal(size=(50, 32))),
    "singular": Dense(np.vstack([GAUSSIAN, GAUSSIAN[:3]])),
    "masks": Dense((hadamard(32)[:16] + 1) / 2),
    "matrix-free": Product(Dense(GAUSSIAN)),
}


@pytest.fixture(params=OPERATORS)
def problem(request, monkeypatch, rng):
    monkeypatch.setattr("kdcs_lite.solvers.inverse.MOST_DENSE", 0)  # Keep it matrix-free.
    A = OPERATORS[request.param]
    return A, A.matrix(), A.forward(SCENE) + 0.3 * rng.normal(size=A.shape[0])


def test_linear_inverse_is_the_pseudo_inverse(problem):
    A, matrix, y = problem
    np.testing.assert_allclose(solvers.linear_inverse(A, y), np.linalg.pinv(matrix) @ y, atol=1e-6)


def test_tikhonov_solves_its_normal_equations(problem):
    A, matrix, y = problem
    laplacian = DOWN.T @ DOWN + ACROSS.T @ ACROSS
    normal = matrix.T @ matrix + 1.7 * laplacian @ laplacian
    x = solvers.regularised(A, y, SIZE, "tikhonov", 1.7, tolerance=1e-9).x
    np.testing.assert_allclose(x, np.linalg.solve(normal, matrix.T @ y), atol=1e-5)


@pytest.mark.parametrize("penalty", ["tv", "anisotropic-tv"])
def test_total_variation_reaches_a_general_optimisers_minimum(problem, penalty):
    A, matrix, y = problem

    def objective(x, smoothing=0.0):
        squares = np.array([DOWN @ x, ACROSS @ x]) ** 2
        lengths = np.sqrt((squares.sum(axis=0) if penalty == "tv" else squares) + smoothing**2)
        return 0.5 * np.sum((matrix @ x - y) ** 2) + 1.7 * lengths.sum()

    best = SCENE
    for smoothing in (1e-2, 1e-4):
        best = optimize.minimize(objective, best, (smoothing,), options={"maxiter": 200}).x
    tight = solvers.regularised(A, y, SIZE, penalty, 1.7, tolerance=1e-7).x
    assert objective(best) * 0.995 < objective(tight) <= objective(best) * (1 + 1e-5)
    assert objective(solvers.regularised(A, y, SIZE, penalty, 1.7).x) < objective(tight) * 1.005


@pytest.mark.parametrize("method", ["smooth-tv", "tv", "tikhonov"])
def test_the_chosen_weight_follows_the_noise_and_beats_the_linear_inverse(scenes, method):
    weights = []
    for noise in (0.1, 4):
        camera = spc.Camera.hadamard(32, "zigzag", 512).simulated(noise=noise)
        y = camera.read(scenes[:8])
        solution = solvers.regularised(camera.operator, y, 32, method, noise=noise)
        linear = spc.score(scenes[:8], spc.reconstruct(y, camera, "linear")).psnr
        assert spc.score(scenes[:8], solution.x.reshape(8, 32, 32)).psnr > linear + 0.5
        weights.append(np.median(solution.weight))
    assert weights[1] > 2 * weights[0]


def test_the_weight_is_near_the_best_with_the_noise_level_and_fair_without(scenes):
    camera = spc.Camera.hadamard(32, "zigzag")
    y = camera.simulated(noise=3).read(scenes[:8])
    fixed = [spc.reconstruct(y, camera, "smooth-tv", weight=w) for w in np.geomspace(1, 1000, 10)]
    best = max(spc.score(scenes[:8], x).psnr for x in fixed)
    linear, blind = (spc.reconstruct(y, camera, method) for method in ("linear", "smooth-tv"))
    told = spc.reconstruct(y, camera, "smooth-tv", noise=3)
    assert spc.score(scenes[:8], told).psnr > best - 0.5
    assert spc.score(scenes[:8], blind).psnr > (best + spc.score(scenes[:8], linear).psnr) / 2


def test_smooth_total_variation_is_stationary(problem):
    A, matrix, y = problem
    x = solvers.regularised(A, y, SIZE, "smooth-tv", 1.7, tolerance=1e-9).x
    delta = 0.1 * solvers.linear_inverse(A, y).std()
    lengths = np.maximum(np.hypot(DOWN @ x, ACROSS @ x), delta)
    pull = 1.7 * (DOWN.T @ (DOWN @ x / lengths) + ACROSS.T @ (ACROSS @ x / lengths))
    assert np.linalg.norm(matrix.T @ (matrix @ x - y) + pull) < 0.01 * np.linalg.norm(pull)


def test_results_depend_on_neither_units_nor_neighbours(scenes):
    camera = spc.Camera.hadamard(32, count=256)
    y = camera.simulated(noise=1).read(scenes[:3]).astype(float)
    together = spc.reconstruct(y * [[1], [1e6], [0]], camera)
    np.testing.assert_allclose(together[0], spc.reconstruct(y[0], camera)[0], atol=1e-12)
    np.testing.assert_allclose(together[1], 1e6 * spc.reconstruct(y[1], camera)[0], atol=1e-3)
    assert not together[2].any()


def test_non_finite_values_raise():
    with pytest.raises(InputError, match=r"index \(3,\)"):
        solvers.regularised(GAUSSIAN, np.where(np.arange(14) == 3, np.nan, 1), SIZE)
    with pytest.raises(DivergenceError, match="conjugate gradients"):
        solvers.conjugate_gradients(lambda x: x * np.nan, np.ones(3))


def test_acquisitions_with_their_own_dropouts_equal_one_at_a_time(rng):
    camera = spc.Camera.hadamard(4, count=9)
    y, valid = rng.normal(size=(6, 9)), np.arange(9) != np.array([[3], [5], [3], [9], [5], [1]])
    for method in ("linear", "blend"):
        alone = [spc.reconstruct(y[i], camera, method, valid=valid[i])[0] for i in range(6)]
        np.testing.assert_allclose(
            spc.reconstruct(y, camera, method, valid=valid), alone, atol=1e-9
        )


def test_a_batch_of_several_pieces_equals_its_parts(rng):
    A, y = spc.Camera.hadamard(64, count=500).patterns, rng.normal(size=(40, 500))
    whole, last = (
        solvers.regularised(A, part, 64, "tv", 9, iterations=9).x for part in (y, y[-3:])
    )
    np.testing.assert_array_equal(whole[-3:], last)
