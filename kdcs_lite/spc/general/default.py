"""The default picture: the general network's, leaning on `blend` where that predicts better."""

import numpy as np

from ...images import Size
from ...progress import share_bar
from ...solvers.inverse import DampedInverse
from ...solvers.variational import blend, estimate_noise
from .inference import Problem
from .network import laplacian
from .weights import GeneralModel, shipped
from .withheld import NOISIER, Withholding, share

PIXELS_AT_ONCE = 1 << 17
SURE = 0.75  # a share from which a rough `blend` serves
DIM = 10  # a pixel's noise over the picture's contrast, beyond which the network did not train
PRECISION = 0.04  # of the contrast: the network did not train for smaller errors
QUIET = 0.03  # of the mean power of a picture's fine detail
PATCH = 8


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
    (m, n), batch, model = inverse.A.shape, y.shape[:-1], model or shipped()
    noise = np.empty(batch) if s is None else np.array(np.broadcast_to(s, batch), float)
    y, noise = y.reshape(-1, m), noise.reshape(-1)
    x = np.empty((len(y), n), y.dtype)
    with share_bar("general", 0, show_progress) as show:
        for part in parts_of(len(y), n):
            problem, noise[part] = posed(inverse, y[part], size, None if s is None else noise[part])
            x[part] = problem.solve(model)
            if lean:
                x[part] = _leaning(
                    x[part], model, inverse, y[part], size, noise[part], s is not None
                )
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


def _leaning(
    x: np.ndarray,
    model: GeneralModel,
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray,
    told: bool,
) -> np.ndarray:
    """The network's signals x (batch, n), moved toward `blend` as `withheld` describes."""
    A, fewer = inverse.A, Withholding(inverse, size)
    sb = s[:, None] * np.random.default_rng(0).standard_normal(y.shape[1])
    given = (y + sb / 2).astype(y.dtype)
    own = A.forward(Problem(fewer, given, size, NOISIER * s).solve(model))
    fresh = np.where(fewer.held, fewer.components(y), fewer.components(y - 2 * sb))

    def shares(rival: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The network's share (2, items, 1) of what the patterns measure, and of the rest."""
        predicted = fewer.components(A.forward(rival.astype(float)))
        miss, gap = fresh[items] - predicted, fewer.components(own[items]) - predicted
        parts = (~fewer.held, 2 * NOISIER * s[items]), (fewer.held, s[items])
        return np.array([share(miss[:, k], gap[:, k], noise) for k, noise in parts])[..., None]

    everyone = np.ones(len(y), bool)
    w = shares(_rough_blend(fewer, given, size, NOISIER * s, x), everyone)
    w[0, s == 0] = 1
    pixel_noise = s / inverse.power**0.5
    doubted = (w < SURE).any(axis=(0, 2)) | (pixel_noise > DIM / 4 * x.std(axis=1))
    if not doubted.any():
        return x
    best = blend(inverse, y[doubted], size, s[doubted] if told else None)
    rival, w = best.x, shares(blend(fewer, given[doubted], size, weights=best.weight).x, doubted)
    dimness = best.noise / inverse.power**0.5 / (DIM * rival.std(axis=1, dtype=float) + 1e-50)
    gap = (x[doubted] - rival) / (1 + np.minimum(dimness, 1e3)[:, None] ** 4)
    measured = inverse(A.forward(gap), 1e-3 * inverse.power, iterations=20)
    # A gap as slight as the network's own grain needs a clearer verdict.
    slight = PRECISION * rival.std(axis=1) / (gap.std(axis=1, dtype=float) + 1e-50)
    x[doubted] = rival + w[0] * measured + w[1] ** (1 + slight[:, None] ** 2) * (gap - measured)
    return x


def _rough_blend(
    inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray, like: np.ndarray
) -> np.ndarray:
    """`blend` in few steps, with the weights of a prior that is as rough as the signals `like`."""
    like = like.reshape(-1, *size).astype(float)
    spread = like.std(axis=(1, 2)) + 1e-3 * s / inverse.power**0.5 + 1e-100
    slopes = sum(abs(np.diff(like, axis=a)).sum(axis=(1, 2)) for a in (1, 2)) / like[0].size
    bends = np.mean(laplacian(like) ** 2, axis=(1, 2))
    weights = (
        0.5 * s**2 / (slopes + 1e-3 * spread) + 1e-5 * inverse.power * spread,
        0.5 * s**2 / (bends + 1e-8 * spread**2) + 1e-5 * inverse.power,
    )
    return blend(inverse, y, size, weights=weights, tolerance=1e-3, iterations=30).x
