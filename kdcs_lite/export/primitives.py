"""Each recorded primitive in C. No network's equations are here: only what they are built from."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from . import linear_maps, routines
from .program import Operand, Program
from .recording import Call
from .values import Value

# F is the suffix of <math.h>'s functions in the program's precision.
ELEMENTWISE = {
    "add": "{1} + {2}",
    "subtract": "{1} - {2}",
    "multiply": "{1} * {2}",
    "divide": "{1} / {2}",
    "negative": "-{1}",
    "equal": "{1} == {2}",
    "maximum": "{1} < {2} ? {2} : {1}",
    "power": "powF({1}, {2})",
    "exp": "expF({1})",
    "log": "logF({1})",
    "logaddexp": "({1} < {2} ? {2} : {1}) + log1pF(expF(-fabsF({1} - {2})))",
    "unit_clip": "{1} < 0 ? 0 : {1} > 1 ? 1 : {1}",
    "lerp": "{1} + {3} * ({2} - {1})",
    "soft_sign": "{1} < -fabsF({2}) ? -1 : {1} > fabsF({2}) ? 1 : {1} / fabsF({2})",
}
REDUCTIONS = {"sum": "{0} += {1}", "max": "{0} = {1} > {0} ? {1} : {0}"}


def translate(p: Program, calls: Sequence[Call], given: Value) -> Value:
    """Add the calls to the program, and return the last one's value."""
    found: dict[Call, Any] = {calls[0]: given}
    for call in calls[1:]:
        args = [found[arg] if isinstance(arg, Call) else arg for arg in call.args]
        if call.name in ELEMENTWISE:
            expression = ELEMENTWISE[call.name].replace("F(", "f(" if p.dtype == "f4" else "(")
            found[call] = p.map(call.name, expression, *args)
        elif call.name in REDUCTIONS:
            found[call] = _reduce(p, call.name, args[0], **call.options)
        elif call.name in RULES:
            found[call] = RULES[call.name](p, call.shape, *args, **call.options)
        else:
            raise InputError(f"the operation {call.name} has no translation to C")
    return found[calls[-1]]


def _reduce(p: Program, name: str, x: Value, axis: int) -> Value:
    x = x.viewed(lambda model: np.moveaxis(model, axis, 0))
    out = p.map("copy", "{1}", x[0])
    p.loop(name, REDUCTIONS[name], out, x[1:])
    return out


def _concatenate(p: Program, shape: tuple[int, ...], axis: int, *parts: Operand) -> Value:
    out, start, before = p.new(shape), 0, (slice(None),) * (axis % len(shape))
    for part in map(p.value, parts):
        p.loop("copy", "{0} = {1}", out[*before, start : start + part.shape[axis]], part)
        start += part.shape[axis]
    return out


def _weighted_sum(
    p: Program, shape: tuple[int, ...], weights: Sequence[float], *terms: Value
) -> Value:
    out = p.zeros(shape)
    for weight, term in zip(weights, terms, strict=True):
        p.loop("accumulate", "{0} += {1} * {2}", out, weight, term)
    return out


def _energy(p: Program, shape: tuple[int, ...], x: Value) -> Value:
    out = p.zeros(shape)
    p.loop("energy", "{0} += {1} * {1}", out[:, *[None] * (len(x.shape) - 1)], x)
    return out


def _apply(p: Program, shape: tuple[int, ...], x: Value, operator: Any, adjoint: bool) -> Value:
    rows = p.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    return p.reshape(linear_maps.apply(p, operator, rows, adjoint), shape)


def _dense(p: Program, _: Any, w: Any, b: np.ndarray, *parts: Operand, relu: bool) -> Value:
    w = getattr(w, "w", w)  # Frozen weights hold the array.
    x = parts[0] if len(parts) == 1 else _concatenate(p, (1, len(w)), 1, *parts)
    y = linear_maps.times(p, w, p.value(x), transposed=True)
    p.loop("bias", "{0} = {0} < -{1} ? 0 : {0} + {1}" if relu else "{0} += {1}", y, b)
    return y


def _conv_stack(
    p: Program, shape: tuple[int, ...], x: Value, *params: np.ndarray, tape: Any
) -> Value:
    """Each layer trails the one before by a row, so it keeps only three rows of its output."""
    (_, height, width, _), depth = shape, len(params) // 2
    out, signature = p.new(shape), ["const real *h0"]
    lines: list[str] = []
    args: list[Value | None] = [p.reshape(x)]
    for l, (w, b) in enumerate(zip(params[:depth], params[depth:], strict=True), start=1):
        (weights, scales), (inputs, outputs), last = p.weights(w), w.shape[2:], l == depth
        ctype, kept = weights.buffer.ctype, height if last else 3
        row = p.function("convolve_row", routines.CONVOLUTION.replace("WEIGHT", ctype))
        args += out if last else p.new((3, width, outputs)), weights, scales, p.constant(b)
        signature.append(f"real *h{l}, const {ctype} *w{l}, const real *s{l}, const real *b{l}")
        lines += (
            f"        y = step - {l - 1};",
            f"        if (0 <= y && y < {height})",
            f"            {row}(h{l} + y % {kept} * {width * outputs}, h{l - 1}, "
            f"{height if l == 1 else 3}, y, {height}, {width}, {inputs}, {outputs}, "
            f"w{l}, s{l}, b{l}, {int(not last)});",
        )
        p.operations += 2 * height * width * w.size
    head = "static void NAME(" + ",\n    ".join(signature) + ")\n{"
    loop = f"    for (long step = 0, y; step < {height + depth - 1}; step++) {{"
    p.call("convolve", "\n".join([head, loop, *lines, "    }", "}"]), *args)
    return out


def _normal_equations(p: Program, _: Any, A: Value, y: Value) -> tuple[Value, Value]:
    A, n = A[0], A.shape[2]
    G, b = p.zeros((n, n)), p.zeros((1, n))
    p.loop("product", "{0} += {1} * {2}", G, A[:, :, None], A[:, None])
    p.loop("product", "{0} += {1} * {2}", b, A, y[0, :, None])
    return G, b


def _times(p: Program, shape: tuple[int, ...], x: Value, G: Value) -> Value:
    out = p.zeros(shape)
    p.loop("product", "{0} += {1} * {2}", out, G, x[0, :, None])
    return out


def _solve(
    p: Program, shape: tuple[int, ...], diagonal: Operand, r: Operand, G: Value, kept: Any
) -> Value:
    out, n = p.new(shape), shape[-1]
    p.call("solve", routines.SOLVE, out, p.new((n, n)), G, p.reshape(diagonal), p.reshape(r), n)
    p.operations += 2 * n**3 // 3 + 3 * n**2
    return out


# name → rule(program, the result's shape, the call's arguments...)
RULES: dict[str, Callable[..., Any]] = {
    "reshape": lambda p, shape, x, *_, **__: p.reshape(x, shape),
    "swapaxes": lambda p, _, x, a, b: x.viewed(lambda model: model.swapaxes(a, b)),
    "transpose": lambda p, _, x, axes: x.viewed(lambda model: model.transpose(axes)),
    "getitem": lambda p, _, x, index: x[index],
    "container_take": lambda p, _, values, index: values[index],
    "columns": lambda p, _, x, start, stop: x[:, start:stop],
    "astype": lambda p, _, x, *__, **___: x,
    "constant": lambda p, _, x: x,
    "concatenate_args": _concatenate,
    "weighted_sum": _weighted_sum,
    "energy": _energy,
    "apply": _apply,
    "dense": _dense,
    "conv_stack": _conv_stack,
    "normal_equations": _normal_equations,
    "times": _times,
    "solve": _solve,
}
