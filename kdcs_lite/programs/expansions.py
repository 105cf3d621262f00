"""Everyday NumPy functions in terms of the few that become loops and kernels.

Each takes the arguments of the function that it stands for, during a recording. Where it returns
NotImplemented, or lacks an argument that was given, the function is recorded as it is.
"""

import math
import string
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from autograd.numpy import parse_einsum_input
from numpy.lib.array_utils import normalize_axis_tuple

from ..recording import as_array

MOST_FACTORS = 64  # in a product that is written out


def _contracted(a: Any, left: str, b: Any, right: str, kept: str) -> tuple[Any, str]:
    """Σ a[left] b[right] over the shared letters that are not kept, and the result's letters."""
    sizes = dict(zip(left + right, a.shape + b.shape, strict=True))
    shared = "".join(c for c in left if c in right and c in kept)
    summed = "".join(c for c in left if c in right and c not in kept)
    rows, columns = ("".join(c for c in own if c not in shared + summed) for own in (left, right))

    def grouped(x: Any, letters: str, *groups: str) -> Any:
        shape = [math.prod(sizes[c] for c in group) for group in groups]
        x = np.transpose(x, [letters.index(c) for c in "".join(groups)])
        return np.reshape(x, shape if shared else shape[1:])

    a, b = grouped(a, left, shared, rows, summed), grouped(b, right, shared, summed, columns)
    letters = shared + rows + columns
    return np.reshape(a @ b if summed else a * b, [sizes[c] for c in letters]), letters


def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Any:
    """Products of matrices, from left to right."""
    if not isinstance(subscripts, str) or optimize or len(operands) > 2:
        return NotImplemented  # The order of the products may matter greatly.
    return contraction(subscripts, *operands)


def contraction(*args: Any, optimize: Any = False) -> Any:
    """`np.einsum`, unless it takes a diagonal, broadcasts, or counts."""
    given, wanted, _ = parse_einsum_input(*args)
    arrays = [as_array(a) for a in (args[1:] if isinstance(args[0], str) else args[:-1:2])]
    names = given.split(",")
    axes = {pair for x, n in zip(arrays, names, strict=True) for pair in zip(n, x.shape)}  # noqa: B905
    if len(axes) > len(dict(axes)) or any(len(set(n)) < len(n) for n in names):
        return NotImplemented
    if np.result_type(*arrays).kind not in "fc":
        return NotImplemented
    x, letters = arrays[0], names[0]
    for i in range(1, len(arrays)):
        x, letters = _contracted(x, letters, arrays[i], names[i], wanted + "".join(names[i + 1 :]))
    if spare := tuple(i for i, c in enumerate(letters) if c not in wanted):
        x, letters = np.sum(x, spare), "".join(c for c in letters if c in wanted)
    return np.transpose(x, [letters.index(c) for c in wanted])


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = as_array(a), as_array(b)
    ours, theirs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left = string.ascii_lowercase[: a.ndim]
    right = list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(np.ravel(ours).astype(int), np.ravel(theirs).astype(int), strict=True):
        if a.shape[i] != b.shape[j]:
            return NotImplemented  # NumPy says what is wrong.
        right[j] = left[i]
    return _contracted(a, left, b, "".join(right), "")[0]


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(a) and 0 < np.ndim(b) <= 2:
        return np.matmul(as_array(a), as_array(b))
    return _tensordot(a, b, (-1, -2) if np.ndim(a) and np.ndim(b) else 0)


def _var(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: Any = False) -> Any:
    if x.dtype.kind != "f":
        return NotImplemented
    mean = np.mean(x, axis, keepdims=True)
    return np.sum((x - mean) ** 2, axis, keepdims=keepdims) / (x.size // mean.size - ddof)


def _std(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: Any = False) -> Any:
    return np.sqrt(np.var(x, axis, ddof=ddof, keepdims=keepdims))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    of_vectors = (x.ndim if axis is None else np.size(axis)) == 1
    if x.dtype.kind != "f" or ord not in ((None, 1, 2) if of_vectors else (None, "fro")):
        return NotImplemented
    total = np.sum(abs(x) if ord == 1 else x * x, axis, keepdims=keepdims)
    return total if ord == 1 else np.sqrt(total)


def _prod(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if type(axis) is not int or x.dtype.kind != "f" or not 1 < x.shape[axis] <= MOST_FACTORS:
        return NotImplemented
    product = reduce(np.multiply, np.moveaxis(x, axis, 0))
    return np.expand_dims(product, axis) if keepdims else product


def _count(x: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    """The sum of booleans."""
    if x.dtype != bool:
        return NotImplemented
    return np.sum(x.astype(float), axis, keepdims=keepdims).astype(np.intp)


def _along(x: Any, axis: int, start: int | None, stop: int | None) -> Any:
    return x[(slice(None),) * normalize_axis_tuple(axis, x.ndim)[0] + (slice(start, stop),)]


def _diff(x: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 1 or x.dtype == bool:
        return NotImplemented
    for _ in range(n):
        x = _along(x, axis, 1, None) - _along(x, axis, None, -1)
    return x


def _split(function: Any, x: Any, sections: Any, axis: int = 0) -> Any:
    parts = function(np.arange(x.shape[axis]), sections)
    return [_along(x, axis, p[0], p[-1] + 1) if len(p) else _along(x, axis, 0, 0) for p in parts]


def _roll(x: Any, shift: Any, axis: Any = None) -> Any:
    if type(shift) is not int or type(axis) is not int or not x.size:
        return NotImplemented
    if not (cut := -shift % x.shape[axis]):
        return x.copy()
    return np.concatenate([_along(x, axis, cut, None), _along(x, axis, 0, cut)], axis)


def _clip(x: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = x.copy() if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _round(x: Any, decimals: int = 0) -> Any:
    return NotImplemented if decimals or x.dtype.kind != "f" else np.rint(x)


def _at_least(function: Any, x: Any) -> Any:
    return np.reshape(x, function(x.value).shape)


def _hstack(arrays: Sequence[Any]) -> Any:
    arrays = [np.atleast_1d(x) for x in arrays]
    return np.concatenate(arrays, min(arrays[0].ndim - 1, 1))


def _vdot(a: Any, b: Any) -> Any:
    if np.shape(a) != np.shape(b) or np.result_type(a, b).kind != "f":
        return NotImplemented
    return np.sum(a * b)


def _vecdot(a: Any, b: Any) -> Any:
    if np.shape(a)[-1:] != np.shape(b)[-1:] or np.result_type(a, b).kind != "f":
        return NotImplemented
    return np.sum(a * b, -1)


EXPANSIONS: dict[Any, Callable[..., Any]] = {
    np.einsum: _einsum,
    np.tensordot: _tensordot,
    np.dot: _dot,
    np.inner: lambda a, b: _tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0),
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.vdot: _vdot,
    np.vecdot: _vecdot,
    np.linalg.norm: _norm,
    np.var: _var,
    np.std: _std,
    np.prod: _prod,
    np.sum: _count,
    np.amax: np.max,
    np.amin: np.min,
    np.diff: _diff,
    np.roll: _roll,
    np.clip: _clip,
    np.round: _round,
    np.average: lambda x, axis=None, *, keepdims=False: np.mean(x, axis, keepdims=keepdims),
    np.full_like: lambda x, value: np.zeros_like(x) + np.astype(as_array(value), x.dtype),
    np.hsplit: lambda x, sections: np.split(x, sections, min(x.ndim - 1, 1)),
    np.vsplit: lambda x, sections: np.split(x, sections),
    np.hstack: _hstack,
    np.vstack: lambda arrays: np.concatenate([np.atleast_2d(x) for x in arrays]),
    np.copy: lambda x: x.copy(),
    np.astype: lambda x, dtype, **options: x.astype(dtype, copy=options.get("copy", True)),
    **{f: partial(_split, f) for f in (np.split, np.array_split)},
    **{f: partial(_at_least, f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
}
