"""The dual half of a primal-dual step, for penalties on an image's slope."""

import numpy as np

from .compiler import kernel
from .threads import parallel_for
from .vector import address

GRAIN = 1 << 16


@kernel
def _slope_step(
    start: int,
    stop: int,
    v: np.ndarray,
    q: np.ndarray,
    x: np.ndarray,
    previous: np.ndarray,
    t: np.ndarray,
    delta: float,
    isotropic: bool,
) -> None:
    _, height, width = x.shape
    real = x.dtype.type
    one, two = real(1), real(2)
    for item in range(start, stop):
        tau, s = real(t[item]), real(1 / (8 * t[item]))
        keep = real(1 / (1 + s * delta))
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


def slope_step(
    q: np.ndarray, x: np.ndarray, previous: np.ndarray, t: np.ndarray, delta: float, isotropic: bool
) -> np.ndarray:
    """q ← (q + s ∇(2 x − previous)) / (1 + s δ) with s = 1/8t, kept in the unit disc or square.

    Parameters
    ----------
    q : ndarray (batch, 2, height, width)
        The dual variable, updated in place.
    x, previous : ndarray (batch, height, width)
        The last two iterates, C-ordered.
    t : ndarray (batch,)
        Each item's primal step.
    delta : float
        Huber's δ; 0 for total variation itself.
    isotropic : bool
        Whether q is kept in the disc, and not the square.

    Returns
    -------
    ndarray (batch, height, width)
        x − t ∇ᵀq.
    """
    v, grain = np.empty_like(x), GRAIN // x[0].size
    parallel_for(_slope_step, len(x), v, q, x, previous, t, delta, isotropic, grain=grain)
    return v
