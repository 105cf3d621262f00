"""Matrices, Hadamard rows and blurs in C. Arrays are rows (count, size)."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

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
