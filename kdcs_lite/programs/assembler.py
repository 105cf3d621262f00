"""From a recording to the words that `kernels.interpreter` runs."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numba import typeof

from ..kernels import buffers, dense
from ..kernels.interpreter import HEADER, MOST_SHARED_ARGUMENTS
from ..kernels.machine import AT_ONCE, Machine
from ..kernels.threads import part_count
from ..recording import Call, Recording, Unrecordable, leaves, mapped
from .expressions import LOOP_TYPES, elementwise, loop_for
from .lowering import Buffer, Lowering, address_of, is_array, place
from .machine_code import PYTHON_CALL, addresses


@dataclass(frozen=True)
class Program:
    """`words` for the interpreter, whose arrays are the recording's inputs and then its outputs.

    memory: the bytes that a crew needs.
    outputs: the shape and type of each one, for one piece. `result` is their nest.
    shares: whether any instruction is large enough for a crew's threads to share.
    errors: where an instruction that calls Python leaves its exception.
    kept: everything else that the words point to.
    """

    words: np.ndarray
    memory: int
    outputs: list[tuple[tuple[int, ...], np.dtype]]
    result: Any
    shares: bool
    errors: list[BaseException]
    kept: list[Any]


@dataclass(frozen=True)
class _Instruction:
    """An array among the arguments stands for its address."""

    kind: Any
    arguments: Sequence[Any]
    count: int = 1
    parts: int = 1


class Assembler(Lowering, Machine):  # type: ignore[misc]
    """The machine that notes kernels and loops as instructions, for crews of `threads`.

    `packed` holds constant matrices in the kernels' layout, and may serve several programs.
    """

    threads = 1

    def __init__(self, threads: int, packed: dict[Any, Any]) -> None:
        super().__init__()
        self.threads, self.packed = threads, packed
        self.instructions: list[_Instruction] = []
        self.errors: list[BaseException] = []
        self.kept: list[Any] = []
        self.scratches: list[np.ndarray] = []

    aligned = Lowering.empty  # type: ignore[assignment]

    def borrowed(self, count: int, dtype: Any) -> np.ndarray:
        return self.empty((count,), dtype)

    def scratch(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        self.scratches.append(self.empty(shape, dtype))
        return self.scratches[-1]

    def grain(self, work: int) -> int:
        return work // 16  # A crew's threads are awake already.

    def machine_for(self, *arrays: np.ndarray) -> Machine:
        return self if any(map(self.buffer_of, arrays)) else AT_ONCE

    def assign(self, out: np.ndarray, value: Any, reduction: str | None = None) -> None:
        if not out.size:
            return
        if out.dtype.char in LOOP_TYPES and getattr(value, "dtype", out.dtype).char != "e":
            self.instructions.append(_Instruction(*loop_for(out, value, reduction)))
        else:
            self._call_python("copy", np.asarray, (value,), {}, [out])

    def run(self, kernel: Any, count: int, *args: Any, grain: int = 1) -> None:
        """Call the very code that Numba compiles for Python, with arrays as Numba passes them."""
        signature = tuple(map(typeof, (0, count, *args)))
        if signature not in kernel.overloads:
            kernel.compile(signature)
        compiled = kernel.overloads[signature]
        words: list[Any] = [compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)]
        for arg in args:
            if isinstance(arg, np.ndarray):
                words += 0, 0, arg.size, arg.itemsize, arg, *arg.shape, *arg.strides
            else:
                words.append(np.float64(arg).view(np.int64) if isinstance(arg, float) else int(arg))
        kind = compiled.target_context.call_conv.get_function_type(
            compiled.signature.return_type, signature
        )
        assert len(words) <= MOST_SHARED_ARGUMENTS
        parts = part_count(count, grain, self.threads)
        self.instructions.append(_Instruction(kind, words, count, parts))

    def special(self, call: Call, *args: Any, **options: Any) -> Any:
        if hasattr(call.function, "plan"):
            return call.function.plan(self, *args)
        is_product = call.name == "matmul" and not options and call.dtype.char in "fd"
        if is_product and (product := self._product(call, *args)) is not None:
            return product
        outputs = mapped(lambda item: self.empty(item.shape, item.dtype), call.items or call)
        self._call_python(call.name, call.function, args, options, leaves(outputs))
        return outputs

    def _product(self, call: Call, a: Any, b: Any) -> Any:
        if np.ndim(b) == 2 and np.ndim(a) and a.size and b.size:
            rows = a if a.ndim == 2 else self.native(a, call.dtype).reshape(-1, len(b))
            rows = rows if rows.dtype == call.dtype else self.native(rows, call.dtype)
            if not self.buffer_of(b):
                key = (address_of(b), b.shape, b.strides, call.dtype)
                b = self.packed[key] = self.packed.get(key) or dense.pack(b, call.dtype)
            return dense.multiply.plan(self, rows, b).reshape(call.shape)  # type: ignore[attr-defined]
        return self.product_by_loops(call, a, b)

    def _call_python(
        self, name: str, function: Any, args: Any, options: Any, outputs: list[np.ndarray]
    ) -> None:
        """What no kernel or loop can do is left to its own function, under the GIL."""
        arrays = [a for a in leaves((args, options)) if is_array(a) and self.buffer_of(a)] + outputs
        forms = [a.__array_interface__ for a in arrays]
        slots = {id(array): _Slot(i) for i, array in enumerate(arrays)}
        given = mapped(lambda leaf: slots.get(id(leaf), leaf), (args, options))
        count = len(outputs)

        def run(words: int) -> None:
            starts = (ctypes.c_size_t * len(forms)).from_address(words + 16)
            views = [
                np.asarray(SimpleNamespace(__array_interface__=form | {"data": (start, False)}))
                for form, start in zip(forms, starts, strict=True)
            ]
            args, options = mapped(lambda a: views[a] if type(a) is _Slot else a, given)
            with np.errstate(all="ignore"):
                results = leaves(function(*args, **options))
            for out, result in zip(views[-count:], results, strict=True):
                if out.shape != np.shape(result) and name != "copy":
                    raise Unrecordable(f"the shape that {name} gives depends on the values")
                out[...] = result

        self.kept.append(run)
        self.instructions.append(_Instruction(PYTHON_CALL, [id(run), id(self.errors), *arrays]))

    def assemble(self, recording: Recording, shared: int, piece: int, summed: bool) -> Program:
        """The first `shared` inputs are the same for all pieces, and the rest have samples.

        The outputs have samples too or, if `summed`, each piece adds to them.
        """
        inputs = [self.empty(call.shape, call.dtype) for call in recording.inputs]
        values = leaves(self.translate(recording, inputs))
        outputs, tail = [self.empty(v.shape, v.dtype) for v in values], len(self.instructions)
        for out, value in zip(outputs, values, strict=True):
            if out.dtype.kind != "f" if summed else out.shape[:1] != (piece,):
                raise Unrecordable("a result is not real, or does not have the samples first")
            self.assign(out, elementwise("add", out.dtype, out, value) if summed else value)
        arrays = inputs + outputs
        with_samples = range(shared, len(inputs) if summed else len(arrays))
        strides = [a.nbytes // piece if k in with_samples else 0 for k, a in enumerate(arrays)]
        encoded, working = self._encoded({self.buffers[id(a)]: k for k, a in enumerate(arrays, 2)})
        ends = np.cumsum([HEADER + len(arrays), *map(len, encoded)]).tolist()
        most = max(len(instruction.arguments) for instruction in self.instructions)
        memory = buffers.round_up(8 * (len(arrays) + 10 + most) + 64 + working, 4096)
        header = [piece, ends[tail if summed else -1], ends[-1], len(arrays), memory, most]
        return Program(
            np.array([word for words in (header, strides, *encoded) for word in words], np.intp),
            memory,
            [(out.shape, out.dtype) for out in outputs],
            mapped(lambda _: None, recording.result),
            any(instruction.parts > 1 for instruction in self.instructions),
            self.errors,
            self.kept,
        )

    def _encoded(self, bases: dict[Buffer, int]) -> tuple[list[list[int]], int]:
        """Each instruction's words, and the bytes of working memory. Scratch space comes first."""
        found = [
            [self.buffer_of(arg) if is_array(arg) else None for arg in instruction.arguments]
            for instruction in self.instructions
        ]
        scratches = {self.buffers[id(array)] for array in self.scratches}
        first = max(map(_bytes, self.scratches), default=0)
        used = [[b for b in row if b and b not in bases and b not in scratches] for row in found]
        working = first + place(used, _bytes)
        code, encoded = addresses(instruction.kind for instruction in self.instructions), []
        for instruction, row in zip(self.instructions, found, strict=True):
            words = [code[instruction.kind], instruction.count, instruction.parts, len(row)]
            for arg, buffer in zip(instruction.arguments, row, strict=True):
                if buffer:
                    start = 0 if buffer.start is None else first + buffer.start
                    arg = start + (arg is not buffer.array and buffer.offset_of(arg))
                elif is_array(arg):
                    self.kept.append(arg)
                    arg = address_of(arg)
                words.append(arg)
            encoded.append(words + [bases.get(buffer, 1) if buffer else 0 for buffer in row])
        return encoded, working


class _Slot(int):
    """The number of an array among an instruction's arguments."""


def _bytes(array: np.ndarray) -> int:
    return buffers.round_up(array.nbytes, buffers.ALIGNMENT)
