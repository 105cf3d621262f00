"""The default picture: the general network's, leaning on `blend` where that predicts better."""

import numpy as np

from ... import checks
from ...images import Size
from ...kernels.threads import blas_threads
from ...progress import share_bar
from ...solvers.inverse import DampedInverse
from ...solvers.variational import estimate_noise
from .inference import Problem
from .leaning import leaning
from .network import laplacian
from .weights import GeneralModel, shipped

PIXELS_AT_ONCE = 1 << 17
QUIET = 0.03  # of the mean power of a picture's fine detail
PATCH = 8


@blas_threads(1)  # BLAS's idle threads would spin on the cores that the network needs.
def solve(
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray | None = None,
    *,
    lean: bool = True,
    model: GeneralModel | None = None,
    show_progress: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Pictures of one channel from readings, by the general model.

    Parameters
    ----------
    inverse : DampedInverse
        Of any real operator (m, n).
    y : ndarray, (..., m)
        In any units. A scene may have both signs.
    size : (int, int)
        The pictures' height and width.
    s : ndarray, (...), optional
        The deviation of a reading's noise. By default it is estimated.
    lean : bool, optional
        Whether to lean on `blend` as far as withheld readings favour it.
    model : GeneralModel, optional
        In place of the one in the package.
    show_progress : bool, optional

    Returns
    -------
    x : ndarray, (..., n)
    s : ndarray, (...)
        The noise that was assumed.

    Examples
    --------
    >>> from kdcs_lite.operators import Hadamard, hadamard_rows
    >>> A = Hadamard(256, hadamard_rows("zigzag", (16, 16), 64))
    >>> x, s = solve(DampedInverse(A), A.forward(np.linspace(0, 1, 256)), (16, 16))
    >>> bool(abs(x - np.linspace(0, 1, 256)).max() < 0.05)
    True
    """
    y = checks.finite_real(y, "readings")
    (m, n), batch, model = inverse.A.shape, y.shape[:-1], model or shipped()
    noise = np.empty(batch) if s is None else np.array(np.broadcast_to(s, batch), float)
    y, noise = y.reshape(-1, m), noise.reshape(-1)
    x = np.empty((len(y), n), y.dtype)
    with share_bar("general", 0, show_progress) as show:
        for part in parts_of(len(y), n):
            # Readings of unit size keep single precision in range, whatever their units.
            unit = np.abs(y[part], dtype=float).max(axis=1, keepdims=True)
            unit[unit == 0] = 1
            own, told = (y[part] / unit).astype(y.dtype), s is not None
            problem, found = posed(inverse, own, size, noise[part] / unit[:, 0] if told else None)
            pictures = problem.solve(model).astype(y.dtype)
            if lean:
                pictures, found = leaning(pictures, model, inverse, own, size, found, told)
            x[part], noise[part] = unit * pictures, unit[:, 0] * found
            show(part.stop / len(y))
    return x.reshape(*batch, n), noise.reshape(batch)


def parts_of(count: int, pixels: int) -> list[slice]:
    """The pictures that are solved together, which bounds the memory."""
    step = max(PIXELS_AT_ONCE // pixels, 1)
    return [slice(i, min(i + step, count)) for i in range(0, count, step)]


def posed(
    inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray | None
) -> tuple[Problem, np.ndarray]:
    """The `Problem` of readings y (batch, m), and their noise s (batch,), found if it is None."""
    if s is not None:
        return Problem(inverse, y, size, s), s
    s = np.zeros(len(y))
    problem = Problem(inverse, y, size, s)
    unsure = ~_is_quiet(problem)
    if unsure.any():
        s[unsure] = estimate_noise(inverse, y[unsure], size)
    return (Problem(inverse, y, size, s) if s.any() else problem), s


def _is_quiet(problem: Problem) -> np.ndarray:
    """Booleans (batch,): whether any noise is too slight to be worth a search.

    Noise reaches every lit patch. If some are far smoother than the rest, it is small beside the
    detail that the patterns miss.
    """
    x, data = problem.start, problem.data
    down, across = (side // PATCH for side in x.shape[1:])
    if down * across < 16 or data.ratio.max() > 0.5:
        return np.zeros(len(x), bool)

    def patches(v: np.ndarray) -> np.ndarray:
        v = v[:, : down * PATCH, : across * PATCH].reshape(len(v), down, PATCH, -1).mean(axis=2)
        return v.reshape(len(v), down * across, PATCH).mean(axis=2)

    power, mean = patches(laplacian(x) ** 2), data.mean[:, 0]
    lit = abs(patches(x) + mean) >= 0.25 * abs(mean)
    return np.mean(lit & (power < QUIET * power.mean(axis=1, keepdims=True)), axis=1) > 0.05
