"""The dual half of a primal-dual step on image gradients, in one pass over each image."""

import numpy as np

from .compiler import kernel
from .threads import parallel_for
from .vector import address

ISOTROPIC, ANISOTROPIC, UNBOUNDED = range(3)  # q is kept in a disc, in a square, or not at all
GRAIN = 1 << 16


@kernel
def _dual_step(
    start: int,
    stop: int,
    v: np.ndarray,
    q: np.ndarray,
    x: np.ndarray,
    previous: np.ndarray,
    t: float,
    penalty: int,
    delta: float,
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
            if penalty == ISOTROPIC:
                for j in range(width):
                    shrink = one / np.sqrt(max(down[j] * down[j] + across[j] * across[j], one))
                    down[j] *= shrink
                    across[j] *= shrink
            elif penalty == ANISOTROPIC:
                for j in range(width):
                    down[j] = min(max(down[j], -one), one)
                    across[j] = min(max(across[j], -one), one)
            above, first = (-width, tau) if i else (0, real(0))
            out[0] = new[0] + tau * (down[0] + across[0]) - first * down[above]
            for j in range(1, width):
                out[j] = (
                    new[j] + tau * (down[j] + across[j] - across[j - 1]) - first * down[j + above]
                )


def dual_step(
    q: np.ndarray, x: np.ndarray, previous: np.ndarray, t: float, penalty: int, delta: float
) -> np.ndarray:
    """q ← bound((q + s ∇(2 x − previous)) / (1 + s δ)) in place, s = 1/8t. Returns x − t ∇ᵀq.

    x and `previous` are C-ordered (batch, height, width); q is (batch, 2, height, width).
    """
    v = np.empty_like(x)
    parallel_for(_dual_step, len(x), v, q, x, previous, t, penalty, delta, grain=GRAIN // x[0].size)
    return v
