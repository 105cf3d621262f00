"""One line of text as cells, and one cell as a number, under a separator and a decimal mark."""

import csv
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# What a cell can hold. A row's kinds are a string with one of these for each cell.
NUMBER, EMPTY, LOST, DAMAGED, TIME, WORD = "n", "_", "?", "!", "t", "w"

UNIT = r"(?:[pnuµμmk]?(?:V|A|W|Ω)(?: ?[AD]C)?|%|[Vv]olts?|counts?|cps|lx)"
OVER_RANGE = re.compile(
    r"[+-]?(?:over\W?(?:load|range|flow)?|ov\.?(?:ld|rng|fl?|r)?|o\.?l\.?"
    r"|∞|out of range|sat(?:urated)?|under\W?(?:range|flow)?|\*{3,}|#{3,}"
    r"|1[.,]#(?:inf|ind|qnan)\d*|[<>] ?[\d.,]+)",
    re.IGNORECASE,
)
_LOST = re.compile(
    r"#\S+[!?]|#?n/a|null|none|missing|err(?:or)?|<?n\.?a\.?>?|\?+|[-–—]+|#\d+", re.IGNORECASE
)
_DAMAGED = re.compile(
    r"[+-]?\d+[.,]\d++(?![nµu]m|m?s)[^\s.,:;/-]*-?|\(\d[\d.,]*\)|[-+\d., ]*\d[ij]"
)
_TIME = re.compile(r"\d+[-:/.]\d+[-:/.]\d.*|\d+:\d\d.*")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:[, '’]\d{3})+(?:\.\d*)?")
_WITH_UNIT = re.compile(rf"(.*[\d.,]) ?({UNIT})")
# Between blanks: a quoted text, a complex number written as "1 + 2i", or a word with its unit.
_WORDS = re.compile(rf'"([^"]*)"|(\S+(?<=\d)(?: [+-] \d\S*[ij]| {UNIT})(?!\S)|\S+)')
_SWAP = str.maketrans(",.", ".,")
_TIDY = str.maketrans("−–dDIJ", "--eeij", "\ufeff\u200b\u200e\u200f[]")
_LONG = 1 << 20  # characters that are split at once


@dataclass(frozen=True)
class Dialect:
    """The character between cells, where " " stands for any run of blanks, and the decimal mark.

    If `labelled`, the words in front of a row's first number are one cell.
    """

    separator: str
    decimal: str
    labelled: bool = False

    def split(self, line: str) -> list[str]:
        """The cells of a line, without their quotes."""
        if self.separator == " ":
            line = re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3}(?!\d))", "", line)
            cells = [quoted or word for quoted, word in _WORDS.findall(line)]
            numbers = (j for j, cell in enumerate(cells) if self.number(cell) is not None)
            if self.labelled and (first := next(numbers, 0)):
                cells[:first] = [" ".join(cells[:first])]
            return cells
        if '"' in line:
            with suppress(csv.Error):
                [cells] = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
                return [cell.strip() for cell in cells]
        return [cell.strip() for cell in line.split(self.separator)]

    def number(self, cell: str) -> complex | None:
        """The real or complex number in a cell, apart from any unit, or None."""
        if not cell or "_" in cell:
            return None
        if self.decimal == "comma":
            if cell[0] == "," or cell[-1] == ",":
                return None
            cell = cell.translate(_SWAP)
        try:
            return float(cell)
        except ValueError:
            pass
        cell = unicodedata.normalize("NFKC", cell).partition(" #")[0].strip("='\" ")
        if measured := _WITH_UNIT.fullmatch(cell):
            cell = measured[1]
        cell = cell.translate(_TIDY)
        with suppress(ValueError):
            if _GROUPED.fullmatch(cell):
                return float(re.sub("[, '’]", "", cell))
            if re.search(r"[\d.][ij]\)?$", cell):
                return complex(cell.replace(" ", "").replace("+-", "-").replace("i", "j"))
            return float(cell)
        return None

    def plain(self, text: str) -> str | None:
        """The text with decimal points, for NumPy's parser; None where that could misread it."""
        if self.decimal == "point":
            return text
        return None if self.separator == "," else text.replace(".", "x").replace(",", ".")


def unit_of(cell: str) -> str:
    """The unit that follows a cell's number, or ""."""
    measured = _WITH_UNIT.fullmatch(cell)
    return measured[2] if measured else ""


class Row:
    """A line that begins at `offset` in its text: each cell's kind, and its value or NaN."""

    def __init__(self, offset: int, line: str, dialect: Dialect) -> None:
        self.offset, self.line, self.dialect = offset, line, dialect
        values = self._plain_numbers() if len(line) > 500 else None
        self.is_plain = values is not None
        if values is not None:
            self.values, self.kinds = values, NUMBER * len(values)
            return
        numbers = [dialect.number(cell) for cell in self.cells]
        self.values = np.array([np.nan if number is None else number for number in numbers])
        self.kinds = "".join(
            _kind(cell) if number is None else NUMBER
            for cell, number in zip(self.cells, numbers, strict=True)
        ).rstrip(EMPTY)

    @cached_property
    def cells(self) -> list[str]:
        return self.dialect.split(self.line)

    def _plain_numbers(self) -> np.ndarray | None:
        """A long line of nothing but numbers, read a piece at a time; else None."""
        separator, pieces, start = self.dialect.separator, [], 0
        line = self.line.rstrip(f"{separator} ")
        while start < len(line):
            end = line.find(separator, start + _LONG) % (len(line) + 1)
            piece = self.dialect.plain(line[start:end]) or "x"
            try:
                pieces.append(np.array(piece.split(separator.strip(" ") or None), float))
            except ValueError:
                return None
            start = end + 1
        return np.concatenate(pieces) if pieces else None


def _kind(cell: str) -> str:
    """The kind of a cell that is no number."""
    if not cell:
        return EMPTY
    if _TIME.fullmatch(cell):
        return TIME
    if _LOST.fullmatch(cell) or OVER_RANGE.fullmatch(cell):
        return LOST
    return DAMAGED if _DAMAGED.fullmatch(cell) else WORD
