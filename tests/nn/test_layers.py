"""Each kernel against a few lines of plain NumPy, differentiated by autograd itself."""

import itertools

import autograd.numpy as anp
import numpy as np
import pytest
from autograd import grad
from autograd.test_util import check_grads
from hypothesis import example, given
from hypothesis import strategies as st

from kdcs_lite import InputError, nn, set_threads


def plain_stack(x, weights, biases):
    height, width = x.shape[1:3]
    for l, (w, b) in enumerate(zip(weights, biases, strict=True)):
        h = anp.pad(anp.maximum(x, 0) if l else x, ((0, 0), (1, 1), (1, 1), (0, 0)), "constant")
        taps = itertools.product(range(3), repeat=2)
        x = b + sum(anp.dot(h[:, i : i + height, j : j + width], w[i, j]) for i, j in taps)
    return x


def random_stack(rng, shape, channels, dtype):
    pairs = itertools.pairwise(channels)
    weights = [nn.he_normal((3, 3, a, b), rng).astype(dtype) for a, b in pairs]
    biases = [rng.normal(size=c).astype(dtype) for c in channels[1:]]
    return rng.normal(size=(*shape, channels[0])).astype(dtype), weights, biases


def value_and_gradients(function, args, g):
    dx, dw, db = grad(lambda args: anp.sum(function(*args) * g))(args)
    return [function(*args), dx, *dw, *db]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-4), ("f8", 1e-12)])
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 19), st.integers(1, 19)),
    channels=st.lists(st.sampled_from([1, 2, 3, 4, 7, 16, 17, 40]), min_size=2, max_size=4),
)
@example(shape=(35, 8, 8), channels=[1, 32, 32, 1])
@example(shape=(1, 1, 1), channels=[1, 1])
@example(shape=(2, 5, 70), channels=[2, 1, 2])
def test_convolution_and_its_gradients(dtype, tolerance, shape, channels):
    rng = np.random.default_rng(0)
    args = random_stack(rng, shape, channels, dtype)
    g = rng.normal(size=(*shape, channels[-1])).astype(dtype)
    ours, plain = (value_and_gradients(f, args, g) for f in (nn.conv_stack, plain_stack))
    for got, expected in zip(ours, plain, strict=True):
        assert got.dtype == dtype
        np.testing.assert_allclose(got, expected, atol=tolerance * max(abs(expected).max(), 1))


def test_convolution_by_finite_differences(rng):
    args = random_stack(rng, (2, 6, 5), [1, 5, 3], "f8")
    check_grads(lambda args: nn.conv_stack(*args), modes=["rev"], order=1)(args)


def test_results_depend_on_neither_threads_nor_batch(rng):
    args = random_stack(rng, (21, 12, 12), [1, 16, 16, 1], "f4")
    g, results = rng.normal(size=(21, 12, 12, 1)).astype("f4"), []
    for count in (1, 3):
        set_threads(count)
        results.append(value_and_gradients(nn.conv_stack, args, g))
    set_threads(None)
    assert all(np.array_equal(a, b) for a, b in zip(*results, strict=True))
    assert np.array_equal(nn.conv_stack(args[0][7:8], *args[1:]), results[0][0][7:8])


def test_a_nan_is_not_hidden_by_relu_and_stays_in_its_image(rng):
    x, weights, biases = random_stack(rng, (2, 8, 8), [1, 8, 8, 1], "f4")
    x[0, 3, 3] = np.nan
    y = nn.conv_stack(x, weights, biases)
    assert np.isnan(y[0]).any()
    assert np.isfinite(y[1]).all()


def test_an_empty_batch(rng):
    args = random_stack(rng, (0, 4, 4), [1, 4, 1], "f4")
    y, *gradients = value_and_gradients(nn.conv_stack, args, 1.0)
    assert y.shape == (0, 4, 4, 1)
    assert not any(g.any() for g in gradients)


def test_shapes_that_do_not_fit_are_refused(rng):
    x, weights, biases = random_stack(rng, (1, 4, 4), [2, 4, 1], "f4")
    for args in ((x[0], weights, biases), (x, weights[::-1], biases), (x, weights, biases[::-1])):
        with pytest.raises(InputError):
            nn.conv_stack(*args)
    with pytest.raises(InputError):
        nn.dense(x, np.ones((3, 4)), np.ones(4))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@given(st.integers(0, 110), st.integers(1, 300), st.integers(1, 70), st.booleans())
def test_dense_layer_and_its_gradients(dtype, rows, inputs, outputs, relu):
    rng = np.random.default_rng(0)
    shapes = ((rows, inputs), (inputs, outputs), (outputs,), (rows, outputs))
    x, w, b, g = (rng.normal(size=shape).astype(dtype) for shape in shapes)
    y = np.maximum(x @ w + b, 0 if relu else -np.inf)
    g_in = g * (y > 0) if relu else g
    gradients = grad(lambda args: anp.sum(nn.dense(*args, relu=relu) * g))((x, w, b))
    ours = (nn.dense(x, w, b, relu=relu), *gradients)
    for got, expected in zip(ours, (y, g_in @ w.T, x.T @ g_in, g_in.sum(0)), strict=True):
        assert got.dtype == dtype
        np.testing.assert_allclose(got, expected, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("weights", [np.asarray, nn.frozen])
def test_dense_layer_passes_gradients_to_the_parts_of_its_input(rng, weights):
    a, b, c, w, g = (rng.normal(size=s) for s in ((5, 2), (5, 3), (5, 4), (9, 7), (5, 7)))

    def layer(parts):
        return anp.sum(nn.dense(anp.concatenate((a, *parts), 1), weights(w), np.zeros(7)) * g)

    assert layer((b, c)) == pytest.approx(np.sum(np.hstack([a, b, c]) @ w * g))
    np.testing.assert_allclose(np.hstack(grad(layer)((b, c))), (g @ w.T)[:, 2:])


@given(
    st.integers(1, 800),
    st.integers(1, 600),
    st.integers(1, 70),
    st.text("CF", min_size=2, max_size=2),
)
@example(385, 257, 33, "FF")
@example(8, 513, 64, "CC")
def test_dense_layer_across_its_blocks_in_either_order(rows, inputs, outputs, orders):
    rng = np.random.default_rng(0)
    x, w = (
        np.asarray(rng.integers(-9, 9, shape), "f4", order)
        for shape, order in zip(((rows, inputs), (inputs, outputs)), orders, strict=True)
    )
    assert np.array_equal(nn.dense(x, w, w[0]), x @ w + w[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: nn.dense(x, np.ones((8, 1)), np.ones(1)),
        lambda x: nn.dense(x, nn.frozen(np.ones(4)), np.ones(1)),
        lambda x: nn.dense(x, nn.frozen(np.ones((4, 1, 1))), np.ones(1)),
    ],
)
def test_arrays_that_do_not_fit_reach_no_kernel(call):
    with pytest.raises(InputError):
        call(np.ones((3, 4)))


def test_frozen_weights_may_have_trained_biases(rng):
    x, w1, w2, b = (rng.normal(size=shape) for shape in ((5, 3), (3, 4), (4, 4), (4,)))
    ours = grad(lambda b: anp.sum(nn.dense_stack(x, [nn.frozen(w1), nn.frozen(w2)], [b, b]) ** 2))
    plain = grad(lambda b: anp.sum((anp.maximum(x @ w1 + b, 0) @ w2 + b) ** 2))
    np.testing.assert_allclose(ours(b), plain(b))


def test_named_gradients_add_up_over_uses():
    params = {"a": np.array([1.0, 2.0]), "b": np.array(3.0), "unused": np.ones(2)}
    value, g = nn.value_and_grad(lambda p: anp.sum(p["a"] ** 2 * p["b"] + p["a"]), params)
    assert (value, g["a"].tolist(), g["b"], g["unused"].tolist()) == (18, [7, 13], 5, [0, 0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_dense_row_is_the_same_bit_for_bit_in_any_batch(rng, dtype):
    x, w, b = (rng.standard_normal(shape, dtype) for shape in ((70, 300), (300, 37), (37,)))
    whole = nn.dense(x, w, b, relu=True)
    for count in (1, 8, 9):
        for weights in (w, np.asfortranarray(w), nn.frozen(w)):
            assert np.array_equal(nn.dense(x[:count], weights, b, relu=True), whole[:count])


@given(
    st.integers(65, 230),
    st.sampled_from([[1, 16, 16, 1], [2, 5, 2], [3, 16, 16, 16, 16, 3], [1, 16]]),
    st.integers(2, 7),
)
def test_threads_that_share_one_image_change_no_bit(rows, channels, threads):
    args = random_stack(np.random.default_rng(0), (1, rows, 131), channels, "f4")
    results = []
    for count in (1, threads):
        set_threads(count)
        results.append(value_and_gradients(nn.conv_stack, args, 1.0))
    set_threads(None)
    assert all(np.array_equal(a, b) for a, b in zip(*results, strict=True))


def test_a_dense_layer_takes_arrays_side_by_side(rng):
    a, b, w = rng.random((3, 2)), rng.random((3, 4)), rng.random((6, 5))
    np.testing.assert_allclose(nn.dense((a, b), w, np.zeros(5)), a @ w[:2] + b @ w[2:])
