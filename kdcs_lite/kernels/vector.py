"""A Numba type for one SIMD register, and pointers to load it from.

Inside a kernel, `p = address(array)` is a pointer, `p + i` moves it by i entries and `p[i]` is a
number. `load(p)` is a vector of `lanes(p)` entries, and + - * / work on vectors and numbers.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

from .compiler import intrinsic

_CHOSEN = config.CPU_FEATURES  # type: ignore[attr-defined]  # from NUMBA_CPU_FEATURES
FEATURES = (get_host_cpu_features() if _CHOSEN is None else _CHOSEN).split(",")
VECTOR_BYTES = 64 if "+avx512f" in FEATURES else 32 if "+avx" in FEATURES else 16
REGISTERS = 32 if VECTOR_BYTES == 64 or platform.machine().lower() in ("arm64", "aarch64") else 16
CONTRACT = ("contract",)  # lets LLVM fuse a product and a sum

Pointer = Any
Lanes = Any  # a vector, as a kernel sees it


class Vector(types.Type):
    """As many floats of one precision as fill a register."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype} x {self.lanes})")

    def llvm(self) -> ir.VectorType:
        scalar = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        return ir.VectorType(scalar, self.lanes)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm())


def emit_load(builder: Any, vector: Vector, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, vector.llvm().as_pointer()), align=1)


def emit_store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=1)


def emit_shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(value, value, mask)


def emit_broadcast(builder: Any, vector: Vector, scalar: Any) -> Any:
    first = builder.insert_element(vector.llvm()(ir.Undefined), scalar, ir.IntType(32)(0))
    return emit_shuffle(builder, first, [0] * vector.lanes)


def _as_vector(context: Any, builder: Any, vector: Vector, value: Any, kind: Any) -> Any:
    if isinstance(kind, Vector):
        return value
    return emit_broadcast(builder, vector, context.cast(builder, value, kind, vector.dtype))


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to an array's first entry. The array is an argument, or ends with `release`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def release(_: Any, arrays: Any) -> Any:
    """Keep an array or a tuple of them until here. Numba frees each one at its last mention,
    whatever still points into it."""
    return types.void(arrays), lambda *_: None


@intrinsic
def on_cache_line(_: Any, pointer: Any) -> Any:
    """The pointer, moved up to a multiple of 64 bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.add(builder.ptrtoint(args[0], cgutils.intp_t), cgutils.intp_t(63))
        return builder.inttoptr(builder.and_(place, cgutils.intp_t(-64)), args[0].type)

    return pointer(pointer), emit


@intrinsic
def lanes(_: Any, pointer: Any) -> Any:
    """The number of entries in a vector loaded from `pointer`: a compile-time constant."""
    count = Vector(pointer.dtype).lanes
    return types.intp(pointer), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, pointer: Any) -> Any:
    vector = Vector(pointer.dtype)
    return vector(pointer), lambda _, builder, __, args: emit_load(builder, vector, args[0])


@intrinsic
def store(_: Any, pointer: Any, value: Any) -> Any:
    """Store a vector, or a number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = Vector(pointer.dtype)
        emit_store(builder, args[0], _as_vector(context, builder, vector, args[1], value))

    return types.void(pointer, value), emit


@intrinsic
def zeros(_: Any, pointer: Any) -> Any:
    """A vector of zeros in the precision of `pointer`."""
    vector = Vector(pointer.dtype)
    return vector(pointer), lambda *_: vector.llvm()(None)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, half = args[0], vector.lanes // 2
        while half:
            low, high = (list(range(start, start + half)) for start in (0, half))
            value = builder.fadd(*(emit_shuffle(builder, value, part) for part in (low, high)))
            half //= 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def butterflies(_: Any, vector: Any, first: Any) -> Any:
    """(a, b) → (a + b, a − b) between lanes 1, 2, 4... apart, leaving out 1 unless `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for level in range(vector.lanes.bit_length() - 1):
            gap = 1 << level
            partner = emit_shuffle(builder, value, [i ^ gap for i in range(vector.lanes)])
            signs = vector.llvm()([-1.0 if i & gap else 1.0 for i in range(vector.lanes)])
            mixed = builder.fadd(
                builder.fmul(value, signs, flags=CONTRACT), partner, flags=CONTRACT
            )
            value = mixed if level else builder.select(args[1], mixed, value)
        return value

    return vector(vector, types.boolean), emit


@intrinsic
def prefetch(_: Any, pointer: Any) -> Any:
    """Start fetching a cache line. Any address is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        int32, byte_pointer = ir.IntType(32), cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_level_2, as_data = int32(0), int32(2), int32(1)
        builder.call(
            function, [builder.bitcast(args[0], byte_pointer), to_read, into_level_2, as_data]
        )

    return types.void(pointer), emit


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic of two vectors, either of which may be a number."""

    def typer(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a = _as_vector(context, builder, vector, args[0], left)
            b = _as_vector(context, builder, vector, args[1], right)
            return operation(builder, a, b)

        return vector(left, right), emit

    return intrinsic(typer)


def emit_at_least(builder: Any, value: Any, floor: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", value, floor), floor, value)


def _emit_where_positive(builder: Any, gate: Any, value: Any) -> Any:
    zero = value.type(None)
    return builder.select(builder.fcmp_ordered(">", gate, zero), value, zero)


at_least = _lanewise(emit_at_least)  # max(value, floor), keeping a NaN value
where_positive = _lanewise(_emit_where_positive)  # value where gate > 0, and 0 elsewhere


@intrinsic
def _advance(_: Any, pointer: Any, count: Any) -> Any:
    return pointer(pointer, types.intp), lambda _, builder, __, args: builder.gep(args[0], args[1:])


def _define(symbols: tuple[Any, Any], instruction: str) -> None:
    apply = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=CONTRACT))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the lambdas' own signature.
        if isinstance(a, Vector) or isinstance(b, Vector):
            return lambda a, b: apply(a, b)
        if isinstance(a, types.CPointer) and instruction == "fadd":
            return lambda a, b: _advance(a, b)
        return None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")
