"""Frames that use their neighbours.

In a run of K frames that show nearly the same scene, with the mean readings ȳ,

    x_t = solve(ȳ) + solve(y_t − ȳ)

The first term has √K times less noise, and the second holds only what moved. A frame takes from
this only the share that `Validation` finds, and frames outside any run stay exactly as they are.
"""

from functools import partial
from itertools import pairwise

import numpy as np

from ...solvers.inverse import DampedInverse
from .subspace import FEW
from .validation import LEAST_READINGS, Solver, Validation, Way

ALIKE = 0.9  # the correlation of neighbours that shows a sequence, once the noise is allowed for
ALIKE_IF_DECLARED = 0.6
LEAST_ALIKE = 3  # pairs of neighbours. Fewer may be alike by chance.
LONGEST = 24  # frames in a run
STEPS_TRIED = 6  # differences of neighbours in which the noise is sought
LEAST_SHARE = 0.2  # A frame that would take less keeps its own picture.


def runs(detail: np.ndarray, s: np.ndarray, declared: bool) -> list[slice]:
    """The runs of frames that are alike.

    Parameters
    ----------
    detail : ndarray, (frames, channels, m)
        Readings without their flat picture.
    s : ndarray, (frames, channels)
        The noise's deviation.
    declared : bool
        Whether the frames are known to be a sequence. Otherwise most neighbours must be alike.

    Returns
    -------
    list of slice
    """
    m, d, v = detail.shape[2], detail.reshape(len(detail), -1), np.square(s, dtype=float)
    power, cross = np.maximum(np.vecdot(d, d) - m * v.sum(axis=1), 0), np.vecdot(d[1:], d[:-1])
    chance = np.sqrt(m * np.vecdot(v[1:], v[:-1]))  # the deviation that noise gives `cross`
    full = np.sqrt(power[1:] * power[:-1])
    if declared:
        alike = cross > ALIKE_IF_DECLARED * full - 2 * chance
    else:
        alike = cross > np.maximum(ALIKE * full, 5 * chance)
        alike &= alike.sum() >= max(LEAST_ALIKE, len(alike) * 2 / 3)
    found = []
    for start, stop in pairwise([0, *np.flatnonzero(~alike) + 1, len(d)]):
        cuts = np.linspace(start, stop, -(-(stop - start) // LONGEST) + 1).round().astype(int)
        found += [slice(a, b) for a, b in pairwise(cuts) if b - a > 1]
    return found


def noise_between(solver: Solver, trials: Validation, y: np.ndarray, s: np.ndarray) -> np.ndarray:
    """The noise (channels,) in a run y (frames, channels, m), from each frame's own estimate s.

    A difference of neighbours has little but noise in it, so there the solver is surer. Fine motion
    can pass for noise, so the result never exceeds what some frame found by itself.
    """
    if y.shape[1] > FEW:  # Many channels have already shown each other's noise.
        return np.median(s, axis=0)
    steps = trials.detail(np.diff(y, axis=0) / 2**0.5).astype(y.dtype)
    steps = steps[:: -(-len(steps) // STEPS_TRIED)]
    found = solver(trials.inverse, steps.reshape(-1, y.shape[2]), None)[1].reshape(steps.shape[:2])
    return np.minimum(np.median(found, axis=0), s.max(axis=0))


def about_the_mean(
    alone: Way, channels: int, inverse: DampedInverse, y: np.ndarray, s: np.ndarray
) -> np.ndarray:
    """The x_t above, (K · channels, n), for y (K · channels, m) with noise s (K · channels,)."""
    K = len(y) // channels
    mean = y.reshape(K, channels, -1).mean(axis=0)
    s_mean = np.sqrt(np.mean(s.reshape(K, channels) ** 2, axis=0) / K)
    s_rest = np.sqrt(s**2 * (1 - 2 / K) + np.tile(s_mean**2, K))
    shared = np.tile(alone(inverse, mean, s_mean), (K, 1))
    return shared + alone(inverse, y - np.tile(mean, (K, 1)), s_rest)


def with_neighbours(
    solver: Solver,
    alone: Way,
    trials: Validation,
    x: np.ndarray,
    y: np.ndarray,
    s: np.ndarray,
    *,
    estimated: bool,
    declared: bool,
) -> np.ndarray:
    """Improve x and s in place, where neighbours predict a frame's held-out readings better.

    Parameters
    ----------
    solver : Solver
    alone : Way
        What gave x, for the rows of any number of whole frames.
    trials : Validation
        For the operator A (m, n).
    x : ndarray, (frames, channels, n)
        Each frame's own signals.
    y : ndarray, (frames, channels, m)
    s : ndarray, (frames, channels)
        The noise's deviation.
    estimated : bool
        Whether s is only each frame's own estimate, which their differences then replace.
    declared : bool
        As for `runs`.

    Returns
    -------
    ndarray of bool, (frames,)
        The frames that changed.
    """
    (frames, C, m), changed = y.shape, np.zeros(len(y), bool)
    if frames < 2 or m < LEAST_READINGS or not s.any():  # Neighbours only tell of the noise.
        return changed
    together = partial(about_the_mean, alone, C)
    rough = np.broadcast_to(np.median(s, axis=0), s.shape) if estimated else s
    for run in runs(trials.detail(y), rough, declared):
        Y, own, S = y[run].reshape(-1, m), x[run].reshape(-1, x.shape[2]), s[run].ravel()
        if estimated:
            S = np.resize(noise_between(solver, trials, y[run], s[run]), len(Y))
        if not S.any():
            continue
        w = trials.shares((alone, together), Y, S, prior=0)
        w = np.minimum(w, w[0]) * np.any(Y, axis=1, keepdims=True)
        changed[run] = w[0].reshape(-1, C).mean(axis=1) > LEAST_SHARE
        if changed[run].any():
            taken = np.flatnonzero(changed[run])
            new = trials.mixed(own, together(trials.inverse, Y, S), w)
            x[run][taken], s[run][taken] = new.reshape(x[run].shape)[taken], S.reshape(-1, C)[taken]
    return changed
