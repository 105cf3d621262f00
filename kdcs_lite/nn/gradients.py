"""Autograd's gradient for a dictionary of parameters, in linear time and little memory."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from autograd.core import VJPNode, add_outgrads
from autograd.tracer import getval, isbox, new_box, trace_stack
from autograd.util import toposort

Params = dict[str, Any]  # arrays by name; autograd's boxes while a gradient is traced


@contextmanager
def collector_paused() -> Iterator[None]:
    """A traced graph has no cycles, and searching it for them takes a tenth of a step."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def value_and_grad(loss: Callable[..., Any], params: Params, *args: Any) -> tuple[float, Params]:
    """`loss(params, *args)` and its gradient for each parameter.

    These are autograd's own tracer and rules. Its `grad` would take time quadratic in the number
    of parameters, and keep every activation until the end.
    """
    leaves = {name: VJPNode.new_root() for name in params}
    with trace_stack.new_trace() as trace:
        result = loss({name: new_box(p, trace, leaves[name]) for name, p in params.items()}, *args)
    value = getval(result)
    gradients = _backward(result._node, np.ones_like(value)) if isbox(result) else {}
    return float(value), {
        name: np.asarray(gradients[leaf][0]) if leaf in gradients else np.zeros_like(params[name])
        for name, leaf in leaves.items()
    }


def _backward(end: VJPNode, g: np.ndarray) -> dict[VJPNode, tuple[Any, bool]]:
    """Each leaf's gradient, with autograd's flag for whether it may be added to in place."""
    gradients = {end: (g, False)}
    for node in toposort(end):
        if node.parents:
            for parent, part in zip(node.parents, node.vjp(gradients.pop(node)[0]), strict=True):
                gradients[parent] = add_outgrads(gradients.get(parent), part)
            node.vjp = None  # That frees the activations which it needed.
    return gradients
