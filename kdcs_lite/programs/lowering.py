"""From a recording to loops and calls on working buffers: what replay and the C export share.

A buffer is stood in for by an empty array that is never read, so NumPy itself works out every
view. Any other array is a constant.
"""

import math
import mmap
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..kernels.buffers import native
from ..recording import Call, Recording, leaves, mapped
from .expressions import COMPARISONS, LOOP_TYPES, Expression, cast, elementwise, expression

MOST_READS = 10  # arrays in one loop
MOST_CHOICES = 16  # among which a loop chooses
VIEWS = {"transpose", "matrix_transpose", "swapaxes", "moveaxis", "expand_dims", "squeeze", "flip"}
VIEWS |= {"broadcast_to", "real", "imag", "getitem", "reshape", "ravel"}
VIEWS |= {"flipud", "fliplr", "rot90", "rollaxis", "diagonal"}
REDUCTIONS = {"sum": "add", "mean": "add", "max": "maximum", "min": "minimum"}


@dataclass(eq=False)
class Buffer:
    """Working memory. `start` is its place, once every buffer's life is known."""

    array: np.ndarray
    start: Any = None

    def offset_of(self, view: np.ndarray) -> int:
        """In bytes."""
        return address_of(view) - address_of(self.array)


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


class Lowering(ABC):
    """NumPy's operations as loops. A subclass emits those, and whatever is more than a loop."""

    def __init__(self) -> None:
        self.buffers: dict[int, Buffer] = {}
        self._untouched = mmap.mmap(-1, 1 << 20)  # All stand-ins lie here, and so take no memory.

    @abstractmethod
    def assign(self, out: np.ndarray, value: Any, reduction: str | None = None) -> None:
        """Emit a loop that writes an array or an expression into `out`."""

    @abstractmethod
    def special(self, call: Call, *args: Any, **options: Any) -> Any:
        """Emit any other call, whose arguments are in memory, and return its result."""

    def empty(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._untouched):
            self._untouched = mmap.mmap(-1, 2 * size)
        array: np.ndarray = np.ndarray(shape, dtype, self._untouched)
        self.buffers[id(array)] = Buffer(array)
        return array

    def buffer_of(self, array: Any) -> Buffer | None:
        """The buffer that a view looks at, or None for a constant."""
        while array is not None and id(array) not in self.buffers:
            array = getattr(array, "base", None)
        return self.buffers.get(id(array))

    def copy(self, value: Any, shape: Sequence[int] | None = None, dtype: Any = None) -> np.ndarray:
        out = self.empty(value.shape if shape is None else shape, dtype or value.dtype)
        self.assign(out, value)
        return out

    def native(self, array: np.ndarray, dtype: Any) -> np.ndarray:
        """The array in C order and of this type, copied only if it is not yet."""
        if self.buffer_of(array) is None:
            return native(array, dtype)
        fits = array.dtype == dtype and array.flags.c_contiguous
        return array if fits else self.copy(array, dtype=dtype)

    def translate(self, recording: Recording, inputs: Sequence[np.ndarray]) -> Any:
        """Emit the calls, and return the result as a nest of arrays and expressions."""
        values: dict[Call, Any] = dict(zip(recording.inputs, inputs, strict=True))
        uses = Counter(parent for call in recording.calls for parent in set(call.parents))
        uses.update(leaves(recording.result))

        def value_of(leaf: Any) -> Any:
            return values[leaf] if type(leaf) is Call else leaf

        for call in recording.calls:
            args, options = mapped(value_of, (call.args, call.options))
            value = None
            if call.name == "add_at":
                origin = call.args[0]
                spare = type(origin) is Call and origin.name == "add_at" and uses[origin] == 1
                value = self._add_at(call, spare, *args)
            elif call.name in ("constant", "item"):
                value = args[0] if call.name == "constant" else args[0][args[1]]
            elif call.name in VIEWS:
                value = self._view(call, *mapped(self._in_memory, args), **options)
            elif all(map(_is_real, leaves((args, call)))):
                value = self._as_loops(call, args, options)
            if value is None:
                args, options = mapped(self._in_memory, (args, options))
                value = self.special(call, *args, **options)
            if isinstance(value, Expression):
                # A result that several calls use is stored, unless it is a mere comparison.
                cheap = value.operation in COMPARISONS and value.reads <= 2
                if (uses[call] > 1 and not cheap) or value.reads > MOST_READS:
                    value = self.copy(value)
            values[call] = value
        return mapped(value_of, recording.result)

    def _in_memory(self, value: Any) -> Any:
        return self.copy(value) if isinstance(value, Expression) else value

    def _view(self, call: Call, array: Any, *args: Any, **options: Any) -> Any:
        if not isinstance(array, np.ndarray) or any(map(self.buffer_of, leaves(args))):
            return None
        if call.name == "getitem":  # With an ellipsis, even one entry is a view.
            index = _basic_index(args[0])
            return None if index is None else array[index]
        if call.name == "imag" and array.dtype.kind != "c":
            return np.zeros(call.shape, call.dtype)
        if options.get("order") not in (None, "C") or any(isinstance(a, str) for a in args):
            return None
        if call.name in ("reshape", "ravel") and self.buffer_of(array):
            same = [n for n in array.shape if n != 1] == [n for n in call.shape if n != 1]
            return (array if same else self.native(array, array.dtype)).reshape(call.shape)
        view = call.function(array, *args, **options)
        return array if isinstance(view, np.generic) else view

    def _add_at(self, call: Call, spare: bool, array: Any, index: Any, values: Any) -> Any:
        """The reverse of slicing: it adds a gradient into its part of the whole."""
        index = _basic_index(index)
        if index is None or call.dtype.kind != "f":
            return None
        out = array if spare else self.copy(self._operand(array, call), call.shape)
        part = out[index]
        self.assign(part, elementwise("add", call.dtype, part, values))
        return out

    def _operand(self, value: Any, call: Call) -> Any:
        """A value as a loop should read it: a uniform constant is one number, and an expression
        that would be computed again for each broadcast entry is stored."""
        if isinstance(value, Expression):
            return self.copy(value) if math.prod(value.shape) < math.prod(call.shape) else value
        if isinstance(value, np.ndarray | np.generic) and not self.buffer_of(value):
            first = np.asarray(value.flat[0], value.dtype.newbyteorder("="))
            return first if (value == first).all() else np.require(value, first.dtype, "A")
        return value

    def _as_loops(self, call: Call, args: tuple, options: dict[str, Any]) -> Any:
        name, dtype = call.name, call.dtype
        if dtype is None or 0 in call.shape:
            return None
        if name in REDUCTIONS and dtype.kind == "f" and len(args) <= 2:
            known = options.keys() <= {"axis", "keepdims", "dtype"}
            return self._reduced(call, name, *args, **options) if known else None
        if name == "argmax" and len(args) == 1 and options.keys() == {"axis"}:
            return self._argmax(call, *args, **options)
        if name == "recording.look_up":
            return self._looked_up(call, *args)
        if name in ("concatenate", "stack") and options.keys() <= {"axis"}:
            return self._joined(call, *args, **options)
        if options or any(arg is None or isinstance(arg, tuple | list) for arg in args):
            return None
        if name == "astype":
            return cast(args[0], dtype)
        operands = [self._operand(arg, call) for arg in args]
        if name == "power" and isinstance(operands[1], np.ndarray):
            exponent = operands[1]
            operands[1] = exponent if exponent.ndim or self.buffer_of(exponent) else exponent.item()
        value = elementwise(name, dtype, *operands)
        if value is None or value.shape == call.shape:
            return value
        if isinstance(value, np.ndarray):
            return np.broadcast_to(value, call.shape)
        return Expression(value.operation, value.operands, dtype, call.shape, value.reads)

    def _reduced(self, call: Call, name: str, value: Any, axis: Any = None, **_: Any) -> Any:
        ndim = len(value.shape)
        axes = normalize_axis_tuple(range(ndim) if axis is None else axis, ndim)
        count, out = math.prod(value.shape[a] for a in axes), self.empty(call.shape, call.dtype)
        kept = [1 if a in axes else n for a, n in enumerate(value.shape)]
        self.assign(out.reshape(kept), value, REDUCTIONS[name])
        if name == "mean":
            return expression("divide", call.dtype, out, cast(count, call.dtype))
        return out

    def product_by_loops(self, call: Call, a: Any, b: Any) -> Any:
        """a @ b as Σ_k a[..., i, k] b[..., k, j]. None if either is empty."""
        if not (a.size and b.size):
            return None
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        terms = elementwise("multiply", call.dtype, a[..., None], b[..., None, :, :])
        return self._reduced(call, "sum", terms, -2)

    def _argmax(self, call: Call, value: Any, axis: Any) -> Any:
        """The first place, along a short axis, that holds its maximum or NaN."""
        if axis is None or value.shape[axis] > MOST_CHOICES or value.dtype.kind != "f":
            return None
        rows = np.moveaxis(self._in_memory(value), axis, 0)
        self.assign((most := self.empty(call.shape, value.dtype))[None], rows, "maximum")
        found = len(rows) - 1
        for k in reversed(range(found)):
            row = rows[k, ...]
            tests = elementwise("equal", bool, row, most), elementwise("not_equal", bool, row, row)
            found = elementwise(
                "where", np.float32, elementwise("logical_or", bool, *tests), k, found
            )
        return self.copy(found, call.shape, call.dtype)

    def _looked_up(self, call: Call, table: Any, places: Any) -> Any:
        """A short table's rows, by comparing the places with each one's number."""
        if len(table := self._in_memory(table)) > MOST_CHOICES:
            return None
        places, found = places[..., *[None] * (table.ndim - 1)], table[-1, ...]
        for k in reversed(range(len(table) - 1)):
            found = elementwise(
                "where", float, elementwise("equal", bool, places, k), table[k, ...], found
            )
        return self.copy(found, call.shape, call.dtype)

    def _joined(self, call: Call, parts: Sequence[Any], axis: Any = 0) -> Any:
        if axis is None or not all(is_array(p) or isinstance(p, Expression) for p in parts):
            return None
        out, start = self.empty(call.shape, call.dtype), 0
        before = (slice(None),) * (axis % out.ndim)
        for i, part in enumerate(parts):
            stop = start + part.shape[axis] if call.name == "concatenate" else start
            place = out[*before, slice(start, stop) if call.name == "concatenate" else i, ...]
            self.assign(place, part)
            start = stop
        return out


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _is_real(value: Any) -> bool:
    """Whether loops can take this argument: they know floats, whole numbers and booleans."""
    if not isinstance(value, np.ndarray | np.generic | Expression | Call) or value.dtype is None:
        return not isinstance(value, complex)
    return value.dtype.char in LOOP_TYPES and 0 not in value.shape


def _basic_index(index: Any) -> tuple | None:
    """An index of slices and numbers, with an ellipsis. None for any other."""
    parts = index if isinstance(index, tuple) else (index,)
    plain = (p is None or p is ... or isinstance(p, slice | int | np.integer) for p in parts)
    if not all(plain) or any(isinstance(p, bool) for p in parts):
        return None
    return parts if ... in parts else (*parts, ...)


def place(used: Sequence[Iterable[Buffer]], size_of: Callable[[np.ndarray], int]) -> int:
    """Give each buffer the first gap that is free for its life, and return the memory needed.

    `used` holds the buffers that each instruction touches.
    """
    last = {buffer: i for i, buffers in enumerate(used) for buffer in buffers}
    gaps: list[list[Any]] = [[0, math.inf]]
    needed = 0
    for i, buffers in enumerate(used):
        for buffer in buffers:
            if buffer.start is None:
                size = size_of(buffer.array)
                gap = next(gap for gap in gaps if gap[1] - gap[0] >= size)
                buffer.start, gap[0] = gap[0], gap[0] + size
                needed = max(needed, gap[0])
        for buffer in buffers:
            if last[buffer] == i:
                last[buffer] = -1
                _free(gaps, buffer.start, buffer.start + size_of(buffer.array))
    return needed


def _free(gaps: list[list[Any]], start: Any, stop: Any) -> None:
    touching = [gap for gap in gaps if gap[1] == start or gap[0] == stop]
    gaps[:] = [gap for gap in gaps if gap[0] < gap[1] and gap not in touching]
    gaps.append([min([start, *(g[0] for g in touching)]), max([stop, *(g[1] for g in touching)])])
    gaps.sort()
