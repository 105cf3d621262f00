import json
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from kdcs_lite import InputError, files, operators, spc
from kdcs_lite.files.codec import decode, encode, register

LEAVES = st.none() | st.booleans() | st.integers() | st.text() | st.floats(allow_nan=False)
VALUES = st.recursive(
    LEAVES | st.complex_numbers(allow_nan=False),
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["$", "a", "a/b", 1, (2, 3)]), inner)
    ),
)


def through_json(value):
    tree, arrays = encode(value)
    return decode(json.loads(json.dumps(tree)), arrays)


@given(VALUES)
def test_plain_values_come_back_equal(value):
    assert through_json(value) == value


def test_arrays_with_one_place_keep_apart():
    found = through_json({"a/b": np.zeros(1), "a": {"b": np.ones(1)}})
    assert (found["a/b"], found["a"]["b"]) == (0, 1)


def test_every_operator_comes_back(rng):
    H = operators.Hadamard(16, [3, 0, 5])
    for A in (
        2j * H.H,
        operators.Product(operators.ShrinkMean(3, 0.2), H, operators.Diagonal(rng.random(16))),
        operators.Selection(5, [4, 1]),
        operators.Blur((4, 4), rng.random((3, 3)), "wrap"),
        operators.Borders((4, 4), rng.random((2, 2, 2))),
        operators.as_operator(sparse.random(3, 5, 0.5, random_state=0)),
    ):
        np.testing.assert_allclose(through_json(A).matrix(), A.matrix())


def test_what_was_one_object_is_stored_once_and_is_one_again(rng):
    camera = spc.Camera.of(2, rng.random((3, 4)))
    assert len(encode(camera)[1]) == 1
    loaded = through_json(camera)
    assert loaded.operator is loaded.patterns


def test_code_is_refused_by_its_place():
    with pytest.raises(InputError, match="network/shrink is a function"):
        encode({"network": {"shrink": lambda x: x}})


def test_a_file_cannot_have_a_module_imported(tmp_path):
    files.save_archive(tmp_path / "a.npz", "model", {"network": {"$": "this.s"}}, {})
    with (
        pytest.raises(InputError, match=r"a\.npz: it holds a 'this\.s', which this program has"),
        files.open_archive(tmp_path / "a.npz", "model") as archive,
    ):
        archive["network"]
    assert "this" not in sys.modules


def test_the_librarys_names_cannot_be_taken():
    with pytest.raises(InputError, match="taken"):
        register("dense")(dataclass(type("Mine", (), {})))
