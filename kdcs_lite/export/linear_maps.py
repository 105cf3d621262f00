"""Matrices, families of patterns and blurs in C. Arrays are rows (count, size)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..operators import Cosine, Fourier, SMatrix
from ..operators.blur import Blur, Borders, border_lines, pad
from ..operators.warp import Warp
from ..programs.expressions import elementwise
from . import routines
from .program import Program, exact_bits


def product(p: Program, a: Any, b: Any) -> Any:
    return elementwise("multiply", p.dtype, a, b)


def times(p: Program, x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x @ matrix. A constant matrix and its transpose are stored once, the way it was rounded."""
    out, scales = p.new(len(x), matrix.shape[1]), None
    transposed = matrix.flags.fnc
    if not p.buffer_of(matrix):
        plain, flipped = (exact_bits(m) or 32 for m in (matrix, matrix.T))
        transposed = transposed if plain == flipped else flipped < plain
        matrix, scales = p.weights(matrix.T if transposed else matrix)
    elif transposed:
        matrix = matrix.T
    if transposed:
        p.assign(out[:, :, None], product(p, x[:, None], matrix), "add")
        if scales is not None:
            p.assign(out, product(p, out, scales[:, 0]))
    else:
        x = x if scales is None else p.copy(product(p, x, scales[:, 0]))
        p.assign(out[:, None], product(p, x[:, :, None], matrix), "add")
    return out


def _indexed(
    p: Program, kind: str, text: str, out: np.ndarray, x: np.ndarray, places: np.ndarray, n: int
) -> np.ndarray:
    table = p.constant(places.astype(np.min_scalar_type(n - 1)), whole_numbers=True)
    text = text.replace("INDEX", p.ctype(table))
    p.call(kind, text, out, p.packed(x), table, len(x), places.size, n)
    return out


def gather(p: Program, x: np.ndarray, places: np.ndarray) -> np.ndarray:
    return _indexed(p, "gather", routines.GATHER, p.new(len(x), places.size), x, places, x.shape[1])


def scatter(p: Program, x: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
    return _indexed(p, "scatter", routines.SCATTER, p.zeros(len(x), n), x, places, n)


def _transform(p: Program, x: np.ndarray) -> np.ndarray:
    p.call("hadamard", routines.HADAMARD, x, *x.shape)
    p.operations += x.size * (x.shape[1].bit_length() - 1)
    return x


def subsample(p: Program, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return gather(p, _transform(p, p.copy(x)), rows)


def superpose(p: Program, y: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    return _transform(p, scatter(p, y, rows, n))


def _separable(
    p: Program,
    x: np.ndarray,
    across: np.ndarray,
    down: np.ndarray,
    places: np.ndarray,
    scale: np.ndarray,
    adjoint: bool,
) -> np.ndarray:
    """A transform of each row and then of each column, of which some scaled entries are kept.

    Entries have k parts. `across` is (W, columns, k), `down` is (H, k, H, k), and `places` count
    through (H, columns, k).
    """
    (width, columns, k), height, count = across.shape, len(down), len(x)
    across, down = across.reshape(width, -1), down.reshape(height * k, -1)
    u, v, part = np.unravel_index(places, (height, columns, k))
    places = np.ravel_multi_index((v, u, part), (columns, height, k))

    def transposed(t: np.ndarray, a: int, b: int) -> np.ndarray:
        return p.packed(t.reshape(count, a, b, k).swapaxes(1, 2)).reshape(count * b, a * k)

    if adjoint:
        t = scatter(p, p.copy(product(p, x, scale)), places, columns * height * k)
        t = transposed(times(p, t.reshape(-1, height * k), down.T), columns, height)
        return times(p, t, across.T).reshape(count, -1)
    t = transposed(times(p, p.packed(x).reshape(-1, width), across), height, columns)
    return p.copy(product(p, gather(p, times(p, t, down).reshape(count, -1), places), scale))


def cosine(p: Program, A: Cosine, x: np.ndarray, adjoint: bool) -> np.ndarray:
    down, across = (np.cos(np.pi * np.outer(np.arange(s) + 0.5, range(s)) / s) for s in A.size)
    ones = np.ones(A.shape[0])
    return _separable(p, x, across[..., None], down[:, None, :, None], A.rows, ones, adjoint)


def fourier(p: Program, A: Fourier, x: np.ndarray, adjoint: bool) -> np.ndarray:
    F, R = np.fft.fft(np.eye(A.size[0])), np.fft.rfft(np.eye(A.size[1]))
    down = np.stack([np.stack([G.real, G.imag], -1) for G in (F, 1j * F)], 1)
    places, signs = A.in_half_plane
    return _separable(p, x, np.stack([R.real, R.imag], -1), down, places, 1.0 * signs, adjoint)


def s_matrix(p: Program, A: SMatrix, x: np.ndarray, adjoint: bool) -> np.ndarray:
    """Each row of S is a window of the sequence, written twice over."""
    n = A.shape[1]
    S = sliding_window_view(p.constant(np.tile(A.sequence, 2)[:-1].astype(p.dtype)), n)
    x, out = scatter(p, x, A.rows, n) if adjoint else x, p.new(len(x), n)
    p.assign(out[:, :, None], product(p, x[:, None], S), "add")
    return out if adjoint else gather(p, out, A.rows)


def blur(p: Program, A: Blur, x: np.ndarray, adjoint: bool) -> np.ndarray:
    """Padding gathers pixels, and each output sums a window of the padded image."""
    count, n = x.shape
    sources = pad(np.arange(1, n + 1).reshape(1, *A.size), A.radius, A.boundary)[0]
    places = np.maximum(sources - 1, 0)

    def darkened(padded: np.ndarray) -> np.ndarray:
        return padded if sources.all() else p.copy(product(p, padded, sources.ravel() > 0))

    padded = p.zeros(count, sources.size) if adjoint else darkened(gather(p, x, places))
    windows = sliding_window_view(padded.reshape(count, *sources.shape), A.kernel.shape, (1, 2))
    images = (p.packed(x) if adjoint else p.zeros(count, n)).reshape(count, *A.size, 1, 1)
    out, seen = (windows, images) if adjoint else (images, windows)
    p.accumulate(out, product(p, seen, A.kernel))
    return scatter(p, darkened(padded), places, n) if adjoint else images.reshape(x.shape)


def warp(p: Program, A: Warp, x: np.ndarray, adjoint: bool) -> np.ndarray:
    count, n = x.shape
    if adjoint:
        shares = p.copy(product(p, x[:, None], A.weights))
        return scatter(p, shares.reshape(count, -1), A.sources, n)
    out, corners = p.new(count, n), gather(p, x, A.sources).reshape(count, -1, n)
    p.assign(out[:, None], product(p, corners, A.weights), "add")
    return out


def borders(p: Program, A: Borders, x: np.ndarray, adjoint: bool) -> np.ndarray:
    images = p.packed(x).reshape(len(x), *A.size)
    for side, mixing in zip(A.size, A.mixing, strict=True):
        lines, M = border_lines(side, A.radius), np.eye(side)
        M[np.ix_(lines, lines)] += mixing.T if adjoint else mixing
        mixed = p.new(*images.shape)
        p.assign(mixed[:, :, None], product(p, M[:, :, None], images[:, None]), "add")
        images = mixed.swapaxes(1, 2)
    return p.packed(images).reshape(x.shape)
