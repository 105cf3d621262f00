"""Holding detections against their readings.

Each vector's residual at the detector's decision is judged by `consistency`. A large one may be the
detector's own error, so it only raises a suspicion. The setup is then refused if

    no symbols at all can explain some vector, by an exhaustive search or a bound; or
    the strongest search explains a sample of the vectors worse than it explains simulated ones,
    which follow the stated setup through the same channels.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..consistency import FALSE_ALARMS, Fit, chi_square_limit, enforce, residual_test
from . import mistakes
from .classical import KBest
from .detector import Decide
from .searches import Received

SLACK = 2.5  # the factor by which a stated variance may be too low
ERROR_SLACK = 4.0  # a further factor for one channel's error: measured ones vary that much
RAISED = 1.25  # a typical ρ that is worth a second look
LOWERED = 0.4  # the same, for a median ρ that suggests too large a noise variance
LEAST_FREEDOM = 32  # of all vectors together, for the latter
CALL_ALARMS = 1e-4  # the chance that one of these tests fails a right setup, over a whole call
FIRST_SAMPLE, SAMPLE = 16, 64  # vectors that are searched again, at first and if those look bad
WORST = 4  # and those with the largest residuals, at first
MOST_SEARCHED = 4096
SIMULATED = 256
QUICK_SEARCH = KBest(16)


def check_detections(
    received: Received,
    rho: np.ndarray,
    items: np.ndarray,
    indices: np.ndarray,
    detector: Decide,
    force: bool,
) -> Fit:
    """Pass detections whose setup explains the readings, and refuse the others with the cause.

    Parameters
    ----------
    received : Received
    rho : ndarray (count,)
        The `residual_ratio` of each decision.
    items : ndarray of int
        The vectors that were detected.
    indices : ndarray (count, n)
        The decisions.
    detector : callable
        What made them.
    force : bool
        Put the cause among the fit's notes, and do not raise it.

    Returns
    -------
    Fit

    Raises
    ------
    MisfitError
    """
    fit = Fit(rho, np.ones(len(rho), bool))
    if len(items) < len(rho):
        received, rho, indices = received[items], rho[items], indices[items]
    verdict = _verdict(received, rho, indices, detector) if len(rho) else None
    if verdict is None:
        return fit
    fit.passed[items] = ~verdict.failed
    return enforce(
        fit, otherwise=verdict.advice, problem=verdict.problem, items="vector", force=force
    )


class _Verdict(NamedTuple):
    """Which vectors (count,) failed, and why. The problem is by default their residuals' size."""

    failed: np.ndarray
    advice: str
    problem: str | None = None


def _verdict(
    received: Received, rho: np.ndarray, indices: np.ndarray, detector: Decide
) -> _Verdict | None:
    count, freedom = len(rho), received.freedom
    limit, typical, most_above = _limits(freedom, count)
    outliers = rho.max() > limit
    if count == 1 and not outliers and freedom < LEAST_FREEDOM:
        return None
    raised = np.count_nonzero(rho > typical) > most_above
    lowered = count * freedom >= LEAST_FREEDOM and 2 * np.count_nonzero(rho < LOWERED) > count
    every = np.ones(count, bool)
    if lowered and (advice := mistakes.overstated_noise(received[_spread(count, SAMPLE)], rho)):
        return _Verdict(every, advice, "the readings are far less noisy than stated")
    if not (outliers or raised):
        return None

    # A quick search of a few vectors clears most suspicions that a weak detector raises.
    spread = _spread(count, FIRST_SAMPLE) if raised else np.zeros(0, int)
    worst = np.flatnonzero(rho > limit)
    worst = worst[np.argpartition(rho[worst], -WORST)[-WORST:]] if len(worst) > WORST else worst
    places = np.concatenate([spread, worst])
    some = received[places]
    for search in (QUICK_SEARCH, "auto"):
        searched, best = some.search(search)
        least, usual = np.minimum(searched, rho[places]), slice(len(spread))
        suspect = least.max() > limit or (raised and least[usual].mean() > RAISED)
        if not suspect:
            break
    if suspect and (verdict := _second_look(received, rho, _impossible(received, rho, limit))):
        return verdict
    if advice := mistakes.model_astray(detector, some[usual], indices[spread], best[usual]):
        return _Verdict(every, advice, "the model's decisions do not explain the readings")
    return None


@lru_cache(256)
def _limits(freedom: int, count: int) -> tuple[float, float, float]:
    """Nothing is suspected unless some ρ exceeds the first limit, or too many exceed the second.

    The second is the median of ρ at RAISED times the noise. The third is how many are too many.
    """
    limit, median = (float(chi_square_limit(freedom, p)) for p in (_vector_alarms(count), 0.5))
    return limit, RAISED * median, count / 2 + count**0.5


def _vector_alarms(count: int) -> float:
    return min(FALSE_ALARMS, CALL_ALARMS / count)


@lru_cache(256)
def _spread(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` places, drawn so that no period in the data can hide from them."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def _impossible(received: Received, rho: np.ndarray, limit: float) -> np.ndarray:
    """Booleans (count,): the vectors that no symbols can explain.

    The worst are tried first, and the rest only for as long as such vectors turn up.
    """
    suspects = np.flatnonzero(rho > SLACK * limit)
    suspects = suspects[np.argsort(-rho[suspects])]
    impossible, start, stop = np.zeros(len(rho), bool), 0, WORST
    while len(items := suspects[start:stop]):
        some = received[items]
        error = some.E * some.H.shape[2]
        slack = SLACK * (1 + (ERROR_SLACK - 1) * error / (some.V + error + 1e-300))
        alarms = _vector_alarms(len(rho))
        impossible[items] = ~residual_test(
            some.lower_bound(), slack, some.freedom, false_alarms=alarms
        ).passed
        if not impossible[items].any():
            break
        if stop * received.freedom > MOST_SEARCHED:
            impossible[suspects[stop:]] = True
            break
        start, stop = stop, 2 * stop
    return impossible


def _second_look(received: Received, rho: np.ndarray, impossible: np.ndarray) -> _Verdict | None:
    """Judge a sample of the vectors by the strongest search, and name the cause of a misfit."""
    spread, rng = _spread(len(rho), SAMPLE), np.random.default_rng(0)
    sample = received[spread]
    least = np.minimum(sample.search()[0], rho[spread])
    draws = max(min(SIMULATED, 32 * SIMULATED // received.n), len(sample))
    usual, allowed = (sample.simulated(draws, excess, rng).search()[0] for excess in (1, SLACK))

    certain = impossible.any() or _exceeds(least, allowed)
    if not (certain or _exceeds(least, usual)):
        return None
    failed = impossible | (rho > np.quantile(allowed, 0.99))
    if np.mean(least > np.median(usual)) > 0.85 or not failed.any():
        failed = np.ones(len(rho), bool)
    elif impossible.any():
        failed = impossible

    # A few bad vectors among good ones are diagnosed by themselves.
    places = np.flatnonzero(impossible) if failed is impossible else np.arange(len(rho))
    diagnosis = mistakes.Diagnosis(received, places[_spread(len(places), SAMPLE)], usual, SLACK)
    advice = diagnosis.mistake()
    if not (certain or advice):  # The noise is a little above the stated variance.
        return None
    return _Verdict(failed, advice or diagnosis.otherwise(isolated=failed.mean() < 0.5))


def _exceeds(observed: np.ndarray, simulated: np.ndarray) -> bool:
    """Whether the observed ρ run higher than the simulated, by Fisher's method.

    For the share p of simulated values above an observed one, −log p has the law of χ²₂ / 2. Past
    the largest simulated value it goes on growing, but never so far that one miss of the search
    could fail a sample of many.
    """
    observed, simulated = np.maximum(observed, LOWERED), np.sort(simulated)
    above = len(simulated) - np.searchsorted(simulated, observed / RAISED)
    beyond = np.clip(observed / max(simulated[-1], 1) - 1, 0, 1.5)
    surprise = np.log((len(simulated) + 1) / (above + 1)) + 5 * beyond
    freedom = 2 / (1 / len(observed) + 1 / len(simulated))
    return not residual_test(surprise.mean(), 1.0, freedom, false_alarms=CALL_ALARMS).ok
