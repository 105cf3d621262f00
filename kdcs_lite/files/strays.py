"""Rows that are written just like data, and are none: pandas' numbered headings, and a total."""

import numpy as np

from ..errors import AmbiguityError
from .tables import Table

LEAST_TERMS = 7  # above a total. Fewer may add up to the last by chance.


def is_heading(table: Table, values: np.ndarray, expected: int | None) -> bool:
    """Whether the first of `values` (rows, columns) is pandas' 0, 1, ... above whole numbers.

    The `expected` number of rows settles it. Otherwise a first row unlike the rest is asked about.
    """
    first, rest = values[0], values[1:]
    if not table.numbered or len(rest) < 4 or len(values) == expected:
        return False
    above_peak = abs(rest).argmax() < len(first) and np.ptp(rest) > 1  # the all-on pattern's
    if expected is None and _is_listing(values, leeway=1 if above_peak else 10):
        return False
    if len(rest) != expected and (above_peak or np.mean(rest == first) < 0.02):
        raise AmbiguityError(table.ask_headings())
    return len(rest) == expected


def _is_listing(values: np.ndarray, leeway: float) -> bool:
    """Whether one column may list row numbers: all differ, and the gap above 0 is a usual one."""
    if values.shape[1] > 1 or values.dtype.kind == "c" or values.min() < 0:
        return False
    gaps = np.diff(np.sort(values[:, 0]))
    return bool(gaps.all() and gaps[0] <= leeway * np.quantile(gaps, 0.75))


def is_total(values: np.ndarray, expected: int | None) -> bool:
    """Whether the last of `values` (rows, columns) is the sum of the others, but for rounding.

    Unless the `expected` number of rows agrees, the sum must show in at least three digits.
    """
    terms, last = values[:-1], values[-1]
    if len(values) == expected or len(terms) < LEAST_TERMS or not np.isfinite(last).all():
        return False
    sample = terms[:: len(terms) // 100 + 1, :100]
    sample = sample[np.isfinite(sample)]
    decimals = next((d for d in range(10) if (sample == sample.round(d)).all()), 10)
    # Counts add up exactly. Other numbers are rounded to some decimals, or to six digits.
    rounding = np.maximum(10.0**-decimals, 5e-6 * np.maximum(abs(sample).max(initial=0), abs(last)))
    slack = np.sqrt(len(values)) * rounding if decimals else 0
    total = np.sum(terms, axis=0, where=np.isfinite(terms))
    if not (abs(total - last) <= slack).all():
        return False
    shows = abs(last) >= 100 * np.maximum(slack, decimals == 0)
    shows &= np.count_nonzero(terms, axis=0) >= LEAST_TERMS
    return len(terms) == expected or bool(shows.any())
