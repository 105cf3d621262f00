"""Many small symmetric systems at once, one in each lane of a vector.

Matrices are stored as lower triangles (blocks, n (n + 1) / 2, lanes), so every entry of a block is
one vector and the textbook algorithms run unchanged. Vectors are ordinary (batch, n) arrays.
"""

import numpy as np

from . import buffers
from .compiler import inlined, kernel, subroutine
from .copies import copy, transpose
from .machine import Machine, planned
from .product import TILE_ROWS, product
from .vector import Lanes, Pointer, address, lanes, load, on_cache_line, release, store, zeros

GRAIN = 1 << 17  # entries of matrices worth waking a thread for


@inlined
def _row(matrix: Pointer, i: int) -> Pointer:
    """Where row i of a lower triangle begins."""
    return matrix + i * (i + 1) // 2 * lanes(matrix)


@subroutine
def _interleave(out: Pointer, rows: Pointer, stride: int, count: int, size: int) -> None:
    """`count` rows of `size` entries into lanes; spare lanes repeat the last row."""
    for i in range(size if count < lanes(out) else 0):
        store(out + i * lanes(out), rows[(count - 1) * stride + i])
    transpose(out, lanes(out), rows, stride, count, size)


@subroutine
def _separate(rows: Pointer, block: Pointer, count: int, size: int) -> None:
    transpose(rows, size, block, lanes(block), size, count)


@inlined
def _dot(a: Pointer, b: Pointer, count: int) -> Lanes:
    """Σ a[k] b[k] over `count` vectors, in two chains."""
    n, even, odd = lanes(a), zeros(a), zeros(a)
    for k in range(0, (count - 1) * n, 2 * n):
        even += load(a + k) * load(b + k)
        odd += load(a + (k + n)) * load(b + (k + n))
    if count % 2:
        even += load(a + (count - 1) * n) * load(b + (count - 1) * n)
    return even + odd


@kernel
def _normal_equations(
    start: int, stop: int, G: np.ndarray, b: np.ndarray, A: np.ndarray, y: np.ndarray
) -> None:
    """One product for each system: Aᵀ [y A] = [b G]."""
    (batch, m, n), w = A.shape, lanes(address(G))
    wide, size = (n // w + 1) * w, G.shape[1]
    space = np.zeros((m + n + 1) * wide + w * size, G.dtype)
    yA, bG = address(space), address(space) + m * wide
    triangles = bG + n * wide
    for block in range(start, stop):
        count = min(w, batch - block * w)
        for lane in range(count):
            item = block * w + lane
            copy(yA, wide, address(y) + item * m, 1, m, 1)
            copy(yA + 1, wide, address(A) + item * m * n, n, m, n)
            for i in range(0, n, TILE_ROWS):
                rows = min(TILE_ROWS, n - i)
                shape = (rows, m, i + rows + 1)
                product(bG + i * wide, yA + (i + 1), yA, (wide, 1, wide, wide), shape, False)
            copy(address(b) + item * n, 1, bG, wide, n, 1)
            for i in range(n):
                copy(
                    triangles + (lane * size + i * (i + 1) // 2),
                    0,
                    bG + (i * wide + 1),
                    0,
                    1,
                    i + 1,
                )
        _interleave(address(G) + block * size * w, triangles, size, count, size)
    release(space)


@kernel
def _times(start: int, stop: int, out: np.ndarray, G: np.ndarray, x: np.ndarray) -> None:
    (batch, n), w = x.shape, lanes(address(G))
    space = np.empty((2 * n + 4) * w, G.dtype)
    x_w = on_cache_line(address(space))
    out_w = x_w + n * w
    for block in range(start, stop):
        first, count, M = block * w, min(w, batch - block * w), address(G) + block * G.shape[1] * w
        _interleave(x_w, address(x) + first * n, n, count, n)
        for i in range(n):  # An entry below the diagonal also stands for its mirror image.
            M_i, x_i = _row(M, i), load(x_w + i * w)
            store(out_w + i * w, _dot(M_i, x_w, i + 1))
            for j in range(0, i * w, w):
                store(out_w + j, load(out_w + j) + load(M_i + j) * x_i)
        _separate(address(out) + first * n, out_w, count, n)
    release(space)


@kernel
def _solve(
    start: int,
    stop: int,
    mean: np.ndarray,
    variance: np.ndarray,
    inverse: np.ndarray,
    G: np.ndarray,
    diagonal: np.ndarray,
    r: np.ndarray,
) -> None:
    """With G + diag = L D Lᵀ and U = L⁻ᵀ, the inverse is U D⁻¹ Uᵀ."""
    (batch, n), w = r.shape, lanes(address(G))
    row = n * w
    space = np.empty((2 * n + 5) * row + 4 * w, G.dtype)
    L = on_cache_line(address(space))
    U, d = L + n * row, L + 2 * n * row
    z, scaled, mean_w, variance_w = d + row, d + 2 * row, d + 3 * row, d + 4 * row
    for block in range(start, stop):
        first, count, M = block * w, min(w, batch - block * w), address(G) + block * G.shape[1] * w
        _interleave(d, address(diagonal) + first * n, n, count, n)
        _interleave(z, address(r) + first * n, n, count, n)
        for j in range(n):  # d becomes D⁻¹, and z becomes L⁻¹ r.
            L_j = L + j * row
            for k in range(0, j * w, w):
                store(scaled + k, load(L_j + k))
                store(L_j + k, load(L_j + k) * load(d + k))
            store(
                d + j * w,
                1 / (load(_row(M, j) + j * w) + load(d + j * w) - _dot(L_j, scaled, j)),
            )
            store(z + j * w, load(z + j * w) - _dot(L_j, z, j))
            for i in range(j + 1, n):  # Until its own turn, row i holds L D.
                store(L + (i * row + j * w), load(_row(M, i) + j * w) - _dot(L + i * row, L_j, j))
            store(U + (j * row + j * w), 1)
            for i in range(j):
                U_ii = U + (i * row + i * w)
                store(U + (i * row + j * w), 0 - _dot(U_ii, L_j + i * w, j - i))
        for i in range(n):
            U_ii = U + (i * row + i * w)
            for k in range(0, (n - i) * w, w):
                store(scaled + k, load(U_ii + k) * load(d + (i * w + k)))
            store(mean_w + i * w, _dot(scaled, z + i * w, n - i))
            store(variance_w + i * w, _dot(scaled, U_ii, n - i))
            for j in range(i + 1 if len(inverse) else 0):
                entry = _dot(scaled, U + (j * row + i * w), n - i)
                store(_row(address(inverse) + block * G.shape[1] * w, i) + j * w, entry)
        _separate(address(mean) + first * n, mean_w, count, n)
        _separate(address(variance) + first * n, variance_w, count, n)
    release(space)


@kernel
def _unpack(start: int, stop: int, out: np.ndarray, G: np.ndarray) -> None:
    (batch, n, _), w = out.shape, G.shape[2]
    for item in range(start * w, min(stop * w, batch)):
        for i in range(n):
            for j in range(i + 1):
                out[item, i, j] = out[item, j, i] = G[item // w, i * (i + 1) // 2 + j, item % w]


@planned
def unpacked(on: Machine, G: np.ndarray, batch: int, n: int) -> np.ndarray:
    """Matrices in blocks, as an ordinary array (batch, n, n)."""
    out = on.empty((batch, n, n), G.dtype)
    on.run(_unpack, len(G), out, G, grain=GRAIN // G[0].size)
    return out


@planned
def normal_equations(on: Machine, A: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """G = AᵀA in blocks and b = Aᵀy, for A (batch, m, n) and y (batch, m) of one real type."""
    (batch, _, n), w = A.shape, buffers.lane_count(A.dtype)
    G = on.aligned((-(-batch // w), n * (n + 1) // 2, w), A.dtype)
    b = on.empty((batch, n), A.dtype)
    A, y = on.native(A, A.dtype), on.native(y, A.dtype)
    on.run(_normal_equations, len(G), G, b, A, y, grain=GRAIN // (8 * n * n * w))
    return G, b


@planned
def times(on: Machine, G: np.ndarray, x: np.ndarray) -> np.ndarray:
    """G x for each system."""
    out, G = on.empty(x.shape, G.dtype), on.native(G, G.dtype)
    on.run(_times, len(G), out, G, on.native(x, G.dtype), grain=2 * GRAIN // G[0].size)
    return out


@planned
def solve(
    on: Machine, G: np.ndarray, diagonal: np.ndarray, r: np.ndarray, whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For Σ = (G + diag(diagonal))⁻¹: Σ r above Σ's diagonal, and Σ in blocks if `whole`."""
    both = on.empty((2, *r.shape), G.dtype)
    inverse = on.aligned((len(G) if whole else 0, *G.shape[1:]), G.dtype)
    given = (on.native(array, G.dtype) for array in (G, diagonal, r))
    on.run(_solve, len(G), both[0], both[1], inverse, *given, grain=GRAIN // (16 * G[0].size))
    return both, inverse
