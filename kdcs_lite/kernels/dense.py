"""Dense products on the library's threads, with a bias and ReLU fused in.

Unlike BLAS, a row's result is the same bit for bit whatever the batch and the thread count.
"""

from dataclasses import dataclass

import numpy as np

from . import buffers
from .compiler import kernel, subroutine
from .copies import copy, transpose
from .machine import AT_ONCE, Machine, planned
from .product import TILE_ROWS, product
from .vector import (
    VECTOR_BYTES,
    Pointer,
    address,
    at_least,
    lanes,
    load,
    on_cache_line,
    prefetch,
    release,
    store,
)

# A task is BLOCK_ROWS rows by one panel of columns, two vectors wide. BLOCK_DEPTH rows of the panel
# stay in the first cache while those of a pass by, STRIP_ROWS at a time.
BLOCK_ROWS = 384
BLOCK_DEPTH = 256
STRIP_ROWS = 24
GRAIN = 1 << 22  # multiply-adds worth waking a thread for
BY_ROWS, BY_COLUMNS, BY_PANELS = range(3)  # the orders that a matrix is stored in


@dataclass(frozen=True)
class Packed:
    """The right-hand matrix of a product, as its panels one above the other."""

    panels: np.ndarray
    matrix: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape


@subroutine
def _fill_panel(
    panel: Pointer, b: Pointer, order: int, shape: tuple[int, int], k: int, j: int, depth: int
) -> None:
    """b[k : k + depth, j : j + two vectors], with zeros past b's last column."""
    wide = 2 * lanes(b)
    width = min(wide, shape[1] - j)
    for i in range(0, depth * wide if width < wide else 0, lanes(b)):
        store(panel + i, 0)
    if order == BY_ROWS:
        copy(panel, wide, b + (k * shape[1] + j), shape[1], depth, width)
    else:
        transpose(panel, wide, b + (j * shape[0] + k), shape[0], width, depth)


@kernel
def _pack(panels: np.ndarray, b: np.ndarray, order: int, depth: int, columns: int) -> None:
    for j in range(0, columns, panels.shape[1]):
        _fill_panel(address(panels) + j * depth, address(b), order, (depth, columns), 0, j, depth)


@subroutine
def _finish(c: Pointer, sums: Pointer, bias: Pointer, floor: float, width: int) -> None:
    """c = max(sums + bias, floor) along part of a row."""
    n = lanes(c)
    if width < n:
        for j in range(width):
            value = sums[j] + bias[j]
            c[j] = floor if value < floor else value
    else:
        for j in (0, width - n):
            store(c + j, at_least(load(sums + j) + load(bias + j), floor))


@kernel
def _multiply(
    start: int,
    stop: int,
    c: np.ndarray,
    a: np.ndarray,
    a_order: int,
    b: np.ndarray,
    b_order: int,
    bias: np.ndarray,
    floor: float,
) -> None:
    (rows, columns), wide = c.shape, 2 * lanes(address(c))
    depth = a.shape[1] if a_order == BY_ROWS else len(a)
    a_row, a_step = (depth, 1) if a_order == BY_ROWS else (1, rows)
    panels, space = -(-columns // wide), np.empty((BLOCK_DEPTH + BLOCK_ROWS + 2) * wide, c.dtype)
    panel = on_cache_line(address(space))
    for task in range(start, stop):
        first, j = task // panels * BLOCK_ROWS, task % panels * wide
        last, width = min(first + BLOCK_ROWS, rows), min(wide, columns - j)
        for k in range(0, max(depth, 1), BLOCK_DEPTH):
            part, b_kj, b_row = min(BLOCK_DEPTH, depth - k), panel, wide
            if b_order == BY_PANELS:
                b_kj = address(b) + (j * depth + k * wide)
            elif b_order == BY_ROWS and rows <= TILE_ROWS and width == wide:  # It is read once.
                b_kj, b_row = address(b) + (k * columns + j), columns
            else:
                _fill_panel(panel, address(b), b_order, (depth, columns), k, j, part)
            for i in range(first, last, STRIP_ROWS):
                height = min(STRIP_ROWS, last - i)
                finished = height if k + part == depth else 0
                sums = panel + (BLOCK_DEPTH + (i - first if part < depth else 0)) * wide
                c_ij, a_ik = address(c) + (i * columns + j), address(a) + (i * a_row + k * a_step)
                for r in range(finished):
                    prefetch(c_ij + (r * columns + wide // 2))
                    prefetch(c_ij + (r * columns + wide - 1))
                strides = (wide, a_row, a_step, b_row)
                product(sums, a_ik, b_kj, strides, (height, part, width), k > 0)
                for r in range(finished):
                    _finish(c_ij + r * columns, sums + r * wide, address(bias) + j, floor, width)
    release(space)


@kernel
def _gate(
    start: int, stop: int, passed: np.ndarray, sums: np.ndarray, g: np.ndarray, y: np.ndarray
) -> None:
    for i in range(start, stop):
        for j in range(len(sums)):
            passed[i, j] = g[i, j] if y[i, j] > 0 else 0
            sums[j] += passed[i, j]


@planned
def through_relu(on: Machine, g: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g where y > 0 and 0 elsewhere, and the sum of its rows, for two matrices of one shape."""
    passed, sums = on.empty(y.shape, y.dtype), on.empty(y.shape[1:], y.dtype)
    on.assign(sums, 0)
    on.run(_gate, len(y), passed, sums, on.native(g, y.dtype), on.native(y, y.dtype), grain=len(y))
    return passed, sums


def _stored(on: Machine, matrix: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, int]:
    """The matrix or its transpose, whichever is C-ordered, and which that is."""
    if matrix.flags.fnc:
        return on.native(matrix.T, dtype), BY_COLUMNS
    return on.native(matrix, dtype), BY_ROWS


def pack(b: np.ndarray, dtype: np.dtype) -> Packed:
    """b laid out once, for many products."""
    wide, (depth, columns) = 2 * buffers.lane_count(dtype), b.shape
    panels = buffers.aligned((-(-columns // wide) * depth, wide), dtype)
    _pack(panels, *_stored(AT_ONCE, b, dtype), depth, columns)
    return Packed(panels, b)


@planned
def multiply(
    on: Machine,
    a: np.ndarray,
    b: np.ndarray | Packed,
    bias: np.ndarray | None = None,
    relu: bool = False,
) -> np.ndarray:
    """a b + bias, through ReLU if asked, in the precision of a packed b or else of a."""
    (rows, depth), columns = a.shape, b.shape[1]
    right = (b.panels, BY_PANELS) if isinstance(b, Packed) else _stored(on, b, a.dtype)
    dtype = right[0].dtype
    c, wide = on.empty((rows, columns), dtype), 2 * VECTOR_BYTES // dtype.itemsize
    bias = np.zeros(columns, dtype) if bias is None else on.native(bias, dtype)
    tasks = -(-rows // BLOCK_ROWS) * -(-columns // wide)
    grain = on.grain(GRAIN) * tasks // ((rows + 4) * depth * (columns + wide) + 1)
    floor = 0.0 if relu else -np.inf
    on.run(_multiply, tasks, c, *_stored(on, a, dtype), *right, bias, floor, grain=grain)
    return c
