"""A C program under construction: constants, small functions, and the calls between them."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from string import Template
from typing import Any

import numpy as np

from ..programs.expressions import FUNCTIONS, Expression, Loop, loop_for
from ..programs.lowering import Buffer, Lowering, place
from .rounding import exact_bits, integers

# F is the suffix of <math.h>'s functions in the program's precision. A NaN in {0} goes on.
IN_C = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negative": "-{0}",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{0} > {1} ? {1} : {0}",
    "absolute": "fabsF({0})",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "logical_and": "{0} != 0 && {1} != 0",
    "logical_or": "{0} != 0 || {1} != 0",
    "logical_not": "{0} == 0",
    "where": "{0} != 0 ? {1} : {2}",
} | {name: in_c + "F({0}" + ", {1}" * (name == "power") + ")" for name, in_c in FUNCTIONS.items()}
# Below this, eˣ would be a subnormal float: slow to compute, and too coarse for its logarithm.
IN_SINGLE = IN_C | {"exp": "{0} < -87 ? 0 : expf({0})"}
CASTS = {"f": "{0}", "b": "{0} != 0", "i": "truncF({0})", "u": "truncF({0})"}


class Program(Lowering):
    """All arithmetic is in one type, `real`. Equal constants and functions are stored once.

    `named` has the C name and type of each buffer that is not working memory.
    """

    def __init__(self, dtype: type) -> None:
        super().__init__()
        self.dtype = np.dtype(dtype)
        self.suffix = "f" * (self.dtype == np.float32)  # of <math.h>'s functions
        self.named: dict[Buffer, tuple[str, str]] = {}
        self.constants: dict[bytes, Buffer] = {}
        self.functions: dict[str, str] = {}  # each one's name by its text, where it is NAME
        self.calls: list[tuple[str, Sequence[Any]]] = []
        self.operations = 0

    def new(self, *shape: int) -> np.ndarray:
        return self.empty(shape, self.dtype)

    def zeros(self, *shape: int) -> np.ndarray:
        return self.copy(np.zeros((), self.dtype), shape)

    def parameter(self, name: str, shape: Sequence[int]) -> np.ndarray:
        """An array of floats that the caller passes."""
        array = self.empty(shape, np.float32)
        self.named[self.buffers[id(array)]] = name, "float"
        return array

    def constant(self, values: np.ndarray, whole_numbers: bool = False) -> np.ndarray:
        array = np.array(values, None if whole_numbers else self.dtype, order="C")
        ctype = f"{array.dtype.name}_t" if whole_numbers else "real"
        key = hashlib.sha256(ctype.encode() + array.tobytes()).digest()
        if key not in self.constants:
            self.constants[key] = self.buffers[id(array)] = buffer = Buffer(array)
            self.named[buffer] = f"constant_{len(self.constants) - 1}", ctype
        return self.constants[key].array.reshape(array.shape)

    def weights(self, array: np.ndarray, order: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """As integers and their rows' scales if that loses nothing, with the axes in this order."""
        order = order or range(array.ndim)
        if (bits := exact_bits(array)) is None:
            return self.constant(array.transpose(order)), None
        q, scales = (part.transpose(order) for part in integers(array, bits))
        return self.constant(q, whole_numbers=True), self.constant(scales)

    def ctype(self, array: np.ndarray) -> str:
        return self.named.get(self.buffer_of(array), ("", "real"))[1]  # type: ignore[arg-type]

    def packed(self, array: np.ndarray) -> np.ndarray:
        """The array in memory, with its entries side by side."""
        return self.native(self._stored(array, {}), array.dtype)

    def function(self, kind: str, text: str, **fields: Any) -> str:
        """The name of the function with this text, once each $field is filled in."""
        text = Template(text.strip()).substitute(fields)
        return self.functions.setdefault(text, f"{kind}_{len(self.functions)}")

    def call(self, kind: str, text: str, *arrays: np.ndarray, **fields: Any) -> None:
        """Call that function, with a pointer to each array."""
        self.calls.append((self.function(kind, text, **fields), arrays))

    def assign(self, out: np.ndarray, value: Any, reduction: str | None = None) -> None:
        if reduction is None:
            self._loop(out, value, None)
        else:
            start = {"add": 0, "maximum": -1, "minimum": 1}[reduction] * np.finfo(self.dtype).max
            self._loop(out, np.asarray(start, self.dtype), None)
            self._loop(out, value, reduction)

    def _stored(self, value: Any, seen: dict[int, Any]) -> Any:
        """The same array or expression, with its constants among the program's."""
        if id(value) not in seen:
            if isinstance(value, Expression):
                operands = tuple(self._stored(operand, seen) for operand in value.operands)
                seen[id(value)] = replace(value, operands=operands)
            elif self.buffer_of(value):
                seen[id(value)] = value
            else:  # A uniform constant is one number.
                first = np.ravel(value)[0]
                stored = self.constant(first if np.all(value == first) else value)
                seen[id(value)] = np.broadcast_to(stored, np.shape(value))
        return seen[id(value)]

    def _loop(self, out: np.ndarray, value: Any, reduction: str | None) -> None:
        loop, arrays = loop_for(out, self._stored(value, {}), reduction)
        apart = all(self.buffer_of(array) is not self.buffer_of(out) for array in arrays[1:])
        pointers = (
            f"{'const ' * bool(k)}{self.ctype(array)} *{'restrict ' * apart}a{k}"
            for k, array in enumerate(arrays)
        )
        heads = [f"for (long i{d} = 0; i{d} < {n}; i{d}++)" for d, (n, _) in enumerate(loop.axes)]
        lines = ["    " * depth + head for depth, head in enumerate(heads)]
        lines += ["    " * len(heads) + line for line in self._body(loop, arrays)]
        if heads:
            lines[len(heads) - 1] += " {"
            lines.append("    " * (len(heads) - 1) + "}")
        text = "\n    ".join([f"static void NAME({', '.join(pointers)})\n{{", *lines]) + "\n}"
        self.call("sum" if reduction == "add" else "loop", text, *arrays)
        work = sum(step[0] in IN_C for step in loop.steps) + bool(reduction)
        self.operations += work * int(np.prod([count for count, _ in loop.axes]))

    def _body(self, loop: Loop, arrays: list[np.ndarray]) -> list[str]:
        def entry(k: int) -> str:
            steps = (strides[k] // arrays[k].itemsize for _, strides in loop.axes)
            terms = (f"{s} * i{d}".removeprefix("1 * ") for d, s in enumerate(steps) if s)
            return f"a{k}[{' + '.join(terms) or 0}]"

        forms = IN_SINGLE if self.suffix else IN_C
        lines: list[str] = []
        names: list[str] = []
        for operation, dtype, used in loop.steps:
            form = CASTS[dtype.kind] if operation == "cast" else forms.get(operation, "{0}")
            given = [entry(used[0])] if operation == "read" else [names[i] for i in used]
            if form == "{0}":
                names += given
            else:
                names.append(f"t{len(lines)}")
                form = form.replace("F(", self.suffix + "(")
                lines.append(f"real {names[-1]} = {form.format(*given)};")
        result = IN_C[loop.reduction].format(names[-1], entry(0)) if loop.reduction else names[-1]
        return [*lines, f"{entry(0)} = {'(float)' * (self.ctype(arrays[0]) == 'float')}{result};"]

    def place_buffers(self) -> int:
        """Give each working buffer its place, and return the entries that they need in all."""
        used = [[self.buffer_of(arg) for arg in args] for _, args in self.calls]
        working = [[b for b in buffers if b and b not in self.named] for buffers in used]
        return place(working, np.size)

    def argument(self, given: np.ndarray) -> str:
        """A pointer to an array as C, once the buffers are placed."""
        buffer: Any = self.buffer_of(given)
        name = self.named.get(buffer, ("work",))[0]
        offset = (buffer.start or 0) + buffer.offset_of(given) // given.itemsize
        return f"{name} + {offset}" if offset else name
