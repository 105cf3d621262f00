"""The fast Walsh-Hadamard transform in natural order, three levels of butterflies a pass."""

import numpy as np

from .compiler import inlined, kernel, subroutine
from .machine import Machine, planned
from .threads import parallel_for, thread_count
from .vector import Lanes, Pointer, address, butterflies, lanes, load, release, store

CACHED = 4096  # entries that finish all their levels while in the first-level cache
GRAIN = 1 << 16  # entries worth waking a thread for

Four = tuple[Lanes, Lanes, Lanes, Lanes]


@inlined
def _radix_4(a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Four:
    p, q, r, s = a + b, a - b, c + d, c - d
    return p + r, q + s, p - r, q - s


@inlined
def _four(p: Pointer, gap: int) -> Four:
    return _radix_4(load(p), load(p + gap), load(p + 2 * gap), load(p + 3 * gap))


@inlined
def _store_pair(p: Pointer, gap: int, a: Lanes, b: Lanes) -> None:
    store(p, a + b)
    store(p + gap, a - b)


@inlined
def _store_eight(p: Pointer, gap: int, low: Four, high: Four) -> None:
    _store_pair(p, 4 * gap, low[0], high[0])
    _store_pair(p + gap, 4 * gap, low[1], high[1])
    _store_pair(p + 2 * gap, 4 * gap, low[2], high[2])
    _store_pair(p + 3 * gap, 4 * gap, low[3], high[3])


@inlined
def _within_lanes(v: Four, real: bool) -> Four:
    a, b, c, d = v
    return butterflies(a, real), butterflies(b, real), butterflies(c, real), butterflies(d, real)


@inlined
def _first_levels(out: Pointer, x: Pointer, size: int, real: bool) -> None:
    n = lanes(x)
    for i in range(0, size, 8 * n):
        low, high = _four(x + i, n), _four(x + (i + 4 * n), n)
        _store_eight(out + i, n, _within_lanes(low, real), _within_lanes(high, real))


@subroutine
def _levels(x: Pointer, size: int, gap: int, end: int) -> None:
    """The butterflies between entries gap, 2 gap, ... apart, up to but not including `end`."""
    n = lanes(x)
    while gap < end:
        radix = 8 if 8 * gap <= end and 16 * gap != end else min(4, end // gap)
        for start in range(0, size, radix * gap):
            if radix == 8:
                for i in range(start, start + gap, n):
                    _store_eight(x + i, gap, _four(x + i, gap), _four(x + (i + 4 * gap), gap))
            elif radix == 4:
                for i in range(start, start + gap, n):
                    a, b, c, d = _four(x + i, gap)
                    store(x + i, a)
                    store(x + (i + gap), b)
                    store(x + (i + 2 * gap), c)
                    store(x + (i + 3 * gap), d)
            else:
                for i in range(start, start + gap, n):
                    _store_pair(x + i, gap, load(x + i), load(x + (i + gap)))
        gap *= radix


@subroutine
def _transform(out: Pointer, x: Pointer, size: int, real: bool) -> None:
    if size < 8 * lanes(x):
        for i in range(size):
            out[i] = x[i]
        gap = 1 if real else 2
        while gap < size:
            for i in range(size):
                if not i & gap:
                    out[i], out[i + gap] = out[i] + out[i + gap], out[i] - out[i + gap]
            gap *= 2
        return
    block = min(size, CACHED)
    for start in range(0, size, block):
        if real:  # Two calls, so that each is compiled for a constant.
            _first_levels(out + start, x + start, block, True)
        else:
            _first_levels(out + start, x + start, block, False)
        _levels(out + start, block, 8 * lanes(x), block)
        # Depth first: join finished blocks as soon as enough of them lie side by side.
        done, span = start + block, block
        while span < size:
            joined = size if size <= 16 * span else 8 * span
            if done % joined:
                break
            _levels(out + (done - joined), joined, span, joined)
            span = joined


@kernel
def _transform_rows(start: int, stop: int, out: np.ndarray, x: np.ndarray, real: bool) -> None:
    size = x.shape[1]
    for row in range(start, stop):
        _transform(address(out) + row * size, address(x) + row * size, size, real)


@kernel
def _join_halves(start: int, stop: int, x: np.ndarray) -> None:
    """The last level of each row, for entries 16 start to 16 stop of its first half."""
    half, n = x.shape[1] // 2, lanes(address(x))
    for row in range(len(x)):
        for i in range(start * 16, stop * 16, n):
            p = address(x) + (2 * half * row + i)
            _store_pair(p, half, load(p), load(p + half))


@kernel
def _pick_rows(
    start: int, stop: int, y: np.ndarray, x: np.ndarray, rows: np.ndarray, real: bool
) -> None:
    size, parts = x.shape[1], 1 if real else 2
    full = np.empty(size, x.dtype)
    for item in range(start, stop):
        _transform(address(full), address(x) + item * size, size, real)
        for part in range(parts):
            for j in range(len(rows)):
                y[item, parts * j + part] = full[parts * rows[j] + part]
    release(full)


@kernel
def _spread_rows(
    start: int, stop: int, x: np.ndarray, y: np.ndarray, rows: np.ndarray, real: bool
) -> None:
    size, parts = x.shape[1], 1 if real else 2
    for item in range(start, stop):
        full = address(x) + item * size
        for i in range(size):
            full[i] = 0
        for part in range(parts):
            for j in range(len(rows)):
                full[parts * rows[j] + part] += y[item, parts * j + part]
        _transform(full, full, size, real)


def _as_reals(x: np.ndarray) -> np.ndarray:
    """A (batch, n) array with any imaginary parts interleaved."""
    return x.view(x.real.dtype) if x.dtype.kind == "c" else x


def transform(out: np.ndarray, x: np.ndarray) -> None:
    """out = x H for native (batch, n) arrays, which may be the same one."""
    real, out, x = x.dtype.kind == "f", _as_reals(out), _as_reals(x)
    batch, size = x.shape
    if batch < thread_count() and size >= 2 * GRAIN:  # Share out the halves of long rows.
        halves = (2 * batch, size // 2)
        parallel_for(_transform_rows, 2 * batch, out.reshape(halves), x.reshape(halves), real)
        parallel_for(_join_halves, size // 32, out, grain=GRAIN // 32)
    else:
        parallel_for(_transform_rows, batch, out, x, real, grain=GRAIN // size)


@planned
def subsample(on: Machine, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(x H)[:, rows] for x (batch, n)."""
    x, y = on.native(x, x.dtype), on.empty((len(x), len(rows)), x.dtype)
    real, grain = x.dtype.kind == "f", GRAIN // x.shape[1]
    on.run(_pick_rows, len(x), _as_reals(y), _as_reals(x), rows, real, grain=grain)
    return y


@planned
def superpose(on: Machine, y: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    """y H[rows] for y (batch, m)."""
    x, y = on.empty((len(y), n), y.dtype), on.native(y, y.dtype)
    real, grain = y.dtype.kind == "f", GRAIN // n
    on.run(_spread_rows, len(y), _as_reals(x), _as_reals(y), rows, real, grain=grain)
    return x
