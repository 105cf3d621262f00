"""Tables of numbers in text, as instruments and spreadsheets save them."""

import csv
import re
from pathlib import Path

import numpy as np

from .. import checks
from ..errors import InputError

MOST_BYTES = 1 << 30
_EMPTY = " \t,;|\"'\xa0"
_NUMBER = r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?"
_NUMERIC = re.compile(rf"{_NUMBER}|[+-]?(?:nan|inf(?:inity)?)", re.IGNORECASE)
_DAMAGED = re.compile(r"[+-]?\d+[.,]\d+\S*|#\S+[!?]|#?n/a", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
_ASK = "pass --decimal comma or --decimal point"

Line = tuple[int, str]  # its number in the file, and its text


def read_table(path: Path, decimal: str | None = None) -> np.ndarray:
    """The numbers (rows, columns) below any title and header, without a column of row numbers.

    decimal: "comma" or "point", needed only where the file can be read both ways.
    """
    if decimal is not None:
        checks.one_of(decimal, ("comma", "point"), "decimal mark")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"text past {MOST_BYTES >> 30} GB is refused: save it as .npy")
    text = path.read_text("utf-8-sig", errors="replace").replace("\u2212", "-")
    if "\0" in text:
        raise InputError("not UTF-8 text: save it as UTF-8, or as .npy, .npz or .mat")
    header, lines = _header_and_body(text)
    body = "\n".join(line for _, line in lines)
    separator = _separator(body, header, decimal)
    rows = [(number, _cells(line, separator)) for number, line in lines]
    if decimal is None:
        decimal = _decimal_mark([cell for _, cells in rows for cell in cells if "," in cell])
    table = _numbers(rows, decimal)
    counted = table[:, 0] - np.arange(len(table))
    if table.shape[1] > 1 and len(table) >= 4 and counted[0] in (0, 1) and not np.ptp(counted):
        return table[:, 1:]
    return table


def _is_data(line: str) -> bool:
    """Whether a line starts the numbers. A damaged one counts, so that it is never skipped."""
    if line.lstrip(_EMPTY[:2]).startswith((",0", ";0")) and not line.strip(_EMPTY + "0123456789"):
        return False  # An unnamed index and numbered columns: pandas' header.
    words = re.split(r"[\s;|\"']+|,(?=\D)|(?<=\D),", line.strip(_EMPTY), maxsplit=64)[:64]
    numeric = [bool(_NUMERIC.fullmatch(w) or _DAMAGED.fullmatch(w)) for w in words if w]
    numeric = numeric or [False]
    return 3 * sum(numeric) > 2 * len(numeric) or (numeric[0] and 2 * sum(numeric) >= len(numeric))


def _header_and_body(text: str) -> tuple[str, list[Line]]:
    lines = [
        (number, line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(_EMPTY) and (line.lstrip()[0] not in "#%" or _DAMAGED.fullmatch(line.strip()))
    ]
    for start, (_, line) in enumerate(lines):
        if _is_data(line):
            return lines[start - 1][1] if start else "", lines[start:]
    raise InputError("it has no rows of numbers")


def _separator(body: str, header: str, decimal: str | None) -> str:
    """The character between cells; a space stands for any run of blanks."""
    for mark in ";|":
        if mark in body:
            return mark
    if re.search(r"\S\t+\S", body) and not re.search(r",\s|\S +\S", body):
        return "\t"
    if re.search(r'"\s*,|,\s*"', body):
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


def _decimal_mark(with_commas: list[str]) -> str:
    grouped = all(_GROUPED.fullmatch(cell) for cell in with_commas)
    if grouped and with_commas and not any("." in c or c.count(",") > 1 for c in with_commas):
        raise InputError(f"the comma in {with_commas[0]} may mark decimals or thousands: {_ASK}")
    return "point" if grouped else "comma"


def _numbers(rows: list[tuple[int, list[str]]], decimal: str) -> np.ndarray:
    margin = min(next(i for i, cell in enumerate(cells) if cell) for _, cells in rows)
    table: list[list[float]] = []
    for number, cells in rows:
        while not cells[-1]:
            cells.pop()
        values = []
        for cell in cells[margin:]:
            try:
                values.append(_number(cell, decimal))
            except ValueError:
                what = f"{cell[:40]!r} is not a number" if cell else "a cell is empty"
                raise InputError(f"line {number}: {what} (decimal {decimal})") from None
        if table and len(values) != len(table[0]):
            raise InputError(
                f"line {number} has {len(values)} values, but line {rows[0][0]} has {len(table[0])}"
            )
        table.append(values)
    return np.array(table)


def _number(cell: str, decimal: str) -> float:
    if decimal == "point":
        return float(cell.replace(",", "") if "," in cell and _GROUPED.fullmatch(cell) else cell)
    swapped = cell.translate({ord(","): ".", ord("."): ","})
    if "," in swapped and "." not in swapped:  # 1.234 among decimal commas has two meanings.
        raise ValueError(cell)
    return _number(swapped, "point")
