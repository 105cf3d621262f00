"""Operators, kernels and the rest of NumPy in terms of the few operations that C and ONNX both get.

These are elementwise arithmetic, reductions, views, `concatenate`, `matmul`, the convolution stack,
and the three functions below. Operators take rows (count, size).
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..kernels import dense, small_systems
from ..operators import Cosine, Fourier, Operator, Selection, SMatrix
from ..operators.blur import Blur, Borders, border_lines, pad
from ..operators.matrices import External
from ..operators.warp import Warp
from ..programs import expansions as everyday
from ..recording import Traced, Unrecordable, added_at, as_array, as_one_call, leaves, look_up
from ..solvers.inverse import is_small

MOST_SUMMED = 2048  # entries in a cumulative sum, which takes a square matrix


@as_one_call
def gather(x: np.ndarray, places: np.ndarray) -> np.ndarray:
    """x[:, places]."""
    return x[:, places]


@as_one_call
def scatter(values: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
    """Its adjoint, for x (count, n)."""
    return added_at(np.zeros((len(values), n), values.dtype), np.s_[:, places], values)


@as_one_call
def correlate(images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Σ_d kernel[d] images[:, p + d], at each p where the kernel lies inside the image."""
    windows = sliding_window_view(images, kernel.shape, (1, 2))
    return np.einsum("cijkl,kl->cij", windows, kernel.astype(images.dtype))


def _like(x: Any, constant: Any) -> np.ndarray:
    return np.asarray(constant, x.dtype)


def _separable(x: Any, across: np.ndarray, down: np.ndarray, places: Any, adjoint: bool) -> Any:
    """A transform of each row and then of each column, of which some entries are kept.

    Entries have k parts. `across` is (W, columns, k), `down` is (H, k, H, k), and `places` count
    through (H, columns, k).
    """
    (width, columns, k), height, count = across.shape, len(down), len(x)
    across, down = _like(x, across.reshape(width, -1)), _like(x, down.reshape(height * k, -1))
    u, v, part = np.unravel_index(places, (height, columns, k))
    places = np.ravel_multi_index((v, u, part), (columns, height, k))

    def transposed(t: Any, a: int, b: int) -> Any:
        return t.reshape(count, a, b, k).swapaxes(1, 2).reshape(count * b, a * k)

    if adjoint:
        t = scatter(x, places, columns * height * k).reshape(-1, height * k)
        return (transposed(t @ down.T, columns, height) @ across.T).reshape(count, -1)
    t = transposed(x.reshape(-1, width) @ across, height, columns)
    return gather((t @ down).reshape(count, -1), places)


def _cosine(A: Cosine, x: Any, adjoint: bool) -> Any:
    down, across = (np.cos(np.pi * np.outer(np.arange(s) + 0.5, range(s)) / s) for s in A.size)
    return _separable(x, across[..., None], down[:, None, :, None], A.rows, adjoint)


def _fourier(A: Fourier, x: Any, adjoint: bool) -> Any:
    F, R = np.fft.fft(np.eye(A.size[0])), np.fft.rfft(np.eye(A.size[1]))
    down = np.stack([np.stack([G.real, G.imag], -1) for G in (F, 1j * F)], 1)
    across, (places, signs) = np.stack([R.real, R.imag], -1), A.in_half_plane
    if adjoint:
        return _separable(signs * x, across, down, places, True)
    return signs * _separable(x, across, down, places, False)


def _s_matrix(A: SMatrix, x: Any, adjoint: bool) -> Any:
    """S is symmetric, and (S x)_i = Σ_k sequence[k] x[(k − i) mod n]."""
    n = A.shape[1]
    x = scatter(x, A.rows, n) if adjoint else x
    twice = np.concatenate([x[:, 1:], x], 1)[:, None]
    Sx = correlate(twice, _like(x, A.sequence[None]))[:, 0, ::-1]
    return Sx if adjoint else gather(Sx, A.rows)


def _blur(A: Blur, x: Any, adjoint: bool) -> Any:
    """Padding gathers pixels, and each output sums a window of the padded image."""
    (count, n), r = x.shape, A.radius

    def padded(radius: int, boundary: str) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's source, and whether it has one."""
        sources = pad(np.arange(1, n + 1).reshape(1, *A.size), radius, boundary)[0]
        return np.maximum(sources - 1, 0).ravel(), sources > 0

    places, lit = padded(2 * r, "constant") if adjoint else padded(r, A.boundary)
    images = gather(x, places).reshape(count, *lit.shape) * lit
    if not adjoint:
        return correlate(images, A.kernel).reshape(x.shape)
    places, lit = padded(r, A.boundary)
    return scatter((correlate(images, A.kernel[::-1, ::-1]) * lit).reshape(count, -1), places, n)


def _warp(A: Warp, x: Any, adjoint: bool) -> Any:
    (count, n), weights, sources = x.shape, _like(x, A.weights), A.sources.ravel()
    if adjoint:
        return scatter((x[:, None] * weights).reshape(count, -1), sources, n)
    return np.sum(gather(x, sources).reshape(count, -1, n) * weights, 1)


def _borders(A: Borders, x: Any, adjoint: bool) -> Any:
    images = x.reshape(len(x), *A.size)
    for side, mixing in zip(A.size, A.mixing, strict=True):
        lines, M = border_lines(side, A.radius), np.eye(side)
        M[np.ix_(lines, lines)] += mixing if adjoint else mixing.T
        images = images.swapaxes(1, 2) @ _like(x, M)
    return images.reshape(x.shape)


def _selection(A: Selection, x: Any, adjoint: bool) -> Any:
    return scatter(x, A.kept, A.shape[1]) if adjoint else gather(x, A.kept)


def _as_matrix(A: Operator, x: Any, adjoint: bool) -> Any:
    if isinstance(A, External):
        raise Unrecordable("an operator of the kind External is code")
    if not is_small(A) or A.dtype.kind == "c":
        return NotImplemented
    return x @ (_like(x, A.matrix()) if adjoint else _like(x, A.matrix()).T)


def _dense(x: Any, w: Any, bias: Any = None, relu: bool = False) -> Any:
    y = x @ (w.matrix if isinstance(w, dense.Packed) else w).astype(x.dtype, copy=False)
    y = y if bias is None else y + bias.astype(x.dtype, copy=False)
    return np.maximum(y, 0) if relu else y


def _matmul(a: Any, b: Any) -> Any:
    """A constant matrix goes on the right."""
    if type(a) is Traced or np.ndim(a) != 2:
        return NotImplemented
    return b @ np.transpose(a) if b.ndim == 1 else (b.mT @ np.transpose(a)).mT


def _rearranged(function: Any, x: Any, *args: Any, **options: Any) -> Any:
    """A function that only moves entries among constants shows how, if given their numbers."""
    if type(x) is not Traced or Traced in map(type, leaves((args, options))):
        return NotImplemented
    numbers = 1.0 + np.arange(x.size)
    fill, moved, squares = (
        np.asarray(function(values.reshape(x.shape), *args, **options))
        for values in (0 * numbers, numbers, numbers**2)
    )
    used = moved != fill
    if not np.array_equal(moved[used] ** 2, squares[used]):
        return NotImplemented  # such as padding with the mean
    places = np.where(used, moved - 1, 0).astype(np.intp).ravel()
    found = gather(x.reshape(1, -1), places).reshape(moved.shape)
    return found if used.all() else np.where(used, found, _like(x, fill))


def _is_fancy(index: Any) -> bool:
    return any(isinstance(part, list | np.ndarray | range) for part in np.index_exp[index])


def _added_at(array: Any, index: Any, values: Any) -> Any:
    if Traced in map(type, leaves(index)):
        return NotImplemented
    places = np.arange(array.size).reshape(array.shape)[index]
    values = np.broadcast_to(values, places.shape).reshape(1, -1).astype(array.dtype)
    return array + scatter(values, places.ravel(), array.size).reshape(array.shape)


def _cumsum(x: Any, axis: Any = None) -> Any:
    x, axis = (np.ravel(x), 0) if axis is None else (x, axis)
    if x.dtype.kind != "f" or (n := x.shape[axis]) > MOST_SUMMED:
        return NotImplemented
    return np.moveaxis(np.moveaxis(x, axis, -1) @ np.triu(np.ones((n, n), x.dtype)), -1, axis)


def _place_of(extreme: Any, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The first place along an axis that holds its extreme."""
    if axis is None:
        return NotImplemented if keepdims else _place_of(extreme, np.ravel(x), 0)
    x = np.moveaxis(x if x.dtype.kind == "f" else x.astype(float), axis, -1)
    numbers = np.arange(x.shape[-1], dtype=np.float32)
    first = np.min(np.where(x == extreme(x, -1, keepdims=True), numbers, numbers[-1]), -1)
    return (np.expand_dims(first, axis) if keepdims else first).astype(np.intp)


def _truth(extreme: Any, x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return extreme((x != 0).astype(np.float32), axis, keepdims=keepdims) > 0


def _looked_up(table: Any, places: Any) -> Any:
    chosen = (places[..., None] == np.arange(len(table))).astype(np.float32)
    return np.tensordot(chosen, table.astype(float), 1).astype(table.dtype)


def _in_floats(function: Any, *args: Any) -> Any:
    """Arithmetic whose result is in signed whole numbers, such as 2 (x > 0) − 1."""
    result = function(*(a.value if type(a) is Traced else a for a in args))
    if isinstance(result, tuple) or result.dtype.kind != "i":
        return NotImplemented
    return function(*(as_array(a).astype(float) for a in args)).astype(result.dtype)


def _solve(matrix: Any, b: Any) -> Any:
    return NotImplemented if type(matrix) is Traced else np.linalg.inv(matrix) @ b


OPERATORS: dict[type, Callable[..., Any]] = {
    Selection: _selection,
    Cosine: _cosine,
    Fourier: _fourier,
    SMatrix: _s_matrix,
    Blur: _blur,
    Borders: _borders,
    Warp: _warp,
}
_REARRANGING: list[Any] = [np.take, np.take_along_axis, np.tile, np.repeat, np.pad, np.roll]
_REARRANGING += np.delete, np.resize, np.diag, np.triu, np.tril
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.negative, np.absolute, np.maximum, np.minimum)

EXPANSIONS: dict[Any, Callable[..., Any]] = {
    **everyday.EXPANSIONS,
    dense.multiply: _dense,
    # G is (count, n, n) here.
    small_systems.normal_equations: lambda A, y: (A.mT @ A, (y[:, None] @ A)[:, 0]),
    small_systems.times: lambda G, x: (x[:, None] @ G)[:, 0],
    look_up: _looked_up,
    added_at: _added_at,
    operator.getitem: lambda x, index: (
        _rearranged(operator.getitem, x, index) if _is_fancy(index) else NotImplemented
    ),
    np.matmul: _matmul,
    np.einsum: everyday.contraction,
    np.linalg.solve: _solve,
    np.cumsum: _cumsum,
    np.trace: lambda x, offset=0, axis1=0, axis2=1: np.diagonal(x, offset, axis1, axis2).sum(-1),
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.remainder: lambda a, b: a - b * np.floor(a / b),
    np.stack: lambda arrays, axis=0: np.concatenate(
        [np.expand_dims(x, axis) for x in arrays], axis
    ),
    np.argmax: partial(_place_of, np.max),
    np.argmin: partial(_place_of, np.min),
    np.any: partial(_truth, np.max),
    np.all: partial(_truth, np.min),
    **{f: partial(_rearranged, f) for f in _REARRANGING},
    **{f: partial(_in_floats, f) for f in (*_ARITHMETIC, np.where)},
}


def expansion_of(function: Any) -> Callable[..., Any] | None:
    """What an export records in place of a function, if anything."""
    if (name := getattr(function, "__name__", "")) in ("_forward", "_adjoint"):
        return lambda A, x: OPERATORS.get(type(A), _as_matrix)(A, x, name == "_adjoint")
    return EXPANSIONS.get(function)
