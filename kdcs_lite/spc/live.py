"""A live view: readings go in as they arrive, and the present picture comes out."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit
from ..errors import InputError, option
from ..images import to_signals
from .camera import Camera
from .check.verdict import Finding, Pictures, judged
from .classical import reconstruct
from .correction import correct_faults
from .layout import Layout
from .model import Model
from .readings import Readings, positions, prepare_readings

LEAST_NEW = 16  # patterns of a new frame, before it counts against the last whole one
HELD_OUT = 8  # of a new frame's patterns, the latest one in this many judge the last frame
_PREPARING = ("masks", "dark", "correct_drift", "skip_dropouts")


class Live:
    """The present picture of a camera that shows its patterns again and again.

    The first frame sharpens as its readings arrive. While a later one arrives, the frame before
    stands in for the patterns still to come, if it predicts the newest readings better than the new
    frame's own picture does. Memory does not grow with the number of frames.

    Parameters
    ----------
    camera : Camera or Model
    layout : Layout, optional
        Its offset is skipped once, at the start.
    history : int
        How many of the latest frames `reconstruct` sees, and so may use as neighbours.
    **options
        `masks`, `dark`, `correct_drift` and `skip_dropouts` go to `prepare_readings`. The rest go
        to `reconstruct`, or to the model's.

    Attributes
    ----------
    frames : int
        The whole frames so far.

    Examples
    --------
    >>> camera = Camera.hadamard(16, "zigzag", 64)
    >>> readings = camera.read(np.linspace(0, 1, 256).reshape(16, 16))[0]
    >>> live = Live(camera)
    >>> live.add(readings[:40])
    >>> live.picture().shape, live.frames, live.progress
    ((16, 16), 0, 0.625)
    """

    def __init__(
        self,
        camera: Camera | Model,
        layout: Layout | None = None,
        *,
        history: int = 8,
        **options: Any,
    ) -> None:
        layout = layout or Layout()
        checks.whole(history, 1, "the history")
        for name in ("column", "reading_axes", "spectrum"):
            if getattr(layout, name) is not None:
                raise InputError(f"a live view takes values in turn: leave out {option(name)}")
        preparing = {name: options.pop(name) for name in _PREPARING if name in options}
        # Each frame is corrected as it was recorded, before any are spliced.
        self._correct = options.get("correct", True) and options.get("method") != "linear"
        preparing["correct"], options["correct"] = self._correct, False
        self._solve: Any
        if isinstance(camera, Model):
            self.camera, self._solve = (
                camera.camera,
                partial(camera.reconstruct, partial=True, **options),
            )
        else:
            self.camera, self._solve = camera, partial(reconstruct, camera=camera, **options)
        neighbours = options.get("neighbours")
        self._rolls = neighbours or (neighbours is None and options.get("method") != "linear")
        self._history = history if self._rolls and isinstance(camera, Camera) else 1
        self._force = options.get("force", False)
        self._prepare: Any = partial(prepare_readings, force=self._force, **preparing)
        self._gain, self._layout = options.get("gain"), replace(layout, offset=0)
        self._step = layout.each * (layout.samples or 1)  # values for each pattern
        self._patterns, self._offset = positions(self.camera, layout), layout.offset
        self._blocks: list[np.ndarray] = []
        self._first = self._count = self.frames = 0  # `_blocks` hold values _first to _count.
        self._shown: tuple[Any, Pictures | None] = (None, None)

    def __copy__(self) -> Live:
        """A view that goes on from here by itself."""
        twin = object.__new__(Live)
        vars(twin).update(vars(self), _blocks=[*self._blocks])
        return twin

    @property
    def length(self) -> int:
        """The values in a frame."""
        return self._layout.length(self._patterns)

    @property
    def progress(self) -> float:
        """The share of the next frame that has arrived."""
        return self._reached() / self._patterns

    def add(self, values: ArrayLike) -> None:
        """Take the next raw values. They may end anywhere, even within a pair.

        Parameters
        ----------
        values : array_like, () or (k,) or (k, channels)
            For pairs in columns, (k, 2[, channels]).
        """
        block = np.atleast_1d(np.array(checks.real(values, "readings")))
        if not block.size:
            return
        block = block[:, 0] if block.shape[1:] == (1,) else block
        paired = self._layout.pairs == "columns"
        if block.ndim > 2 + paired or (paired and block.shape[1:2] != (2,)):
            wanted = "(k, 2[, channels])" if paired else "(k[, channels])"
            raise InputError(f"the next values must be {wanted}, not {block.shape}")
        if self._blocks and block.shape[1:] != self._blocks[0].shape[1:]:
            raise InputError(
                f"each value had the shape {self._blocks[0].shape[1:]}, and now {block.shape[1:]}"
            )
        self._blocks.append(block)
        self._count += len(block)
        frames = max(self._count - self._offset, 0) // math.ceil(self._patterns * self._step)
        while self._count >= self._span(frames, self._patterns).stop:
            frames += 1
        if frames > self.frames:
            self.frames, oldest = frames, self._span(max(frames - self._history, 0), 0).start
            self._blocks, self._first = [self._values()[oldest - self._first :].copy()], oldest

    def picture(self, final: bool = False) -> Pictures | None:
        """The present picture, checked against its readings.

        Parameters
        ----------
        final : bool
            No more values will come. Until then, part of a frame that fails the check gives only a
            warning and is not shown, as a few readings can mislead.

        Returns
        -------
        Pictures, (height, width[, channels]), or None
            None while there is nothing to show. It is the same object until a pattern adds to it.

        Raises
        ------
        MisfitError
            If the camera cannot explain a frame.
        """
        reached = self._reached()
        if self.camera.patterns.detectors > 1 or (self.frames and reached < LEAST_NEW):
            reached = 0
        if self._shown[0] == (self.frames, reached):
            return self._shown[1]
        numbers = range(max(self.frames - self._history, 0), self.frames)
        whole, shown = [self._readings(number, self._patterns) for number in numbers], None
        if reached:
            try:
                shown = self._latest(self._with_part(whole, self._readings(self.frames, reached)))
            except InputError as error:
                if final:
                    raise
                warnings.warn(f"waiting for the rest of the frame: {error}", stacklevel=2)
                return self._latest(whole) if whole else None
        elif whole:
            shown = self._latest(whole)
        self._shown = (self.frames, reached), shown
        return shown

    def _span(self, frame: int, patterns: int) -> slice:
        """The values of a frame's first `patterns`."""
        start = self._offset + math.floor(frame * self._patterns * self._step + 1e-6)
        return slice(start, start + math.ceil(patterns * self._step - 1e-6))

    def _reached(self) -> int:
        """The whole patterns of the frame that is arriving."""
        return int(max(self._count - self._span(self.frames, 0).start, 0) / self._step + 1e-6)

    def _values(self) -> np.ndarray:
        self._blocks = [np.concatenate(self._blocks)] if len(self._blocks) > 1 else self._blocks
        return self._blocks[0]

    def _readings(self, frame: int, patterns: int) -> Readings:
        span, layout = self._span(frame, patterns), self._layout
        if patterns < self._patterns:
            layout = replace(layout, keep=min(patterns, layout.keep or patterns))
        raw = self._values()[span.start - self._first : span.stop - self._first]
        axes = "count,patterns" + ",pairs" * (layout.pairs == "columns")
        axes += ",channels" * (raw.ndim > axes.count(","))
        readings = self._prepare(raw[None], self.camera, replace(layout, reading_axes=axes))
        readings = correct_faults(readings, self.camera) if self._correct else readings
        passed = Fit(np.full(1, np.nan), np.ones(1, bool))
        slipped = judged(passed, _slip_findings(readings, self.camera, frame), self._force)
        return replace(readings, notes=[*readings.notes, *slipped.notes])

    def _with_part(self, whole: list[Readings], new: Readings) -> list[Readings]:
        """The frames to solve: cut so that the last ends at the newest reading, or `new` alone."""
        if not (whole and self._rolls and self._predicts(whole[-1], new)):
            return [new]
        later = [*whole[1:], new]
        return [_spliced(*pair, new.taken) for pair in zip(later, whole, strict=True)]

    def _predicts(self, last: Readings, new: Readings) -> bool:
        """Whether `last` predicts the newest readings better than the rest of `new` does."""
        early = np.arange(new.valid.shape[1]) < new.taken - max(new.taken // HELD_OUT, HELD_OUT)
        if not (new.valid & early).any():
            return False
        y, held = self.camera.to_default_scale(new.values, self._gain), new.valid[0] & ~early
        with warnings.catch_warnings(action="ignore"):
            rivals = [
                self._solve(r, force=True) for r in (last, replace(new, valid=new.valid & early))
            ]
        old, own = (y - self.camera.operator.forward(to_signals(np.asarray(x))) for x in rivals)
        # A fine reading may be small by chance, so the earlier ones must agree as well.
        flat = y[..., new.valid[0]][..., 1:]
        agree = np.sum(old[..., new.valid[0]] ** 2) < np.sum(flat**2)
        return bool(agree and np.sum(old[..., held] ** 2) < np.sum(own[..., held] ** 2))

    def _latest(self, frames: list[Readings]) -> Pictures:
        """The last frame's picture, solved beside the others."""
        noises = [frame.noise for frame in frames if frame.noise is not None]
        stacked: dict[str, Any] = {
            name: np.concatenate([getattr(frame, name) for frame in frames])
            for name in ("values", "valid", "dropouts")
        }
        noise = np.concatenate(noises) if len(noises) == len(frames) else None
        x = self._solve(replace(frames[-1], noise=noise, **stacked))
        fit = Fit(x.fit.residual[-1:], x.fit.passed[-1:], (*frames[-1].notes, *x.fit.notes))
        error = None if x.error is None else x.error[-1]
        return Pictures.of(np.array(x[-1]), fit, error, frames[-1].faults)


def _slip_findings(readings: Readings, camera: Camera, frame: int) -> Iterator[Finding]:
    """A frame that is out of step with its patterns: none can read more than the all-on one."""
    white = abs(camera.patterns.forward(np.ones(camera.patterns.shape[1])))
    y = abs(readings.values[0].reshape(len(white), -1).mean(axis=1)) * readings.valid[0]
    all_on = readings.valid[0] & (white > 10 * np.median(white) + white.max() / 2)
    if all_on.any() and y.max() > max(2 * y[all_on].max(), 12 * np.median(y[readings.valid[0]])):
        yield Finding(
            np.ones(1, bool),
            f"frame {frame} is out of step: pattern {y.argmax()} reads more than the all-on one, "
            "both counted from 0",
            f"check the number of patterns and {option('offset')}, and write NaN for a lost value",
        )


def _spliced(new: Readings, old: Readings, taken: int) -> Readings:
    """The first `taken` patterns of `new`, and the rest of `old`."""
    parts: dict[str, Any] = {
        name: np.concatenate([getattr(new, name)[:, :taken], getattr(old, name)[:, taken:]], axis=1)
        for name in ("values", "valid", "dropouts")
    }
    return replace(old, **parts)
