"""Small primitives whose rules are much cheaper than the ones that autograd would compose."""

from typing import Any

import numpy as np
from autograd.extend import VJPNode, defvjp, primitive, register_notrace


@primitive
def constant(x: Any) -> Any:
    """x, with no gradient through it.

    Parameters
    ----------
    x : ndarray

    Returns
    -------
    ndarray
    """
    return x


register_notrace(VJPNode, constant)


@primitive
def energy(x: Any) -> Any:
    """‖x‖² for each real sample on the first axis. It has no gradient."""
    rows = x.reshape(len(x), -1)
    return np.vecdot(rows, rows)


@primitive
def relu(x: Any) -> Any:
    """max(x, 0). Its gradient at 0 is 0.

    Parameters
    ----------
    x : ndarray

    Returns
    -------
    ndarray
    """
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
