"""What a sample of a table's lines shows: its rows, its columns of numbers and their headings."""

import re
from dataclasses import replace

import numpy as np

from .cells import DAMAGED, EMPTY, LOST, NUMBER, WORD, Row, unit_of
from .dialects import find_dialect

BLANK = " \t,;|\"'\xa0\ufeff"  # all that a line without content may hold
LINE = re.compile(r"[^\n]+")
_LINES, _CHARACTERS = 600, 1 << 18  # that the sample takes from the start, at most


def sample_rows(text: str, start: int, decimal: str | None, separators: str) -> list[Row]:
    """Rows from about the offset `start` on and from the end, in the dialect that they show."""
    lines = _sample_lines(text, start)
    dialect = find_dialect([*lines.values()], decimal, separators)
    rows = [Row(offset, line, dialect) for offset, line in lines.items()]
    if dialect.separator == " " and _has_uneven_labels(rows):
        return [Row(row.offset, row.line, replace(dialect, labelled=True)) for row in rows]
    return rows


def _sample_lines(text: str, start: int) -> dict[int, str]:
    """The lines that are not blank, by their offsets: from both ends, and a few from between."""
    lines: dict[int, str] = {}

    def add(offset: int, most: int, characters: int) -> int:
        """Add whole lines from an offset on, and return where they end."""
        for count, found in enumerate(LINE.finditer(text, offset)):
            if found.start() not in lines and found[0].strip(BLANK):
                lines[found.start()] = found[0]
            if count >= most or (count > 1 and found.end() > offset + characters):
                return found.end()
        return len(text)

    head = add(max(text.rfind("\n", 0, max(start - 2000, 0)), 0), _LINES, _CHARACTERS)
    tail = len(text.rstrip(BLANK + "\n")) if head < len(text) else head
    end = tail
    for count in range(_LINES // 2):
        if tail <= head or (count > 2 and end - tail > _CHARACTERS // 4):
            break
        tail = max(text.rfind("\n", 0, tail), 0)
    for offset in np.linspace(head, tail, 20, dtype=int) if tail > head + _CHARACTERS else ():
        if (found := text.find("\n", offset, offset + 10_000)) > 0:
            add(found, 0, 0)
    add(max(tail, head), len(text), end - tail)
    return dict(sorted(lines.items()))


def _has_uneven_labels(rows: list[Row]) -> bool:
    """Whether the last row and another have as many numbers, after labels of unlike lengths."""
    numbers = rows[-1].kinds.lstrip(WORD) if rows else ""
    kinds = {row.kinds for row in rows if row.kinds.lstrip(WORD) == numbers != row.kinds}
    return len(kinds) > 1 and numbers.startswith(NUMBER * 2) and rows[-1].kinds in kinds


def number_columns(rows: list[Row], usual: np.ndarray) -> np.ndarray:
    """The `usual` columns, and others that seem to have lost numbers, not to hold remarks."""
    if all(row.kinds == NUMBER * len(usual) for row in rows):
        return usual
    width = max(len(row.kinds) for row in rows)
    kinds = np.array(
        [
            np.frombuffer(row.kinds.replace(DAMAGED, NUMBER).ljust(width, EMPTY).encode(), "S1")
            for row in rows
        ]
    )
    numbers, lost, words = ((kinds == kind.encode()).sum(axis=0) for kind in (NUMBER, LOST, WORD))
    j = np.arange(width)
    between = (usual[0] < j) & (j < usual[-1])
    keep = np.isin(j, usual) | ((numbers > words) & (between | (2 * numbers >= len(rows))))
    keep |= between & ((lost > words) | (len(rows) == 1))
    return np.flatnonzero(keep)


def find_headings(
    header: list[Row], comments: list[Row], data: list[Row], typical: Row, width: int
) -> list[str]:
    """The cells of the nearest row that names `width` columns, or of the one above their units."""
    dialect, cells = typical.dialect, len(typical.kinds)
    above = [row for row in comments if row.offset < data[0].offset]
    header = header + [Row(row.offset, row.line.lstrip("#%/ "), dialect) for row in above[-1:]]
    named = [row for row in header[-6:] if len(row.kinds) >= width] or header[-1:]
    if len(named) > 1 and all(map(_is_unit, named[-1].cells[1:width] or named[-1].cells)):
        named.pop()
    headings = [" ".join(cell.split()) for cell in named[-1].cells] if named else []
    if dialect.separator == " ":
        headings = [heading for heading in headings if not heading.startswith(("(", "["))]
    counted = [row.values[0] for row in data[:3]] in ([0, 1, 2], [1, 2, 3])
    if 0 < len(headings) == cells - 1 == width - 1 and (counted or typical.kinds[0] == WORD):
        return ["", *headings]  # R and pandas leave their names of rows without a heading.
    return headings if dialect.separator != " " or len(headings) == cells else []


def _is_unit(cell: str) -> bool:
    other = re.fullmatch(r"[(\[].*[)\]]|[mµun]?s|seconds?|nm", cell, re.IGNORECASE)
    return not cell or bool(other or unit_of(f"1{cell}"))
