"""A function of a batch: recorded once for each shape, and then replayed a piece at a time."""

import math
import operator
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels import buffers
from ..kernels.crews import crew_threads, run_pieces
from ..recording import Traced, Unrecordable, collector_paused, leaves, mapped, rebuilt, record
from .assembler import Assembler, Program
from .expansions import EXPANSIONS
from .narrowing import narrowed

MOST_PROGRAMS = 32  # that one function keeps
MOST_KEPT = 48 << 20  # bytes of working memory that are kept for the next call
_recording = threading.RLock()  # Autograd's tracer serves one thread at a time.


class Replay:
    """`function(shared, batch)` as machine code that runs without Python, on every thread.

    The result is the function's own, up to rounding, and does not depend on the thread count. A
    function that cannot be recorded runs as it is, and `refusal` says why.

    Parameters
    ----------
    function : callable
        It takes and returns arrays, or nests of them in tuples, lists and dictionaries. Those of
        `batch` have the samples on their first axis. It must be pure: it draws no random numbers,
        and the arrays that it captures never change.

    Examples
    --------
    >>> affine = Replay(lambda w, x: x @ w + 1)
    >>> affine.rows(np.eye(2), np.zeros((3, 2)), piece=2).shape
    (3, 2)
    """

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function
        self.refusal: str | None = None
        self._programs: dict[Any, Program] = {}
        self._packed: dict[Any, Any] = {}
        self._spaces: deque[np.ndarray] = deque()

    def rows(self, shared: Any, batch: Any, piece: int | None) -> Any:
        """The function's results for every sample, in order.

        Parameters
        ----------
        shared, batch : nests of arrays
        piece : int or None
            The most samples that go through the function together, if it treats each by itself.
            None keeps the batch whole.

        Returns
        -------
        nest of arrays, each (samples, ...)
        """
        count = len(leaves(batch)[0])
        # Two pieces at least, in few different sizes. The last one overlaps the one before.
        half = (count + 1) // 2
        rounded = buffers.round_up(half, 1 << max(half.bit_length() - 2, 0))
        piece, size = (count or 1, count) if piece is None else (piece, min(piece, rounded))
        result = self._replayed(shared, batch, size, None)
        if result is not None:
            return result
        if Traced in map(type, leaves(batch)):  # It is part of a larger recording.
            return self.function(shared, batch)
        parts = [self.function(shared, _part(batch, i, piece)) for i in range(0, count or 1, piece)]
        joined = map(np.concatenate, zip(*map(leaves, parts), strict=True))
        return parts[0] if len(parts) == 1 else rebuilt(parts[0], joined)

    def total(self, shared: Any, batch: Any, piece: int) -> Any:
        """The sum of the function's results over the pieces of the batch, added in their order.

        Parameters
        ----------
        shared, batch : nests of arrays
        piece : int
            The samples in each piece but the last.

        Returns
        -------
        nest of arrays
        """
        count = len(leaves(batch)[0])
        whole, total = count - count % piece, None
        if whole:
            total = self._replayed(shared, _part(batch, 0, whole), piece, [])
        if whole < count and self.refusal is None:
            total = self._replayed(
                shared, _part(batch, whole, piece), count - whole, leaves(total or [])
            )
        if total is not None:
            return total
        total = self.function(shared, _part(batch, 0, piece))
        for start in range(piece, count, piece):
            terms = leaves(self.function(shared, _part(batch, start, piece)))
            total = rebuilt(total, map(operator.add, leaves(total), terms, strict=True))
        return total

    def _replayed(self, shared: Any, batch: Any, piece: int, totals: list[Any] | None) -> Any:
        """None if the function must run as it is. `totals` is None for rows, and else a start."""
        names: list[Any] = []
        given, samples = leaves(shared, names), leaves(batch, names)
        inputs, count = given + samples, len(samples[0])
        if self.refusal or not count:
            return None
        for k, array in enumerate(inputs):
            if not isinstance(array, np.ndarray | np.generic | float | int):
                return None  # such as autograd's boxes, or the arrays of another recording
            if type(array) is not np.ndarray or not _is_native(array):
                inputs[k] = np.array(array, np.asarray(array).dtype.newbyteorder("="), order="C")
        if any(len(array) != count for array in samples):
            raise ValueError("the arrays of a batch must have equally many samples")
        pieces, threads = math.ceil(count / piece), crew_threads()
        crews = min(pieces, threads)
        each = threads // crews
        key = (
            piece,
            each,
            totals is None,
            *names,
            *[(a.shape, a.dtype) for a in inputs[: len(given)]],
            *[(a.shape[1:], a.dtype) for a in inputs[len(given) :]],
        )
        try:
            program = self._programs.get(key)
            if program is None:
                shared, batch = rebuilt((shared, batch), inputs)
                program = self._compile(key, shared, _part(batch, 0, piece))
            if totals is None:
                outputs = [np.empty((count, *shape[1:]), kind) for shape, kind in program.outputs]
            else:
                outputs = totals or [np.zeros(*output) for output in program.outputs]
            self._run(program, inputs + outputs, count, pieces, crews, each)
        except Unrecordable as error:
            self.refusal = str(error)
            return None
        return rebuilt(program.result, outputs)

    def _compile(self, key: Any, shared: Any, batch: Any) -> Program:
        piece, threads, rows = key[:3]
        with _recording, collector_paused():
            try:
                recording = record(self.function, shared, batch, expansions=EXPANSIONS.get)
            except (TypeError, AttributeError) as error:
                # It wants true arrays, as compiled code does. A real fault shows again on those.
                raise Unrecordable(str(error)) from error
            program = Assembler(threads, self._packed).assemble(
                narrowed(recording), len(leaves(shared)), piece, not rows
            )
            if len(self._programs) >= MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
            self._programs[key] = program
        return program

    def _run(
        self, program: Program, arrays: list[Any], count: int, pieces: int, crews: int, each: int
    ) -> None:
        try:
            space = self._spaces.pop()  # Callers in several threads each get their own.
        except IndexError:
            space = None
        if space is None or len(space) < crews * program.memory:
            space = buffers.aligned((crews * program.memory,), np.uint8)
        threads = crews * each if program.shares else crews
        done = run_pieces(program.words, arrays, count, pieces, crews, threads, space)
        if len(space) <= MOST_KEPT:
            self._spaces.append(space)
        if not done:
            errors, program.errors[:] = program.errors[:], []
            raise errors[0] if errors else MemoryError("a kernel could not get its work space")


def _is_native(array: np.ndarray) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def _part(batch: Any, start: int, count: int) -> Any:
    return mapped(lambda array: array[start : start + count], batch)
