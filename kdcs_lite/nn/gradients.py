"""Autograd's gradient for a dictionary of parameters, in time linear in their number."""

from collections.abc import Callable
from functools import partial
from typing import Any

import autograd
import numpy as np
from autograd.extend import defvjp_argnums, primitive

Params = dict[str, Any]  # arrays by name; autograd's boxes while a gradient is traced


@primitive
def _watched(anchor: float, *, value: np.ndarray, report: Callable[[Any], None]) -> np.ndarray:
    return value


def _watched_vjp(_: Any, __: Any, ___: Any, kwargs: Any) -> Any:
    def vjp(g: np.ndarray) -> tuple[float]:
        kwargs["report"](g)
        return (0.0,)

    return vjp


defvjp_argnums(_watched, _watched_vjp)


def value_and_grad(loss: Callable[..., Any], params: Params, *args: Any) -> tuple[float, Params]:
    """`loss(params, *args)` and its gradient for each parameter.

    Autograd's own rule for a dictionary walks every entry for each one that is read, which is
    quadratic. Here each entry hangs from one scalar, and its gradient is collected as it arrives.
    """
    gradients: Params = {}

    def traced(anchor: float) -> Any:
        watched = {
            name: _watched(anchor, value=p, report=partial(gradients.__setitem__, name))
            for name, p in params.items()
        }
        return loss(watched, *args)

    backward, value = autograd.make_vjp(traced)(0.0)
    backward(np.ones_like(value))
    return float(value), {
        name: np.asarray(gradients[name]) if name in gradients else np.zeros_like(p)
        for name, p in params.items()
    }
