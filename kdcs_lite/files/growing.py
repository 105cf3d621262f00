"""A table in text that is still being written: a growing file, or standard input."""

import os
import re
import sys
import time
from collections.abc import Generator, Iterator
from contextlib import nullcontext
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
from .text import decoded

POLL = 0.05  # seconds
BLOCK = 1 << 16  # bytes
SURVEYED = 32  # rows that settle how a table is written
MOST_WAITING = 1 << 26  # bytes with no whole row of numbers
_LINE_END = re.compile(rb"(?s:.*)[\r\n]\0?")  # UTF-16 has a second byte.


def follow(
    source: PathLike,
    *,
    column: Columns | None = None,
    decimal: str | None = None,
    header_lines: int | None = None,
    gaps: bool = False,
    width: int | None = None,
    idle: float | None = None,
) -> Generator[Selection | None, None, None]:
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
        New rows (rows, columns), or None while there are none.
    """
    if idle is not None:
        checks.positive(idle, "the idle time")
    path, name = split_source(source)
    rows = _Rows(name or column, decimal, header_lines, gaps, width, path.name)
    waiting = b""
    for block in _blocks(path, idle):
        waiting += block
        whole = _LINE_END.match(waiting) if block else None
        taken = rows.after(whole[0]) if whole else None
        if whole and taken:
            waiting = waiting[whole.end() :]
        if len(waiting) > MOST_WAITING:
            raise InputError(f"{MOST_WAITING >> 20} MB arrived with no whole rows of numbers")
        if taken or not block:
            yield taken
    yield rows.after(waiting + b"\n" * (b"\0" not in waiting), last=True)


class _Rows:
    """Reads each new run of lines below the table's first ones, which show how it is written."""

    def __init__(
        self,
        column: Columns | None,
        decimal: str | None,
        header_lines: int | None,
        gaps: bool,
        width: int | None,
        name: str,
    ) -> None:
        self.column, self.text_options, self.options = (
            column,
            (decimal, header_lines),
            (gaps, width, name),
        )
        self.width, self.head, self.known, self.passed = width, b"", 0, 0

    def after(self, lines: bytes, last: bool = False) -> Selection | None:
        """The rows in `lines`, or None if they must wait for more."""
        text = decoded(self.head + lines)
        try:
            taken = from_table(Table(text, *self.text_options), "", self.column, *self.options)
        except InputError as error:
            if self.head:
                raise type(error)(re.sub(r"(?<=line )\d+", self._own_line, str(error))) from error
            # A long header has few digits, and is no fault.
            if last or len(re.findall(r"(?m)^\W*\d.*\n", text)) > SURVEYED or _is_wide(text):
                raise
            return None
        if self.head:
            new = taken.array[self.known :]
            self.passed += lines.count(b"\n") * bool(len(new))
            return Selection(new, "", taken.columns, taken.headings) if len(new) else None
        if not last and len(taken.array) < SURVEYED and not self._holds_a_frame(taken.array):
            return None
        self.head, self.known, self.column = lines, len(taken.array), taken.columns
        return taken

    def _holds_a_frame(self, values: np.ndarray) -> bool:
        return self.width is not None and self.width <= max(
            len(values), values.shape[1] * (self.width == values.shape[1])
        )

    def _own_line(self, number: re.Match) -> str:
        line = int(number[0])
        return str(line + self.passed * (line > self.head.count(b"\n")))


def _is_wide(text: str) -> bool:
    """Whether there are several lines with hundreds of numbers."""
    return len(re.findall(r"(?m)^[\d\W]{200}", text)) > 2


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
