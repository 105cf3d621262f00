"""The replay is held to plain NumPy and plain autograd."""

import threading

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kdcs_lite
from kdcs_lite import nn, operators
from kdcs_lite.kernels import crews
from kdcs_lite.programs import Replay
from kdcs_lite.programs.machine_code import PYTHON_CALL, addresses
from kdcs_lite.recording import as_one_call, look_up


@pytest.fixture
def threads(monkeypatch):
    monkeypatch.setattr(crews, "_cores", lambda: 64)
    yield kdcs_lite.set_threads
    kdcs_lite.set_threads(None)


def calls_python(replay):
    address = addresses([PYTHON_CALL])[PYTHON_CALL]
    return any(address in program.words for program in replay._programs.values())


def replayed(function, *batch, piece=4, python=False):
    replay = Replay(lambda _, arrays: function(*arrays))
    result = replay.rows((), batch, piece)
    assert replay.refusal is None
    assert calls_python(replay) == python
    return result


W = np.random.default_rng(0).normal(size=(19, 35))
BY_LOOPS = {
    "arithmetic": lambda a, b: (a + b) * (a - 2) / (3 + b * b) - -a,
    "limits": lambda a, b: np.maximum(a, b) + np.minimum(a, 0.3) + np.clip(b, -1, 0.5) + abs(a),
    "powers": lambda a, b: a**2 + abs(a) ** -0.5 + abs(b) ** 1.7 + np.sqrt(a * a) + np.square(b),
    "functions": lambda a, b: np.exp(a) + np.log(abs(b)) + np.tanh(a) + np.logaddexp(a, 30 * b),
    "choices": lambda a, b: np.where((a > b) | ~(a < 0), a, 1) + np.sign(a) + (a != b) * (b >= 0),
    "booleans": lambda a, b: (a > 0) & (b <= 0),
    "casts": lambda a, b: (9 * a).astype(np.int8) + b.astype(np.float64),
    "sums": lambda a, b: a.sum(axis=1, keepdims=True) + (a * b).mean(axis=(1, 2))[:, None, None],
    "extremes": lambda a, b: np.max(a, axis=2) - np.min(b, -1) + np.vecdot(a, b),
    "views": lambda a, b: a[:, ::-1, 2:9:3].swapaxes(1, 2).reshape(len(a), -1) + b[:, 0, None, 1],
    "joins": lambda a, b: np.concatenate([a + 1, np.stack([b[:, 0], a[:, 1]], 1), 0 * b], axis=1),
    "products": lambda a, b: a @ W.astype(a.dtype) + (a @ b.mT @ a) @ W + (a @ W[:, 0])[..., None],
    "in place": lambda a, b: np.multiply(c := a + b, c, out=c),
    "columns": lambda a, b: (c := a[:, 0] @ (b[0, :1] * 0 + W.T).T)[:, 3:9] + c[:, -8:-2],
    "decisions": lambda a, b: look_up(W[:3, :2], a.argmax(axis=1)) + b[:, :1, :1],
    "constant": lambda a, b: np.zeros_like(a) + np.arange(19),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BY_LOOPS)
def test_operations_give_what_numpy_gives(rng, name, dtype):
    a, b = rng.normal(size=(2, 7, 3, 19)).astype(dtype)
    found, expected = replayed(BY_LOOPS[name], a, b), BY_LOOPS[name](a, b)
    assert found.dtype == expected.dtype
    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(found, expected, tolerance, tolerance * abs(expected).max())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp_is_exact_to_rounding_from_underflow_to_overflow(dtype):
    info = np.finfo(dtype)
    x = np.linspace(1.3 * np.log(info.tiny), 1.1 * np.log(info.max), 20001)
    x = np.r_[x, np.nan, np.inf, -np.inf, 0].astype(dtype)[None]
    with np.errstate(over="ignore"):
        expected = np.exp(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(replayed(np.exp, x), expected, 2 * info.eps, info.smallest_subnormal)


def test_nan_spreads_as_in_numpy():
    a, b = np.array([[np.nan, 1, np.inf, -np.inf]]), np.array([[1, np.nan, np.inf, -np.inf]])
    for function in (np.maximum, np.minimum, np.logaddexp, np.not_equal, lambda a, _: a.max(1)):
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(replayed(function, a, b), function(a, b))


@given(st.lists(st.integers(1, 37), min_size=1, max_size=3), st.data())
def test_any_shape_and_layout_reduces_along_any_axes(shape, data):
    x = np.random.default_rng(0).normal(size=(2, *shape))
    order = (0, *data.draw(st.permutations(range(1, x.ndim))))
    axes = tuple(data.draw(st.sets(st.integers(1, x.ndim - 1))))

    def function(x):
        return (2 * x.transpose(order)).sum(axes)

    np.testing.assert_allclose(replayed(function, x), function(x), atol=1e-10)


def test_a_long_sum_keeps_its_precision():
    x = np.full((1, 1 << 22), 0.1, np.float32)
    assert replayed(lambda x: x.mean(axis=1), x)[0] == pytest.approx(0.1, rel=1e-6)


BLUR = operators.Blur((4, 5), np.arange(9.0).reshape(3, 3))
BY_PYTHON = {
    "sorting": lambda x: np.sort(x, axis=1) + 1,
    "indices": lambda x: x[:, [3, 1, 1]] * np.argmax(x, axis=1)[:, None],
    "complex": lambda x: (np.fft.fft(x) * 1j).real + np.exp(1j * x).T.copy().T.imag,
    "several results": lambda x: np.linalg.eigh(x[:, :, None] * x[:, None])[0][:, -1],
    "operator": lambda x: BLUR.adjoint(BLUR.forward(2 * x)),
}


@pytest.mark.parametrize("name", BY_PYTHON)
def test_other_operations_are_left_to_python(rng, name):
    x = rng.normal(size=(9, 20))
    np.testing.assert_allclose(replayed(BY_PYTHON[name], x, python=True), BY_PYTHON[name](x))


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_python_reaches_the_caller(error):
    @as_one_call
    def fussy(x):
        if x.any():
            raise error
        return x + 1

    replay = Replay(lambda _, x: fussy(x))
    assert replay.rows((), np.zeros((8, 1)), 2).all()
    with pytest.raises(error):
        replay.rows((), np.eye(8)[:, -1:], 2)
    assert replay.rows((), np.zeros((8, 1)), 2).all()


def _changes_a_view(x):
    y = x + 1
    part = y[:, :1]
    part += 1
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * (1 if x[0, 0] > 0 else 2),
        lambda x: x * float(x[0, 0]),
        lambda x: np.array([row for row in x]),  # noqa: C416
        lambda x: x + x[x > 0].sum(),
        lambda x: x + np.unique(x > 0).sum() * np.nonzero(x > 0)[0].sum(),
        lambda x: x * x.tolist()[0][0],
        _changes_a_view,
    ],
)
def test_a_function_that_needs_values_still_runs(function):
    replay, x = Replay(lambda _, x: function(x)), np.array([[1.0, 1.0], [-3.0, 4.0], [5.0, -6.0]])
    expected = np.concatenate([function(row[None]) for row in x])
    np.testing.assert_array_equal(replay.rows((), x, 1), expected)
    assert replay.refusal


@pytest.mark.parametrize("count", [0, 1, 2, 3, 5, 9, 70, 300])
def test_every_sample_gets_its_own_result(count):
    x = np.arange(3.0 * count).reshape(3, count).T  # not in C order
    replay = Replay(lambda w, x: {"sum": x @ w, "same": x})
    result = replay.rows(np.ones(3), x, 4)
    np.testing.assert_array_equal(result["sum"], x.sum(axis=1))
    np.testing.assert_array_equal(result["same"], x)


def _network(rng, dtype):
    """Every kernel, and the rules that plain maths needs."""
    A = operators.Product(
        operators.Dense(rng.normal(size=(9, 20)) / 99), operators.Hadamard(1024, np.arange(20))
    )
    shapes = {
        "w1": (3, 3, 1, 16),
        "b1": (16,),
        "w2": (3, 3, 16, 16),
        "b2": (16,),
        "w3": (3, 3, 16, 1),
    }
    shapes |= {"b3": (1,), "W": (18, 12), "c": (12,), "t": ()}
    params = {name: (0.2 * rng.normal(size=shape)).astype(dtype) for name, shape in shapes.items()}

    def loss(p, batch):
        x, H, y = batch
        z = nn.conv_stack(x, [p["w1"], p["w2"], p["w3"]], [p["b1"], p["b2"], p["b3"]])
        r = A.forward(anp.clip(x + z, 0, 1).reshape(len(x), -1))
        h = nn.relu(anp.concatenate([r, r * r], axis=1) @ p["W"] + p["c"])
        system = nn.NormalEquations(H, y)
        mean, variance = system.solve(1 + h[:, :4] ** 2, system.times(h[:, 4:8] / anp.abs(p["t"])))
        gap = anp.where(mean > 0, mean, anp.maximum(variance, 0.1)) - h[:, 8:]
        return anp.sum(anp.log(1 + anp.mean(gap**2, axis=1)))

    batch = [rng.random(shape).astype(dtype) for shape in ((7, 32, 32, 1), (7, 5, 4), (7, 5))]
    return loss, params, batch


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-3), (np.float64, 1e-10)])
def test_the_replayed_gradient_is_autograds(rng, dtype, tolerance):
    loss, params, batch = _network(rng, dtype)
    replay = Replay(lambda p, part: nn.value_and_grad(loss, p, part))
    replay.total({name: 2 * p for name, p in params.items()}, [a[::-1] for a in batch], 3)
    value, gradients = replay.total(params, batch, 3)
    expected_value, expected = autograd.value_and_grad(loss)(params, batch)
    assert replay.refusal is None
    assert not calls_python(replay)
    assert value == pytest.approx(expected_value, rel=tolerance)
    for name, g in gradients.items():
        assert g.dtype == dtype
        assert np.linalg.norm(g - expected[name]) <= tolerance * np.linalg.norm(expected[name]) > 0


@pytest.mark.parametrize("piece", [1, 3, 7])
def test_results_do_not_depend_on_the_thread_count(rng, threads, piece):
    loss, params, batch = _network(rng, np.float32)
    replay, results = Replay(lambda p, part: nn.value_and_grad(loss, p, part)[1]), []
    for count in (1, 2, 5, 16):
        threads(count)
        results += [replay.total(params, batch, piece) for _ in range(3)]
    assert all(np.array_equal(r[name], results[0][name]) for r in results for name in params)


def test_several_threads_may_call_one_replay(rng, threads):
    threads(3)
    replay, xs, found = Replay(lambda _, x: np.tanh(x @ W)), rng.normal(size=(4, 50, 9, 19)), {}

    def work(k):
        found[k] = [replay.rows((), x, 2) for x in xs[k]]

    workers = [threading.Thread(target=work, args=(k,)) for k in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    np.testing.assert_allclose([found[k] for k in range(4)], np.tanh(xs @ W), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_logarithm_is_numpys_over_the_whole_range(dtype, rng):
    limits = np.finfo(dtype)
    special = [0, -0.0, -1, 1, np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal]
    wide = 2.0 ** rng.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, 4000)
    x = np.concatenate([special, wide, 1 + 1e-4 * rng.normal(size=99), 2 * rng.random(999)])
    logarithm, x = Replay(lambda _, x: np.log(x)), x.astype(dtype)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(logarithm.rows((), x, None), np.log(x), rtol=4 * limits.eps)
    assert logarithm.refusal is None
