"""Tables of numbers in text, as instruments and spreadsheets save them."""

import csv
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from .. import checks
from ..errors import InputError

MOST_BYTES = 1 << 30
_EMPTY = " \t,;|\"'"
# Digits, points, commas, exponents and their signs: one number, or several with commas between.
_NUMERIC = re.compile(
    r"(?=.*\d)(?:(?:^|(?<=[,e]))[+-]|[\d.,]|(?<=[\d.])e)++|[+-]?(?:nan|inf(?:inity)?)",
    re.IGNORECASE,
)
_DAMAGED = re.compile(r"[+-]?\d+[.,]\d+\S*|#\S+[!?]|#?n/a", re.IGNORECASE)
# Apart from _DAMAGED, since a column of labels may hold these words too.
_LOST = re.compile(r"null|none|missing|n\.?a\.?|\?", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
_SWAP = str.maketrans(",.", ".,")
_ASK = "pass --decimal comma or --decimal point"

Line = tuple[int, str]  # its number in the file, and its text
Row = tuple[int, list[str]]  # the same, in cells


def read_table(path: Path, decimal: str | None = None) -> np.ndarray:
    """The numbers (rows, columns) below any title and header, without a column of row numbers.

    decimal: "comma" or "point", needed only where the file can be read both ways.
    """
    if decimal is not None:
        checks.one_of(decimal, ("comma", "point"), "decimal mark")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"text past {MOST_BYTES >> 30} GB is refused: save it as .npy")
    text = path.read_text("utf-8-sig", errors="replace").replace("\u2212", "-")
    if not text.isascii():
        text = unicodedata.normalize("NFKC", re.sub(r"(?<=\d)[\xa0\u202f](?=\d{3})", "", text))
    if "\0" in text:
        raise InputError("not UTF-8 text: save it as UTF-8, or as .npy, .npz or .mat")
    header, lines = _header_and_body(text)
    del text
    table = _table(
        lines, _separator("\n".join(line for _, line in lines), header, decimal), decimal
    )
    counted = table[:, 0] - np.arange(len(table))
    if table.shape[1] > 1 and len(table) >= 4 and counted[0] in (0, 1) and not np.ptp(counted):
        return table[:, 1:]
    return table


def _table(lines: list[Line], separator: str, decimal: str | None) -> np.ndarray:
    # Plain numbers have only one reading, and NumPy's parser is several times as fast.
    if decimal == "point" or (decimal is None and separator != ";"):
        with suppress(ValueError):
            delimiter = separator.strip(" ") or None
            return np.loadtxt(
                (line for _, line in lines), comments=None, delimiter=delimiter, ndmin=2
            )
    rows = _without_labels([(number, _cells(line, separator)) for number, line in lines])
    if decimal is None:
        decimal = _decimal_mark([cell for _, cells in rows for cell in cells], separator)
    return _numbers(rows, decimal)


def _numeric_words(line: str) -> list[bool]:
    """Which of a line's first words are numbers. A damaged or lost number counts as one."""
    found = []
    for word in re.split(r"[\s;|\"']+", line[:2000].strip(_EMPTY)):
        parts = [word] if _NUMERIC.fullmatch(word) else filter(None, word.split(","))
        found += [any(p.fullmatch(part) for p in (_NUMERIC, _DAMAGED, _LOST)) for part in parts]
    return found or [False]


def _has_stray_word(line: str, row: str) -> bool:
    """Whether a line has the row's cells and as many numbers, with one word more."""
    ours, theirs = (re.findall(r"[,;|\t]", text.strip(_EMPTY)) for text in (line, row))
    words, numbers = _numeric_words(line), _numeric_words(row)
    return bool(ours) and ours == theirs and sorted(words) == sorted([False, *numbers])


def _header_and_body(text: str) -> tuple[str, list[Line]]:
    """The body starts at the first line that is mostly numbers, or is built like the last two."""
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(_EMPTY) and (line.lstrip()[0] not in "#%" or _DAMAGED.match(line.lstrip()))
    ]
    ends = [_numeric_words(line) for _, line in lines[-2:]]
    for start, (_, line) in enumerate(lines):
        if re.fullmatch(r"[,;\t]0([,;\t]\d+)*", line) and lines[-1][1][0].isdigit():
            continue  # An unnamed index and numbered columns: pandas' header.
        numeric = _numeric_words(line)
        share = sum(numeric) / len(numeric)
        if share > 2 / 3 or (numeric[0] and share >= 1 / 2) or (share and ends == [numeric] * 2):
            if start and _has_stray_word(lines[start - 1][1], line):
                start -= 1
            return lines[start - 1][1] if start else "", lines[start:]
    raise InputError("it has no rows of numbers")


def _separator(body: str, header: str, decimal: str | None) -> str:
    """The character between cells; a space stands for any run of blanks."""
    for mark in ";|":
        if mark in body:
            return mark
    if "\t" in body and re.search(r"\S\t+\S", body) and not re.search(r",\s|\S +\S", body):
        return "\t"
    if '"' in body and re.search(r'"\s*,|,\s*"', body):
        return ","
    if "," not in body or '"' in body or decimal == "comma":
        return " "
    words = body.split()
    if decimal is None and all(_GROUPED.fullmatch(w) for w in words if "," in w) and "." in body:
        raise InputError(f"{words[0]} may be one number or two: save without thousands separators")
    if decimal == "point" or "." in body:
        return ","
    # Only commas and digits: 1,5 may be one number or two.
    if not all(re.fullmatch(r"[+-]?\d+(,\d+)?(e[+-]?\d+)?", w, re.IGNORECASE) for w in words):
        return ","
    if " " in body.strip() or re.search(r",0\d|,\d+[eE]", body) or not all("," in w for w in words):
        return " "
    if header.strip(_EMPTY).count(",") == 1 and ", " not in header:
        return ","
    raise InputError(f"{words[0]} may be one number or two: {_ASK}")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.replace('"', " ").split()
    if '"' in line:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _decimal_mark(cells: list[str], separator: str) -> str:
    with_commas = [cell for cell in cells if "," in cell]
    if not all(_GROUPED.fullmatch(cell) for cell in with_commas):
        return "comma"
    if with_commas and not any("." in cell or cell.count(",") > 1 for cell in with_commas):
        raise InputError(f"the comma in {with_commas[0]} may mark decimals or thousands: {_ASK}")
    # Among whole numbers and semicolons, 1.234 may be a count of thousands.
    with_points = [cell for cell in cells if "." in cell] if separator == ";" else []
    if 0 < len(with_points) < len(cells) and all(
        _GROUPED.fullmatch(c.translate(_SWAP)) for c in with_points
    ):
        raise InputError(f"the point in {with_points[0]} may mark decimals or thousands: {_ASK}")
    return "point"


def _without_labels(rows: list[Row]) -> list[Row]:
    """Leave out columns with no number in any row: margins, names and times of day."""
    width = max(len(cells) for _, cells in rows)
    labels = {
        j
        for j in range(width)
        if not any(
            j < len(c) and (_NUMERIC.fullmatch(c[j]) or _DAMAGED.fullmatch(c[j])) for _, c in rows
        )
    }
    if len(rows) == 1:  # Within a single line, such a cell is a lost value.
        numeric = [j for j in range(width) if j not in labels] or [0]
        labels = {j for j in labels if j < numeric[0] or (j > numeric[-1] and not rows[0][1][j])}
    return (
        [(n, [cell for j, cell in enumerate(cells) if j not in labels]) for n, cells in rows]
        if labels
        else rows
    )


def _numbers(rows: list[Row], decimal: str) -> np.ndarray:
    table: list[np.ndarray] = []
    for number, cells in rows:
        values = []
        for cell in cells:
            plain = cell.translate(_SWAP) if decimal == "comma" else cell
            if "," in plain and _GROUPED.fullmatch(plain):
                plain = plain.replace(",", "")
            try:
                values.append(float(plain))
            except ValueError:
                what = f"{cell[:40]!r} is not a number with a decimal {decimal}"
                raise InputError(f"line {number}: {what if cell else 'a cell is empty'}") from None
        if table and len(values) != len(table[0]):
            raise InputError(
                f"line {number} has {len(values)} values, but line {rows[0][0]} has {len(table[0])}"
            )
        table.append(np.array(values))
    return np.array(table)
