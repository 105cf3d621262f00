"""Which rows of a table are data, and which are titles, headings and closing remarks."""

import re
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..errors import InputError
from .cells import DAMAGED, EMPTY, LOST, NUMBER, TIME, WORD, Row

_COMMENT = re.compile(r"\s*(?:%|//|#(?!#{2}|\s?\d+\s*(?:[,;|\t]|$)|\d+ +[-+\d]|N/A|\S+[!?]))")
_SUMMARY = re.compile(r"(?:(?:grand )?total|sum|mean|average|avg|min|max|std|stdev)\W*", re.I)
WAVELENGTHS = (190, 2600)  # nm, from the ultraviolet to the short-wave infrared


class NoNumbersError(InputError):
    """A table, or a sheet, holds no data."""


@dataclass(frozen=True)
class Body:
    """Among sample rows, `first` to `last` hold data, and a typical one has numbers in `columns`.

    `doubtful` is true if the first may just as well be headings.
    """

    first: int
    last: int
    columns: np.ndarray
    typical: Row
    doubtful: bool


def is_comment(row: Row) -> bool:
    """Whether the line is commented out. A label such as #1 and a spreadsheet's #N/A are not."""
    return bool(_COMMENT.match(row.line))


def is_numbering(row: Row) -> bool:
    """Whether a row is 0, 1, 2, ..., after any empty cells, as pandas heads unnamed columns."""
    numbers = row.values[len(row.kinds) - len(row.kinds.lstrip(EMPTY)) : len(row.kinds)]
    return np.array_equal(numbers, np.arange(len(numbers))) and _is_whole(row)


def find_body(rows: list[Row], start: int | None) -> Body:
    """The data among `rows`. They begin at the offset `start` in the text, if that is known."""
    candidates = [i for i, row in enumerate(rows) if row.offset >= (start or 0)]
    runs = [[*run] for _, run in groupby(candidates, lambda i: _pattern(rows[i]))]
    core = max(runs, key=lambda run: _weight(rows[run[0]]) * len(run), default=None)
    if core is None or not _weight(rows[core[0]]):
        raise NoNumbersError("it has no rows of numbers")
    typical = rows[core[len(core) // 2]]
    columns = np.flatnonzero(np.frombuffer(typical.kinds.encode(), "S1") == NUMBER.encode())
    fit = _Fit(columns, typical, [rows[i] for i in core[1:] or core])

    last = max(i for i in candidates if i == core[0] or fit.may_close(rows[i]))
    if start is not None:
        return Body(candidates[0], last, columns, typical, False)
    first = core[0]
    for i in reversed(range(first)):  # Past other text, only a row just like the rest is data.
        if fit.is_data(rows[i]) and (i == first - 1 or fit.is_like(rows[i])):
            first = i
    above = rows[first - 1] if first else None
    below = _Fit(columns, typical, [r for r in rows[first + 1 : last + 1][:200] if fit.is_full(r)])
    if below.rows and below.is_numbered(rows[first]):
        return Body(first + 1, last, columns, typical, False)
    headed = above is not None and fit.cells(above).count(WORD) == len(columns)
    if below.rows and not headed and below.may_be_headings(rows[first]):
        return Body(first, last, columns, typical, True)
    if above is not None and fit.has_stray_word(above, rows[first - 2] if first > 1 else None):
        return Body(first - 1, last, columns, typical, True)
    return Body(first, last, columns, typical, False)


def _pattern(row: Row) -> str:
    """Where a row has its numbers and times."""
    return re.sub(f"[^{NUMBER}{TIME}]", EMPTY, row.kinds).rstrip(EMPTY)


def _weight(row: Row) -> float:
    """A row's numbers. After a word they count less, as they may be an instrument's settings."""
    return row.kinds.count(NUMBER) * (0.3 if row.kinds.startswith(WORD) else 1)


def _sums(row: Row) -> bool:
    return WORD in row.kinds and any(map(_SUMMARY.fullmatch, row.cells[: row.kinds.find(NUMBER)]))


def _is_whole(row: Row) -> bool:
    """Whether every number is written without a fraction or an exponent."""
    mark = "," if row.dialect.decimal == "comma" else "."
    cells = zip(row.dialect.split(row.line[:2000]), row.kinds, strict=False)
    return not any(kind == NUMBER and re.search(f"[{mark}eE]", cell) for cell, kind in cells)


def _is_even(values: np.ndarray) -> bool:
    """Whether values advance in steady steps, as an axis does. A long one may bend a little."""
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return len(values) > 2 and 0 < steps.max() <= steps.min() * (2 if len(values) > 6 else 1.000001)


def _in_nanometres(values: np.ndarray) -> bool:
    return WAVELENGTHS[0] <= values.min() and values.max() <= WAVELENGTHS[1]


def _is_axis(row: Row) -> bool:
    """Whether a row's numbers advance evenly, and are many, whole or wavelengths."""
    values = row.values[np.isfinite(row.values)].real
    if len(values) < 3 or not _is_even(values):
        return False
    return len(values) > 6 or _is_whole(row) or _in_nanometres(values)


@dataclass(frozen=True)
class _Fit:
    """How well a row fits `rows`, which have numbers in `columns`."""

    columns: np.ndarray
    typical: Row
    rows: list[Row]

    def cells(self, row: Row) -> str:
        """The kinds of the row's cells in the columns."""
        kinds = row.kinds.ljust(self.columns[-1] + 1, EMPTY).encode()
        return np.frombuffer(kinds, "S1")[self.columns].tobytes().decode()

    def values(self, row: Row) -> np.ndarray:
        return row.values[self.columns[self.columns < len(row.values)]].real

    def is_full(self, row: Row) -> bool:
        return self.cells(row).count(NUMBER) == len(self.columns)

    def is_data(self, row: Row) -> bool:
        """Numbers or marks of lost ones, with no word in the place of a number or a time."""
        kinds, lead = self.cells(row), self.typical.kinds[: self.columns[0]]
        timed = all(row.kinds[j : j + 1] != WORD for j, kind in enumerate(lead) if kind == TIME)
        if TIME in kinds or not timed or re.fullmatch(r"[-=*#_\s,;|+]+", row.line[:2000]):
            return False
        if TIME in lead and row.kinds.startswith(lead) and len(row.cells) > self.columns[0]:
            return True  # It has its time, whatever became of its values.
        if WORD in kinds:  # One unknown mark, after a time or a counter, is a lost value.
            timely = self._same_style(row) or row.values[0] in (0, 1)
            return kinds[0] == NUMBER and kinds.count(WORD) == 1 and timely
        return any(kind in kinds for kind in (NUMBER, LOST, DAMAGED))

    def may_close(self, row: Row) -> bool:
        """Whether a row may be the last of the data, and is no total, count or closing remark."""
        if _sums(row) or (WORD in row.kinds and len(self.rows) > 3 and self._is_count(row)):
            return False
        return self.is_data(row) or self.cells(row).count(NUMBER) == len(self.columns) - 1 > 1

    def is_like(self, row: Row) -> bool:
        """The same kinds of cells as the typical row, with numbers written in the same way."""
        return row.kinds == self.typical.kinds and WORD not in row.kinds and self._same_style(row)

    def _is_count(self, row: Row) -> bool:
        return row.kinds.count(NUMBER) == 1 and _is_whole(row) and not self._same_style(row)

    def _same_style(self, row: Row) -> bool:
        return _is_whole(row) in {_is_whole(other) for other in self.rows[:200] if other is not row}

    def is_numbered(self, row: Row) -> bool:
        """Whether the row is pandas' 0, 1, 2, ..., beside an unnamed index or above decimals."""
        unnamed = row.kinds[0] == EMPTY != self.typical.kinds[0]
        many = len(row.kinds.lstrip(EMPTY)) > 2
        return is_numbering(row) and (unnamed or (many and not self._same_style(row)))

    def may_be_headings(self, row: Row) -> bool:
        """Whether a first row looks like an axis, a count or a setting more than like the rest."""
        values, others = self.values(row), np.array([self.values(other) for other in self.rows])
        if _is_axis(row) and 2 * sum(map(_is_even, others)) < len(others):
            return True
        present = np.flatnonzero(np.isfinite(values))
        if not len(present):
            return False
        values, others = values[present], others[:, present]
        far = abs(values).min() > 2 * abs(others).max()
        steps = np.diff(values)
        ordered = len(values) > 1 and ((steps > 0).all() or (steps < 0).all())
        if len(others) < 4 or not _is_whole(row) or self._same_style(row):
            low = (
                len(others) > 20
                and len(values) > 2
                and (values < np.quantile(others, 0.05, 0)).all()
            )
            brief = (values == values.round(2)).all() and not re.search(r"\d[eE]", row.line)
            return bool((far or low) and ordered and brief and _in_nanometres(values))
        counted = np.array_equal(values - (values[0] == 1 < len(values)), np.arange(len(values)))
        setting = WORD in row.kinds and len(values) == 1
        return bool(counted or setting or (far and (ordered or len(others) in values)))

    def has_stray_word(self, row: Row, above: Row | None) -> bool:
        """Whether a row might be data but for a word. A list of settings is not."""
        kinds, numbers, count = self.cells(row), row.kinds.count(NUMBER), len(self.columns)
        listed = above is not None and above.kinds.startswith(WORD) and NUMBER in above.kinds
        if listed or not self._same_style(row) or _is_axis(row):
            return False
        if above is not None and self.cells(above) == WORD * count and NUMBER in kinds:
            return True
        spaced = row.dialect.separator == " " and not re.search("[:=]", row.line)
        shifted = row.kinds == WORD + NUMBER * count and (spaced or count > 1)
        shifted |= spaced and numbers == count > 1
        return shifted or (WORD in kinds and kinds.count(NUMBER) >= max(count - 1, 1))
