"""Operators as a JSON description and named arrays, for the library's files."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Adjoint, Operator, Scaled
from .blur import Blur, Borders
from .composite import Diagonal, Product, Selection, ShrinkMean
from .hadamard import Hadamard
from .matrices import Dense

# The name in the file, the class, and the arguments that build an instance again.
_KINDS: dict[str, tuple[type[Operator], Callable[[Any], tuple]]] = {
    "adjoint": (Adjoint, lambda A: (A.operator,)),
    "blur": (Blur, lambda A: (A.size, A.kernel, A.boundary)),
    "borders": (Borders, lambda A: (A.size, A.mixing)),
    "dense": (Dense, lambda A: (A.entries,)),
    "diagonal": (Diagonal, lambda A: (A.d,)),
    "hadamard": (Hadamard, lambda A: (A.shape[1], A.rows)),
    "product": (Product, lambda A: A.factors),
    "scaled": (Scaled, lambda A: (A.operator, A.factor)),
    "selection": (Selection, lambda A: (A.shape[1], A.kept)),
    "shrink-mean": (ShrinkMean, lambda A: (A.shape[0], A.c)),
}


def describe(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON for an operator, whose arrays are added to `arrays` once each.

    An operator that is the user's own code is stored as its dense matrix.
    """
    if isinstance(value, np.ndarray):
        twins = (
            k for k, a in arrays.items() if a.dtype == value.dtype and np.array_equal(a, value)
        )
        name = next(twins, f"operators/{len(arrays)}")
        arrays[name] = value
        return {"array": name}
    if not isinstance(value, Operator):
        return value
    for kind, (cls, arguments) in _KINDS.items():
        if type(value) is cls:
            return {"operator": kind, "arguments": [describe(a, arrays) for a in arguments(value)]}
    return describe(Dense(value.matrix()), arrays)


def rebuild(description: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `describe`."""
    if not isinstance(description, dict):
        return description
    if "array" in description:
        return arrays[description["array"]]
    cls, _ = _KINDS[description["operator"]]
    return cls(*(rebuild(argument, arrays) for argument in description["arguments"]))
