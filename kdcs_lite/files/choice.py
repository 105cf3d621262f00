"""Choosing among what a file holds. Where two choices are plausible, the user is asked."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ..errors import AmbiguityError, InputError, option
from .tables import Table
from .variables import Variable

Columns = int | str | Sequence[int | str]
_INDEX = re.compile(r"|unnamed.*|#|index|idx|no\.?|nr\.?|row|sequence|sample ?(?:no\.?|#)", re.I)
_LONG_RAMP = 16  # rows: no measurement advances evenly for so long


def choose_variable(variables: Mapping[str, Variable], name: str | None, file: str) -> str:
    """The variable that is named, or else the only one that is more than a single number."""
    whole = {key: variable for key, variable in variables.items() if not variable.part}
    if name is None:
        matches = [k for k, v in whole.items() if v.shape is None or math.prod(v.shape) > 1]
        matches = matches or [*whole]
    else:
        name = name.lstrip("/")
        matches = (
            [name] if name in variables else [k for k in variables if k.lower() == name.lower()]
        )
    if len(matches) == 1:
        return matches[0]
    if not variables:
        raise InputError("it holds no arrays of numbers")
    listed = ", ".join(f"{key} {whole[key]}" for key in [*whole][:20]) + ", ..." * (len(whole) > 20)
    largest = max(whole, key=lambda key: math.prod(whole[key].shape or ()))
    missing = "" if name is None else f"no array {name}, but "
    raise InputError(f"it holds {missing}{listed}: name one, as in {file}:{largest}")


def choose_columns(wanted: Columns, width: int, headings: Sequence[str] = ()) -> list[int]:
    """Column numbers from a number, a heading, a range such as 1-3 or 1-, or several of them."""
    if not isinstance(wanted, int | np.integer | str):
        return [j for part in wanted for j in choose_columns(part, width, headings)]
    text = str(wanted).strip()
    if text.isdecimal() and int(text) < width:
        return [int(text)]
    for simplified in (str, str.casefold, lambda h: re.sub(r"\s*[(\[].*", "", h).casefold()):
        matches = [
            j for j, heading in enumerate(headings) if simplified(heading) == simplified(text)
        ]
        if len(matches) > 1:
            raise InputError(f"columns {matches} are all headed {text}: give the number of one")
        if matches:
            return matches
    if "," in text:
        return choose_columns(text.split(","), width, headings)
    if span := re.fullmatch(r"(\d+)-(\d*)", text):
        first, last = int(span[1]), int(span[2] or width - 1)
        if first <= last < width:
            return [*range(first, last + 1)]
    named = ", ".join(f"{j} ({heading})" for j, heading in enumerate(headings[:12]) if heading)
    raise InputError(f"it has no column {text}, but {named or f'0 to {width - 1}'}")


def has_row_counter(table: Table, values: np.ndarray, width: int | None, file: str) -> bool:
    """Whether the first column only counts the rows, given the `width` that the caller expects."""
    (rows, columns), first = values.shape, table.columns[0]
    if columns in (1, width) or rows < 2 or values.dtype.kind == "c":
        return False
    steps = np.diff(values[:, 0])
    counts = values[0, 0] in (0, 1) and (steps == 1).all()
    named = len(table.headings) > table.columns[-1] and _INDEX.fullmatch(table.headings[first])
    if counts and (named or columns - 1 == width or (width is not None and rows >= _LONG_RAMP)):
        return True
    even = rows >= _LONG_RAMP and steps.min() > 0 and steps.max() < 1.01 * steps.min()
    if even or (counts and rows >= 4):
        second = table.columns[1]
        rest = f"{second}-" if columns > 2 else second
        raise AmbiguityError(
            f"it has {table}, and column {first} may be a time, a counter or data. Choose with "
            f"{option('column', rest)} or {file}:{rest}; {file}:{first}- takes all"
        )
    return False
