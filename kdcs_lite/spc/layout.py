"""How a lab's array of raw values is arranged, and how it becomes one value for each exposure."""

from dataclasses import dataclass

import numpy as np

from .. import checks
from ..errors import InputError

PAIRS = ("interleaved", "columns")
TABLES = ("rows", "columns", "channels")


@dataclass(frozen=True)
class Layout:
    """The arrangement of a file's values. Each field is the command-line option of its name.

    pairs: each pattern was shown as + then −, stored "interleaved" or in two "columns".
    minus_first: the − exposure of each pair comes first.
    table: whether the "rows" or "columns" of a table are acquisitions, or its columns "channels".
        It is needed only where the table's shape does not tell.
    column: the one column of a table to use, counted from 0.
    samples: for a raw trace, the samples in each exposure; it need not be whole.
    offset: the samples before the first exposure.
    settle: the samples at the start of each exposure that are ignored.
    keep: use only the first this many patterns.
    """

    pairs: str | None = None
    minus_first: bool = False
    table: str | None = None
    column: int | None = None
    samples: float | None = None
    offset: int = 0
    settle: int = 0
    keep: int | None = None

    def __post_init__(self) -> None:
        if self.pairs is not None:
            checks.one_of(self.pairs, PAIRS, "arrangement of pairs")
        if self.table is not None:
            checks.one_of(self.table, TABLES, "arrangement of a table")
        checks.whole(self.offset, 0, "the offset")
        checks.whole(self.settle, 0, "the settling time")
        if self.samples is not None:
            checks.at_least(
                self.samples, self.settle + 1, "samples, which include the settling time,"
            )
        elif self.settle:
            raise InputError("a settling time needs the samples in each exposure: pass --samples")
        if self.keep is not None:
            checks.whole(self.keep, 1, "the patterns to keep")


def exposures(values: np.ndarray, m: int, layout: Layout, channels: int = 1) -> np.ndarray:
    """Raw values as (count, patterns taken, 2 for pairs or else 1, channels), of m patterns.

    `channels` is the number that a model expects; it settles what a narrow table means.
    """
    each = 2 if layout.pairs == "interleaved" else 1
    if layout.column is not None:
        if values.ndim != 2 or not 0 <= layout.column < values.shape[1]:
            raise InputError(f"an array of shape {values.shape} has no column {layout.column}")
        values = values[:, layout.column]
    if layout.pairs == "columns":
        series = _from_pair_columns(values)
    else:
        length = layout.offset + round(m * each * (layout.samples or 1))
        series = _from_table(values, length, layout, channels)[:, :, None]
    series = _averaged(series[:, layout.offset :], layout, m * each)
    taken = series.shape[1] // each  # A pair that was cut in half is dropped.
    if layout.keep is None and taken > m:
        raise InputError(_too_many(series.shape[1], m, layout))
    if not taken:
        raise InputError(f"its {values.size} value(s) hold no whole reading")
    lost = m * each - series.shape[1]
    if layout.keep is None and layout.samples is None and 0 < lost <= 2:
        raise InputError(
            f"it is {lost} short of {m * each} readings. A value lost on the way would shift all "
            f"later ones: write NaN in its place, or pass --keep {taken} if only the end is missing"
        )
    taken = min(taken, m, layout.keep or m)
    shown = series[:, : taken * each].reshape(len(series), taken, -1, series.shape[3])
    return shown[:, :, ::-1] if layout.minus_first else shown


def _from_pair_columns(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] != 2:
        values = values.T
    values = values[None] if values.ndim == 2 else values
    if values.ndim not in (3, 4) or values.shape[2] != 2:
        raise InputError(
            "pairs in columns need shape (patterns, 2) or (count, patterns, 2[, channels]); for "
            "values that alternate + and −, pass --pairs interleaved"
        )
    return values.reshape(*values.shape[:3], -1)


def _from_table(values: np.ndarray, length: int, layout: Layout, channels: int) -> np.ndarray:
    """(count, values, channels), where a whole acquisition has `length` values."""
    if values.ndim > 3:
        raise InputError(f"readings must be (count, patterns[, channels]), not {values.shape}")
    if values.ndim == 3:
        return values
    values = np.atleast_2d(values)
    rows, columns = values.shape
    table = layout.table
    if table is None and (columns == length or rows == 1):
        table = "rows"
    elif table is None and columns in (1, channels):
        table = "channels"
    elif table is None and columns == 2:
        raise InputError(
            f"it has two columns of {rows}: pass --pairs columns if they are + and −, --column 1 "
            "if the first is time, or --table columns if they are two acquisitions"
        )
    elif table is None:
        raise InputError(
            f"a table of {rows} x {columns} does not have an acquisition's {length} values in each "
            "row. Check the patterns or the model and --pairs, or say what holds acquisitions with "
            "--table rows or --table columns, or --table channels for one in colour"
        )
    if table == "channels":
        return values[None]
    return (values if table == "rows" else values.T)[..., None]


def _averaged(trace: np.ndarray, layout: Layout, wanted: int) -> np.ndarray:
    """The mean of each exposure's settled samples, along axis 1."""
    if layout.samples is None:
        return trace
    count = int((trace.shape[1] + 1e-6) / layout.samples)
    if not count:
        return trace[:, :0]
    if count < 2 * wanted:  # A recording may run on a little; twice as long is another layout.
        count = min(count, wanted)
    edges = np.ceil(np.arange(count + 1) * layout.samples - 1e-6).astype(int)
    width = int(layout.samples) - layout.settle
    window = edges[:-1, None] + layout.settle + np.arange(width)
    return trace[:, window].mean(axis=2)


def _too_many(length: int, m: int, layout: Layout) -> str:
    if layout.pairs is None and length <= 2 * m:
        advice = "if they alternate + and −, pass --pairs interleaved"
    else:
        advice = "for a raw trace, pass --samples with the number in each exposure"
    return (
        f"it has {length} readings for {m} patterns{' in pairs' * bool(layout.pairs)}: check the "
        f"patterns or the model; {advice}; to use only the first patterns' readings, pass --keep"
    )
