"""Kernels work through raw pointers, so their memory must stay theirs until they end."""

import ast
from pathlib import Path

import numpy as np
import pytest

from kdcs_lite import kernels, mimo


def names_given_to(called, node):
    calls = (c for c in ast.walk(node) if getattr(getattr(c, "func", None), "id", "") == called)
    given = (getattr(call.args[0], "value", call.args[0]) for call in calls)  # a, of a[i]
    return {n.id for part in given for n in ast.walk(part) if isinstance(n, ast.Name)}


def _is_entry(node):
    return isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)


@pytest.mark.parametrize("path", sorted(Path(kernels.__file__).parent.glob("*.py")))
def test_an_array_outlives_every_pointer_into_it(path):
    for function in ast.parse(path.read_text("utf-8")).body:
        if isinstance(function, ast.FunctionDef):
            arguments = {argument.arg for argument in function.args.args}
            last = function.body[-1]  # It releases an array, or returns one of its entries.
            released = names_given_to("release", last)
            if isinstance(last, ast.Return):
                released |= {n.value.id for n in ast.walk(last) if _is_entry(n)}
            assert names_given_to("address", function) <= arguments | released, function.name


@pytest.mark.parametrize("detector", ["zf", "lmmse", "ep"])
def test_systems_with_megabytes_of_work_space(rng, detector):
    H, x = rng.normal(size=(9, 400, 200)), rng.choice([-1, 1], (9, 200))
    found = mimo.detect(H, (H @ x[..., None])[..., 0], "bpsk", 0.01, detector=detector)
    np.testing.assert_allclose(found.symbols, x)
