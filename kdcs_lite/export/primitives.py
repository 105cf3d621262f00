"""The recorded calls that are more than a loop, in C. No network's equations are here."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..errors import InputError
from ..kernels.dense import Packed
from ..programs.expressions import elementwise
from ..recording import Call
from . import linear_maps, routines
from .linear_maps import product
from .program import Program


class Translation(Program):
    """A program that has a rule for each of the library's kernels and operators."""

    def special(self, call: Call, *args: Any, **options: Any) -> Any:
        result = None
        if call.name in ("matmul", "dot") and not options and call.dtype.kind == "f":
            result = self._product(call, *args)
        elif call.name in RULES:
            result = RULES[call.name](self, *args)
        elif call.name.startswith("matrices.External"):
            raise InputError("an operator of the kind External is code, and cannot be exported")
        if result is None:
            kind = " on complex numbers" * (call.dtype is not None and call.dtype.kind == "c")
            raise InputError(f"the operation {call.name}{kind} has no translation to C")
        return result

    def _product(self, call: Call, a: Any, b: Any) -> Any:
        if np.ndim(b) != 2 or not np.ndim(a) or self.buffer_of(b):
            return self.product_by_loops(call, a, b)
        rows = linear_maps.times(self, self.packed(a).reshape(-1, len(b)), b)
        return rows.reshape(call.shape)


def _dense(p: Program, x: np.ndarray, w: Any, bias: Any = None, relu: bool = False) -> Any:
    y = linear_maps.times(p, x, w.matrix if isinstance(w, Packed) else w)
    if bias is not None:
        y = elementwise("add", p.dtype, y, bias)
        p.assign(out := p.new(*y.shape), elementwise("maximum", p.dtype, y, 0) if relu else y)
        return out
    return y


def _conv_stack(
    p: Program, x: np.ndarray, weights: Sequence[Any], biases: Sequence[Any], _: bool
) -> tuple[np.ndarray, None]:
    """Each layer trails the one before by a row, so it keeps only three rows of its output."""
    if any(map(p.buffer_of, (*weights, *biases))):
        raise InputError("a convolution whose weights depend on the input has no translation to C")
    (count, height, width, _), depth = x.shape, len(weights)
    x, out = p.packed(x), p.new(count, height, width, len(biases[-1]))
    signature = ["const real *h0"]
    lines: list[str] = []
    args: list[Any] = []
    for l, (w, b) in enumerate(zip(weights, biases, strict=True), start=1):
        (stored, scales), (inputs, outputs), last = p.weights(w), w.shape[2:], l == depth
        ctype, kept = p.ctype(stored), height if last else 3
        row = p.function("convolve_row", routines.CONVOLUTION.replace("WEIGHT", ctype))
        args += None if last else p.new(3, width, outputs), stored, scales, p.constant(b)
        signature.append(f"real *h{l}, const {ctype} *w{l}, const real *s{l}, const real *b{l}")
        lines += (
            f"        y = step - {l - 1};",
            f"        if (0 <= y && y < {height})",
            f"            {row}(h{l} + y % {kept} * {width * outputs}, h{l - 1}, "
            f"{height if l == 1 else 3}, y, {height}, {width}, {inputs}, {outputs}, "
            f"w{l}, s{l}, b{l}, {int(not last)});",
        )
        p.operations += 2 * count * height * width * w.size
    head = "static void NAME(" + ",\n    ".join(signature) + ")\n{"
    loop = f"    for (long step = 0, y; step < {height + depth - 1}; step++) {{"
    for image, args[-4] in zip(x, out, strict=True):
        p.call("convolve", "\n".join([head, loop, *lines, "    }", "}"]), image, *args)
    return out, None


def _normal_equations(p: Program, A: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """G is (count, n, n) here."""
    count, _, n = A.shape
    G, b = p.new(count, n, n), p.new(count, n)
    p.assign(G[:, None], product(p, A[..., None], A[:, :, None]), "add")
    p.assign(b[:, None], product(p, A, y[..., None]), "add")
    return G, b


def _times(p: Program, G: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = p.new(*x.shape)
    p.assign(out[:, None], product(p, G, x[..., None]), "add")
    return out


def _solve(
    p: Program, G: np.ndarray, diagonal: np.ndarray, r: np.ndarray, _: bool
) -> tuple[np.ndarray, None]:
    (count, n), diagonal, r = r.shape, p.packed(diagonal), p.packed(r)
    out = p.new(count, 2, n)
    for k in range(count):
        p.call("solve", routines.SOLVE, out[k], p.new(n, n), G[k], diagonal[k], r[k], n)
    p.operations += count * (2 * n**3 // 3 + 3 * n**2)
    return out.swapaxes(0, 1), None


# The name of a recorded call → rule(program, the call's arguments...)
RULES: dict[str, Callable[..., Any]] = {
    "dense.multiply": _dense,
    "convolution.forward": _conv_stack,
    "small_systems.normal_equations": _normal_equations,
    "small_systems.times": _times,
    "small_systems.solve": _solve,
    "hadamard.subsample": linear_maps.subsample,
    "hadamard.superpose": linear_maps.superpose,
    "composite.Selection._forward": lambda p, A, x: linear_maps.gather(p, x, A.kept),
    "composite.Selection._adjoint": lambda p, A, y: linear_maps.scatter(p, y, A.kept, A.shape[1]),
    "cosine.Cosine._forward": partial(linear_maps.cosine, adjoint=False),
    "cosine.Cosine._adjoint": partial(linear_maps.cosine, adjoint=True),
    "fourier.Fourier._forward": partial(linear_maps.fourier, adjoint=False),
    "fourier.Fourier._adjoint": partial(linear_maps.fourier, adjoint=True),
    "s_matrix.SMatrix._forward": partial(linear_maps.s_matrix, adjoint=False),
    "s_matrix.SMatrix._adjoint": partial(linear_maps.s_matrix, adjoint=True),
    "blur.Blur._forward": partial(linear_maps.blur, adjoint=False),
    "blur.Blur._adjoint": partial(linear_maps.blur, adjoint=True),
    "blur.Borders._forward": partial(linear_maps.borders, adjoint=False),
    "blur.Borders._adjoint": partial(linear_maps.borders, adjoint=True),
    "warp.Warp._forward": partial(linear_maps.warp, adjoint=False),
    "warp.Warp._adjoint": partial(linear_maps.warp, adjoint=True),
}
