"""Whether values that were declared as pairs of + and − exposures are such pairs."""

from collections.abc import Iterator

import numpy as np

from ...errors import option
from ...operators import Family, Fourier
from ..camera import Camera
from .steps import likely_steps, steps_advice
from .verdict import LEAST_READINGS, Finding


def _wobble(plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """How much the sums vary from pair to pair, over the differences: far below 1 in true pairs."""
    sums, differences = (abs(np.diff(v[:, 1:])).mean(axis=1) for v in (plus + minus, plus - minus))
    return sums / (differences + 1e-30)


def pair_findings(
    shown: np.ndarray, good: np.ndarray, steady: np.ndarray, camera: Camera
) -> Iterator[Finding]:
    """Pairs that are the wrong way round, or no pairs at all.

    Parameters
    ----------
    shown : ndarray (count, m, 2)
        The + and − exposures.
    good : ndarray of bool (count, m)
        False for pairs that were lost.
    steady : ndarray (count, m)
        The running median of their sums.
    camera : Camera
    """
    if not isinstance(camera.patterns, Family):
        return
    (count, m, _), plus, minus = shown.shape, shown[..., 0], shown[..., 1]
    y, sums, all_on = plus - minus, plus + minus, camera.patterns.all_on()[:m]
    if m >= LEAST_READINGS and good.all() and np.median(_wobble(plus, minus)) > 0.65:
        everything, problem = np.ones(count, bool), "the pairs' sums are not steady"
        series, rest = shown.reshape(count, -1), np.median(abs(steady), axis=1)
        scatter = np.median(abs(y), axis=1)
        judge_row_0 = all_on[0] and scatter.all()  # A few photons are mostly zeros.
        if N := likely_steps(series):
            yield Finding(
                everything, problem, steps_advice(N, isinstance(camera.patterns, Fourier))
            )
        elif np.median(_wobble(series[:, :m], series[:, m:])) < 0.4:
            advice = (
                "all + exposures seem to come before all − ones: save them as two columns, and "
                f"pass {option('pairs', 'columns')}"
            )
            yield Finding(everything, problem, advice)
        elif np.median(_wobble(minus[:, :-1], plus[:, 1:])) < 0.4:
            advice = f"they are steady one value later: skip it with {option('offset', 1)}"
            yield Finding(everything, problem, advice)
        elif judge_row_0 and np.median(abs(plus[:, 0]) / (rest + 2 * scatter + 1e-30)) > 4:
            # Row 0 reads all the light, and so does each pair; signed readings sum to about 0.
            advice = f"they look like + minus − already: leave out {option('pairs')}"
            if np.median(rest / (scatter + 1e-30)) < 1:
                yield Finding(everything, problem, advice)
        elif judge_row_0 and np.median((abs(sums[:, 0]) - rest) / (scatter + 1e-30)) > 6:
            # The exposure that is all off reads nothing, where a second mask reads about half.
            advice = f"they look like on/off masks: pass {option('masks', '01')} instead"
            if 0.3 < np.median(minus[:, 0] / (plus[:, 0] + 1e-30)) < 0.75:
                yield Finding(everything, problem, advice)
    # Row 0 puts all the light into its + exposure.
    swapped = np.sum(y * sums, axis=1, where=all_on) < -0.5 * np.sum(sums**2, axis=1, where=all_on)
    if swapped.mean() > 0.5:  # In the dark, noise alone swaps some.
        yield Finding(
            swapped,
            "the pattern that is all on reads dark, and its opposite bright",
            f"if − comes first, pass {option('minus_first', True)} (or leave it out, if + does); "
            f"if other values come before the first reading, pass {option('offset')}",
        )
