"""Copying and transposing a block of a matrix, a vector at a time.

A block is a pointer and the distance between its rows. Where a length is no whole number of
vectors, the last one moves back to overlap its neighbour, so nothing outside a block is touched.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import intrinsic, subroutine
from .vector import Pointer, Vector, emit_load, emit_store, lanes, load, store


@intrinsic
def _transpose_square(_: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    """n x n entries for n lanes: log₂ n rounds, each zipping row i with row i + n/2."""
    vector = Vector(source.dtype)
    n = vector.lanes
    zips = [[half + i // 2 + i % 2 * n for i in range(n)] for half in (0, n // 2)]
    orders = [ir.VectorType(ir.IntType(32), n)(order) for order in zips]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def row(pointer: Any, stride: Any, i: int) -> Any:
            return builder.gep(pointer, [builder.mul(stride, cgutils.intp_t(i))])

        rows = [emit_load(builder, vector, row(args[2], args[3], i)) for i in range(n)]
        for _ in range(n.bit_length() - 1):
            pairs = zip(rows[: n // 2], rows[n // 2 :], strict=True)
            rows = [builder.shuffle_vector(a, b, order) for a, b in pairs for order in orders]
        for i in range(n):
            emit_store(builder, row(args[0], args[1], i), rows[i])

    return types.void(target, types.intp, source, types.intp), emit


@subroutine
def copy(
    target: Pointer, target_row: int, source: Pointer, source_row: int, rows: int, columns: int
) -> None:
    """target[i, j] = source[i, j]."""
    n = lanes(source)
    for i in range(rows):
        t, s = target + i * target_row, source + i * source_row
        if columns < n:
            for j in range(columns):
                t[j] = s[j]
        else:
            for j in range(0, columns - n, n):
                store(t + j, load(s + j))
            store(t + (columns - n), load(s + (columns - n)))


@subroutine
def transpose(
    target: Pointer, target_row: int, source: Pointer, source_row: int, rows: int, columns: int
) -> None:
    """target[j, i] = source[i, j], where `rows` and `columns` are the source's."""
    n = lanes(source)
    if min(rows, columns) < n:
        for i in range(rows):
            for j in range(columns):
                target[j * target_row + i] = source[i * source_row + j]
        return
    for next_i in range(0, rows, n):
        for next_j in range(0, columns, n):
            i, j = min(next_i, rows - n), min(next_j, columns - n)
            _transpose_square(
                target + (j * target_row + i), target_row, source + (i * source_row + j), source_row
            )
