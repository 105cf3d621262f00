"""Small primitives whose rules are much cheaper than the ones that autograd would compose."""

from typing import Any

import numpy as np
from autograd.extend import defvjp, primitive


@primitive
def unit_clip(x: Any) -> Any:
    """x limited to [0, 1]."""
    return np.minimum(np.maximum(x, 0), 1)


defvjp(unit_clip, lambda y, x: lambda g: g * (y == x))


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
    return np.ascontiguousarray(x[:, start:stop])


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
