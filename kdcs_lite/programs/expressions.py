"""Elementwise arithmetic that is put off, so that a chain of operations becomes one loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative", "maximum", "minimum", "absolute"}
# NumPy's name → the C library's
FUNCTIONS = {name: name for name in ("sqrt", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos")}
FUNCTIONS |= {name: name for name in ("floor", "ceil", "rint", "erf")}
FUNCTIONS |= {"power": "pow", "arctan": "atan"}
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
LOGIC = {"logical_and", "logical_or", "logical_not"}
LOOP_TYPES = "?bBhHiIlLqQfd"  # NumPy's codes for booleans, whole numbers, float32 and float64


@dataclass(frozen=True, eq=False)
class Expression:
    """An operation above, "where" or "cast", on arrays and other expressions that broadcast.

    `reads` counts the arrays in it.
    """

    operation: str
    operands: tuple[Any, ...]
    dtype: np.dtype
    shape: tuple[int, ...]
    reads: int


def expression(operation: str, dtype: Any, *operands: Any) -> Expression:
    shapes = {operand.shape for operand in operands} - {()}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    reads = sum({id(operand): getattr(operand, "reads", 1) for operand in operands}.values())
    return Expression(operation, operands, np.dtype(dtype), shape, reads)


def cast(operand: Any, dtype: Any) -> Any:
    if not isinstance(operand, np.ndarray | Expression):
        return np.asarray(operand, dtype)
    return operand if operand.dtype == dtype else expression("cast", dtype, operand)


def elementwise(name: str, dtype: Any, *operands: Any) -> Any:
    """NumPy's function of this name, with a result of `dtype`. None if there is no rule for it."""

    def of(name: str, *operands: Any) -> Any:
        return elementwise(name, bool if name in COMPARISONS else dtype, *operands)

    if name in COMPARISONS:
        common = np.result_type(*(getattr(operand, "dtype", operand) for operand in operands))
        common = common if common.kind == "f" else np.dtype(np.float64)
        return expression(name, bool, *(cast(operand, common) for operand in operands))
    if name in _TESTS:
        return _TESTS[name](of, *operands)
    if name in LOGIC:
        return expression(name, bool, *(cast(operand, bool) for operand in operands))
    if np.dtype(dtype).kind == "b" and name in _ON_BOOLEANS:
        return of(_ON_BOOLEANS[name], *operands)
    if np.dtype(dtype).kind != "f":
        return None
    if name == "where":
        condition, *choices = operands
        return expression(name, dtype, cast(condition, bool), *(cast(c, dtype) for c in choices))
    if name == "power" and isinstance(operands[1], int | float) and operands[1] in _POWERS:
        return _POWERS[operands[1]](of, cast(operands[0], dtype))
    if name in _COMPOSED:
        return _COMPOSED[name](of, *(cast(operand, dtype) for operand in operands))
    if name in ARITHMETIC or name in FUNCTIONS:
        return expression(name, dtype, *(cast(operand, dtype) for operand in operands))
    return None


def _logaddexp(of: Any, a: Any, b: Any) -> Any:
    """max(a, b) + log(1 + e^−|a − b|). Equal infinities have no difference."""
    gap = of("where", of("equal", a, b), 0, of("absolute", of("subtract", a, b)))
    return of("add", of("maximum", a, b), of("log1p", of("exp", of("negative", gap))))


_ON_BOOLEANS = {
    "multiply": "logical_and",
    "bitwise_and": "logical_and",
    "add": "logical_or",
    "bitwise_or": "logical_or",
    "invert": "logical_not",
}
_TESTS: dict[str, Callable[..., Any]] = {
    "isnan": lambda of, x: of("not_equal", x, x),
    "isfinite": lambda of, x: of("logical_and", of("less", x, np.inf), of("greater", x, -np.inf)),
}
_POWERS: dict[float, Callable[..., Any]] = {
    4: lambda of, x: of("square", of("square", x)),
    3: lambda of, x: of("multiply", of("square", x), x),
    2: lambda of, x: of("multiply", x, x),
    1: lambda of, x: x,
    0.5: lambda of, x: of("sqrt", x),
    -0.5: lambda of, x: of("divide", 1, of("sqrt", x)),
    -1: lambda of, x: of("divide", 1, x),
}
_COMPOSED: dict[str, Callable[..., Any]] = {
    "square": _POWERS[2],
    "reciprocal": _POWERS[-1],
    "conjugate": _POWERS[1],
    "positive": _POWERS[1],
    "fabs": lambda of, x: of("absolute", x),
    "sign": lambda of, x: of("where", of("greater", x, 0), 1, of("where", of("less", x, 0), -1, x)),
    "logaddexp": _logaddexp,
    "expit": lambda of, x: of("divide", 1, of("add", 1, of("exp", of("negative", x)))),
    "cosh": lambda of, x: of("divide", of("add", of("exp", x), of("exp", of("negative", x))), 2),
    "sinh": lambda of, x: of(
        "divide", of("subtract", of("expm1", x), of("expm1", of("negative", x))), 2
    ),
    "tan": lambda of, x: of("divide", of("sin", x), of("cos", x)),
    "exp2": lambda of, x: of("power", 2, x),
    "log2": lambda of, x: of("divide", of("log", x), math.log(2)),
    "log10": lambda of, x: of("divide", of("log", x), math.log(10)),
}


@dataclass(frozen=True)
class Loop:
    """A nest of loops that sets array 0 to the last of `steps`, at every index.

    steps: each is (operation, dtype, the numbers of the steps that it uses), or
        ("read", dtype, (the number of an array,)).
    axes: (count, each array's stride in bytes) for each loop.
    reduction: "add", "maximum" or "minimum", along the axes where array 0 has no stride.
    """

    steps: tuple[tuple[str, np.dtype, tuple[int, ...]], ...]
    axes: tuple[tuple[int, tuple[int, ...]], ...]
    reduction: str | None


def loop_for(out: np.ndarray, value: Any, reduction: str | None) -> tuple[Loop, list[np.ndarray]]:
    """The loop that writes `value` into `out`, with as few axes as will do, and its arrays."""
    arrays, steps, numbers = [out], [], {}

    def visit(node: Any) -> int:
        if id(node) not in numbers:
            if isinstance(node, Expression):
                steps.append((node.operation, node.dtype, tuple(map(visit, node.operands))))
            else:
                steps.append(("read", node.dtype, (len(arrays),)))
                arrays.append(node)
            numbers[id(node)] = len(steps) - 1
        return numbers[id(node)]

    visit(value := cast(value, out.dtype))
    shape = out.shape if reduction is None else np.broadcast_shapes(out.shape, value.shape)
    axes: list[tuple[int, tuple[int, ...]]] = []
    for axis in range(-len(shape), 0):
        count = shape[axis]
        strides = tuple(
            a.strides[axis] if -axis <= a.ndim and a.shape[axis] > 1 else 0 for a in arrays
        )
        if axes and axes[-1][1] == tuple(count * stride for stride in strides):
            axes[-1] = axes[-1][0] * count, strides
        elif count > 1:
            axes.append((count, strides))
    return Loop(tuple(steps), tuple(axes), reduction), arrays
