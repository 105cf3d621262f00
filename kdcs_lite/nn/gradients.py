"""Autograd's gradient for a dictionary of parameters, in linear time and little memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from autograd.core import VJPNode, VSpace, add_outgrads
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.numpy.numpy_vspaces import ArrayVSpace, ComplexArrayVSpace
from autograd.tracer import isbox, new_box, notrace_primitives, trace_stack
from autograd.util import toposort

from ..recording import Traced

Params = dict[str, Any]  # arrays by name; autograd's boxes while a gradient is traced


class _TracedSpace(ArrayVSpace):
    """What autograd needs to know of the arrays of a recording."""

    def zeros(self) -> Traced:
        return Traced.constant(super().zeros())


class _ComplexTracedSpace(_TracedSpace, ComplexArrayVSpace):
    pass


ArrayBox.register(Traced)
VSpace.register(
    Traced, lambda x: (_ComplexTracedSpace if x.dtype.kind == "c" else _TracedSpace)(x.value)
)


class _Node(VJPNode):
    """It keeps its value's type, since several rules widen a gradient to double precision."""

    __slots__ = ["dtype"]

    def __init__(self, value: Any, *call: Any) -> None:
        super().__init__(value, *call)
        self.dtype = getattr(value, "dtype", None)

    def initialize_root(self, value: Any) -> None:
        super().initialize_root()
        self.dtype = getattr(value, "dtype", None)


notrace_primitives[_Node] = notrace_primitives[VJPNode]


def value_and_grad(loss: Callable[..., Any], params: Params, *args: Any) -> tuple[Any, Params]:
    """A loss and its gradient, by autograd's own tracer and rules.

    Autograd's `grad` would take time quadratic in the number of parameters, and keep every
    activation until the end.

    Parameters
    ----------
    loss : callable
        `loss(params, *args)` is one real number.
    params : dict of arrays

    Returns
    -------
    value : float
    gradients : dict of arrays
        With the shapes and types of `params`.

    Examples
    --------
    >>> value_and_grad(lambda p: (p["w"] ** 2).sum(), {"w": np.array([1.0, 2.0])})
    (5.0, {'w': array([2., 4.])})
    """
    roots = {name: _Node.new_root(p) for name, p in params.items()}
    with trace_stack.new_trace() as trace:
        result = loss({name: new_box(p, trace, roots[name]) for name, p in params.items()}, *args)
    value = result._value if isbox(result) else result
    found = _backward(result._node, np.ones_like(value)) if isbox(result) else {}
    gradients = {
        name: found[root][0] if root in found else np.zeros_like(params[name])
        for name, root in roots.items()
    }
    if type(value) is Traced:
        return value, gradients
    return float(value), {name: np.asarray(g) for name, g in gradients.items()}


def _backward(end: _Node, g: np.ndarray) -> dict[_Node, tuple[Any, bool]]:
    """Each leaf's gradient, with autograd's flag for whether it may be added to in place."""
    gradients = {end: (g, False)}
    for node in toposort(end):
        if node.parents:
            for parent, part in zip(node.parents, node.vjp(gradients.pop(node)[0]), strict=True):
                if parent.dtype == np.float32 and getattr(part, "dtype", None) == np.float64:
                    part = part.astype(np.float32)
                gradients[parent] = add_outgrads(gradients.get(parent), part)
            node.vjp = None  # That frees the activations which it needed.
    return gradients
