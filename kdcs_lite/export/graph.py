"""From a recording of one sample to the nodes of an ONNX graph for any number of them.

Each recorded array becomes a tensor with the batch as one more axis in front. Constants have no
such axis, and broadcast.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from onnx import helper, numpy_helper

from ..kernels import convolution
from ..programs.expressions import Expression, cast, elementwise
from ..programs.lowering import REDUCTIONS, VIEWS
from ..recording import Call, Recording, leaves, mapped
from .expansions import correlate, gather, scatter
from .functions import untranslatable
from .rounding import exact_bits, integers, stored_transposed

# NumPy's name → ONNX's, where that is not the same word with a capital
OPERATIONS = {
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "absolute": "Abs",
    "power": "Pow",
    "rint": "Round",
    "arctan": "Atan",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_not": "Not",
}
SINGLE_ONLY = ("Atan", "Cos", "Erf")  # ONNX Runtime has these in no other precision.
TRANSPOSES = ("transpose", "matrix_transpose", "swapaxes", "moveaxis", "rollaxis")


@dataclass(frozen=True, eq=False)
class Tensor(Expression):
    """What a node gives. Its `shape` leaves out the batch."""

    name: str = ""


def _tensor(name: str, shape: Sequence[int], dtype: Any) -> Tensor:
    return Tensor("tensor", (), np.dtype(dtype), tuple(shape), 1, name)


def _varies(value: Any) -> bool:
    return isinstance(value, Expression)


class Graph:
    """`nodes` and `constants` of ONNX. Equal ones are stored once."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix  # of every name inside
        self.nodes: dict[str, Any] = {}
        self.constants: dict[bytes, Any] = {}
        self.inputs: list[str] = []

    def node(self, kind: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Add a node, and return its output's name. An input is a name, a Tensor or a constant."""
        names = (x.name if isinstance(x, Tensor) else x for x in inputs)
        given = [x if isinstance(x, str) else self.constant(x) for x in names]
        if (key := repr((kind, given, name, attributes))) not in self.nodes:
            name = name or f"{self.prefix}{len(self.nodes)}"
            self.nodes[key] = helper.make_node(kind, given, [name], **attributes)
        return self.nodes[key].output[0]

    def constant(self, values: Any) -> str:
        """Lists and tuples are shapes or axes."""
        array = np.array(values, np.int64 if isinstance(values, list | tuple) else None, order="C")
        key = hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).digest()
        if key not in self.constants:
            name = f"{self.prefix}constant_{len(self.constants)}"
            self.constants[key] = numpy_helper.from_array(array, name)
        return self.constants[key].name

    def weights(self, array: np.ndarray, order: Sequence[int]) -> str:
        """Transposed to this order, and stored as integers and scales if that loses nothing."""
        if (bits := exact_bits(array)) is None:
            stored = self.constant(array)
        else:
            q, scales = integers(array, bits)
            stored = self.node("Mul", self.cast(q, array.dtype), scales.astype(array.dtype))
        return (
            stored if list(order) == sorted(order) else self.node("Transpose", stored, perm=order)
        )

    def cast(self, x: Any, dtype: Any, name: str = "") -> str:
        return self.node("Cast", x, name=name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def input(self, name: str, call: Call) -> Tensor:
        self.inputs.append(name)
        return self.tensor(cast(self.reshaped(name, call.shape, np.float32), call.dtype))

    def reshaped(self, x: Any, shape: Sequence[int], dtype: Any = None) -> Tensor:
        if _varies(x) and x.shape == tuple(shape):
            return x
        return _tensor(self.node("Reshape", x, [-1, *shape]), shape, dtype or x.dtype)

    def expanded(self, x: Any, shape: Sequence[int]) -> Tensor:
        """A tensor or a constant, broadcast to this shape for each sample."""
        if _varies(x) and x.shape == tuple(shape):
            return self.tensor(x)
        batch = self.node("Shape", self.inputs[0], end=1)
        whole = self.node("Concat", batch, list(shape), axis=0)
        return _tensor(self.node("Expand", self.aligned(x, len(shape)), whole), shape, x.dtype)

    def aligned(self, x: Any, ndim: int) -> Any:
        """With axes in front, so that it broadcasts as NumPy's arrays do."""
        if _varies(x := self.tensor(x)):
            return self.reshaped(x, (1,) * (ndim - len(x.shape)) + x.shape)
        return np.asarray(x.flat[0]) if (x == x.flat[0]).all() else x

    def tensor(self, value: Any) -> Any:
        """An expression as a tensor, or as a constant if it has no tensor in it."""
        if type(value) is not Expression:
            return value
        operation, dtype = value.operation, value.dtype
        x = [self.aligned(operand, len(value.shape)) for operand in value.operands]
        if not any(map(_varies, x)):
            found = x[0] if operation == "cast" else getattr(np, operation)(*x)
            return np.broadcast_to(np.asarray(found, dtype), value.shape)
        kind = OPERATIONS.get(operation, operation.capitalize())
        if operation == "cast":
            name = self.cast(x[0], dtype)
        elif operation == "not_equal":
            name = self.node("Not", self.node("Equal", *x))
        elif operation == "log1p":  # Double precision keeps the digits of a small x.
            name = self.cast(self.node("Log", self.node("Add", self.cast(x[0], float), 1.0)), dtype)
        elif operation == "expm1":
            name = self.cast(self.node("Sub", self.node("Exp", self.cast(x[0], float)), 1.0), dtype)
        elif kind in SINGLE_ONLY:
            name = self.cast(self.node(kind, self.cast(x[0], np.float32)), dtype)
        else:
            name = self.node(kind, *x)
        shape = np.broadcast_shapes(*(operand.shape for operand in x))
        return self.expanded(_tensor(name, shape, dtype), value.shape)

    def translate(self, recording: Recording, inputs: Sequence[Tensor]) -> list[Any]:
        """Add the calls' nodes, and return the results."""
        values: dict[Call, Any] = dict(zip(recording.inputs, inputs, strict=True))
        for call in recording.calls:
            args, options = mapped(
                lambda leaf: values[leaf] if type(leaf) is Call else leaf, (call.args, call.options)
            )
            if call.name in ("constant", "item"):
                values[call] = args[0] if call.name == "constant" else args[0][args[1]]
            elif not any(map(_varies, leaves((args, options)))):
                values[call] = call.function(*args, **options)
            elif (value := self._translated(call, args, options)) is not None:
                values[call] = value
            else:
                raise untranslatable(call, "ONNX")
        return [values[call] for call in recording.result]

    def _translated(self, call: Call, args: tuple, options: dict[str, Any]) -> Any:
        if call.dtype is not None and (call.dtype.kind == "c" or 0 in call.shape):
            return None
        if call.function in RULES:
            return RULES[call.function](self, call, *args, **options)
        if call.name in VIEWS:
            return _view(self, call, *args, **options)
        if call.name in REDUCTIONS and len(args) <= 2 and call.dtype.kind == "f":
            known = options.keys() <= {"axis", "keepdims", "dtype"}
            return _reduced(self, call, *args, **options) if known else None
        if call.items or options or any(a is None or isinstance(a, tuple | list) for a in args):
            return None
        args = mapped(lambda a: np.asarray(a) if isinstance(a, np.generic) else a, args)
        if call.name == "astype":
            return self.tensor(cast(args[0], call.dtype))
        value = elementwise(call.name, call.dtype, *args)
        return value and self.tensor(value)


def _view(g: Graph, call: Call, x: Tensor, *args: Any, **options: Any) -> Any:
    if any(map(_varies, leaves(args))):
        return None
    if call.name in ("imag", "broadcast_to"):
        return np.zeros(x.shape, x.dtype) if call.name == "imag" else g.expanded(x, call.shape)
    numbers = np.arange(np.prod(x.shape, dtype=int))
    places = np.ravel(call.function(numbers.reshape(x.shape), *args, **options))
    if np.array_equal(places, numbers):
        return g.reshaped(x, call.shape)
    if call.name in TRANSPOSES:  # Axes whose lengths are their numbers show the order.
        order = call.function(np.empty(range(len(x.shape))), *args, **options).shape
        perm = [0, *(axis + 1 for axis in order)]
        return _tensor(g.node("Transpose", x, perm=perm), call.shape, x.dtype)
    if call.name == "getitem":  # Each axis goes in even steps from its first entry to its last.
        taken = np.array(np.unravel_index(places, x.shape))
        first, last = taken[:, 0], taken[:, -1]
        steps = [next(iter(row[row != row[0]] - row[0]), 1) for row in taken]
        ends = [end if end >= 0 else -(1 << 62) for end in last + np.sign(steps)]
        axes = list(range(1, len(first) + 1))
        return g.reshaped(g.node("Slice", x, list(first), ends, axes, steps), call.shape, x.dtype)
    return _gather(g, call, g.reshaped(x, (1, len(numbers))), places)


def _reduced(g: Graph, call: Call, x: Any, axis: Any = None, **_: Any) -> Tensor:
    x, ndim = g.tensor(cast(x, call.dtype)), len(x.shape)
    axes = [a + 1 for a in normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)]
    kind, kept = f"Reduce{call.name.capitalize()}", int(len(call.shape) == ndim)
    return _tensor(g.node(kind, x, axes, keepdims=kept), call.shape, x.dtype) if axes else x


def _concatenate(g: Graph, call: Call, parts: Sequence[Any], axis: Any = 0, **options: Any) -> Any:
    if axis is None or options:
        return None
    parts = [p if _varies(p) else np.asarray(p, call.dtype) for p in parts]
    parts = [g.expanded(cast(p, call.dtype), p.shape) for p in parts if 0 not in p.shape]
    return _tensor(
        g.node("Concat", *parts, axis=axis % len(call.shape) + 1), call.shape, call.dtype
    )


def _matmul(g: Graph, call: Call, a: Any, b: Any, **options: Any) -> Any:
    if options or call.dtype.kind != "f":
        return None
    a, b = (
        g.tensor(cast(x, call.dtype)) if _varies(x) else np.asarray(x, call.dtype) for x in (a, b)
    )
    if not _varies(b) and b.ndim == 2:
        stored = g.weights(b.T, (1, 0)) if stored_transposed(b) else g.weights(b, (0, 1))
        return _tensor(g.node("MatMul", a, stored), call.shape, call.dtype)
    shapes = (1, 1, *a.shape)[-max(len(a.shape), 2) :], (*b.shape, 1)[: max(len(b.shape), 2)]
    ndim = max(map(len, shapes))
    a, b = (
        g.reshaped(x, (1,) * (ndim - len(shape)) + shape) if _varies(x) else x.reshape(shape)
        for x, shape in zip((a, b), shapes, strict=True)
    )
    return g.reshaped(g.node("MatMul", a, b), call.shape, call.dtype)


def _gather(g: Graph, call: Call, x: Tensor, places: np.ndarray) -> Tensor:
    return g.reshaped(g.node("Gather", x, places.astype(np.int32), axis=2), call.shape, x.dtype)


def _scatter(g: Graph, call: Call, x: Tensor, places: np.ndarray, n: int) -> Tensor:
    zeros = g.expanded(np.zeros((), x.dtype), call.shape)
    indices = g.expanded(places.astype(np.int32), x.shape)
    name = g.node("ScatterElements", zeros, indices, x, axis=2, reduction="add")
    return _tensor(name, call.shape, x.dtype)


def _correlate(g: Graph, call: Call, x: Tensor, kernel: np.ndarray) -> Tensor:
    images = g.reshaped(g.cast(x, np.float32), (1, *x.shape[1:]), np.float32)
    name = g.node("Conv", images, kernel[None, None].astype(np.float32))
    return g.reshaped(g.cast(name, call.dtype), call.shape, call.dtype)


def _conv_stack(g: Graph, call: Call, x: Tensor, weights: Any, biases: Any, _: bool) -> Any:
    if any(map(_varies, (*weights, *biases))):
        return None
    images = g.reshaped(g.cast(x, np.float32), x.shape[1:], np.float32)
    h = g.node("Transpose", images, perm=[0, 3, 1, 2])
    for l, (w, b) in enumerate(zip(weights, biases, strict=True)):
        w = g.weights(w.astype(np.float32), (3, 2, 0, 1))
        h = g.node("Conv", g.node("Relu", h) if l else h, w, b.astype(np.float32), pads=[1] * 4)
    h = g.cast(g.node("Transpose", h, perm=[0, 2, 3, 1]), x.dtype)
    return g.reshaped(h, call.items[0].shape, x.dtype), None


# A recorded function → rule(graph, the call, its arguments...)
RULES: dict[Any, Callable[..., Any]] = {
    np.concatenate: _concatenate,
    np.matmul: _matmul,
    gather: _gather,
    scatter: _scatter,
    correlate: _correlate,
    convolution.forward: _conv_stack,
}
