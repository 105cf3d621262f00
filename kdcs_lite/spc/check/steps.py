"""Whether series (count, values) are Fourier phase steps, and how many to a frequency."""

import math
from collections.abc import Iterator

import numpy as np

from ...errors import option
from .verdict import LEAST_READINGS, Finding

CLEAR = 3.0  # times by which another arrangement's sums must be steadier, in power
FIRST = 12  # values left out: a real detector bends under the first frames, which are all on


def unsteadiness(series: np.ndarray, N: int) -> float:
    """The power of the changes in the sums of N values in turn, as the variance of one value.

    The exposures of one frequency sum to N/2 · Σ x, so the right N leaves only the noise.
    """
    series = series[:, FIRST * N // math.gcd(FIRST, N) :]
    groups = series[:, : series.shape[1] // N * N].reshape(len(series), -1, N)
    return _power(np.diff(groups.sum(axis=2, dtype=float))) / (2 * N) + _rounding(series)


def _power(values: np.ndarray) -> float:
    """The median over the acquisitions of the mean square."""
    return float(np.median(np.mean(np.square(values, dtype=float), axis=1)))


def _rounding(series: np.ndarray) -> float:
    return 1e-10 * _power(series)


def likely_steps(series: np.ndarray) -> int | None:
    """3 or 4, if the sums of that many values are far steadier than those of any fewer."""
    if series.shape[1] < 4 * LEAST_READINGS:
        return None
    of_2, of_3, of_4 = (unsteadiness(series, N) for N in (2, 3, 4))
    if CLEAR * of_3 < min(of_2, of_4):
        return 3
    return 4 if CLEAR * of_4 < min(of_2, of_3) else None


def steps_advice(N: int, stated: bool) -> str:
    """What to pass for N phase steps, where Fourier patterns were `stated` or not."""
    family = "" if stated else f"{option('family', 'fourier')} and "
    return (
        f"they look like Fourier exposures in {N} phase steps: pass {family}{option('phases', N)}"
    )


def step_findings(shown: np.ndarray, phi: np.ndarray) -> Iterator[Finding]:
    """Exposures (count, frequencies, N) that are not those of the phases φ (N,)."""
    count, frequencies, N = shown.shape
    if frequencies < LEAST_READINGS + FIRST:
        return
    series, everything = shown.reshape(count, -1), np.ones(count, bool)
    stated = unsteadiness(series, N)
    rivals = {steps_advice(k, True): unsteadiness(series, k) for k in (3, 4) if k % N and N % k}
    for skip in range(1, N):
        advice = f"they are steady {skip} value(s) later: pass {option('offset', skip)}"
        rivals[advice] = unsteadiness(series[:, skip:], N)
    best = min(rivals, key=rivals.__getitem__)
    if CLEAR * rivals[best] < stated:
        yield Finding(everything, f"the sums of {N} phase steps are not steady", best)
    elif N == 4:
        # Opposite phases sum to Σ x too, so Σ D_φ cos 2φ = 0.
        later, twice = shown[:, 1:], np.cos(2 * (phi - phi[0]))
        orders = {"0,90,180,270": [1, -1, 1, -1], "0,180,90,270": [1, 1, -1, -1]}
        for degrees, signs in orders.items():
            if CLEAR * (_power(later @ signs) + _rounding(series)) < _power(later @ twice):
                phases = option(
                    "phases", list(map(int, degrees.split(","))), flag=f"--phases {degrees}"
                )
                pairs = f"; pairs of other patterns take {option('pairs')}" * (signs[1] > 0)
                advice = f"they fit another sequence of phases: pass {phases}{pairs}"
                yield Finding(everything, "opposite phases do not add up to all the light", advice)
