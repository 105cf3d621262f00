"""Each kind of operator in C. Values are rows (count, size)."""

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..operators.base import Adjoint, Operator, Scaled
from ..operators.blur import Blur, Borders, border_lines, pad
from ..operators.composite import Diagonal, Product, Selection, ShrinkMean
from ..operators.hadamard import Hadamard
from ..operators.matrices import Dense
from . import routines
from .program import Program
from .values import Value


def apply(p: Program, A: Operator, x: Value, adjoint: bool) -> Value:
    match A:
        case Adjoint():
            return apply(p, A.operator, x, not adjoint)
        case Scaled():
            return p.map("multiply", "{1} * {2}", apply(p, A.operator, x, adjoint), A.factor)
        case Product():
            for factor in A.factors if adjoint else A.factors[::-1]:
                x = apply(p, factor, x, adjoint)
            return x
        case Diagonal():
            return p.map("multiply", "{1} * {2}", x, A.d)
        case Dense():
            return times(p, A.entries, x, adjoint)
        case Selection():
            return _scatter(p, x, A.kept, A.shape[1]) if adjoint else _gather(p, x, A.kept)
        case Hadamard():
            n = A.shape[1]
            whole = _scatter(p, x, A.rows, n) if adjoint else p.map("copy", "{1}", x)
            p.call("hadamard", routines.HADAMARD, whole, x.shape[0], n)
            p.operations += x.shape[0] * n * (n.bit_length() - 1)
            return whole if adjoint else _gather(p, whole, A.rows)
        case ShrinkMean():
            total = p.zeros((x.shape[0], 1))
            p.loop("sum", "{0} += {1}", total, x)
            return p.map("shrink", "{1} - {2} * {3}", x, (1 - A.c) / A.shape[0], total)
        case Blur():
            return _blur(p, A, x, adjoint)
        case Borders():
            return _borders(p, A, x, adjoint)
    raise InputError(f"an operator of the kind {type(A).__name__} is code, and cannot be exported")


def times(p: Program, matrix: np.ndarray, x: Value, transposed: bool) -> Value:
    """Each row of x through the matrix, or through its transpose."""
    (w, scales), out = p.weights(matrix), p.zeros((x.shape[0], matrix.shape[transposed]))
    if transposed:
        x = x if scales is None else p.map("multiply", "{1} * {2}", x, scales[:, 0])
        p.loop("product", "{0} += {1} * {2}", out[:, None], x[:, :, None], w)
    else:
        p.loop("product", "{0} += {1} * {2}", out[:, :, None], x[:, None], w)
        if scales is not None:
            p.loop("scale", "{0} *= {1}", out, scales[:, 0])
    return out


def _indexed(
    p: Program, kind: str, text: str, out: Value, x: Value, places: np.ndarray, n: int
) -> Value:
    table = p.constant(places.astype(np.min_scalar_type(n - 1)), whole_numbers=True)
    text = text.replace("INDEX", table.buffer.ctype)
    p.call(kind, text, out, p.reshape(x), table, x.shape[0], places.size, n)
    return out


def _gather(p: Program, x: Value, places: np.ndarray) -> Value:
    return _indexed(
        p, "gather", routines.GATHER, p.new((x.shape[0], places.size)), x, places, x.shape[1]
    )


def _scatter(p: Program, x: Value, places: np.ndarray, n: int) -> Value:
    return _indexed(p, "scatter", routines.SCATTER, p.zeros((x.shape[0], n)), x, places, n)


def _blur(p: Program, A: Blur, x: Value, adjoint: bool) -> Value:
    """Padding gathers pixels, and each output sums a window of the padded image."""
    count, n = x.shape
    sources = pad(np.arange(1, n + 1).reshape(1, *A.size), A.radius, A.boundary)[0]
    places, row = np.maximum(sources - 1, 0), sources.shape[1]

    def darkened(padded: Value) -> Value:
        return (
            padded if sources.all() else p.map("multiply", "{1} * {2}", padded, sources.ravel() > 0)
        )

    padded = p.zeros((count, sources.size)) if adjoint else darkened(_gather(p, x, places))
    windows = replace(
        padded, shape=(count, *A.size, *A.kernel.shape), strides=(sources.size, row, 1, row, 1)
    )
    images = p.reshape(x if adjoint else p.zeros(x.shape), (count, *A.size, 1, 1))
    p.loop(
        "blur", "{0} += {1} * {2}", *((windows, images) if adjoint else (images, windows)), A.kernel
    )
    return _scatter(p, darkened(padded), places, n) if adjoint else p.reshape(images, x.shape)


def _borders(p: Program, A: Borders, x: Value, adjoint: bool) -> Value:
    images = p.reshape(x, (x.shape[0], *A.size))
    for side, mixing in zip(A.size, A.mixing, strict=True):
        lines, M = border_lines(side, A.radius), np.eye(side)
        M[np.ix_(lines, lines)] += mixing.T if adjoint else mixing
        mixed = p.zeros(images.shape)
        p.loop("mix", "{0} += {1} * {2}", mixed[:, :, None], M[:, :, None], images[:, None])
        images = mixed.viewed(lambda model: model.swapaxes(1, 2))
    return p.reshape(images, x.shape)
