"""Everyday calls of autograd.numpy are recorded, with their gradients."""

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from exported import DIFFERENTIABLE, OTHERS
from hypothesis import given
from hypothesis import strategies as st

from kdcs_lite import nn
from kdcs_lite.programs import Replay
from kdcs_lite.programs.expansions import contraction
from kdcs_lite.programs.machine_code import PYTHON_CALL, addresses


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients_are_autograds(rng, name):
    def loss(params, x):
        return anp.sum(anp.sin(DIFFERENTIABLE[name](params["scale"] * x)))

    params, x = {"scale": rng.normal(size=(3, 5))}, rng.normal(size=(4, 3, 5))
    replay = Replay(lambda params, x: nn.value_and_grad(loss, params, x))
    value, gradients = replay.total(params, x, 2)
    assert replay.refusal is None
    (program,) = replay._programs.values()
    assert addresses([PYTHON_CALL])[PYTHON_CALL] not in program.words
    expected_value, expected = autograd.value_and_grad(loss)(params, x)
    assert value == pytest.approx(expected_value, rel=1e-10)
    np.testing.assert_allclose(gradients["scale"], expected["scale"], 1e-9, 1e-12)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_have_numpys_types(rng, dtype):
    def everything(_, x):
        return {name: function(x) for name, function in (DIFFERENTIABLE | OTHERS).items()}

    replay, x = Replay(everything), rng.normal(size=(4, 3, 5)).astype(dtype)
    found = replay.rows((), x, 2)
    assert replay.refusal is None
    for name, expected in everything((), x).items():
        np.testing.assert_allclose(found[name], expected, 1e-5, 1e-5, err_msg=name, strict=True)


@given(st.lists(st.lists(st.sampled_from("abcd"), unique=True), min_size=1, max_size=3), st.data())
def test_any_contraction_is_numpys(operands, data):
    rng, sizes = np.random.default_rng(0), {"a": 2, "b": 3, "c": 1, "d": 4}
    letters = data.draw(st.permutations(sorted(set().union(*operands))))
    kept = "".join(letters[: data.draw(st.integers(0, len(letters)))])
    arrays = [rng.normal(size=[sizes[c] for c in axes]) for axes in operands]
    subscripts = ",".join(map("".join, operands)) + "->" + kept
    np.testing.assert_allclose(
        contraction(subscripts, *arrays), np.einsum(subscripts, *arrays), atol=1e-12, strict=True
    )


def test_autograd_treats_plain_arrays_as_before():
    x = np.arange(3)
    assert anp.array(x, copy=False) is x
    assert anp.array([[1, 2]], float, ndmin=3).shape == (1, 1, 2)
    assert anp.array(["a", "bc"]).dtype == "U2"
