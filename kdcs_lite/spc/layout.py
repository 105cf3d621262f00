"""How a lab's array of raw values is arranged, and how it becomes one value for each exposure."""

from dataclasses import dataclass

import numpy as np

from .. import checks
from ..errors import AmbiguityError, InputError, option
from ..images import arranged
from .phase_steps import Phases, angles

PAIRS = ("interleaved", "columns")
TABLES = ("rows", "columns", "channels")
SPECTRA = ("readings", "orthonormal")
AXES = ("count", "patterns", "channels")


@dataclass(frozen=True)
class Layout:
    """The arrangement of a file's values. Each field is the command-line option of its name.

    Parameters
    ----------
    pairs : {"interleaved", "columns"}, optional
        Each pattern was shown as + then −, stored in turn or in two columns.
    minus_first : bool
        The − exposure of each pair comes first.
    table : {"rows", "columns", "channels"}, optional
        Whether a table's rows or columns are acquisitions, or its columns channels. It is needed
        only where the table's shape does not tell.
    column : int, optional
        The one column of the array to use, counted from 0. `files.read` takes a file's own.
    samples : float, optional
        For a raw trace, the samples in each exposure; it need not be whole.
    offset : int
        The samples before the first exposure.
    settle : int
        The samples at the start of each exposure that are ignored.
    keep : int, optional
        Use only the first this many patterns.
    reading_axes : str, optional
        The order of the array's axes, from count, patterns, pairs and channels, such as
        "patterns,channels,count".
    phases : int or sequence of float, optional
        Each Fourier frequency was shown at this many phases from 0 up, or at these in degrees.
        Its exposures are stored in turn, or in a column each. `keep` then counts frequencies.
    spectrum : {"readings", "orthonormal"}, optional
        The array is a table (height, width) of the transform's coefficients: each as its pattern
        reads it, or on the orthonormal transform's scale. Those not measured are NaN, or else 0.
    spectrum_order : {"sequency", "natural", "corner", "centred"}, optional
        Of a Hadamard table's axes, or where a Fourier table has frequency 0. It is needed only
        where the values do not tell.
    """

    pairs: str | None = None
    minus_first: bool = False
    table: str | None = None
    column: int | None = None
    samples: float | None = None
    offset: int = 0
    settle: int = 0
    keep: int | None = None
    reading_axes: str | None = None
    phases: Phases | None = None
    spectrum: str | None = None
    spectrum_order: str | None = None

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
            raise InputError(
                f"a settling time needs the samples in each exposure: pass {option('samples')}"
            )
        if self.keep is not None:
            checks.whole(self.keep, 1, "the patterns to keep")
        if self.phases is not None:
            angles(self.phases)
            self._excludes("phases", "pairs", "minus_first")
        if self.spectrum is not None:
            checks.one_of(self.spectrum, SPECTRA, "scale of a spectrum")
            others = ("pairs", "table", "column", "samples", "offset", "reading_axes")
            self._excludes("spectrum", *others)
        elif self.spectrum_order is not None:
            raise InputError(f"{option('spectrum_order')} needs {option('spectrum')}")

    def _excludes(self, name: str, *others: str) -> None:
        for other in others:
            if getattr(self, other) != getattr(Layout, other):
                raise InputError(f"{option(name)} and {option(other)} do not go together")

    @property
    def each(self) -> int:
        """The exposures that follow each other for one pattern, or for one frequency."""
        if self.phases is not None:
            return len(angles(self.phases))
        return 2 if self.pairs == "interleaved" else 1

    def length(self, m: int) -> int:
        """The values in a whole acquisition of m patterns, or frequencies with phase steps."""
        return self.offset + round(m * self.each * (self.samples or 1))


def exposures(
    values: np.ndarray, m: int, layout: Layout, channels: int = 1, detectors: int = 1
) -> np.ndarray:
    """Raw values as (count, patterns taken, exposures of each, channels), of m patterns.

    With phase steps, frequencies take the patterns' place. `channels` is the number that a model
    expects; it settles what a narrow table means. Several `detectors` share the m patterns.
    """
    each = layout.each
    if layout.column is not None:
        if values.ndim != 2 or not 0 <= layout.column < values.shape[1]:
            raise InputError(f"an array of shape {values.shape} has no column {layout.column}")
        values = values[:, layout.column]
    if layout.reading_axes is not None:
        order = (*AXES[:2], "pairs", AXES[2]) if layout.pairs == "columns" else AXES
        values = arranged(values, layout.reading_axes, order, optional=("count", "channels"))
    elif values.ndim == 2 and layout.table is None:
        values = _in_turn(values, m, layout, channels, detectors)
    if layout.pairs == "columns":
        series = _from_pair_columns(values)
    else:
        series = _from_table(values, layout.length(m), layout, channels)[:, :, None]
    series = _averaged(series[:, layout.offset :], layout, m * each)
    taken = series.shape[1] // each  # A pair that was cut in half is dropped.
    if detectors > 1 and series.shape[1] != m * each:
        raise InputError(_misfit_blocks(series.shape[1], m, each, detectors))
    if layout.keep is None and taken > m:
        raise InputError(_too_many(series.shape[1], m, layout))
    if not taken:
        raise InputError(f"its {values.size} value(s) hold no whole reading")
    lost = m * each - series.shape[1]
    if layout.keep is None and layout.samples is None and 0 < lost <= 2:
        raise InputError(
            f"it is {lost} short of {m * each} readings. A value lost on the way would shift all "
            f"later ones: write NaN in its place, or pass {option('keep', taken)} if only the "
            "end is missing"
        )
    if layout.phases is not None and not (layout.keep or layout.samples) and series.shape[1] % each:
        raise InputError(
            f"its {series.shape[1]} values are no whole number of frequencies at {each} steps. "
            f"{fitting_steps(series.shape[1], m)}; or pass {option('keep', taken)} if only the end "
            "is missing"
        )
    taken = m if detectors > 1 else min(taken, m, layout.keep or m)
    shown = series[:, : taken * each].reshape(len(series), taken, -1, series.shape[3])
    return shown[:, :, ::-1] if layout.minus_first else shown


def _in_turn(
    table: np.ndarray, m: int, layout: Layout, channels: int, detectors: int
) -> np.ndarray:
    """One acquisition's values, if the table has a line for each phase or for each detector."""
    if layout.phases is not None and layout.samples is None and layout.each != channels:
        if table.shape[1] == layout.each and len(table) <= m:
            return table.ravel()
        if table.shape == (layout.each, m):
            return table.T.ravel()
    shape = (detectors, m // detectors * layout.each)
    if detectors > 1 and layout.pairs != "columns" and table.shape in (shape, shape[::-1]):
        return (table if table.shape == shape else table.T).ravel()
    return table


def _from_pair_columns(values: np.ndarray) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] != 2:
        values = values.T
    values = values[None] if values.ndim == 2 else values
    if values.ndim not in (3, 4) or values.shape[2] != 2:
        raise InputError(
            "pairs in columns need shape (patterns, 2) or (count, patterns, 2[, channels]); for "
            f"values that alternate + and −, pass {option('pairs', 'interleaved')}"
        )
    return values.reshape(*values.shape[:3], -1)


def _from_table(values: np.ndarray, length: int, layout: Layout, channels: int) -> np.ndarray:
    """(count, values, channels), where a whole acquisition has `length` values."""
    if values.ndim > 3:
        raise InputError(f"readings must be (count, patterns[, channels]), not {values.shape}")
    if values.ndim == 3:
        if layout.reading_axes is None and values.shape[1] != length and length in values.shape:
            axes = "patterns,channels,count" if len(values) == length else "count,channels,patterns"
            raise AmbiguityError(
                f"readings of shape {values.shape} do not have an acquisition's {length} values "
                f"along their second axis: name the axes, as in {option('reading_axes', axes)}"
            )
        return values
    values = np.atleast_2d(values)
    rows, columns = values.shape
    if layout.table is None and rows == columns == length > 1 and not _runs_along_rows(values):
        raise AmbiguityError(
            f"a square table of {rows} x {columns} reads both ways: {_ask_table()}"
        )
    table = layout.table or ("rows" if rows == 1 else _table_by_width(columns, length, channels))
    if table is None and columns == 2:
        raise InputError(
            f"it has two columns of {rows}: pass {option('pairs', 'columns')} if they are + and −, "
            f"{option('column')} to choose one, or {option('table', 'columns')} if they are two "
            "acquisitions"
        )
    if table is None:
        raise InputError(
            f"a table of {rows} x {columns} does not have an acquisition's {length} values in each "
            f"row. Check the patterns or the model and {option('pairs')}, choose a "
            f"{option('column')}, or {_ask_table()}. For a table of coefficients, pass "
            f"{option('spectrum')}"
        )
    if table == "channels":
        return values[None]
    return (values if table == "rows" else values.T)[..., None]


def _table_by_width(columns: int, length: int, channels: int) -> str | None:
    """What a table is if each row is one whole acquisition, or one value of each channel."""
    return "rows" if columns == length else "channels" if columns in (1, channels) else None


def arriving_values(rows: np.ndarray, length: int, layout: Layout, channels: int) -> np.ndarray:
    """A growing table's new rows as `Live.add` takes them, for frames of `length` values."""
    columns = rows.shape[1]
    table = layout.table or _table_by_width(columns, length, channels)
    if layout.pairs == "columns" or table == "channels" or columns in (1, channels):
        return rows
    if table == "rows" or (table is None and layout.phases is not None and columns == layout.each):
        return rows.ravel()
    raise InputError(
        f"its rows have {columns} values, and a frame has {length}. Choose a {option('column')}, "
        f"or pass {option('pairs', 'columns')}, {option('table', 'channels')}, or "
        f"{option('table', 'rows')} if the values follow each other along the rows"
    )


def _ask_table() -> str:
    rows, columns, channels = (option("table", table) for table in TABLES)
    return f"say what holds acquisitions with {rows} or {columns}, or {channels} for one in colour"


def _runs_along_rows(table: np.ndarray) -> bool:
    """Whether each row, and not each column, opens with the peak that the all-on pattern gives."""
    in_rows, in_columns = (np.mean(abs(table).argmax(axis) < 2) for axis in (1, 0))
    return bool(in_rows > 0.9 and in_columns < 0.5)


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
    keep = f"to use only the first patterns' readings, pass {option('keep')}"
    if layout.phases is not None:
        fitting = fitting_steps(length, m)
        return f"it has {length} readings for {m} frequencies. {fitting}; {keep}"
    if layout.samples is None and length == m * layout.each + 1:
        advice = "remove the one value too many, if it is a heading such as 0, a count or a total"
    elif layout.pairs is None and length <= 2 * m:
        advice = f"if they alternate + and −, pass {option('pairs', 'interleaved')}"
    else:
        advice = f"for a raw trace, pass {option('samples')} with the number in each exposure"
    fitting = f"{length} patterns" + f", or {length // 2} in pairs" * (length % 2 == 0)
    return (
        f"it has {length} readings for {m} patterns{' in pairs' * bool(layout.pairs)}, which give "
        f"{m * layout.each}. It would fit {fitting}: check the patterns or the model; {advice}; "
        f"{keep}"
    )


def fitting_steps(length: int, m: int) -> str:
    """The lengths that m frequencies give, and the counts of frequencies that a `length` fits."""
    fitting = [f"{length // N} with {option('phases', N)}" for N in (3, 4) if length % N == 0]
    return (
        f"{m} frequencies give {3 * m} values at 3 steps, and {4 * m} at 4"
        + f"; it would fit a count of {', or '.join(fitting)}" * bool(fitting)
    )


def _misfit_blocks(length: int, m: int, each: int, blocks: int) -> str:
    rows = m // blocks
    fitting = [f"{length // (rows * each)} blocks"] * (length % (rows * each) == 0)
    fitting += [f"a matrix of {length // (blocks * each)} rows"] * (length % (blocks * each) == 0)
    fitting += [option("pairs", "interleaved")] * (length == 2 * m * each)
    return (
        f"it has {length} readings, but {blocks} blocks of {rows} rows give {m * each}"
        + f". It would fit {', or '.join(fitting)}" * bool(fitting)
        + f": check {option('size')}, {option('block')} and the matrix"
    )
