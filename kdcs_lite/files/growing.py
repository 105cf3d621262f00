"""A table in text that is still being written: a growing file, or standard input."""

import os
import re
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from .arrays import Selection, from_table, split_source
from .atomic import PathLike
from .choice import Columns
from .tables import Table
from .text import WORKBOOKS, decoded
from .variables import CONTAINERS

POLL = 0.05  # seconds
BLOCK = 1 << 16  # bytes
SURVEYED = 32  # rows that settle how a table is written
MOST_WAITING = 1 << 26  # bytes with no whole row of numbers
_LINES = re.compile(rb"(?s:.*)[\r\n]\0?")


def follow(
    source: PathLike,
    *,
    column: Columns | None = None,
    decimal: str | None = None,
    header_lines: int | None = None,
    gaps: bool = False,
    width: int | None = None,
    idle: float | None = None,
) -> Generator[Selection | None]:
    """The rows of a table in text, as they arrive. A line counts once it is whole.

    Parameters
    ----------
    source : path
        A file that may still grow, or "-" for standard input.
    column, decimal, header_lines, gaps, width
        As for `read`.
    idle : float, optional
        End after so many seconds with nothing new. By default only a pipe's end ends it.

    Yields
    ------
    Selection or None
        New rows (rows, columns), or None while there are none. In a pause, the start of a long
        line also comes, as `Unfinished`.
    """
    if idle is not None:
        checks.positive(idle, "the idle time")
    path, name = split_source(source)
    if path.suffix.lower() in (".npy", *CONTAINERS, *WORKBOOKS):
        raise InputError("only a table in text can be followed")
    rows = _Rows(name or column, decimal, header_lines, gaps, width, path.name)
    waiting, fresh = bytearray(), False
    for block in _blocks(path, idle):
        waiting += block
        if len(waiting) + len(rows.left) > MOST_WAITING:
            raise InputError(f"{MOST_WAITING >> 20} MB arrived with no whole rows of numbers")
        if whole := _LINES.match(waiting, len(waiting) - len(block)):
            end = whole.end() - whole.end() % 2 * (0 in waiting[:4])  # UTF-16 comes in pairs.
            lines, waiting = bytes(waiting[:end]), waiting[end:]
            if taken := rows.after(lines):
                yield taken
        if not block:
            if fresh and (begun := _begun(bytes(waiting), decimal)):
                yield begun
            yield None
        fresh = bool(block)
    yield rows.after(bytes(waiting), last=True)


class Unfinished(Selection):
    """The whole cells (1, k) of a long line that is still being written. They will come again."""


def _begun(line: bytes, decimal: str | None) -> Unfinished | None:
    cells = re.match(rb"(?s:.*)[;\t ]|(?s:.*),", line)
    with suppress(InputError):
        values = Table(decoded(cells[0][:-1] if cells else b""), decimal).numbers()[0]
        return Unfinished(values, "") if values.size >= SURVEYED else None
    return None


@dataclass
class _Rows:
    """Reads each new run of lines below the table's first ones, which show how it is written."""

    column: Columns | None
    decimal: str | None
    header_lines: int | None
    gaps: bool
    width: int | None
    name: str
    opening: bytes = b""  # The first lines show the encoding.
    head: str = ""  # the text up to the first rows' end,
    first: np.ndarray | None = None  # and their values
    passed: int = 0  # lines that were read since
    left: str = ""  # Lines below the last row are a closing remark only if no row follows.

    def after(self, lines: bytes, last: bool = False) -> Selection | None:
        """The new rows that `lines` bring, if there are any yet."""
        before = len(decoded(self.opening))
        self.left += decoded(self.opening + lines)[before:]
        self.opening = self.opening or lines
        text, known = self.head + self.left, 0 if self.first is None else len(self.first)
        try:
            table = Table(text, self.decimal, self.header_lines)
            table.numbered &= not known  # The first rows have settled that.
            taken = from_table(table, "", self.column, self.gaps, self.width, self.name, True)
        except InputError as error:
            if known or last or _has_many_numbers(text):
                raise type(error)(re.sub(r"(?<=line )\d+", self._own_line, str(error))) from error
            return None
        values, end = taken.array, table.lines[1]
        enough = len(values) >= min(SURVEYED, self.width or SURVEYED)
        if not (known or last or enough or values.shape[1] == self.width):
            return None
        self.left = "".join(re.split(r"[\n\r]", text, maxsplit=end)[end:])
        if self.first is None:
            self.head, self.first = text[: len(text) - len(self.left)], values
            self.column = taken.columns
            return taken
        if not np.array_equal(values[:known], self.first, equal_nan=True):
            raise InputError(f"its later lines are unlike its first ones: it now has {table}")
        self.passed += end - self.head.count("\n")
        return replace(taken, array=values[known:]) if len(values) > known else None

    def _own_line(self, number: re.Match) -> str:
        line = int(number[0])
        return str(line + self.passed * (line > self.head.count("\n")))


def _has_many_numbers(text: str) -> bool:
    """Whether more lines cannot settle a doubt. A long header is no sign of that."""
    wide = re.findall(r"(?m)^[\d\W]{200}", text)
    return len(re.findall(r"(?m)^[^\w\n]*\d", text)) > SURVEYED or len(wide) > 4


def _blocks(path: Path, idle: float | None) -> Iterator[bytes]:
    """The bytes as they come, and b"" after each short wait for more."""
    piped = str(path) == "-"
    with nullcontext(sys.stdin) if piped else open(path, "rb", buffering=0) as file:
        grows = not piped and path.is_file()
        blocks, last = _from_file(file, path) if grows else _from_pipe(file), time.monotonic()
        for block in blocks:
            if not block and idle is not None and time.monotonic() - last > idle:
                return
            yield block
            last = time.monotonic() if block else last


def _from_file(file: Any, path: Path) -> Iterator[bytes]:
    tail = b""
    while True:
        file.seek(-len(tail), os.SEEK_CUR)
        block = file.read(len(tail) + BLOCK)
        if not block.startswith(tail) or not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise InputError("it was replaced or cut short: only a file that grows can be followed")
        if len(block) == len(tail):
            time.sleep(POLL)
        yield block[len(tail) :]
        tail = block[-256:]


def _from_pipe(file: Any) -> Iterator[bytes]:
    """A thread waits on the pipe, since not every system can wait on one for a limited time."""
    arrived: Queue[bytes] = Queue(256)

    def listen(descriptor: int) -> None:
        try:
            while block := os.read(descriptor, BLOCK):
                arrived.put(block)
        finally:
            arrived.put(b"")

    Thread(target=listen, args=[file.fileno()], daemon=True).start()
    while True:
        try:
            block = arrived.get(timeout=POLL)
        except Empty:
            yield b""
            continue
        if not block:
            return
        yield block
