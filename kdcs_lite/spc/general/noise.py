"""Running the network when the noise is not known."""

from collections.abc import Callable

import numpy as np

from ...images import Size
from ...solvers.inverse import DampedInverse
from ...solvers.variational import estimate_noise
from .network import laplacian

QUIET = 0.03  # of the mean power of a picture's fine detail
PATCH = 8

Results = tuple[np.ndarray, np.ndarray]


def at_found_noise(
    run: Callable[[np.ndarray, np.ndarray], Results],
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray | None,
) -> tuple[Results, np.ndarray]:
    """`run(y, s)` for readings y (batch, m), and their noise s (batch,), found if it is None.

    The results are signals (batch, n) and one more array (batch, ...). A first run takes the
    readings as exact, and the search for noise is spared where its pictures show none.
    """
    if s is not None:
        return run(y, s), s
    s, (m, n) = np.zeros(len(y)), inverse.A.shape
    x, more = run(y, s)
    unsure = ~_is_quiet(x.reshape(-1, *size)) | (2 * m > n)
    if unsure.any():
        s[unsure] = estimate_noise(inverse, y[unsure], size)
    if (noisy := s > 0).any():
        x[noisy], more[noisy] = run(y[noisy], s[noisy])
    return (x, more), s


def _is_quiet(x: np.ndarray) -> np.ndarray:
    """Booleans (batch,): whether any noise in pictures x is too slight to be worth a search.

    Noise reaches every lit patch. If some are far smoother than the rest, it is small beside the
    detail that the patterns miss.
    """
    down, across = (side // PATCH for side in x.shape[1:])
    if down * across < 16:
        return np.zeros(len(x), bool)

    def patches(v: np.ndarray) -> np.ndarray:
        v = v[:, : down * PATCH, : across * PATCH].reshape(len(v), down, PATCH, -1).mean(axis=2)
        return v.reshape(len(v), down * across, PATCH).mean(axis=2)

    x = x / (abs(x).max(axis=(1, 2), keepdims=True) + np.finfo(x.dtype).tiny)
    power, level = patches(laplacian(x) ** 2), patches(x)
    lit = abs(level) >= 0.25 * abs(level.mean(axis=1, keepdims=True))
    return np.mean(lit & (power < QUIET * power.mean(axis=1, keepdims=True)), axis=1) > 0.05
