"""A file's acquisitions, with their channels and frames together."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...images import Size
from ...progress import share_bar
from ...solvers.inverse import DampedInverse
from .sequences import runs, with_neighbours
from .spectra import solve_channels
from .subspace import denoised
from .validation import Validation


def solve_together(
    solve: Callable[..., tuple[np.ndarray, Any]],
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray | None,
    joint: bool,
    neighbours: bool | None,
    show_progress: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unchecked signals for readings of one operator.

    Parameters
    ----------
    solve : callable
        (inverse, y (..., m), s=, show_progress=) ↦ each row's signal (..., n) and noise (...).
    inverse : DampedInverse
    y : ndarray, (count, channels, m)
    size : (int, int)
    s : ndarray, (count, channels), or None
    joint : bool
        Whether to solve each acquisition's channels together.
    neighbours : bool or None
        Whether the acquisitions are frames in time. None lets their likeness decide.
    show_progress : bool

    Returns
    -------
    x : ndarray, (count, channels, n)
    s : ndarray, (count, channels)
        The noise that was assumed.
    shared : ndarray of bool, (count,)
        The acquisitions that used their neighbours.
    """

    def solver(inverse: DampedInverse, y: np.ndarray, s: np.ndarray | None) -> tuple:
        return solve(inverse, y, s=s, show_progress=show_progress and len(y) > 32)

    def alone(inverse: DampedInverse, y: np.ndarray, s: np.ndarray) -> np.ndarray:
        if not joint:
            return solver(inverse, y, s)[0]
        frames, own = (
            zip(y.reshape(-1, C, y.shape[1]), s.reshape(-1, C), strict=True),
            Validation(inverse, size),
        )
        return np.vstack([solve_channels(solver, own, *frame)[0] for frame in frames])

    trials, C = Validation(inverse, size), y.shape[1]
    joint = joint and C > 1
    if joint:
        x, noise = np.empty((*y.shape[:2], inverse.A.shape[1]), y.dtype), np.empty(y.shape[:2])
        with share_bar("channels", 0, show_progress and len(y) > 1) as show:
            for i in range(len(y)):
                x[i], noise[i] = solve_channels(solver, trials, y[i], s if s is None else s[i])
                show((i + 1) / len(y))
    else:
        x, noise = solve(inverse, y, s=s, show_progress=show_progress)
    if neighbours is False:
        return x, noise, np.zeros(len(y), bool)
    noise, options = np.array(noise, float), {"estimated": s is None, "declared": bool(neighbours)}
    return x, noise, with_neighbours(solver, alone, trials, x, y, noise, **options)


def pooled(
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray,
    joint: bool,
    shared: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Readings and noise that tell each picture by itself what `solve_together` knew of it.

    A map of likely errors needs these. The arguments are those of `solve_together` and its results.
    """
    trials, (_, C, m), y, s = Validation(inverse, size), y.shape, y.copy(), np.array(s, float)
    groups = runs(trials.detail(y), s, declared=True) if shared.any() else []
    groups = [np.flatnonzero(shared[run]) + run.start for run in groups if shared[run].any()]
    for items in [*groups, *np.flatnonzero(~shared & joint & (C > 1))[:, None]]:
        quieter, left = denoised(trials, y[items].reshape(-1, m), s[items].ravel())
        y[items], s[items] = quieter.reshape(-1, C, m), left.reshape(-1, C)
    return y, s
