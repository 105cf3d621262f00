"""Quadratic forms in M = A diag(d) Aᵀ + s I, for one wide matrix A and a d for each signal."""

import numpy as np

from . import buffers
from .compiler import kernel
from .product import product
from .vector import address, lanes, release

ROWS = 12  # of a triangle, taken at once
DEPTH = 128


@kernel
def _forms(
    q: np.ndarray,
    t: np.ndarray,
    A: np.ndarray,
    At: np.ndarray,
    d: np.ndarray,
    s: float,
    r: np.ndarray,
) -> None:
    """With M = L Lᵀ and W = L⁻¹A, q sums W² down each column, and t = Wᵀ L⁻¹ r."""
    m, n, wide, padded = r.shape[1], d.shape[1], A.shape[1], At.shape[1]
    M, U, z = np.empty((m, padded)), np.zeros((m, m)), np.empty(m)
    block, width = np.empty((ROWS, max(DEPTH, 8 * lanes(address(A))))), 8 * lanes(address(A))
    stride = block.shape[1]
    for item in range(len(d)):
        for k in range(0, n, DEPTH):
            depth = min(DEPTH, n - k)
            weights = address(d) + (item * n + k)
            for i in range(0, m, ROWS):
                rows = min(ROWS, m - i)
                for row in range(rows):
                    source = address(A) + ((i + row) * wide + k)
                    for j in range(depth):
                        block[row, j] = source[j] * weights[j]
                M_i, At_k = address(M) + i * padded, address(At) + k * padded
                product(
                    M_i,
                    address(block),
                    At_k,
                    (padded, stride, 1, padded),
                    (rows, depth, i + rows),
                    k > 0,
                )
        for i in range(m):  # M becomes L, U becomes L⁻¹, and z is L⁻¹ r.
            for j in range(i + 1):
                entry = M[i, j]
                for e in range(j):
                    entry -= M[i, e] * M[j, e]
                M[i, j] = entry * U[j, j] if j < i else np.sqrt(max(entry, 0) + s + 1e-13 * M[i, i])
            U[i, i], z[i] = 1 / M[i, i], r[item, i] / M[i, i]
            for e in range(i):
                U[i, e] = 0
            for j in range(i):
                factor = M[i, j] * U[i, i]
                z[i] -= factor * z[j]
                for e in range(j + 1):
                    U[i, e] -= factor * U[j, e]
        for k in range(0, n, width):
            columns = min(width, n - k)
            q_k, t_k = address(q) + (item * n + k), address(t) + (item * n + k)
            for i in range(0, m, ROWS):
                rows = min(ROWS, m - i)
                U_i, A_k = address(U) + i * m, address(A) + k
                product(
                    address(block), U_i, A_k, (stride, m, 1, wide), (rows, i + rows, columns), False
                )
                for row in range(rows):
                    z_i = z[i + row]
                    for j in range(columns):
                        q_k[j] += block[row, j] * block[row, j]
                        t_k[j] += block[row, j] * z_i
    release((M, U, block))


class WideSystems:
    """For a float64 A (m, n). A call runs on the calling thread alone."""

    def __init__(self, A: np.ndarray) -> None:
        self.A, self.At = (self._padded(matrix) for matrix in (A, A.T))

    @staticmethod
    def _padded(matrix: np.ndarray) -> np.ndarray:
        rows, columns = matrix.shape
        out = buffers.aligned((rows, buffers.round_up(columns, buffers.lane_count(float))), float)
        out[:, :columns], out[:, columns:] = matrix, 0
        return out

    def forms(self, d: np.ndarray, s: float, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """a_iᵀM⁻¹a_i and a_iᵀM⁻¹r for each column a_i, from d (count, n) ≥ 0 and r (count, m)."""
        q, t = np.zeros((2, *d.shape))
        _forms(q, t, self.A, self.At, buffers.native(d, float), float(s), buffers.native(r, float))
        return q, t
