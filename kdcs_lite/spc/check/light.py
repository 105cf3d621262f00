"""What light cannot do. Readings y are (count, m) here, with their channels averaged."""

from collections.abc import Iterator

import numpy as np

from ...errors import option
from ...operators import Family, Fourier, Operator
from .steps import likely_steps, steps_advice
from .verdict import LEAST_READINGS, Finding

OVERLOAD = 1e30  # Meters write 9.9e37 for a value past their range.
OVERLOAD_GAP = 10  # Any other marker is this many times the largest true reading.
CERTAIN = 4  # standard errors
COMMON = 0.1  # A fault of the wiring or the file shows in this share of acquisitions at least.


def overloads(y: np.ndarray, A: Operator) -> np.ndarray:
    """Booleans (count, m): the few readings that are far larger than any scene could give."""
    size, m = abs(y), y.shape[1]
    if m < LEAST_READINGS or not A.is_broad():
        return size >= OVERLOAD
    # A pattern that is all on rightly stands out, and no other can read more than it does.
    white = abs(A.forward(np.ones(A.shape[1])))[:m]
    all_on = white > OVERLOAD_GAP * np.median(white) + 1e-6 * white.max()
    top = np.sort(size, axis=1)[:, -max(m // 20, 2) :]
    below_gap = np.where(top[:, 1:] > OVERLOAD_GAP * top[:, :-1], top[:, :-1], 0)
    if all_on.any():  # The margin is for exposures, whose dark level or noise may pass it.
        total = size[:, all_on].max(axis=1, keepdims=True)
        below_gap *= (below_gap >= total) & (below_gap <= 1.5 * total)
    largest = below_gap.max(axis=1, keepdims=True)
    return (size >= OVERLOAD) | (largest > 0) & (size > largest)


def overload_findings(y: np.ndarray, A: Operator, remedy: str) -> Iterator[Finding]:
    """Readings that are a meter's mark for an overload. `remedy` is the option that skips them."""
    marked = overloads(y, A)
    if marked.any():
        item, place = np.argwhere(marked)[0]
        yield Finding(
            np.count_nonzero(marked, axis=1) > 0,
            f"reading {place}, counted from 0, reaches {abs(y[item, place]):.3g}: an overload",
            f"leave such values out with {remedy}",
        )


def exposure_findings(y: np.ndarray, A: Operator) -> Iterator[Finding]:
    """Raw exposures, which lie on one side of zero, where differences would scatter about it."""
    if y.shape[1] < LEAST_READINGS:
        return
    y = y * np.sign(y.sum(axis=1, keepdims=True))
    low, middle, high, top = np.quantile(y, [0.1, 0.5, 0.9, 1], axis=1)
    failed = (low > 0.1 * high) & (middle > 0.25 * top) & (np.ptp(y, axis=1) > 0)
    if failed.mean() < COMMON or not A.is_broad() or not A.covers_every_pixel():
        return
    if np.mean(A.forward(np.ones(A.shape[1])) > 0) > 0.8:  # These patterns are mostly on.
        return
    # The two halves of a pair sum to a constant.
    first, second = y[failed, 2:-1:2], y[failed, 3::2]
    wobble = np.abs(np.diff(first + second)).mean() / (
        np.abs(np.diff(first - second)).mean() + 1e-30
    )
    pairs, masks = option("pairs", "interleaved"), option("masks", "01")
    if N := likely_steps(y[failed]):
        advice = steps_advice(N, isinstance(A, Fourier))
    elif wobble < 0.65:
        advice = f"they look like + and − exposures in turn: pass {pairs}"
    elif isinstance(A, Family):
        advice = (
            f"they look like on/off masks: pass {masks}, with any dark level as {option('dark')} "
            f"({option('pairs')} is for + and − exposures)"
        )
    else:
        advice = f"if the masks were on/off, give the matrix as 0 and 1; for pairs, pass {pairs}"
    yield Finding(
        failed,
        "nearly all readings have one sign, so they are not differences of ±1 patterns",
        f"{advice}, or {option('masks', 'signed')} to use them as they are",
    )


def has_both_signs(y: np.ndarray, axis: int | None = None) -> np.ndarray | np.bool_:
    """Whether readings scatter about zero, as those of on/off masks cannot."""
    return (np.mean(y < 0, axis) > 0.1) & (np.mean(y > 0, axis) > 0.1)


def brightness_scores(y: np.ndarray, A: Operator) -> np.ndarray:
    """The level of the best flat picture over its standard error (count,): 0 ± 1 in the dark."""
    white = A.forward(np.ones(A.shape[1]))
    along = y @ white / (np.linalg.norm(white) + 1e-30)
    error = np.sqrt(np.maximum(np.vecdot(y, y, dtype=float) - along**2, 0) / y.shape[1])
    return along / (error + 1e-100)


def polarity_findings(x: np.ndarray, y: np.ndarray, A: Operator) -> Iterator[Finding]:
    """Pictures x (count, n) that are negative, by more than noise could make them."""
    squares = np.square(x, dtype=float)
    negative = np.sum(squares, axis=1, where=x < 0) > 0.8 * squares.sum(axis=1)
    if y.shape[1] < LEAST_READINGS or negative.mean() < COMMON:
        return
    t = brightness_scores(y, A)
    peaked = x.min(axis=1) < -5 * np.sqrt(squares.mean(axis=1))  # as a sparse scene is
    peaked &= y.shape[1] >= 3 * LEAST_READINGS  # From fewer, a peak may be a guess.
    failed = negative & (t < 0) & ((t < -CERTAIN) | peaked)
    if failed.mean() >= COMMON:
        yield Finding(
            failed,
            "the picture is negative",
            f"if the amplifier inverts, or + was taken from −, pass {option('gain', -1)}, or the "
            "opposite of the gain that you gave",
        )
