"""The dense layer as an autograd primitive, in its input's precision. First derivatives only."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.extend import defvjp, defvjp_argnums, primitive
from autograd.tracer import isbox

from .. import checks
from ..errors import InputError
from ..kernels import rectified
from ..kernels.dense import Packed, multiply, pack, through_relu


@dataclass(frozen=True)
class Frozen:
    """Constant weights for `dense`, laid out once and in their own precision."""

    w: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.w.shape

    @cached_property
    def packed(self) -> Packed:
        return pack(self.w, self.w.dtype)

    @cached_property
    def transposed(self) -> Packed:
        return pack(self.w.T, self.w.dtype)

    @cached_property
    def sparse(self) -> np.ndarray:
        return rectified.pack(self.w)


def frozen(w: np.ndarray) -> Frozen:
    """Weights that get no gradient, which `dense` then lays out only once.

    Parameters
    ----------
    w : ndarray, (in, out)

    Returns
    -------
    Frozen
    """
    return Frozen(checks.real(w))


def dense(x: Any, w: Any, b: Any, *, relu: bool = False) -> Any:
    """x w + b, through ReLU if asked. In a `Network`, plain `x @ w + b` is as fast.

    Parameters
    ----------
    x : ndarray, (..., in)
        Or a tuple of arrays, which stands for them side by side.
    w : ndarray, (in, out)
        It may be `frozen`.
    b : ndarray, (out,)
    relu : bool, optional

    Returns
    -------
    ndarray, (..., out)
    """
    return _dense(anp.concatenate(x, -1) if isinstance(x, tuple) else x, w, b, relu=relu)


def _check(x: np.ndarray, w: Any, b: np.ndarray) -> None:
    if b.ndim != 1 or w.shape != (*x.shape[-1:], *b.shape) or len(w.shape) != 2 or 0 in w.shape:
        raise InputError(f"weights {w.shape} and bias {b.shape} do not fit an input of {x.shape}")


@primitive
def _dense(x: np.ndarray, w: Any, b: np.ndarray, *, relu: bool) -> np.ndarray:
    x = checks.real(x)
    _check(x, w, b)
    y = multiply(x.reshape(-1, w.shape[0]), w.packed if isinstance(w, Frozen) else w, b, relu)
    return y.reshape(*x.shape[:-1], len(b))


def _dense_vjp(argnums: Sequence[int], y: np.ndarray, args: Any, kwargs: Any) -> Any:
    (x, w, _), dtype = args, y.dtype
    rows, width = w.shape
    gate = y.reshape(-1, width) if kwargs["relu"] else None  # Without ReLU, y is not kept.

    def vjp(g: np.ndarray) -> list[np.ndarray]:
        g, gradients = g.reshape(-1, width).astype(dtype, copy=False), {}
        if gate is not None:
            g, gradients[2] = through_relu(g, gate)
        elif 2 in argnums:
            gradients[2] = g.sum(axis=0, dtype=dtype)
        if 1 in argnums:
            gradients[1] = multiply(checks.real(x).reshape(-1, rows).T, g)
        if 0 in argnums:
            w_t = w.transposed if isinstance(w, Frozen) else w.T
            gradients[0] = multiply(g, w_t).reshape(x.shape)
        return [gradients[i] for i in argnums]

    return vjp


defvjp_argnums(_dense, _dense_vjp)


def dense_stack(x: Any, weights: Sequence[Any], biases: Sequence[Any]) -> Any:
    """Dense layers with ReLU between them, but not after the last.

    With `frozen` weights and constant biases, the units that ReLU switches off cost nothing.

    Parameters
    ----------
    x : ndarray, (batch, in)
    weights : list of ndarray, (in, out)
    biases : list of ndarray, (out,)

    Returns
    -------
    ndarray, (batch, out)
    """
    skip = all(isinstance(w, Frozen) for w in weights) and len(x.shape) == 2
    skip = skip and not any(map(isbox, biases))
    for l, (w, b) in enumerate(zip(weights, biases, strict=True)):
        if skip and l:
            x = _rectified(x, w=w, b=b, kept=[])
        else:
            x = dense(x, w, b, relu=not skip and l + 1 < len(weights))
    return x


@primitive
def _rectified(h: np.ndarray, *, w: Frozen, b: np.ndarray, kept: list) -> np.ndarray:
    """relu(h) w + b."""
    _check(h, w, b)
    y, places = rectified.forward(h, w.sparse, b)
    kept.append(places)
    return y


defvjp(_rectified, lambda *_, w, b, kept: lambda g: rectified.reverse(g, w.sparse, kept[0]))
