"""Direct 3x3 convolutions with very few channels on one side, where Winograd would waste lanes.

Filters are (9, thin channels, wide pitch), followed by the bias. Frames are as in `stack`.
"""

from .compiler import inlined, subroutine
from .vector import Lanes, Pointer, lanes, load, store, total, zeros
from .winograd import finish

Three = tuple[Lanes, Lanes, Lanes]


@inlined
def _load_three(p: Pointer, step: int) -> Three:
    return load(p), load(p + step), load(p + 2 * step)


@inlined
def _filter_rows(w: Pointer, tap: int) -> tuple[Three, Three, Three]:
    return _load_three(w, tap), _load_three(w + 3 * tap, tap), _load_three(w + 6 * tap, tap)


@inlined
def _spread(w: Three, x: Pointer, step: int) -> Lanes:
    return w[0] * x[0] + w[1] * x[step] + w[2] * x[2 * step]


@inlined
def _gather(w: Three, x: Pointer, step: int) -> Lanes:
    return w[0] * load(x) + w[1] * load(x + step) + w[2] * load(x + 2 * step)


@inlined
def _add_scaled(sums: Three, g: Lanes, x: Pointer, step: int) -> Three:
    return sums[0] + g * x[0], sums[1] + g * x[step], sums[2] + g * x[2 * step]


@inlined
def _add_to(p: Pointer, step: int, sums: Three) -> None:
    for k in range(3):
        store(p + k * step, load(p + k * step) + sums[k])


@inlined
def row_start(row: int, frame: tuple) -> int:
    """The index of the border pixel above and left of a row's first, counting rows over images."""
    _, rows, _, height, width = frame
    return (row + row // rows * (height - rows)) * width


@subroutine
def widen(
    out: Pointer, x: Pointer, w: Pointer, ending: tuple, frame: tuple, thin: int, pitch: int
) -> None:
    """out = x ⋆ w + bias, from `thin` channels to many."""
    count, rows, columns, _, width = frame
    line, bias = width * thin, w + 9 * thin * pitch
    for row in range(count * rows):
        start = row_start(row, frame)
        for c in range(0, pitch, lanes(w)):
            for k in range(thin):
                top, middle, bottom = _filter_rows(w + (k * pitch + c), thin * pitch)
                for j in range(start, start + columns):
                    p, at = x + (j * thin + k), (j + width + 1) * pitch + c
                    y = load(out + at if k else bias + c) + _spread(top, p, thin)
                    y += _spread(middle, p + line, thin) + _spread(bottom, p + 2 * line, thin)
                    if k == thin - 1:
                        finish(out, at, y, ending)
                    else:
                        store(out + at, y)


@subroutine
def narrow(
    out: Pointer, x: Pointer, w: Pointer, frame: tuple, pitch: int, thin: int, sums: Pointer
) -> None:
    """out = x ⋆ w + bias, from many channels to `thin`. `sums` holds a vector for each column."""
    count, rows, columns, _, width = frame
    n, line, bias = lanes(w), width * pitch, w + 9 * thin * pitch
    for row in range(count * rows):
        start = row_start(row, frame)
        for k in range(thin):
            for c in range(0, pitch, n):
                top, middle, bottom = _filter_rows(w + (k * pitch + c), thin * pitch)
                for j in range(columns):
                    p = x + ((start + j) * pitch + c)
                    y = _gather(top, p, pitch) + _gather(middle, p + line, pitch)
                    y += _gather(bottom, p + 2 * line, pitch)
                    store(sums + j * n, y + load(sums + j * n) if c else y)
            for j in range(columns):
                out[(start + j + width + 1) * thin + k] = total(load(sums + j * n)) + bias[k]


@subroutine
def correlate(dw: Pointer, x: Pointer, g: Pointer, frame: tuple, thin: int, pitch: int) -> None:
    """dw[tap, k, :] += Σ_pixel x[pixel + tap, k] g[pixel, :], for thin x and wide g."""
    count, rows, columns, _, width = frame
    line, tap = width * thin, thin * pitch
    for row in range(count * rows):
        start = row_start(row, frame)
        for c in range(0, pitch, lanes(g)):
            for k in range(thin):
                top = middle = bottom = zeros(g), zeros(g), zeros(g)
                for j in range(start, start + columns):
                    p, g_j = x + (j * thin + k), load(g + ((j + width + 1) * pitch + c))
                    top = _add_scaled(top, g_j, p, thin)
                    middle = _add_scaled(middle, g_j, p + line, thin)
                    bottom = _add_scaled(bottom, g_j, p + 2 * line, thin)
                first = dw + (k * pitch + c)
                _add_to(first, tap, top)
                _add_to(first + 3 * tap, tap, middle)
                _add_to(first + 6 * tap, tap, bottom)
