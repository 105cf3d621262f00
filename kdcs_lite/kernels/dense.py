"""Dense products on the library's threads, with a bias and ReLU fused in.

Unlike BLAS, a row's result is the same bit for bit whatever the batch and the thread count.
"""

import math
from dataclasses import dataclass

import numpy as np

from . import buffers
from .compiler import kernel
from .product import product
from .threads import parallel_for
from .vector import address, at_least, lanes, load, release, store

BLOCK_ROWS = 48
BLOCK_DEPTH = 256
MOST_SCRATCH = 1 << 20  # entries
GRAIN = 1 << 20  # multiply-adds worth waking a thread for


@dataclass(frozen=True)
class Packed:
    """The right-hand matrix of a product, as panels (count, depth, two vectors) of its columns."""

    panels: np.ndarray
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.panels.shape[1], self.columns


@kernel
def _pack(panels: np.ndarray, b: np.ndarray, transposed: bool) -> None:
    count, depth, width = panels.shape
    columns = b.shape[0] if transposed else b.shape[1]
    k_step, j_step = (1, depth) if transposed else (columns, 1)
    for panel in range(count):
        used = min(width, columns - panel * width)
        for k in range(depth):
            source = address(b) + (k * k_step + panel * width * j_step)
            target = address(panels) + (panel * depth + k) * width
            if used == width and not transposed:
                store(target, load(source))
                store(target + width // 2, load(source + width // 2))
            else:
                for j in range(width):
                    target[j] = source[j * j_step] if j < used else 0


@kernel
def _multiply(
    start: int,
    stop: int,
    c: np.ndarray,
    a: np.ndarray,
    transposed: bool,
    panels: np.ndarray,
    bias: np.ndarray,
    floor: float,
) -> None:
    (rows, columns), (count, depth, _) = c.shape, panels.shape
    n = lanes(address(c))
    a_row, a_step = (1, rows) if transposed else (depth, 1)
    sums = np.zeros((BLOCK_ROWS, 2 * n), c.dtype)
    for task in range(start, stop):
        i, panel = task // count * BLOCK_ROWS, task % count
        j = panel * 2 * n
        height, width = min(BLOCK_ROWS, rows - i), min(2 * n, columns - j)
        for k in range(0, depth, BLOCK_DEPTH):
            a_ik = address(a) + (i * a_row + k * a_step)
            b_kj = address(panels) + (panel * depth + k) * 2 * n
            shape = (height, min(BLOCK_DEPTH, depth - k), width)
            product(address(sums), a_ik, b_kj, (2 * n, a_row, a_step, 2 * n), shape, k > 0)
        whole = width // n * n
        for r in range(height):
            out, row = address(c) + ((i + r) * columns + j), address(sums) + r * 2 * n
            for v in range(0, whole, n):
                store(out + v, at_least(load(row + v) + load(address(bias) + (j + v)), floor))
            for v in range(whole, width):
                value = sums[r, v] + bias[j + v]
                out[v] = floor if value < floor else value
    release(sums)


@kernel
def _gate(passed: np.ndarray, sums: np.ndarray, g: np.ndarray, y: np.ndarray) -> None:
    for i in range(len(g)):
        for j in range(len(sums)):
            passed[i, j] = g[i, j] if y[i, j] > 0 else 0
            sums[j] += passed[i, j]


def through_relu(g: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g where y > 0 and 0 elsewhere, and the sum of its rows, for two matrices of one shape."""
    passed, sums = np.empty(y.shape, y.dtype), np.zeros(y.shape[1], y.dtype)
    _gate(passed, sums, buffers.native(g, y.dtype), y)
    return passed, sums


def _stored(matrix: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, bool]:
    """The matrix or its transpose, whichever is C-ordered, and whether it is the transpose."""
    transposed = matrix.flags.f_contiguous and not matrix.flags.c_contiguous
    return buffers.native(matrix.T if transposed else matrix, dtype), transposed


def pack(b: np.ndarray, dtype: np.dtype, once: bool = False) -> Packed:
    """If it is for use at `once`, a small matrix goes into the thread's work space."""
    width = 2 * buffers.lane_count(dtype)
    shape = (-(-b.shape[1] // width), b.shape[0], width)
    if once and (size := math.prod(shape)) <= MOST_SCRATCH:
        panels = buffers.scratch(size, dtype).reshape(shape)
    else:
        panels = buffers.aligned(shape, dtype)
    _pack(panels, *_stored(b, dtype))
    return Packed(panels, b.shape[1])


def multiply(
    a: np.ndarray, b: Packed, bias: np.ndarray | None = None, relu: bool = False
) -> np.ndarray:
    """a b + bias, through ReLU if asked, for a of shape (rows, depth of b)."""
    count, depth, width = b.panels.shape
    dtype = b.panels.dtype
    c = np.empty((len(a), b.columns), dtype)
    bias = np.zeros(b.columns, dtype) if bias is None else buffers.native(bias, dtype)
    tasks = -(-len(a) // BLOCK_ROWS) * count
    grain = GRAIN // (min(max(len(a), 4), BLOCK_ROWS) * max(depth, 1) * width)
    floor = 0.0 if relu else -np.inf
    parallel_for(_multiply, tasks, c, *_stored(a, dtype), b.panels, bias, floor, grain=grain)
    return c
