"""Many small symmetric systems at once, one in each lane of a vector.

Matrices are stored as (blocks, n, n, lanes), so every entry of a block is one vector and the
textbook algorithms run unchanged. Vectors are ordinary (batch, n) arrays.
"""

import numpy as np

from . import buffers
from .compiler import inlined, kernel, subroutine
from .threads import parallel_for
from .vector import Lanes, Pointer, address, lanes, load, release, store, zeros

GRAIN = 1 << 17  # entries of matrices worth waking a thread for


@subroutine
def _interleave(out: Pointer, rows: Pointer, count: int, size: int) -> None:
    """`count` rows of `size` entries into lanes; spare lanes repeat the last row."""
    n = lanes(out)
    for lane in range(n):
        row = rows + min(lane, count - 1) * size
        for i in range(size):
            out[i * n + lane] = row[i]


@subroutine
def _separate(rows: Pointer, block: Pointer, count: int, size: int) -> None:
    for lane in range(count):
        for i in range(size):
            rows[lane * size + i] = block[i * lanes(block) + lane]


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
    (batch, m, n), w = A.shape, lanes(address(G))
    space = np.empty(((n + 1) * m + n) * w, G.dtype)
    columns, y_w, b_w = address(space), address(space) + n * m * w, address(space) + (n + 1) * m * w
    for block in range(start, stop):
        first, count, out = block * w, min(w, batch - block * w), address(G) + block * n * n * w
        for lane in range(w):
            matrix = address(A) + (first + min(lane, count - 1)) * m * n
            for k in range(m):
                for i in range(n):
                    columns[(i * m + k) * w + lane] = matrix[k * n + i]
        _interleave(y_w, address(y) + first * m, count, m)
        for i in range(n):
            store(b_w + i * w, _dot(columns + i * m * w, y_w, m))
            for j in range(i + 1):
                entry = _dot(columns + i * m * w, columns + j * m * w, m)
                store(out + (i * n + j) * w, entry)
                store(out + (j * n + i) * w, entry)
        _separate(address(b) + first * n, b_w, count, n)
    release(space)


@kernel
def _times(start: int, stop: int, out: np.ndarray, G: np.ndarray, x: np.ndarray) -> None:
    (batch, n), w = x.shape, lanes(address(G))
    space = np.empty(2 * n * w, G.dtype)
    x_w, out_w = address(space), address(space) + n * w
    for block in range(start, stop):
        first, count = block * w, min(w, batch - block * w)
        _interleave(x_w, address(x) + first * n, count, n)
        for i in range(n):
            store(out_w + i * w, _dot(address(G) + (block * n + i) * n * w, x_w, n))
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
    space = np.empty((2 * n + 5) * row, G.dtype)
    L, U = address(space), address(space) + n * row
    d = U + n * row
    z, scaled, mean_w, variance_w = d + row, d + 2 * row, d + 3 * row, d + 4 * row
    for block in range(start, stop):
        first, count, M = block * w, min(w, batch - block * w), address(G) + block * n * row
        _interleave(d, address(diagonal) + first * n, count, n)
        _interleave(z, address(r) + first * n, count, n)
        for j in range(n):  # d becomes D⁻¹, and z becomes L⁻¹ r.
            L_j = L + j * row
            for k in range(0, j * w, w):
                store(scaled + k, load(L_j + k))
                store(L_j + k, load(L_j + k) * load(d + k))
            store(
                d + j * w,
                1 / (load(M + (j * row + j * w)) + load(d + j * w) - _dot(L_j, scaled, j)),
            )
            store(z + j * w, load(z + j * w) - _dot(L_j, z, j))
            for i in range(j + 1, n):  # Until its own turn, row i holds L D.
                store(
                    L + (i * row + j * w), load(M + (j * row + i * w)) - _dot(L + i * row, L_j, j)
                )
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
                store(address(inverse) + ((block * n + i) * row + j * w), entry)
                store(address(inverse) + ((block * n + j) * row + i * w), entry)
        _separate(address(mean) + first * n, mean_w, count, n)
        _separate(address(variance) + first * n, variance_w, count, n)
    release(space)


def normal_equations(A: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """G = AᵀA in blocks and b = Aᵀy, for A (batch, m, n) and y (batch, m) of one real type."""
    (batch, _, n), w = A.shape, buffers.lane_count(A.dtype)
    G, b = buffers.aligned((-(-batch // w), n, n, w), A.dtype), np.empty((batch, n), A.dtype)
    A, y = buffers.native(A, A.dtype), buffers.native(y, A.dtype)
    parallel_for(_normal_equations, len(G), G, b, A, y, grain=GRAIN // (8 * n * n * w))
    return G, b


def times(G: np.ndarray, x: np.ndarray) -> np.ndarray:
    """G x for each system."""
    out = np.empty(x.shape, G.dtype)
    parallel_for(_times, len(G), out, G, buffers.native(x, G.dtype), grain=2 * GRAIN // G[0].size)
    return out


def solve(
    G: np.ndarray, diagonal: np.ndarray, r: np.ndarray, whole: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For Σ = (G + diag(diagonal))⁻¹: Σ r, Σ's diagonal, and Σ in blocks if `whole`."""
    mean, variance = np.empty((2, *r.shape), G.dtype)
    inverse = buffers.aligned((len(G) if whole else 0, *G.shape[1:]), G.dtype)
    given = (buffers.native(array, G.dtype) for array in (diagonal, r))
    parallel_for(_solve, len(G), mean, variance, inverse, G, *given, grain=GRAIN // (8 * G[0].size))
    return mean, variance, inverse
