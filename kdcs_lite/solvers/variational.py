"""Regularised images for any operator. `primal_dual` defines the penalties and solves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..images import Size, as_size
from ..kernels.threads import parallel_map
from ..operators import as_operator
from ..progress import share_bar
from .inverse import DampedInverse
from .primal_dual import PENALTIES, PrimalDual
from .texture import TextureTest
from .weights import Trials, choose_weights, cross_validated_noise, try_weights

PIXELS_AT_ONCE = 1 << 16
DAMPING = 1e-3  # of the linear images, for patterns of unit norm


@dataclass(frozen=True)
class Solution:
    """What `regularised` returns.

    Parameters
    ----------
    x : ndarray (..., n)
        The minimisers.
    weight : ndarray (...)
        Each one's λ.
    noise : ndarray (...) or None
        The noise's standard deviation that λ was chosen for; None if λ was given.
    """

    x: np.ndarray
    weight: np.ndarray
    noise: np.ndarray | None


def regularised(
    A: Any,
    y: ArrayLike,
    size: int | Size,
    penalty: str = "smooth-tv",
    weight: ArrayLike | None = None,
    *,
    noise: ArrayLike | None = None,
    tolerance: float = 1e-4,
    iterations: int = 5000,
    show_progress: bool = False,
) -> Solution:
    """min ½‖A x − y‖² + λ φ(x) for each acquisition of y (..., m) by itself, in y's precision.

    Parameters
    ----------
    A : Operator, matrix or LinearOperator (m, n)
    y : array_like (..., m)
    size : int or (int, int)
        The images' height and width.
    penalty : {"smooth-tv", "tv", "anisotropic-tv", "tikhonov"}
    weight : array_like (...), optional
        λ. By default each acquisition's readings choose it.
    noise : array_like (...), optional
        A reading's standard deviation, which makes that choice surer. By default it is estimated.
    tolerance : float
        A solve ends once x moves by less than this share of its spread in a step.
    iterations : int
        The most steps of a solve.
    show_progress : bool

    Returns
    -------
    Solution

    Examples
    --------
    >>> step = np.repeat([0.0, 1.0], 8)
    >>> regularised(np.eye(16)[::3], step[::3], (4, 4), "tv", weight=0.01).x.shape
    (16,)
    """
    inverse = A if isinstance(A, DampedInverse) else None  # Factors that several calls share.
    A = inverse.A if inverse else as_operator(A)
    size, readings = as_size(size), checks.finite_real(y, "readings")
    (m, n), batch = A.shape, readings.shape[:-1]
    checks.one_of(penalty, PENALTIES, "penalty")
    if A.dtype.kind == "c" or n != size[0] * size[1] or readings.shape[-1:] != (m,):
        raise InputError(
            f"readings {readings.shape} of {size} images need a real operator that fits them, not "
            f"{A.dtype} {A.shape}"
        )
    deviations = given = None
    if weight is not None:
        given = np.broadcast_to(np.asarray(weight, float), batch).ravel()
        for extreme in given.min(initial=1), given.max(initial=1):
            checks.positive(float(extreme), "the weight")
    if noise is not None:
        deviations = np.broadcast_to(checks.finite_real(noise, "the noise"), batch).ravel()
    readings, solver = readings.reshape(-1, m), PrimalDual(inverse or DampedInverse(A), size)
    x = np.empty((len(readings), n), readings.dtype)
    weights, noises = np.empty((2, len(x)))

    is_texture = TextureTest(solver.inverse, DAMPING * solver.power, size)

    def solve(part: slice) -> None:
        # Work on images of unit spread: λ then scales as x does, except for Tikhonov.
        y_unit, x_0, spread = _of_unit_spread(solver, readings[part])
        unit = np.ones_like(spread) if penalty == "tikhonov" else spread
        if given is not None:
            lam = given[part] / unit
        else:
            trials = try_weights(solver, penalty, y_unit)
            if deviations is None:
                # To Tikhonov's penalty edges look like noise, so s comes from one that keeps them.
                soft = penalty == "tikhonov"
                edges = try_weights(solver, "smooth-tv", y_unit) if soft else trials
                s = _noise_in(edges, x_0, is_texture)
            else:
                s = deviations[part] / spread
            lam, noises[part] = choose_weights(trials, s), s * spread
        state = solver.start(y_unit)
        solver.run(penalty, y_unit, lam, state, tolerance, iterations)
        x[part], weights[part] = state[0] * spread[:, None], lam * unit
        show(part.stop / len(x))

    pieces = min(-(-x.size // PIXELS_AT_ONCE), len(x))
    parts = [slice(len(x) * i // pieces, len(x) * (i + 1) // pieces) for i in range(pieces)]
    with share_bar(penalty, 0, show_progress) as show:
        # Large images go in turn, to bound memory. A user's own code may not be safe in threads.
        if n <= PIXELS_AT_ONCE and A.thread_safe:
            parallel_map(solve, parts)
        else:
            for part in parts:
                solve(part)
    assumed = noises.reshape(batch) if given is None else None
    return Solution(x.reshape(*batch, n), weights.reshape(batch), assumed)


def blend(
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray | None = None,
    weights: Any = (None, None),
    **options: Any,
) -> Solution:
    """The mean of the "smooth-tv" and "tikhonov" images, as `regularised` finds them.

    One is right about edges and the other about soft detail, so their errors partly cancel. The
    `weights`, given or returned, are a pair.
    """
    edges = regularised(inverse, y, size, "smooth-tv", weights[0], noise=s, **options)
    soft = regularised(inverse, y, size, "tikhonov", weights[1], noise=edges.noise, **options)
    return Solution((edges.x + soft.x) / 2, np.array([edges.weight, soft.weight]), edges.noise)


def estimate_noise(inverse: DampedInverse, y: np.ndarray, size: Size) -> np.ndarray:
    """The deviation (batch,) of the noise in readings y (batch, m), as `regularised` finds it."""
    solver = PrimalDual(inverse, size)
    y_unit, x_0, spread = _of_unit_spread(solver, y)
    is_texture = TextureTest(inverse, DAMPING * solver.power, size)
    # Where most of the image is missed, noise that a brief search cannot find does not matter.
    steps = 12 if 2 * inverse.A.shape[0] <= inverse.A.shape[1] else 30
    return spread * _noise_in(try_weights(solver, "smooth-tv", y_unit, steps), x_0, is_texture)


def _of_unit_spread(solver: PrimalDual, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """The readings and their linear images over those images' spread, and that spread (batch,)."""
    x_0 = solver.inverse(y, DAMPING * solver.power, iterations=20)
    spread = x_0.std(axis=1, keepdims=True) + 1e-4 * abs(x_0).mean(axis=1, keepdims=True)
    spread[spread == 0] = 1
    return y / spread, x_0 / spread, spread[:, 0]


def _noise_in(edges: Trials, x_0: np.ndarray, is_texture: TextureTest) -> np.ndarray:
    s = cross_validated_noise(edges)
    # Readings that no image fits, such as repeats, show the noise whatever the scene is.
    floor = np.where(edges.T[-1] > 0.05 * edges.m, np.sqrt(edges.rr[-1] / edges.T[-1]), 0)
    return np.where(is_texture(x_0, s), np.minimum(floor, s), s)
