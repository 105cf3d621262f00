"""One 3x3 convolution by Winograd's F(4x4, 3x3): 36 products a tile in place of 144.

    Y = Aᵀ [Σ_in (Bᵀ d B) ⊙ (G w Gᵀ)] A        d: 6x6 input tile, w: 3x3 filter, Y: 4x4 output tile

Images are channels last with a zero border, and `pitch` entries from one pixel to the next.
A transformed array is 36 planes. Each transform is a 1-D rule, applied
down the columns into a small buffer and then along the rows.
"""

from .compiler import inlined, subroutine
from .product import product
from .vector import (
    VECTOR_BYTES,
    Lanes,
    Pointer,
    at_least,
    lanes,
    load,
    prefetch,
    store,
    where_positive,
)

BLOCK = 16 if VECTOR_BYTES == 64 else 32  # tiles transformed together
MOST_CHANNELS = 4096
PLANE_GAP = 16  # keeps planes off a power-of-two stride, which would thrash the cache
PLANE = MOST_CHANNELS + PLANE_GAP  # for tiles; a constant, so that addresses cost no registers


@inlined
def _apply_Bt(out: Pointer, o: int, d: Pointer, s: int) -> None:
    d0, d1, d2 = load(d), load(d + s), load(d + 2 * s)
    d3, d4, d5 = load(d + 3 * s), load(d + 4 * s), load(d + 5 * s)
    p, q, r, t = d4 + -4 * d2, d3 + -4 * d1, d4 - d2, d3 - d1
    store(out, 4 * (d0 - d2) + r)
    store(out + o, p + q)
    store(out + 2 * o, p - q)
    store(out + 3 * o, r + 2 * t)
    store(out + 4 * o, r + -2 * t)
    store(out + 5 * o, (d5 - d3) + -4 * t)


@inlined
def _sums_and_differences(m: Pointer, s: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    m1, m2, m3, m4 = load(m + s), load(m + 2 * s), load(m + 3 * s), load(m + 4 * s)
    return m1 + m2, m1 - m2, m3 + m4, m3 - m4


@inlined
def _At(m: Pointer, s: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    p, q, r, t = _sums_and_differences(m, s)
    return load(m) + p + r, q + 2 * t, p + 4 * r, q + 8 * t + load(m + 5 * s)


@inlined
def _store_four(out: Pointer, o: int, values: tuple[Lanes, Lanes, Lanes, Lanes]) -> None:
    store(out, values[0])
    store(out + o, values[1])
    store(out + 2 * o, values[2])
    store(out + 3 * o, values[3])


@inlined
def _apply_A(out: Pointer, o: int, y: Pointer, s: int) -> None:
    y0, y1, y2, y3 = load(y), load(y + s), load(y + 2 * s), load(y + 3 * s)
    p, q, r, t = y0 + y2, y1 + y3, y0 + 4 * y2, y1 + 4 * y3
    store(out, y0)
    _store_four(out + o, o, (p + q, p - q, r + 2 * t, r + -2 * t))
    store(out + 5 * o, y3)


@inlined
def _apply_G(out: Pointer, o: int, w: Pointer, s: int) -> None:
    w0, w1, w2 = load(w), load(w + s), load(w + 2 * s)
    p, q, r, t = (-1 / 6) * (w0 + w2), (-1 / 6) * w1, (1 / 24) * w0 + (1 / 6) * w2, (1 / 12) * w1
    store(out, 0.25 * w0)
    _store_four(out + o, o, (p + q, p - q, r + t, r - t))
    store(out + 5 * o, w2)


@inlined
def _apply_Gt(out: Pointer, o: int, u: Pointer, s: int) -> None:
    p, q, r, t = _sums_and_differences(u, s)
    store(out, 0.25 * load(u) + (-1 / 6) * p + (1 / 24) * r)
    store(out + o, (-1 / 6) * q + (1 / 12) * t)
    store(out + 2 * o, (1 / 6) * (r - p) + load(u + 5 * s))


@subroutine
def _transform_filters(U: Pointer, w: Pointer, size: int, buffer: Pointer) -> None:
    """U = G w Gᵀ for `size` filters."""
    n, plane = lanes(U), size + PLANE_GAP
    for f in range(0, size, n):
        for j in range(3):
            _apply_G(buffer + j * n, 3 * n, w + (j * size + f), 3 * size)
        for i in range(6):
            _apply_G(U + (6 * i * plane + f), plane, buffer + 3 * i * n, n)


@subroutine
def _restore_filters(dw: Pointer, dU: Pointer, size: int, buffer: Pointer) -> None:
    """dw = Gᵀ dU G for `size` filters."""
    n, plane = lanes(dU), size + PLANE_GAP
    for f in range(0, size, n):
        for j in range(6):
            _apply_Gt(buffer + j * n, 6 * n, dU + (j * plane + f), 6 * plane)
        for i in range(3):
            _apply_Gt(dw + (3 * i * size + f), size, buffer + 6 * i * n, n)


@inlined
def _transform_input(V: Pointer, d: Pointer, pitch: int, width: int, buffer: Pointer) -> None:
    """V = Bᵀ d B for every channel of one tile."""
    n = lanes(V)
    for c in range(0, pitch, n):
        for j in range(6):
            _apply_Bt(buffer + j * n, 6 * n, d + (j * pitch + c), width * pitch)
        for i in range(6):
            _apply_Bt(V + (6 * i * PLANE + c), PLANE, buffer + 6 * i * n, n)


@inlined
def _transform_saved(M: Pointer, Y: Pointer, pitch: int, width: int, buffer: Pointer) -> None:
    """M = A Y Aᵀ for every channel of one tile."""
    n = lanes(M)
    for c in range(0, pitch, n):
        for j in range(4):
            _apply_A(buffer + j * n, 4 * n, Y + (j * pitch + c), width * pitch)
        for i in range(6):
            _apply_A(M + (6 * i * PLANE + c), PLANE, buffer + 4 * i * n, n)


@inlined
def finish(out: Pointer, at: int, y: Lanes, ending: tuple) -> None:
    """Store y at `at`: through ReLU, or only where the saved activation is positive, or as is."""
    floor, gated, saved = ending
    store(out + at, where_positive(load(saved + at), y) if gated else at_least(y, floor))


@inlined
def _restore_output(
    out: Pointer,
    at: int,
    M: Pointer,
    bias: Pointer,
    ending: tuple,
    pitch: int,
    width: int,
    buffer: Pointer,
) -> None:
    """Y = Aᵀ M A + bias for every channel of one tile."""
    n = lanes(M)
    for c in range(0, pitch, n):
        # Aᵀ's second column is all ones, so this one entry spreads the bias over the tile.
        store(M + (7 * PLANE + c), load(M + (7 * PLANE + c)) + load(bias + c))
        for j in range(6):
            _store_four(buffer + j * n, 6 * n, _At(M + (j * PLANE + c), 6 * PLANE))
        for i in range(4):
            y0, y1, y2, y3 = _At(buffer + 6 * i * n, n)
            first = at + i * width * pitch + c
            finish(out, first, y0, ending)
            finish(out, first + pitch, y1, ending)
            finish(out, first + 2 * pitch, y2, ending)
            finish(out, first + 3 * pitch, y3, ending)


def work_size(pitch: int) -> int:
    """The entries of work space that `convolve` needs for pitches up to `pitch`."""
    return 36 * (16 + 2 * (pitch * pitch + PLANE_GAP) + 3 * PLANE)


@subroutine
def convolve(
    out: Pointer,
    x: Pointer,
    w: Pointer,
    ending: tuple,
    dw: Pointer,
    learn: bool,
    taped: bool,
    frame: tuple,
    p_in: int,
    p_out: int,
    work: Pointer,
) -> None:
    """out = x ⋆ w + bias on framed images; the bias follows w (9, p_in, p_out) in memory.

    If `learn`, also dw = ∂⟨saved, x ⋆ w⟩/∂w. In a reverse pass, x is the output gradient and w the
    flipped filters, so `out` is the input gradient and dw the flipped weight gradient: the two
    share the transform of x. `taped` says that `saved`, which is out of cache, will be used.
    """
    count, _, _, height, width = frame
    across, down = width // 4, height // 4
    tiles, size = count * down * across, p_in * p_out
    u_plane, most = size + PLANE_GAP, min(BLOCK, MOST_CHANNELS // max(p_in, p_out))
    # Each plane of M overwrites the plane of V that was just used, and is still in cache.
    buffer, M = work, work + 36 * 16
    V = M + PLANE
    U = V + 36 * PLANE
    dU = U + 36 * u_plane
    S = dU + 36 * u_plane
    saved = ending[2]
    _transform_filters(U, w, size, buffer)
    for first in range(0, tiles, most):
        block = min(most, tiles - first)
        for t in range(block):
            corner = _corner(first + t, across, down)
            _transform_input(V + t * p_in, x + corner * p_in, p_in, width, buffer)
            if learn:
                Y = saved + (corner + width + 1) * p_out
                _transform_saved(S + t * p_out, Y, p_out, width, buffer)
        for k in range(36):
            if taped and k < most:  # Memory is idle during the products: fetch the tape ahead.
                ahead = _corner(first + k + (most if learn else 0), across, down) + width + 1
                _fetch_tile(saved + ahead * p_out, p_out, width)
            V_k = V + k * PLANE
            if learn:
                strides, shape = (p_out, 1, p_in, p_out), (p_in, block, p_out)
                product(dU + k * u_plane, V_k, S + k * PLANE, strides, shape, first > 0)
            strides, shape = (p_out, p_in, 1, p_out), (block, p_in, p_out)
            product(M + k * PLANE, V_k, U + k * u_plane, strides, shape, k < 0)
        for t in range(block):
            at = (_corner(first + t, across, down) + width + 1) * p_out
            _restore_output(out, at, M + t * p_out, w + 9 * size, ending, p_out, width, buffer)
    if learn:
        _restore_filters(dw, dU, size, buffer)


@inlined
def _corner(tile: int, across: int, down: int) -> int:
    """The index of the top left pixel that a tile reads."""
    row = tile // across
    return (4 * row + 2 * (row // down)) * (4 * across + 2) + 4 * (tile - row * across)


@inlined
def _fetch_tile(first: Pointer, pitch: int, width: int) -> None:
    for row in range(4):
        for i in range(0, 4 * pitch, 16):
            prefetch(first + (row * width * pitch + i))
