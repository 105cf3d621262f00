"""A stack of 3x3 convolutions with ReLU between them: memory layout and threads for `stack`."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import buffers
from .buffers import round_up
from .stack import INFER, RECORD, REVERSE, run_stack
from .threads import run_together, thread_count
from .winograd import work_size

MOST_THIN_CHANNELS = 2  # the stack's ends run as direct convolutions up to this many channels
GROUP_PIXELS = 4096  # images are grouped up to this size, to share each filter transform
REVERSE_SHARES = 16
LEAST_BAND_PIXELS = 256

Arrays = Sequence[np.ndarray]


@dataclass(frozen=True)
class _Layout:
    """Where one direction's activations and filters lie. `plan` is as `run_stack` reads it."""

    plan: np.ndarray
    pitches: list[int]
    offsets: list[int]
    lanes: int

    def layer(self, packed: np.ndarray, l: int) -> tuple[np.ndarray, np.ndarray]:
        """Views of layer l's padded filters (3, 3, in, out) and bias."""
        p_in, p_out = self.pitches[l : l + 2]
        end = self.offsets[l] + 9 * p_in * p_out
        w, b = packed[self.offsets[l] : end], packed[end : end + p_out]
        if p_out % self.lanes:
            return w.reshape(3, 3, p_out, p_in).swapaxes(2, 3), b
        return w.reshape(3, 3, p_in, p_out), b


@functools.lru_cache(maxsize=64)
def _layouts(channels: tuple[int, ...], lanes: int) -> tuple[_Layout, _Layout]:
    """The forward and reverse layouts of a stack with these channel counts."""
    pitches = [round_up(count, lanes) for count in channels]
    for end in (0, -1) if len(channels) > 2 else (0,):
        if channels[end] <= MOST_THIN_CHANNELS:
            pitches[end] = channels[end]
    # The tape holds every activation but the last; the first goes at its end, to keep alignment.
    starts = np.cumsum([0, *pitches[1:-1]]).tolist()
    starts = [starts[-1], *starts[:-1], 0]

    def layout(pitches: list[int], starts: list[int]) -> _Layout:
        sizes = [round_up((9 * a + 1) * b, 16) for a, b in itertools.pairwise(pitches)]
        offsets = np.cumsum([0, *sizes]).tolist()
        return _Layout(np.column_stack([pitches, starts, offsets]), pitches, offsets, lanes)

    return layout(pitches, starts), layout(pitches[::-1], starts[::-1])


def _layouts_for(weights: Arrays, dtype: np.dtype) -> tuple[_Layout, _Layout]:
    channels = (weights[0].shape[2], *(w.shape[3] for w in weights))
    return _layouts(channels, buffers.lane_count(dtype))


def _frame_area(x: np.ndarray) -> int:
    return (round_up(x.shape[1], 4) + 2) * (round_up(x.shape[2], 4) + 2)


def _run(
    mode: int, x: np.ndarray, weights: Arrays, biases: Arrays, layout: _Layout, tape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    batch, rows, columns, _ = x.shape
    filters = buffers.aligned((layout.offsets[-1],), x.dtype)
    filters.fill(0)
    for l, w in enumerate(weights):
        padded, bias = layout.layer(filters, l)
        padded[:, :, : w.shape[2], : w.shape[3]] = w
        if biases:
            bias[: w.shape[3]] = biases[l]
    # Gradients are summed by group, so their groups must not depend on the thread count.
    shares = REVERSE_SHARES if mode == REVERSE else thread_count()
    group = max(1, min(GROUP_PIXELS // (rows * columns), -(-batch // shares)))
    groups = -(-batch // group)
    y = np.empty((batch, rows, columns, weights[-1].shape[3]), x.dtype)
    gradients = buffers.aligned((groups, len(filters) if mode == REVERSE else 0), x.dtype)
    # With fewer images than threads, the threads share each image by bands of rows.
    workers, band = max(1, min(thread_count(), groups)), rows
    bands = min(thread_count(), rows * columns // LEAST_BAND_PIXELS)
    if mode != REVERSE and bands >= 2 * batch > 0:
        workers, band = bands, round_up(-(-rows // bands), 4)
    widest = max(layout.pitches)
    frame = round_up(group * _frame_area(x) * widest, 16)
    work = work_size(widest) + 16 * columns
    counters = np.zeros(16, np.intp)  # The first and the last are used: a cache line apart.
    shared = buffers.borrowed(2 * frame, x.dtype) if band < rows else None

    def job() -> None:
        space = buffers.scratch(work + (2 * frame if shared is None else 0), x.dtype)
        frames = (space[work:] if shared is None else shared).reshape(2, frame)
        plan = layout.plan
        run_stack(counters, group, band, mode, x, y, filters, plan, tape, gradients, frames, space)

    run_together([job] * workers)
    return y, gradients


def forward(
    x: np.ndarray, weights: Arrays, biases: Arrays, record: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The stack's output, and the tape of activations that `reverse` needs if `record`."""
    x = buffers.native(x, x.dtype)
    layout, _ = _layouts_for(weights, x.dtype)
    if record:
        tape = buffers.borrowed(len(x) * _frame_area(x) * sum(layout.pitches[:-1]), x.dtype)
    else:
        tape = np.empty(0, x.dtype)
    return _run(RECORD if record else INFER, x, weights, biases, layout, tape)[0], tape


def reverse(
    g: np.ndarray, weights: Arrays, tape: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """The gradients for x, the weights and the biases, from the output's gradient g."""
    g = buffers.native(g, tape.dtype)
    _, layout = _layouts_for(weights, tape.dtype)
    flipped = [w[::-1, ::-1].swapaxes(2, 3) for w in weights[::-1]]
    dx, gradients = _run(REVERSE, g, flipped, (), layout, tape)
    summed = gradients.sum(axis=0)
    d_weights, d_biases = [], [np.einsum("nhwc->c", g)]
    for l, w in enumerate(flipped):
        dw, db = layout.layer(summed, l)
        if len(db) % layout.lanes == 0:  # With a thin output, `correlate` has flipped the taps.
            dw = dw[::-1, ::-1]
        d_weights.append(dw[:, :, : w.shape[2], : w.shape[3]].swapaxes(2, 3))
        d_biases.append(db[: w.shape[3]])
    return dx, d_weights[::-1], d_biases[-2::-1]
