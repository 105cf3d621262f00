"""relu(h) w for constant weights, and its gradient for h. Only the positive entries of h cost time.

The weights are cut into blocks of DEPTH rows by eight vectors, which stay in the first cache while
each row of h uses the few of their rows that it needs.
"""

import numpy as np

from . import buffers
from .compiler import kernel
from .threads import parallel_for
from .vector import VECTOR_BYTES, address, lanes, load, store, total

DEPTH = 128 if VECTOR_BYTES < 32 else 100 if VECTOR_BYTES == 32 else 64
GRAIN = 1 << 22  # multiply-adds worth waking a thread for, if none were skipped


@kernel
def _find(start: int, stop: int, places: np.ndarray, counts: np.ndarray, h: np.ndarray) -> None:
    """Where each block of each row is not zero after ReLU. NaN counts, so that it spreads."""
    for i in range(start, stop):
        for block in range(counts.shape[1]):
            values, found, count = address(h[i]) + block * DEPTH, address(places[i, block]), 0
            for k in range(min(DEPTH, h.shape[1] - block * DEPTH)):
                found[count] = k
                count += not values[k] <= 0
            counts[i, block] = count


@kernel
def _forward(
    start: int,
    stop: int,
    y: np.ndarray,
    h: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
    panels: np.ndarray,
) -> None:
    n, blocks = lanes(address(y)), counts.shape[1]
    for panel in range(len(panels)):
        for block in range(blocks):
            weights = address(panels) + (panel * panels.shape[1] + block * DEPTH) * 8 * n
            for i in range(start, stop):
                out = address(y) + (i * y.shape[1] + panel * 8 * n)
                values = address(h) + (i * h.shape[1] + block * DEPTH)
                found = address(places) + (i * blocks + block) * DEPTH
                s0, s1, s2, s3 = load(out), load(out + n), load(out + 2 * n), load(out + 3 * n)
                s4, s5 = load(out + 4 * n), load(out + 5 * n)
                s6, s7 = load(out + 6 * n), load(out + 7 * n)
                for e in range(counts[i, block]):
                    a, w = values[found[e]], weights + np.intp(found[e]) * 8 * n
                    s0, s1 = s0 + a * load(w), s1 + a * load(w + n)
                    s2, s3 = s2 + a * load(w + 2 * n), s3 + a * load(w + 3 * n)
                    s4, s5 = s4 + a * load(w + 4 * n), s5 + a * load(w + 5 * n)
                    s6, s7 = s6 + a * load(w + 6 * n), s7 + a * load(w + 7 * n)
                for v, vector in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                    store(out + v * n, vector)


@kernel
def _reverse(
    start: int,
    stop: int,
    dh: np.ndarray,
    g: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
    panels: np.ndarray,
) -> None:
    n, blocks = lanes(address(g)), counts.shape[1]
    for block in range(blocks):
        for panel in range(len(panels)):
            weights = address(panels) + (panel * panels.shape[1] + block * DEPTH) * 8 * n
            for i in range(start, stop):
                row = address(g) + (i * g.shape[1] + panel * 8 * n)
                out = address(dh) + (i * dh.shape[1] + block * DEPTH)
                found = address(places) + (i * blocks + block) * DEPTH
                g0, g1, g2, g3 = load(row), load(row + n), load(row + 2 * n), load(row + 3 * n)
                g4, g5 = load(row + 4 * n), load(row + 5 * n)
                g6, g7 = load(row + 6 * n), load(row + 7 * n)
                for e in range(counts[i, block]):
                    w = weights + np.intp(found[e]) * 8 * n
                    low = g0 * load(w) + g1 * load(w + n)
                    low = low + g2 * load(w + 2 * n) + g3 * load(w + 3 * n)
                    high = g4 * load(w + 4 * n) + g5 * load(w + 5 * n)
                    high = high + g6 * load(w + 6 * n) + g7 * load(w + 7 * n)
                    out[found[e]] += total(low + high)


def pack(w: np.ndarray) -> np.ndarray:
    """w (rows, columns) as panels (count, rows, eight vectors), padded with zeros."""
    width = 8 * buffers.lane_count(w.dtype)
    padded = np.pad(w, ((0, 0), (0, -w.shape[1] % width))).reshape(len(w), -1, width)
    panels = buffers.aligned((padded.shape[1], len(w), width), w.dtype)
    panels[:] = padded.swapaxes(0, 1)
    return panels


def _widened(values: np.ndarray, count: int, panels: np.ndarray) -> np.ndarray:
    wide = buffers.aligned((count, len(panels) * panels.shape[2]), panels.dtype)
    wide[:, : values.shape[-1]], wide[:, values.shape[-1] :] = values, 0
    return wide


def forward(h: np.ndarray, panels: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, tuple]:
    """relu(h) w + bias for h (count, rows), and the positive places that `reverse` needs."""
    h, blocks = buffers.native(h, panels.dtype), -(-h.shape[1] // DEPTH)
    found = np.empty((len(h), blocks, DEPTH), np.uint8), np.empty((len(h), blocks), np.intp)
    y, grain = _widened(bias, len(h), panels), GRAIN // panels.size
    parallel_for(_find, len(h), *found, h, grain=GRAIN // 32 // h.shape[1])
    parallel_for(_forward, len(h), y, h, *found, panels, grain=grain)
    return y[:, : len(bias)], found


def reverse(g: np.ndarray, panels: np.ndarray, found: tuple) -> np.ndarray:
    """g wᵀ at those places, and zero elsewhere."""
    dh, grain = np.zeros((len(g), panels.shape[1]), panels.dtype), GRAIN // panels.size
    parallel_for(_reverse, len(g), dh, _widened(g, len(g), panels), *found, panels, grain=grain)
    return dh
