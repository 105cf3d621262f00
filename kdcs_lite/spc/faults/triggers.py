"""A trigger that was lost or doubled, which puts every later value beside the wrong pattern.

The slip is looked for if a file is a value or two off its length, or if the sums of its pairs or
phase steps become steadier one value on. Each place that it may have gets the cost, in nats,

    roughness + P log Σ |s_{i+1} − s_i|

of the picture and the P sums s that the mended values give.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...errors import MisfitError, option
from ..camera import Camera
from ..exposures import Exposures
from .edges import roughness, slopes_of
from .fit import CLEAR
from .likelihood import ROUNDING
from .model import Faults
from .scenes import scenes_of

MOST_SLIPPED = 2  # values
PLAUSIBLE = 4.0  # nats above the least cost
MOST_UNSURE = 0.25  # of the acquisition
PLACES_AT_ONCE = 24


def at_length(values: np.ndarray, length: int) -> tuple[np.ndarray, int]:
    """Values cut or padded to a `length` that one of their axes just misses, and their surplus."""
    axis = int(np.argmax(values.shape or [0]))
    surplus = values.shape[axis] - length if values.ndim and length not in values.shape else 0
    if not 0 < abs(surplus) <= MOST_SLIPPED or length < 64:
        return values, 0
    return values.take(np.arange(length), axis, mode="clip"), surplus


def _jumps(series: np.ndarray, N: int) -> np.ndarray:
    """|s_{i+1} − s_i| for the sums of N values in turn."""
    whole = series.shape[-1] // N * N
    return abs(np.diff(sum(series[..., k:whole:N] for k in range(N))))


def out_of_step(series: np.ndarray, N: int) -> np.ndarray:
    """Where each series (count, K) begins a run of sums that are steadier one value on; or −1."""
    stated, places = _jumps(series, N)[:, :-1], np.full(len(series), -1)
    for skip in {1, N - 1}:
        other = _jumps(series[:, skip:], N)
        # Page's test. Each step is 0 on average in noise, so less ¼ it climbs only after a slip.
        total = stated + other + ROUNDING * abs(series).mean(axis=1, keepdims=True) + 1e-30
        walk = np.cumsum((stated - other) / total - 0.25, axis=1)
        risen = walk - np.minimum.accumulate(walk, axis=1) > CLEAR
        for item in np.flatnonzero(risen.any(axis=1)):
            places[item] = N * (walk[item, : risen[item].argmax()].argmin() + 1)
    return places


def _sources(K: int, places: np.ndarray, surplus: int) -> np.ndarray:
    """Which value (..., K) belongs to each exposure, if a `surplus` of them came at `places`."""
    k = np.arange(K)
    return np.clip(k + surplus * (k >= places[..., None]), 0, K - 1)


def _search(cost: Callable[[np.ndarray], np.ndarray], K: int) -> tuple[float, int, int, int]:
    """The least cost, its place, and the first and last plausible ones, on ever finer grids."""
    low, high = 0, K
    while True:
        places = np.unique(np.linspace(low, high, PLACES_AT_ONCE).astype(int))
        costs = cost(places)
        near = np.flatnonzero(costs < costs.min() + PLAUSIBLE)[[0, -1]]
        span, (low, high) = high - low, places[np.clip(np.add(near, [-1, 1]), 0, len(places) - 1)]
        if span < PLACES_AT_ONCE or high - low > span / 2:
            return costs.min(), int(places[costs.argmin()]), places[near[0]], places[near[1]]


def mend_triggers(
    shown: Exposures, camera: Camera, surplus: int, offset: int, force: bool
) -> tuple[Exposures, np.ndarray, dict[int, Faults]]:
    """The exposures back in step, the patterns (count, P) that stay in doubt, and the slips.

    `surplus` is that of `at_length`, and `offset` the values in the file before the exposures.
    """
    (count, _, P, N), A = shown.values.shape, camera.patterns
    K, unsure = P * N, np.zeros((count, P), bool)
    found: dict[int, Faults] = {}
    taken = np.arange(A.shape[0]) < len(shown.patterns())
    if not (surplus or shown.steady) or (scenes := scenes_of(camera, taken)) is None:
        return shown, unsure, found
    grey = np.nan_to_num(shown.values.mean(axis=1), posinf=0, neginf=0).reshape(count, K)

    def costs(series: np.ndarray) -> np.ndarray:
        unsteady = _jumps(series, N).mean(axis=1) + ROUNDING * abs(series).mean() + 1e-300
        r = scenes.residual(shown.readings(series.reshape(-1, 1, P, N)))
        g = slopes_of(r - np.median(r, axis=2, keepdims=True), scenes, camera)  # less any offset
        return roughness(g, r.shape[2]) + shown.steady * P * np.log(unsteady)

    suspect = np.full(count, True) if surplus else out_of_step(grey, N) >= N
    values = shown.values.copy() if suspect.any() else shown.values
    for item in np.flatnonzero(suspect).tolist():
        series = grey[item].astype(float)
        (least, place, first, last), slip = min(
            (_search(lambda places: costs(series[_sources(K, places, k)]), K), k)  # noqa: B023
            for k in ([surplus] if surplus else [-1, 1])
        )
        if first < 2 * N or costs(series[None])[0] < least + CLEAR:
            continue  # The layout's own checks name a wrong start or a wrong length.
        sources = _sources(K, np.array(place), slip)
        again = out_of_step(series[None, sources], N)[0] if shown.steady else -1
        if again >= 0 or last - first > MOST_UNSURE * K:
            if force:
                continue
            near = out_of_step(series[None], N)[0] if again >= 0 else place
            keep = option("keep", (near if again >= 0 else first) // N)
            raise MisfitError(
                f"a trigger was lost or doubled near value {near + offset} of acquisition {item}, "
                f"counted from 0, and the later values cannot be put back in step: pass {keep} for "
                f"the patterns before it, or {option('force', True)} to take them as they are"
            )
        values[item] = values[item].reshape(-1, K)[:, sources].reshape(-1, P, N)
        unsure[item, (first - 1) // N : (last - min(slip + 1, 0)) // N + 1] = True
        unsure[item, (K - max(slip, 0)) // N :] = True
        where = tuple(range(place + offset, place + offset + abs(slip)))
        found[item] = Faults(lost=where) if slip < 0 else Faults(extra=where)
    return replace(shown, values=values), unsure, found
