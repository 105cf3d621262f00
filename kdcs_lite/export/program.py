"""A C program under construction: constants, small functions, and the calls between them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..files import digest
from .rounding import integers
from .values import Buffer, Value

Operand = Value | np.ndarray | float


class Program:
    """All arithmetic is in one type, `real`. Equal constants and functions are stored once."""

    def __init__(self, dtype: type) -> None:
        self.dtype = np.dtype(dtype)
        self.constants: dict[str, tuple[Buffer, np.ndarray]] = {}
        self.functions: dict[str, str] = {}  # each one's name by its text, where it is NAME
        self.calls: list[tuple[str, list[Value | str]]] = []
        self.operations = 0

    def new(self, shape: Sequence[int]) -> Value:
        return Value.whole(Buffer(math.prod(shape), "real"), tuple(shape))

    def constant(self, values: Any, whole_numbers: bool = False) -> Value:
        array = np.asarray(values, None if whole_numbers else self.dtype, order="C")
        ctype = f"{array.dtype.name}_t" if whole_numbers else "real"
        buffer = Buffer(array.size, ctype, f"constant_{len(self.constants)}")
        buffer = self.constants.setdefault(digest(ctype, array.ravel()), (buffer, array))[0]
        return Value.whole(buffer, array.shape)

    def weights(self, array: np.ndarray) -> tuple[Value, Value | None]:
        """As integers and their rows' scales if that loses nothing, and otherwise as they are."""
        for bits in (8, 16):
            q, scales = integers(array, bits)
            if array.shape[-1] > 2 and np.allclose(q * scales, array, rtol=4e-7, atol=0):
                return self.constant(q, whole_numbers=True), self.constant(scales)
        return self.constant(array), None

    def value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.constant(operand)

    def function(self, kind: str, text: str) -> str:
        return self.functions.setdefault(text.strip(), f"{kind}_{len(self.functions)}")

    def call(self, kind: str, text: str, *args: Value | int | str | None) -> None:
        """Call the function with this text. Values are passed as pointers."""
        passed = [a if isinstance(a, Value) else "NULL" if a is None else str(a) for a in args]
        self.calls.append((self.function(kind, text), passed))

    def loop(self, kind: str, statement: str, *operands: Operand) -> None:
        """Run `statement` on each entry of the broadcast operands {0}, {1}... It writes {0}."""
        values = [self.value(operand) for operand in operands]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        axes = _merged(shape, [value.broadcast(shape).strides for value in values])
        names = "oabcdefg"[: len(values)]
        entries = [f"{name}[{_index([s[k] for _, s in axes])}]" for k, name in enumerate(names)]
        pointers = (
            f"{'const ' * bool(k)}{value.buffer.ctype} *restrict {names[k]}"
            for k, value in enumerate(values)
        )
        lines = [
            f"for (long i{d} = 0; i{d} < {count}; i{d}++)" for d, (count, _) in enumerate(axes)
        ]
        lines.append(statement.format(*entries) + ";")
        body = "\n".join("    " * (depth + 1) + line for depth, line in enumerate(lines))
        self.call(kind, f"static void NAME({', '.join(pointers)})\n{{\n{body}\n}}", *values)
        self.operations += math.prod(shape) * len(re.findall(r"[-+*/<>]|==|\w\(", statement))

    def map(self, kind: str, expression: str, *operands: Operand) -> Value:
        """A new array of `expression` in the operands {1}, {2}..."""
        shapes = (o.shape if isinstance(o, Value) else np.shape(o) for o in operands)
        out = self.new(np.broadcast_shapes(*shapes))
        self.loop(kind, "{0} = " + expression, out, *operands)
        return out

    def zeros(self, shape: Sequence[int]) -> Value:
        out = self.new(shape)
        self.loop("clear", "{0} = 0", out)
        return out

    def reshape(self, operand: Operand, shape: Sequence[int] | None = None) -> Value:
        """The operand with its entries side by side, copied only if they are not yet."""
        value = self.value(operand)
        value = value if value.contiguous else self.map("copy", "{1}", value)
        packed = Value.whole(value.buffer, value.shape if shape is None else tuple(shape))
        return Value(value.buffer, packed.shape, packed.strides, value.offset)

    def place_buffers(self) -> int:
        """Put each working buffer in the first gap that is free for its life. Returns the size."""
        used = [[a.buffer for a in args if isinstance(a, Value)] for _, args in self.calls]
        last = {buffer: i for i, buffers in enumerate(used) for buffer in buffers}
        live: list[tuple[int, Buffer]] = []
        size = 0
        for i, buffers in enumerate(used):
            live = [(start, buffer) for start, buffer in live if last[buffer] >= i]
            for buffer in buffers:
                if buffer.place is None:
                    start = 0
                    for taken, other in sorted(live, key=lambda entry: entry[0]):
                        start = start if start + buffer.size <= taken else taken + other.size
                        if start <= taken:
                            break
                    live.append((start, buffer))
                    buffer.place, size = f"work + {start}", max(size, start + buffer.size)
        return size


def _index(steps: Sequence[int]) -> str:
    terms = (f"i{d}" if step == 1 else f"{step} * i{d}" for d, step in enumerate(steps) if step)
    return " + ".join(terms) or "0"


def _merged(
    shape: tuple[int, ...], strides: list[tuple[int, ...]]
) -> list[tuple[int, tuple[int, ...]]]:
    """(count, each operand's step) for as few nested loops as will do."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    for count, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if axes and axes[-1][1] == tuple(count * step for step in steps):
            axes[-1] = axes[-1][0] * count, steps
        elif count > 1:
            axes.append((count, steps))
    return axes
