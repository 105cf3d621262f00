"""The dual half of a primal-dual step, for penalties on an image's slope or its curvature.

x and `previous` are C-ordered (batch, height, width). The dual q (batch, 2, height, width) is
updated in place. Both steps return x − t Dᵀq, where D is ∇ or the Laplacian Δ = ∇ᵀ∇.
"""

import numpy as np

from .compiler import kernel, subroutine
from .threads import parallel_for
from .vector import Pointer, address

GRAIN = 1 << 16


@kernel
def _slope_step(
    start: int,
    stop: int,
    v: np.ndarray,
    q: np.ndarray,
    x: np.ndarray,
    previous: np.ndarray,
    t: float,
    delta: float,
    isotropic: bool,
) -> None:
    _, height, width = x.shape
    real = x.dtype.type
    one, two, tau, s = real(1), real(2), real(t), real(1 / (8 * t))
    keep = real(1 / (1 + s * delta))
    for item in range(start, stop):
        for i in range(height):
            at = (item * height + i) * width
            new, old, out = address(x) + at, address(previous) + at, address(v) + at
            down = address(q) + (at + item * height * width)
            across = down + height * width
            below = width if i + 1 < height else 0
            for j in range(width):
                slope = two * (new[j + below] - new[j]) - (old[j + below] - old[j])
                down[j] = keep * (down[j] + s * slope)
            for j in range(width - 1):
                slope = two * (new[j + 1] - new[j]) - (old[j + 1] - old[j])
                across[j] = keep * (across[j] + s * slope)
            if isotropic:
                for j in range(width):
                    shrink = one / np.sqrt(max(down[j] * down[j] + across[j] * across[j], one))
                    down[j] *= shrink
                    across[j] *= shrink
            else:
                for j in range(width):
                    down[j] = min(max(down[j], -one), one)
                    across[j] = min(max(across[j], -one), one)
            above, first = (-width, tau) if i else (0, real(0))
            out[0] = new[0] + tau * (down[0] + across[0]) - first * down[above]
            for j in range(1, width):
                inflow = tau * (down[j] + across[j] - across[j - 1])
                out[j] = new[j] + inflow - first * down[j + above]


@subroutine
def _add_laplacian(
    out: Pointer, a: float, base: Pointer, b: float, x: Pointer, height: int, width: int
) -> None:
    """out = a base + b Δx."""
    for i in range(height):
        row, target, start = x + i * width, out + i * width, base + i * width
        up, down = row + (-width if i else 0), row + (width if i + 1 < height else 0)
        for j in range(width):
            target[j] = a * start[j] + b * ((row[j] - up[j]) + (row[j] - down[j]))
        for j in range(width - 1):
            target[j] += b * (row[j] - row[j + 1])
        for j in range(1, width):
            target[j] += b * (row[j] - row[j - 1])


@kernel
def _curvature_step(
    start: int,
    stop: int,
    v: np.ndarray,
    q: np.ndarray,
    x: np.ndarray,
    previous: np.ndarray,
    t: float,
) -> None:
    _, height, width = x.shape
    real, n, s = x.dtype.type, height * width, 1 / (64 * t)
    for item in range(start, stop):
        new, old = address(x) + item * n, address(previous) + item * n
        dual = address(q) + 2 * item * n
        ahead = dual + n
        for j in range(n):
            ahead[j] = new[j] + (new[j] - old[j])
        _add_laplacian(dual, real(1 / (1 + s)), dual, real(s / (1 + s)), ahead, height, width)
        _add_laplacian(address(v) + item * n, real(1), new, real(-t), dual, height, width)


def slope_step(
    q: np.ndarray, x: np.ndarray, previous: np.ndarray, t: float, delta: float, isotropic: bool
) -> np.ndarray:
    """q ← (q + s ∇(2 x − previous)) / (1 + s δ) with s = 1/8t, kept in the unit disc or square."""
    v, grain = np.empty_like(x), GRAIN // x[0].size
    parallel_for(_slope_step, len(x), v, q, x, previous, t, delta, isotropic, grain=grain)
    return v


def curvature_step(q: np.ndarray, x: np.ndarray, previous: np.ndarray, t: float) -> np.ndarray:
    """q ← (q + s Δ(2 x − previous)) / (1 + s) with s = 1/64t. Its second plane is work space."""
    v = np.empty_like(x)
    parallel_for(_curvature_step, len(x), v, q, x, previous, t, grain=GRAIN // x[0].size)
    return v
