"""The matrix product that convolutions and dense layers share, a register tile at a time."""

from collections.abc import Sequence
from typing import Any

from numba import types
from numba.core import cgutils

from .compiler import intrinsic, subroutine
from .vector import (
    CONTRACT,
    REGISTERS,
    Pointer,
    Vector,
    emit_broadcast,
    emit_load,
    emit_store,
    lanes,
)

# Two vectors of sums for each row, two of B and one of A must fit in the registers.
TILE_ROWS = 8 if REGISTERS == 32 else 6


def _emit_tile(builder: Any, vector: Vector, rows: int, vectors: int, args: Any) -> None:
    """`product` on so many rows and vectors of columns, with every sum in a register."""
    c, a, b, strides, depth, add = args
    c_row, a_row, a_step, b_row = cgutils.unpack_tuple(builder, strides)

    def at(pointer: Any, count: Any, stride: Any, column: int = 0) -> Any:
        row = builder.gep(pointer, [builder.mul(count, stride)])
        return builder.gep(row, [cgutils.intp_t(column * vector.lanes)])

    cells = [(i, j) for i in range(rows) for j in range(vectors)]
    places = {(i, j): at(c, cgutils.intp_t(i), c_row, j) for i, j in cells}
    sums = {cell: cgutils.alloca_once_value(builder, vector.llvm()(None)) for cell in cells}
    with builder.if_then(add):
        for cell in cells:
            builder.store(emit_load(builder, vector, places[cell]), sums[cell])
    with cgutils.for_range(builder, depth) as loop:
        k = loop.index
        b_k = [emit_load(builder, vector, at(b, k, b_row, j)) for j in range(vectors)]
        for i in range(rows):
            a_ik = builder.load(at(at(a, k, a_step), cgutils.intp_t(i), a_row))
            a_ik = emit_broadcast(builder, vector, a_ik)
            for j in range(vectors):
                term = builder.fmul(a_ik, b_k[j], flags=CONTRACT)
                updated = builder.fadd(builder.load(sums[i, j]), term, flags=CONTRACT)
                builder.store(updated, sums[i, j])
    for cell in cells:
        emit_store(builder, places[cell], builder.load(sums[cell]))


def _register_tiles(heights: Sequence[int], vectors: int) -> Any:
    """An intrinsic that does the tallest of these tiles within `rows`, and gives its height."""

    def typer(_: Any, rows: Any, c: Any, a: Any, b: Any, strides: Any, depth: Any, add: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            done, end = cgutils.alloca_once(builder, cgutils.intp_t), builder.append_basic_block()
            for height in heights:
                with builder.if_then(builder.icmp_signed(">=", args[0], cgutils.intp_t(height))):
                    _emit_tile(builder, Vector(c.dtype), height, vectors, args[1:])
                    builder.store(cgutils.intp_t(height), done)
                    builder.branch(end)
            builder.unreachable()
            builder.position_at_end(end)
            return builder.load(done)

        strides = types.UniTuple(types.intp, 4)
        return types.intp(types.intp, c, a, b, strides, types.intp, types.boolean), emit

    return intrinsic(typer)


_wide_tile = _register_tiles(range(TILE_ROWS, 0, -1), 2)
_narrow_tile = _register_tiles((TILE_ROWS, 4, 1), 1)


@subroutine
def product(
    c: Pointer,
    a: Pointer,
    b: Pointer,
    strides: tuple[int, int, int, int],
    shape: tuple[int, int, int],
    add: bool,
) -> None:
    """C = A B, or C += A B if `add`; columns are rounded up to whole vectors.

    shape = (rows, depth, columns),
    strides = (c_row, a_row, a_step, b_row), and A[i, k] = a[i a_row + k a_step].
    """
    rows, depth, columns = shape
    c_row, a_row, _, _ = strides
    for j in range(0, columns, 2 * lanes(c)):
        i = 0
        while i < rows:
            c_ij, a_i, b_j = c + (i * c_row + j), a + i * a_row, b + j
            # A short tile waits for its sums: 8 rows are 4 + 4, not 6 + 2.
            most = 4 if TILE_ROWS < rows - i < TILE_ROWS + 4 else rows - i
            if columns - j > lanes(c):
                i += _wide_tile(most, c_ij, a_i, b_j, strides, depth, add)
            else:
                i += _narrow_tile(most, c_ij, a_i, b_j, strides, depth, add)
