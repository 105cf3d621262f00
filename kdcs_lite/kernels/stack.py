"""A few images at a time through every layer of a convolution stack, while they are in cache.

Activations are stored in frames: frame = (count, rows, columns, height, width) is `count` images of
rows x columns, each inside height x width pixels of zeros that cover whole 4x4 tiles and a border.
"""

import numpy as np

from .compiler import inlined, kernel, subroutine
from .thin import correlate, narrow, row_start, widen
from .vector import Pointer, address, lanes, load, store, zeros
from .winograd import convolve

INFER, RECORD, REVERSE = range(3)


@subroutine
def _clear(p: Pointer, count: int) -> None:
    for i in range(count):
        p[i] = 0


@subroutine
def _clear_borders(x: Pointer, frame: tuple, pitch: int, start: int, stop: int) -> None:
    """Zero the pixels from `start` to `stop` that lie outside the images."""
    count, rows, columns, _, width = frame
    for row in range(count * rows):
        first = row_start(row, frame) + width + 1
        _clear(x + start * pitch, (first - start) * pitch)
        start = first + columns
    _clear(x + start * pitch, (stop - start) * pitch)


@subroutine
def _copy_pixels(out: Pointer, p_out: int, x: Pointer, p_in: int, pixels: int) -> None:
    if p_in == p_out:
        for i in range(pixels * p_in):
            out[i] = x[i]
    else:
        for c in range(min(p_in, p_out)):
            for j in range(pixels):
                out[j * p_out + c] = x[j * p_in + c]


@inlined
def _sum_pixels(out: Pointer, x: Pointer, frame: tuple, pitch: int) -> None:
    """out[c] += Σ_pixel x[pixel, c], for a pitch of whole vectors."""
    count, _, _, height, width = frame
    for row in range(count * height):
        for c in range(0, pitch, lanes(x)):
            even, odd = load(out + c), zeros(out)
            for j in range(row * width, (row + 1) * width, 2):
                even += load(x + (j * pitch + c))
                odd += load(x + ((j + 1) * pitch + c))
            store(out + c, even + odd)


@kernel
def run_stack(
    part: int,
    _: int,
    group: int,
    first_layer: int,
    last_layer: int,
    mode: int,
    x: np.ndarray,
    y: np.ndarray,
    filters: np.ndarray,
    plan: np.ndarray,
    spans: np.ndarray,
    tape: np.ndarray,
    gradients: np.ndarray,
    spaces: np.ndarray,
    all_frames: np.ndarray,
) -> None:
    """One part's share of y (batch, rows, columns, ·), from x. Each part has a row of `spaces`.

    A part takes `group` images at a time through the layers, in its own two frames. Or there are
    `spans` for each part: it then takes the rows from spans[part, l, 0] to spans[part, l, 1] of
    activation l in every image. Parts that stop between layers share each image's frames.

    plan[l] describes activation l and the layer that reads it: (pitch, offset in `tape` for each
    pixel, offset in `filters`). RECORD keeps the activations in `tape`. REVERSE gates by them,
    and writes one row of `gradients` for each group.
    """
    batch, all_rows, columns, c_in = x.shape
    c_out, depth, reverse = y.shape[3], len(plan) - 1, mode == REVERSE
    width, groups, banded = (columns + 3) // 4 * 4 + 2, len(gradients), len(spans) > 1
    area = ((all_rows + 3) // 4 * 4 + 2) * width
    work, shared = address(spaces[part]), last_layer - first_layer <= depth
    ours = groups * part // len(spaces), groups * (part + 1) // len(spaces)
    for index in range(0 if banded else ours[0], groups if banded else ours[1]):
        first, frames = index * group, address(all_frames[index if shared else part])
        count = min(group, batch - first)
        row_gradients = address(gradients) + index * gradients.shape[1]
        _clear(row_gradients, gradients.shape[1])
        for l in range(first_layer, last_layer):
            top, bottom = spans[part if banded else 0, l]
            rows = bottom - top
            frame = (count, rows, columns, (rows + 3) // 4 * 4 + 2, width)
            # The pixels that this part writes: a band's border rows belong to its neighbours.
            start = width if top else 0
            stop = (rows + 1) * width if bottom < all_rows else count * area - top * width
            below = max(l - 1, 0)
            p_in, p_out, hidden = plan[below, 0], plan[l, 0], 0 < l < depth
            a = frames + (below % 2 * all_frames.shape[2] + top * width * p_in)
            out = frames + (l % 2 * all_frames.shape[2] + top * width * p_out)
            origin = first * area + top * width
            saved = address(tape) + (batch * area * plan[l, 1] + origin * p_out)
            if mode == RECORD:
                a = address(tape) + (batch * area * plan[below, 1] + origin * p_in)
                out = saved if l < depth else out
            if l == 0:
                _clear(out + start * p_out, (stop - start) * p_out)
                for row in range(count * rows):
                    source = address(x) + (first * all_rows + top + row) * columns * c_in
                    target = out + (row_start(row, frame) + width + 1) * p_out
                    _copy_pixels(target, p_out, source, c_in, columns)
                continue
            w, dw = address(filters) + plan[below, 2], row_gradients + plan[below, 2]
            ending = (x.dtype.type(0 if hidden else -np.inf), reverse and hidden, saved)
            if p_in % lanes(w):
                widen(out, a, w, ending, frame, p_in, p_out)
                if reverse:
                    correlate(dw, a, saved, frame, p_in, p_out)
            elif p_out % lanes(w):
                narrow(out, a, w, frame, p_in, p_out, work)
                if reverse:
                    correlate(dw, saved, a, frame, p_out, p_in)
            else:
                convolve(out, a, w, ending, dw, reverse, mode != INFER, frame, p_in, p_out, work)
            if hidden:
                _clear_borders(out, frame, p_out, start, stop)
                if reverse:
                    _sum_pixels(dw + 9 * p_in * p_out, out, frame, p_out)
            else:
                for row in range(count * rows):
                    source = out + (row_start(row, frame) + width + 1) * p_out
                    target = address(y) + (first * all_rows + top + row) * columns * c_out
                    _copy_pixels(target, c_out, source, p_out, columns)
