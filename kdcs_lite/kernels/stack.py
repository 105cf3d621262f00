"""A few images at a time through every layer of a convolution stack, while they are in cache.

Activations are stored in frames: frame = (count, rows, columns, height, width) is `count` images of
rows x columns, each inside height x width pixels of zeros that cover whole 4x4 tiles and a border.
"""

import numpy as np

from .compiler import inlined, kernel, subroutine
from .thin import correlate, narrow, row_start, widen
from .vector import Pointer, address, claim, lanes, load, store
from .winograd import convolve

INFER, RECORD, REVERSE = range(3)


@subroutine
def _clear(p: Pointer, count: int) -> None:
    for i in range(count):
        p[i] = 0


@subroutine
def _clear_borders(x: Pointer, frame: tuple, pitch: int) -> None:
    count, rows, columns, height, width = frame
    done = 0
    for row in range(count * rows):
        first = row_start(row, frame) + width + 1
        _clear(x + done * pitch, (first - done) * pitch)
        done = first + columns
    _clear(x + done * pitch, (count * height * width - done) * pitch)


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
            even = load(out + c)
            odd = even - even
            for j in range(row * width, (row + 1) * width, 2):
                even += load(x + (j * pitch + c))
                odd += load(x + ((j + 1) * pitch + c))
            store(out + c, even + odd)


@kernel
def run_stack(
    counter: np.ndarray,
    group: int,
    mode: int,
    x: np.ndarray,
    y: np.ndarray,
    filters: np.ndarray,
    plan: np.ndarray,
    tape: np.ndarray,
    gradients: np.ndarray,
    space: np.ndarray,
) -> None:
    """Fill y (batch, rows, columns, ·) from x, claiming `group` images at a time from `counter`.

    plan[l] describes activation l and the layer that reads it: (pitch, offset in `tape` for each
    pixel, offset in `filters`). RECORD keeps the activations in
    `tape`. REVERSE gates by them, and writes one row of `gradients` for each group.
    """
    batch, rows, columns, c_in = x.shape
    c_out, depth = y.shape[3], len(plan) - 1
    height, width = (rows + 3) // 4 * 4 + 2, (columns + 3) // 4 * 4 + 2
    area, n, widest = height * width, lanes(address(x)), 0
    for l in range(depth + 1):
        widest = max(widest, plan[l, 0])
    half = (group * area * widest + 15) // 16 * 16
    work, reverse = address(space) + 2 * half, mode == REVERSE
    while True:
        index = claim(counter)
        first = index * group
        if first >= batch:
            return
        frame = (min(group, batch - first), rows, columns, height, width)
        row_gradients = address(gradients) + index * gradients.shape[1]
        if reverse:
            _clear(row_gradients, gradients.shape[1])
        a = out = address(space)
        for l in range(depth + 1):
            p_out, hidden = plan[l, 0], 0 < l < depth
            saved = address(tape) + (batch * plan[l, 1] + first * p_out) * area
            a, out = out, saved if mode == RECORD and l < depth else address(space) + l % 2 * half
            if l == 0:
                _clear(out, frame[0] * area * p_out)
                for row in range(frame[0] * rows):
                    source = address(x) + (first * rows + row) * columns * c_in
                    target = out + (row_start(row, frame) + width + 1) * p_out
                    _copy_pixels(target, p_out, source, c_in, columns)
                continue
            p_in = plan[l - 1, 0]
            w, dw = address(filters) + plan[l - 1, 2], row_gradients + plan[l - 1, 2]
            ending = (x.dtype.type(0 if hidden else -np.inf), reverse and hidden, saved)
            if p_in % n:
                widen(out, a, w, ending, frame, p_in, p_out)
            elif p_out % n:
                narrow(out, a, w, frame, p_in, p_out, work)
            else:
                convolve(out, a, w, ending, dw, reverse, frame, p_in, p_out, work)
            if reverse and p_in % n:
                correlate(dw, a, saved, frame, p_in, p_out)
            elif reverse and p_out % n:
                correlate(dw, saved, a, frame, p_out, p_in)
            if hidden:
                _clear_borders(out, frame, p_out)
                if reverse:
                    _sum_pixels(dw + 9 * p_in * p_out, out, frame, p_out)
        for row in range(frame[0] * rows):
            source = out + (row_start(row, frame) + width + 1) * plan[depth, 0]
            target = address(y) + (first * rows + row) * columns * c_out
            _copy_pixels(target, c_out, source, plan[depth, 0], columns)
