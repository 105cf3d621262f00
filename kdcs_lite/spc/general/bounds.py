"""Each pixel's likely error."""

import numpy as np

from ...images import Size
from ...solvers.inverse import DampedInverse
from .default import parts_of
from .inference import Problem
from .noise import at_found_noise
from .weights import shipped
from .withheld import Withholding

Z = 1.645  # nine in ten of a Gaussian's values lie within so many deviations
FLOOR = 0.35  # of the mean bound: on photographs kept aside, smooth places were too sure


def error_bounds(
    x: np.ndarray, inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray | None = None
) -> np.ndarray:
    """For pictures by any method, a bound that nine in ten of the pixels' errors stay below.

    The general network learned such a bound b for its own x̂. Another x adds its distance from
    that, and a scene unlike the training adds the variance v that withheld readings reveal:

        √(b² + (0.35 mean b)² + 1.645² ((x − x̂)² + v))

    Parameters
    ----------
    x : ndarray, (..., n)
    inverse, y, size, s
        As in `solve`.

    Returns
    -------
    ndarray, (..., n)
    """
    shape, (m, n) = x.shape, inverse.A.shape
    noise = None if s is None else np.broadcast_to(s, shape[:-1]).ravel()
    x, y = x.reshape(-1, n), y.reshape(-1, m)
    bounds = np.empty_like(x)

    def bounded(y: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return Problem(inverse, y, size, s).bound(shipped())

    for part in parts_of(len(x), n):
        given = None if noise is None else noise[part]
        (x_hat, b), s = at_found_noise(bounded, inverse, y[part], size, given)
        b = np.hypot(b, FLOOR * b.mean(axis=1, keepdims=True))
        v = _unforeseen(inverse, y[part], size, s)
        bounds[part] = np.sqrt(b**2 + Z**2 * ((x[part] - x_hat) ** 2 + v[:, None]))
    return bounds.reshape(shape)


def _unforeseen(inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray) -> np.ndarray:
    """By how much (batch,) the mean squared error that withheld readings imply exceeds b²/Z².

    Patterns that were never shown are taken to miss as the withheld ones do, less by the square of
    how much finer they are. For random patterns that is as much.
    """
    fewer, (m, n) = Withholding(inverse, size), inverse.A.shape
    if not (inverse.exact and fewer.held.any() and m < n):
        return np.zeros(len(y))
    x_hat, b = Problem(fewer, y, size, s).bound(shipped())
    miss = inverse.whiten(y - inverse.A.forward(x_hat))[:, fewer.held]
    power = np.mean(miss**2 - s[:, None] ** 2 / inverse.eigenvalues[fewer.held], axis=1)
    unshown = max((4 * n - m * fewer.fineness) / (n - m), fewer.fineness)
    implied = (1 - m / n) * power * (fewer.fineness / unshown) ** 2
    return np.maximum(implied - np.mean(b**2, axis=1) / Z**2, 0)
