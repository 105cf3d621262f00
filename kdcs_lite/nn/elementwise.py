"""Small primitives whose rules are much cheaper than the ones that autograd would compose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from autograd.extend import VJPNode, defvjp, defvjp_argnums, primitive, register_notrace


@primitive
def constant(x: Any) -> Any:
    """x, with no gradient through it."""
    return x


register_notrace(VJPNode, constant)


@primitive
def energy(x: Any) -> Any:
    """‖x‖² for each real sample on the first axis. It has no gradient."""
    rows = x.reshape(len(x), -1)
    return np.vecdot(rows, rows)


@primitive
def unit_clip(x: Any) -> Any:
    """x limited to [0, 1]."""
    return np.minimum(np.maximum(x, 0), 1)


defvjp(unit_clip, lambda y, x: lambda g: g * (y == x))


@primitive
def relu(x: Any) -> Any:
    return np.maximum(x, 0)


defvjp(relu, lambda y, _: lambda g: g * (y > 0))


@primitive
def sigmoid(x: Any) -> Any:
    """1 / (1 + e⁻ˣ) for an array. It stops at e⁻⁴⁰, since products of tinier numbers are slow."""
    y = np.negative(x)
    np.exp(np.minimum(y, 40, out=y), out=y)
    y += 1
    return np.reciprocal(y, out=y)


defvjp(sigmoid, lambda y, _: lambda g: (1 - y) * y * g)


@primitive
def cross_entropy(logits: Any, target: np.ndarray) -> Any:
    """−Σ target log p + (1 − target) log(1 − p) over all entries, with p = sigmoid(logits)."""
    softplus = np.maximum(logits, 0) + np.log(1 + np.exp(-np.minimum(np.abs(logits), 40)))
    return softplus.sum() - np.vdot(target, logits)


defvjp(cross_entropy, lambda _, logits, target: lambda g: g * (sigmoid(logits) - target))


@primitive
def soft_sign(s: Any, t: Any) -> Any:
    """clip(s / |t|, −1, 1), for one number t."""
    y = s * (1 / abs(t))
    return np.minimum(np.maximum(y, -1, out=y), 1, out=y)


def _soft_sign_vjp(argnums: Sequence[int], y: np.ndarray, args: Any, _: Any) -> Any:
    t = args[1]

    def vjp(g: np.ndarray) -> list[np.ndarray]:
        inside = g * (np.abs(y) < 1)
        gradients = inside * (1 / abs(t)), -np.vdot(inside, y) / t
        return [gradients[i] for i in argnums]

    return vjp


defvjp_argnums(soft_sign, _soft_sign_vjp)


@primitive
def lerp(a: Any, b: Any, share: float) -> Any:
    """(1 − share) a + share b, for arrays of one shape and a constant share."""
    return a + share * (b - a)


defvjp(
    lerp,
    lambda _, a, b, share: lambda g: (1 - share) * g,
    lambda _, a, b, share: lambda g: share * g,
)


@primitive
def columns(x: Any, start: int, stop: int) -> Any:
    """x[:, start:stop]."""
    return x[:, start:stop]


def _columns_vjp(_: Any, x: np.ndarray, start: int, stop: int) -> Any:
    shape = x.shape

    def vjp(g: np.ndarray) -> np.ndarray:
        whole = np.zeros(shape, g.dtype)
        whole[:, start:stop] = g
        return whole

    return vjp


defvjp(columns, _columns_vjp)


@primitive
def squared_error(x: Any, target: np.ndarray) -> Any:
    """‖x − target‖² over all entries, for a constant real target of x's shape."""
    gap = x - target
    return np.vdot(gap, gap)


defvjp(squared_error, lambda _, x, target: lambda g: 2 * g * (x - target))


@primitive
def weighted_sum(weights: Sequence[float], *terms: Any) -> Any:
    """Σ weights[i] terms[i], for constant weights and terms of one shape."""
    return sum(weight * term for weight, term in zip(weights, terms, strict=True))


defvjp_argnums(
    weighted_sum, lambda argnums, _, args, __: lambda g: [args[0][i - 1] * g for i in argnums]
)
