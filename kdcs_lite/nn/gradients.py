"""Autograd's gradient for a dictionary of parameters, in time linear in their number."""

from collections.abc import Callable
from typing import Any

import autograd
import numpy as np
from autograd.extend import defvjp, primitive

Params = dict[str, Any]  # arrays by name; autograd's boxes while a gradient is traced


@primitive
def _watched(anchor: float, name: str, params: Params, gradients: Params) -> np.ndarray:
    return params[name]


def _watched_vjp(_: Any, anchor: float, name: str, params: Params, gradients: Params) -> Any:
    def collect(g: np.ndarray) -> float:
        gradients[name] = g
        return 0.0

    return collect


defvjp(_watched, _watched_vjp)


def value_and_grad(loss: Callable[..., Any], params: Params, *args: Any) -> tuple[float, Params]:
    """`loss(params, *args)` and its gradient for each parameter.

    Autograd's own rule for a dictionary walks every entry for each one that is read, which is
    quadratic. Here each entry hangs from one scalar, and its gradient is collected as it arrives.
    """
    gradients: Params = {}

    def traced(anchor: float) -> Any:
        return loss({name: _watched(anchor, name, params, gradients) for name in params}, *args)

    backward, value = autograd.make_vjp(traced)(0.0)
    backward(np.ones_like(value))
    return float(value), {
        name: np.asarray(gradients[name]) if name in gradients else np.zeros_like(p)
        for name, p in params.items()
    }
