import functools
import subprocess
import sys
import threading
from collections import OrderedDict, namedtuple
from dataclasses import dataclass, field, make_dataclass
from enum import Enum
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from kdcs_lite import InputError, mimo, operators
from kdcs_lite.experiments import Job, save_arrays
from kdcs_lite.files import digest
from kdcs_lite.files.digests import added_field

Pair = namedtuple("Pair", "a b")
Colour = Enum("Colour", "RED GREEN")


@dataclass
class Hidden:
    value: int = field(repr=False, compare=False)


class Plain:
    def __init__(self, value):
        self.value = value

    def times(self, x):
        return self.value * x


def defined(source, name="f", **space):
    exec(source, space)
    return space[name]


def module_with(c):
    helpers = ModuleType("helpers")
    exec(f"def g(x): return {c} * x", vars(helpers))
    return helpers


def long_array(c):
    return c * (np.arange(5000) == 2500)


MAKERS = {
    "array": long_array,
    "object array": lambda c: np.array([c, None]),
    "masked array": lambda c: np.ma.masked_equal([1, 2], c),
    "dates": lambda c: np.array([c], "datetime64[D]"),
    "sparse": lambda c: sparse.csr_array(long_array(c)[None]),
    "dense operator": lambda c: operators.Dense(c * np.eye(4)),
    "scaled operator": lambda c: c * operators.Hadamard(4, [1]),
    "sparse operator": lambda c: operators.as_operator(c * sparse.eye(4)),
    "scipy operator": lambda c: LinearOperator((2, 2), lambda x: c * x, dtype=float),
    "dataclass": Hidden,
    "link": lambda c: mimo.Link(1, 1, "qpsk", "receive", measured=np.array([[[1.0]], [[c]]])),
    "object": Plain,
    "namespace": lambda c: SimpleNamespace(a=long_array(c)),
    "named tuple": lambda c: Pair(0, c),
    "ordered dict": lambda c: OrderedDict(a=c),
    "enum": Colour,
    "set": lambda c: {"a", "b", c},
    "path": lambda c: Path(str(c)),
    "generator of numbers": np.random.default_rng,
    "ufunc": lambda c: (np.sin, np.cos)[c - 1],
    "numpy function": lambda c: (np.mean, np.median)[c - 1],
    "method": lambda c: Plain(c).times,
    "partial": lambda c: functools.partial(np.multiply, c),
    "closure": lambda c: lambda x: c * x,
    "classical detector": lambda c: mimo.classical.ExpectationPropagation(c),
    "constant": lambda c: defined(f"def f(x): return [{c} * i for i in x]"),
    "operation": lambda c: defined(f"def f(x): return x {' +-'[c]} 1"),
    "default": lambda c: defined(f"def f(x, *, k={c}): return k * x"),
    "global": lambda c: defined("def f(x): return K * x", K=c),
    "callee": lambda c: defined(f"def g(): return {c}\ndef f(x): return g() * f(x)"),
    "callee in a module": lambda c: defined("def f(x): return h.g(x)", h=module_with(c)),
    "cached function": lambda c: functools.cache(lambda x: c * x),
    "class": lambda c: defined(f"class f:\n def __call__(self): return {c}")(),
}


@pytest.mark.parametrize("name", MAKERS)
def test_equal_values_agree_and_others_differ(name):
    make = MAKERS[name]
    assert digest(make(1)) == digest(make(1)) != digest(make(2))


def test_a_module_that_a_function_imports_is_read(monkeypatch):
    function, found = defined("def f(x):\n from helpers import g\n return g(x)"), set()
    for c in (1, 2):
        monkeypatch.setitem(sys.modules, "helpers", module_with(c))
        found.add(digest(function))
    assert len(found) == 2


def test_kinds_of_value_never_collide():
    zeros = np.zeros(4)
    values = (1, 1.0, "1", b"1", True, [1], [[1]], {1}, {1: 1}, None, ["a", "b"], ["ab"], [], {})
    arrays = (zeros, zeros.view(int), zeros.reshape(2, 2), zeros[:0], zeros[0])
    assert len(set(map(digest, values + arrays))) == len(values + arrays)


def test_form_that_changes_no_result_is_ignored(rng):
    A = rng.random((3, 4))
    assert digest(A) == digest(np.asfortranarray(A)) == digest(A.astype(">f8"))
    assert digest(sparse.csr_array(A)) == digest(sparse.coo_array(A))
    plain = defined("def f(x): return x + 1", __name__="one")
    moved = defined('\n\ndef f(x):\n "Add one."\n return x + 1  # here', __name__="two")
    assert digest(plain) == digest(moved)
    used = operators.Dense(A)
    assert used.norm
    assert digest(used) == digest(operators.Dense(A))


def test_another_process_agrees():
    code = "from kdcs_lite.files import *; print(digest({'a', 'b'}, lambda x: x in {'c', 'd'}))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == digest({"a", "b"}, defined("f = lambda x: x in {'c', 'd'}"))


@pytest.mark.parametrize("value", [threading.Lock(), (i for i in "ab"), Plain(threading.Lock())])
def test_what_cannot_be_read_is_refused(value):
    with pytest.raises(InputError, match=r"the job save_arrays: a \w+ cannot be compared"):
        Job(save_arrays, x=value)


def test_an_added_field_counts_only_once_it_is_used():
    def settings(*more):
        return make_dataclass("Settings", ["a", *more])

    old, new = settings(), settings(("b", tuple, added_field(())))
    old.__module__ = new.__module__ = "kdcs_lite.x"
    assert digest(old(1)) == digest(new(1)) != digest(new(1, (2,)))
