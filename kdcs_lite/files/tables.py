"""Tables of numbers in text, as instruments and spreadsheets save them.

A survey of the first and last lines finds the dialect, the headings and the rows of data. Only
the columns that are then chosen are parsed, a block of lines at a time.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..errors import AmbiguityError, InputError, option
from .body import find_body, is_comment, is_numbering
from .cells import NUMBER, OVER_RANGE, WORD, Row, unit_of
from .dialects import SEPARATORS
from .survey import BLANK, LINE, find_headings, number_columns, sample_rows

_BLOCK = 1 << 18  # characters parsed at once


@dataclass(frozen=True)
class Gap:
    """A cell that was read as NaN: its line, counted from 1, and its text."""

    line: int
    cell: str


class Table:
    """What a table in text holds. `files.contents` returns one.

    Parameters
    ----------
    text : str
    decimal : {"comma", "point"}, optional
        For numbers that can be read both ways.
    header_lines : int, optional
        How many lines come before the data.
    separators : str, optional
        The characters that may separate cells.

    Attributes
    ----------
    headings : list of str
        Those of the file's own columns, from 0; "" or absent where a column has none.
    columns : ndarray (k,)
        The columns that hold numbers.
    lines : (int, int)
        The first and the last line of data, counted from 1.
    question : str or None
        What the user must settle, if the first of those lines may be headings.
    numbered : bool
        Whether that line is 0, 1, ... with nothing above it, as pandas heads unnamed columns.
    """

    def __init__(
        self,
        text: str,
        decimal: str | None = None,
        header_lines: int | None = None,
        separators: str = SEPARATORS,
    ) -> None:
        if decimal is not None:
            checks.one_of(decimal, ("comma", "point"), "decimal mark")
        self._text, start = text, None
        if header_lines is not None:
            checks.whole(header_lines, 0, "the lines of the header", most=10**9)
            skipped = re.match(rf"(?:[^\n\r]*+[\n\r]){{{header_lines}}}+", text)
            start = skipped.end() if skipped else len(text)
        rows = sample_rows(text, start or 0, decimal, separators)
        comments = [row for row in rows if is_comment(row)]
        rows = [row for row in rows if not is_comment(row)]
        body = find_body(rows, start)
        data, header = rows[body.first : body.last + 1], rows[: body.first]
        self._surveyed, self._typical = {row.offset: row for row in data}, body.typical
        self._dialect = body.typical.dialect
        self._span = data[0].offset, data[-1].offset + len(data[-1].line)
        self._header = {_without_digits(row.line) for row in header if WORD in row.kinds}
        self.lines = self._line(data[0].offset), self._line(data[-1].offset)
        self.columns = number_columns([r for r in data if not self._is_header(r)], body.columns)
        above = header[-1].offset if header else -1
        comments = [row for row in comments if row.offset > above and row.offset >= (start or 0)]
        self.headings = find_headings(header, comments, data, body.typical, self.columns[-1] + 1)
        self._first = data[0]
        self.question = self.ask_headings() if body.doubtful else self._ask_label(comments)
        self.numbered = start is None and not header and is_numbering(data[0])

    def ask_headings(self) -> str:
        """The question whether the first line of data is headings, and how to answer it."""
        first = self.lines[0]
        return (
            f"line {first}: {self._first.line[:40]!r} may be headings or data. Pass "
            f"{option('header_lines', first)} if it is headings, or "
            f"{option('header_lines', first - 1)} if it is data"
        )

    def _ask_label(self, comments: list[Row]) -> str | None:
        for row in comments:
            if row.kinds == self._typical.kinds and re.match(r"#[^\W\d]", row.line):
                return (
                    f"line {self._line(row.offset)}: {row.cells[0][:40]!r} may be a label or a "
                    "comment. Remove the # if it is a label, or put a space after it"
                )
        return None

    def __str__(self) -> str:
        return f"numbers in {self.describe(self.columns)}"

    def describe(self, columns: Sequence[int] | np.ndarray) -> str:
        """The columns with their headings and lines: "column 1 (CH1), lines 3 to 514"."""

        def name(j: int) -> str:
            heading = "".join(self.headings[j : j + 1])
            return f"{j} ({heading[:30]})" if heading and heading != str(j) else str(j)

        few = len(columns) <= 8
        names = (
            ", ".join(map(name, columns)) if few else f"{name(columns[0])} to {name(columns[-1])}"
        )
        first, last = self.lines
        lines = f"line {first}" if first == last else f"lines {first} to {last}"
        return f"column{'s' * (len(columns) > 1)} {names}, {lines}"

    def numbers(
        self, columns: Sequence[int] | None = None, gaps: bool = False
    ) -> tuple[np.ndarray, list[Gap]]:
        """Parse some columns.

        Parameters
        ----------
        columns : sequence of int, optional
            The file's own, from 0. By default, all that hold numbers.
        gaps : bool
            Read any cell that is no number as NaN. A mark for over-range always is.

        Returns
        -------
        values : ndarray (rows, columns)
        gaps : list of Gap
            The first few cells that were read as NaN.
        """
        if self.question:
            raise AmbiguityError(self.question)
        chosen = self.columns if columns is None else np.array(columns)
        (start, stop), blocks = self._span, []
        found: list[Gap] = []
        while start < stop:
            end = self._text.find("\n", start + _BLOCK, stop) % (stop + 1)
            block = self._plain_block(start, end, chosen, columns is None)
            if block is None:
                rows = [
                    self._values(row, chosen, columns is None, gaps, found)
                    for row in self._rows(start, end)
                ]
                block = np.array(rows).reshape(-1, len(chosen))
            blocks.append(block)
            start = end + 1
        return np.concatenate(blocks) if len(blocks) > 1 else blocks[0], found

    def _line(self, offset: int) -> int:
        return self._text.count("\n", 0, offset) + self._text.count("\r", 0, offset) + 1

    def _is_header(self, row: Row) -> bool:
        """Whether a row repeats one above the data, as when a second recording is appended."""
        return (
            WORD in row.kinds
            and _without_digits(row.line) in self._header
            and (row.kinds != self._typical.kinds)
        )

    def _plain_block(
        self, start: int, end: int, chosen: np.ndarray, whole: bool
    ) -> np.ndarray | None:
        """Lines whose chosen cells are plain numbers, by NumPy's much faster parser; else None."""
        separator, typical = self._dialect.separator, self._typical
        if (
            self._dialect.labelled
            or end - start > 8 * _BLOCK
            or ((start, end) == self._span and len(self._surveyed) == 1)
        ):
            return None
        text = self._text[start:end]
        if separator == self._dialect.decimal.replace("comma", ","):  # "1,5","2,5"
            text, separator = text.replace('","', '";"'), ";"
            text = text.replace(".", "x").replace(",", ".")
        else:
            text = self._dialect.plain(text) or ""
        if not text.strip() or any(mark in text for mark in ("#", "%", "//")):
            return None
        cells = len(typical.kinds) if separator == " " else typical.line.count(separator) + 1
        every = whole and len(chosen) == cells
        with suppress(ValueError):
            block = np.loadtxt(
                text.split("\n"),
                delimiter=separator.strip(" ") or None,
                comments=None,
                quotechar='"',
                usecols=None if every else chosen.tolist(),
                ndmin=2,
            )
            if every:
                return block if block.shape[1] == len(chosen) else None
            # A line with other cells than the rest may be a setting, or hold a shifted value.
            if separator == " ":
                regular = len(text.split()) == len(block) * len(typical.cells)
            else:
                regular = text.count(separator) == len(block) * (len(typical.cells) - 1)
            return block if regular and not (self._header and self._has_words(text)) else None
        return None

    def _has_words(self, text: str) -> bool:
        """Whether a block has letters, where the typical row has none."""
        return WORD not in self._typical.kinds and any(letter in text for letter in "aiostuAIOSU")

    def _rows(self, start: int, end: int) -> Iterator[Row]:
        """The rows of data between two offsets."""
        for found in LINE.finditer(self._text, start, end):
            row = self._surveyed.get(found.start()) or Row(found.start(), found[0], self._dialect)
            if row.line[:1000].strip(BLANK) and not is_comment(row) and not self._is_header(row):
                yield row

    def _ragged(self, row: Row) -> InputError:
        return InputError(
            f"line {self._line(row.offset)} has {row.kinds.count(NUMBER)} values, but line "
            f"{self._line(self._typical.offset)} has {len(self.columns)}"
        )

    def _values(
        self, row: Row, chosen: np.ndarray, whole: bool, gaps: bool, found: list[Gap]
    ) -> np.ndarray:
        """The chosen cells of one row. Those that are read as NaN are added to `found`."""
        typical, width = self._typical, self.columns[-1] + 1
        if whole and row.kinds[width : width + 1] == NUMBER:
            raise self._ragged(row)
        if row.is_plain and chosen.max() < len(row.kinds):
            return row.values[chosen]
        values = np.full(len(chosen), np.nan, row.values.dtype)
        for i, j in enumerate(chosen.tolist()):
            cell = "".join(row.cells[j : j + 1])
            if row.kinds[j : j + 1] == NUMBER:
                values[i] = row.values[j]
                if cell[-1].isdigit() or unit_of(cell) == unit_of(
                    "".join(typical.cells[j : j + 1])
                ):
                    continue
                fault = f"{cell!r} has another unit than line {self._line(typical.offset)}"
            elif gaps or OVER_RANGE.fullmatch(cell):
                found += [Gap(self._line(row.offset), cell)] if len(found) < 3 else []
                continue
            elif whole and j >= len(row.cells) and row.kinds.count(NUMBER) == i:
                raise self._ragged(row)
            elif cell:
                fault = f"{cell[:40]!r} is not a number with a decimal {self._dialect.decimal}"
            else:
                fault = f"the cell in column {j} is empty"
            raise InputError(f"line {self._line(row.offset)}: {fault}. Write NaN for a lost value")
        return values


def _without_digits(line: str) -> str:
    return re.sub(r"[\d\ufeff]+", "", line[:1000]).strip(BLANK)
