"""Convolution and dense layers as autograd primitives, in float32 or float64.

Each computes in the precision of its input. They give first derivatives only.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import isbox

from .. import checks
from ..errors import InputError
from ..kernels import convolution
from ..kernels.dense import Packed, multiply, pack
from ..kernels.winograd import MOST_CHANNELS


def conv_stack(x: Any, weights: Sequence[Any], biases: Sequence[Any]) -> Any:
    """3x3 convolutions with zero padding and ReLU between them, but not after the last.

        h_0 = x,   h_l[p] = b_l + Σ_d relu(h_{l−1})[p + d − 1] w_l[d],   d ∈ {0, 1, 2}²

    x is (batch, height, width, channels) and skips the ReLU; w_l is (3, 3, in, out); b_l is (out,).
    """
    shape = tuple(x.shape)
    if len(shape) != 4 or 0 in shape[1:] or not 0 < len(weights) == len(biases):
        raise InputError(
            "a convolution needs x of (batch, height, width, channels) and a bias for each weight; "
            f"x is {shape}, with {len(weights)} weights and {len(biases)} biases"
        )
    channels = shape[3]
    for w, b in zip(weights, biases, strict=True):
        if len(b.shape) != 1 or w.shape != (3, 3, channels, *b.shape) or b.shape == (0,):
            raise InputError(f"weights {w.shape} and bias {b.shape} do not fit {channels} channels")
        checks.whole(max(w.shape), 1, "the number of channels", MOST_CHANNELS)
        channels = b.shape[0]
    tape: list[np.ndarray] | None = [] if any(map(isbox, (x, *weights, *biases))) else None
    return _conv_stack(x, *weights, *biases, tape=tape)


def conv3x3(x: Any, w: Any, b: Any) -> Any:
    """One layer of `conv_stack`, with no activation."""
    return conv_stack(x, [w], [b])


def _real(x: np.ndarray) -> np.ndarray:
    x = checks.floating(x)
    if x.dtype.kind == "c":
        raise InputError("layers take real input, not complex")
    return x


@primitive
def _conv_stack(x: np.ndarray, *params: np.ndarray, tape: list[np.ndarray] | None) -> np.ndarray:
    depth = len(params) // 2
    y, activations = convolution.forward(_real(x), params[:depth], params[depth:], tape is not None)
    if tape is not None:
        tape.append(activations)
    return y


def _conv_stack_vjp(argnums: Sequence[int], _: Any, args: Any, kwargs: Any) -> Any:
    def vjp(g: np.ndarray) -> list[np.ndarray]:
        dx, dw, db = convolution.reverse(g, args[1 : 1 + len(args) // 2], kwargs["tape"][0])
        gradients = [dx, *dw, *db]
        return [gradients[i] for i in argnums]

    return vjp


defvjp_argnums(_conv_stack, _conv_stack_vjp)


def frozen(w: np.ndarray) -> Packed:
    """Weights laid out once for `dense`, in their own precision. No gradient can pass them."""
    return pack(w, _real(w).dtype)


@primitive
def dense(x: Any, w: Any, b: Any, *, relu: bool = False) -> Any:
    """x w + b, through ReLU if asked: x is (..., in), w is (in, out) and b is (out,)."""
    x = _real(x)
    if b.ndim != 1 or w.shape != (*x.shape[-1:], *b.shape) or len(w.shape) != 2 or 0 in w.shape:
        raise InputError(f"weights {w.shape} and bias {b.shape} do not fit an input of {x.shape}")
    y = multiply(
        x.reshape(-1, w.shape[0]), w if isinstance(w, Packed) else pack(w, x.dtype), b, relu
    )
    return y.reshape(*x.shape[:-1], len(b))


def _dense_vjp(argnums: Sequence[int], y: np.ndarray, args: Any, kwargs: Any) -> Any:
    x, w, b = args

    def vjp(g: np.ndarray) -> list[np.ndarray]:
        g = (g * (y > 0) if kwargs.get("relu") else g).reshape(-1, len(b))
        rules = (
            lambda: multiply(g, pack(w.T, y.dtype)).reshape(x.shape),
            lambda: multiply(x.reshape(-1, len(w)).T, pack(g, y.dtype)),
            lambda: g.sum(axis=0, dtype=y.dtype),
        )
        return [rules[i]() for i in argnums]

    return vjp


defvjp_argnums(dense, _dense_vjp)
