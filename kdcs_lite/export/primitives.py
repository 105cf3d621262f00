"""The recorded calls that are more than a loop, in C. No network's equations are here."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..kernels import convolution, hadamard, small_systems
from ..kernels.buffers import round_up
from ..programs.expressions import elementwise
from ..recording import Call, leaves
from . import routines
from .expansions import correlate, gather, scatter
from .functions import untranslatable
from .program import Program
from .rounding import stored_transposed


class Translation(Program):
    """A program that has a rule for each of the operations that `expansions` leaves."""

    def special(self, call: Call, *args: Any, **options: Any) -> Any:
        if not any(map(self.buffer_of, leaves((args, options)))):
            return call.function(*args, **options)
        result = None
        if call.function is np.matmul and not options and call.dtype.kind == "f":
            a, b = args
            if np.ndim(b) != 2 or self.buffer_of(b):
                result = self.product_by_loops(call, np.asarray(a), np.asarray(b))
            else:
                rows = self.packed(a).reshape(-1, len(b))
                result = _times_matrix(self, rows, np.asarray(b, call.dtype)).reshape(call.shape)
        elif call.function in RULES and call.parents[0].dtype.kind != "c":
            result = RULES[call.function](self, *args)
        if result is None:
            raise untranslatable(call, "C")
        return result


def _product(p: Program, a: Any, b: Any) -> Any:
    return elementwise("multiply", p.dtype, a, b)


def _times_matrix(p: Program, x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x @ matrix. A constant matrix and its transpose are stored once."""
    (k, n), transposed = matrix.shape, stored_transposed(matrix)
    out, (w, scales) = p.zeros(len(x), n), p.weights(matrix.T if transposed else matrix)
    sizes = {"rows": len(x), "k": k, "n": n, "weight": p.ctype(w)}
    p.operations += 2 * len(x) * k * n
    if transposed:
        p.call("times_transpose", routines.TIMES_TRANSPOSE, out, x, w, k64=k - k % 64, **sizes)
        return out if scales is None else p.copy(_product(p, out, scales[:, 0]))
    x = x if scales is None else p.copy(_product(p, x, scales[:, 0]))
    p.call("times_matrix", routines.TIMES_MATRIX, out, x, w, k4=k - k % 4, n16=n - n % 16, **sizes)
    return out


def _indexed(p: Program, kind: str, out: np.ndarray, x: np.ndarray, places: Any, n: int) -> Any:
    table = p.constant(places.astype(np.min_scalar_type(n - 1)), whole_numbers=True)
    sizes = {"rows": len(x), "count": len(places), "n": n, "index": p.ctype(table)}
    p.call(kind, getattr(routines, kind.upper()), out, p.packed(x), table, **sizes)
    return out


def _gather(p: Program, x: np.ndarray, places: np.ndarray) -> np.ndarray:
    return _indexed(p, "gather", p.empty((len(x), len(places)), x.dtype), x, places, x.shape[1])


def _scatter(p: Program, x: np.ndarray, places: np.ndarray, n: int) -> np.ndarray:
    return _indexed(p, "scatter", p.zeros(len(x), n), x, places, n)


def _transform(p: Program, x: np.ndarray) -> np.ndarray:
    p.call("hadamard", routines.HADAMARD, x, rows=len(x), n=x.shape[1])
    p.operations += x.size * (x.shape[1].bit_length() - 1)
    return x


def _correlate(p: Program, images: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    windows = np.moveaxis(sliding_window_view(images, kernel.shape, (1, 2)), 2, 4)
    out = p.new(*windows.shape[:2], windows.shape[4])
    p.assign(out[:, :, None, None], _product(p, windows, kernel[..., None]), "add")
    return out


def _conv_stack(
    p: Program, x: np.ndarray, weights: Sequence[Any], biases: Sequence[Any], _: bool
) -> tuple[np.ndarray, None] | None:
    if any(map(p.buffer_of, (*weights, *biases))):
        return None
    (count, height, width, channels), depth = x.shape, len(weights)
    pitch = round_up(width, 8) + 4
    sizes = {"height": height, "width": width, "pitch": pitch}
    x, out = p.packed(x), p.new(count, height, width, len(biases[-1]))
    args = [p.new(18 * max(w.shape[2] for w in weights)), p.zeros(3, channels, pitch)]
    parameters = layers = ""
    for l, (w, b) in enumerate(zip(weights, biases, strict=True), start=1):
        (inputs, outputs), hidden = w.shape[2:], int(l < depth)
        stored, scales = p.weights(w, (3, 0, 2, 1))
        scales = p.constant(np.ones(9 * inputs)) if scales is None else scales
        args += p.zeros(1 + 2 * hidden, outputs, pitch), stored, scales, p.constant(b)
        own = {"inputs": inputs, "outputs": outputs, "tile": 2 - outputs % 2, "relu": hidden}
        row = p.function(
            "convolve_row", routines.CONVOLUTION, weight=p.ctype(stored), **sizes | own
        )
        parameters += f",\n    real *h{l}, const {p.ctype(stored)} *w{l}, "
        parameters += f"const real *s{l}, const real *b{l}"
        place = f" + y % 3 * {outputs * pitch}" * hidden
        layers += f"\n        y = step - {l};\n        if (0 <= y && y < {height})"
        layers += f"\n            {row}(h{l}{place}, h{l - 1}, y, w{l}, s{l}, b{l}, room);"
        p.operations += 2 * count * height * width * w.size
    own = {"depth": depth, "inputs": channels, "outputs": out.shape[3]}
    for image, result in zip(x, out, strict=True):
        text = {"parameters": parameters, "layers": layers}
        p.call("convolve", routines.CONVOLUTION_STACK, result, image, *args, **sizes | own | text)
    return out, None


def _solve(
    p: Program, G: np.ndarray, diagonal: np.ndarray, r: np.ndarray, whole: bool
) -> tuple[np.ndarray, None] | None:
    if whole:
        return None
    (count, n), (G, diagonal, r) = r.shape, map(p.packed, (G, diagonal, r))
    out = p.new(count, 2, n)
    for k in range(count):
        arrays = out[k], p.new(n, n), p.new(n), G[k], diagonal[k], r[k]
        p.call("solve", routines.SOLVE, *arrays, n=n)
    p.operations += count * (2 * n**3 // 3 + 3 * n**2)
    return out.swapaxes(0, 1), None


# A recorded function → rule(program, the call's arguments...)
RULES: dict[Any, Callable[..., Any]] = {
    gather: _gather,
    scatter: _scatter,
    correlate: _correlate,
    convolution.forward: _conv_stack,
    small_systems.solve: _solve,
    hadamard.subsample: lambda p, x, rows: _gather(p, _transform(p, p.copy(x)), rows),
    hadamard.superpose: lambda p, y, rows, n: _transform(p, _scatter(p, y, rows, n)),
}
