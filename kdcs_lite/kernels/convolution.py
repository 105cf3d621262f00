"""A stack of 3x3 convolutions with ReLU between them: memory layout and threads for `stack`."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from . import buffers
from .buffers import round_up
from .machine import Machine, planned
from .stack import INFER, RECORD, REVERSE, run_stack
from .winograd import work_size

MOST_THIN_CHANNELS = 2  # the stack's ends run as direct convolutions up to this many channels
GROUP_PIXELS = 4096  # images are grouped up to this size, to share each filter transform
REVERSE_SHARES = 16
LEAST_BAND_PIXELS = 4096
MOST_OVERLAP = 1.3  # the factor by which bands may add to the work, to save waiting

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


@functools.lru_cache(maxsize=64)
def _bands(
    rows: int, bands: int, pitches: tuple[int, ...], lanes: int, may_overlap: bool
) -> tuple[np.ndarray, bool]:
    """Each band's first and last row (bands, activations, 2), and whether bands can work apart.

    They can if each also computes the rows of its neighbours that it needs, in whole tiles so that
    the results stay the same. Where that is much work, they wait for each other after each layer.
    """
    height = round_up(-(-rows // bands), 4)
    own = np.array([[[top, top + height]] * len(pitches) for top in range(0, rows, height)])
    needed = own.copy()
    for l in reversed(range(len(pitches) - 1)):
        tile = 1 if l == 0 or pitches[l - 1] % lanes or pitches[l] % lanes else 4
        top, bottom = needed[:, l + 1].T
        needed[:, l] = np.transpose([(top - 1) // tile * tile, (bottom // tile + 1) * tile])
    own, needed = own.clip(0, rows), needed.clip(0, rows)
    cheap = np.diff(needed[:, 1:]).sum() <= MOST_OVERLAP * np.diff(own[:, 1:]).sum()
    return (needed, True) if len(own) == 1 or (may_overlap and cheap) else (own, False)


def _packed_filters(
    on: Machine, weights: Arrays, biases: Arrays, layout: _Layout, dtype: np.dtype
) -> np.ndarray:
    filters = on.aligned((layout.offsets[-1],), dtype)
    on.assign(filters, 0)
    for l, w in enumerate(weights):
        padded, bias = layout.layer(filters, l)
        on.assign(padded[:, :, : w.shape[2], : w.shape[3]], w)
        if biases:
            on.assign(bias[: w.shape[3]], biases[l])
    return filters


def _run(
    on: Machine,
    mode: int,
    x: np.ndarray,
    weights: Arrays,
    biases: Arrays,
    layout: _Layout,
    tape: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    batch, rows, columns, _ = x.shape
    filters = _packed_filters(on.machine_for(*weights, *biases), weights, biases, layout, x.dtype)
    # Gradients are summed by group, so their groups must not depend on the thread count.
    shares = REVERSE_SHARES if mode == REVERSE else on.threads
    group = max(1, min(GROUP_PIXELS // (rows * columns), -(-batch // shares)))
    groups = -(-batch // group)
    y = on.empty((batch, rows, columns, weights[-1].shape[3]), x.dtype)
    gradients = on.aligned((groups, len(filters) if mode == REVERSE else 0), x.dtype)
    frame = round_up(group * _frame_area(x) * max(layout.pitches), 16)
    work = round_up(work_size(max(layout.pitches)) + 16 * columns, 16)
    # With fewer images than threads, the threads share each image by bands of rows.
    bands = min(on.threads, rows * columns // on.grain(LEAST_BAND_PIXELS))
    bands = bands if mode != REVERSE and bands >= 2 * batch > 0 else 1
    spans, apart = _bands(rows, bands, tuple(layout.pitches), layout.lanes, mode == INFER)
    parts = len(spans) if len(spans) > 1 else max(1, min(on.threads, groups))
    stops = (0, len(weights) + 1) if apart else range(len(weights) + 2)
    owners = parts if apart else groups  # of a pair of frames
    space = on.scratch((parts * work + owners * 2 * frame,), x.dtype)
    spaces = space[: parts * work].reshape(parts, work), space[parts * work :].reshape(-1, 2, frame)
    arrays = x, y, filters, layout.plan, spans, tape, gradients, *spaces
    for first, last in itertools.pairwise(stops):
        on.run(run_stack, parts, group, first, last, mode, *arrays)
    return y, gradients


@planned
def forward(
    on: Machine, x: np.ndarray, weights: Arrays, biases: Arrays, record: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The stack's output, and the tape of activations that `reverse` needs if `record`."""
    x = on.native(x, x.dtype)
    layout, _ = _layouts_for(weights, x.dtype)
    if record:
        tape = on.borrowed(len(x) * _frame_area(x) * sum(layout.pitches[:-1]), x.dtype)
    else:
        tape = on.empty((0,), x.dtype)
    return _run(on, RECORD if record else INFER, x, weights, biases, layout, tape)[0], tape


@planned
def _reverse_by_groups(
    on: Machine, g: np.ndarray, flipped: Arrays, layout: _Layout, tape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _run(on, REVERSE, on.native(g, tape.dtype), flipped, (), layout, tape)


def reverse(
    g: np.ndarray, weights: Arrays, tape: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """The gradients for x, the weights and the biases, from the output's gradient g."""
    _, layout = _layouts_for(weights, tape.dtype)
    flipped = [w[::-1, ::-1].swapaxes(2, 3) for w in weights[::-1]]
    dx, gradients = _reverse_by_groups(g, flipped, layout, tape)
    summed = gradients.sum(axis=0)
    d_weights, d_biases = [], [g.sum(axis=0).sum(axis=0).sum(axis=0)]
    for l, w in enumerate(flipped):
        dw, db = layout.layer(summed, l)
        if len(db) % layout.lanes == 0:  # With a thin output, `correlate` has flipped the taps.
            dw = dw[::-1, ::-1]
        d_weights.append(dw[:, :, : w.shape[2], : w.shape[3]].swapaxes(2, 3))
        d_biases.append(db[: w.shape[3]])
    return dx, d_weights[::-1], d_biases[-2::-1]
