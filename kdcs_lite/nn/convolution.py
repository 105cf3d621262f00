"""Convolutions as an autograd primitive, in the precision of its input. First derivatives only."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive
from autograd.tracer import isbox

from .. import checks
from ..errors import InputError
from ..kernels import convolution
from ..kernels.winograd import MOST_CHANNELS


def conv_stack(x: Any, weights: Sequence[Any], biases: Sequence[Any]) -> Any:
    """3x3 convolutions with zero padding and ReLU between them, but not after the last.

        h_0 = x,   h_l[p] = b_l + Σ_d relu(h_{l−1})[p + d − 1] w_l[d],   d ∈ {0, 1, 2}²

    Parameters
    ----------
    x : ndarray, (batch, height, width, channels)
        It skips the ReLU.
    weights : list of ndarray, (3, 3, in, out)
    biases : list of ndarray, (out,)

    Returns
    -------
    ndarray, (batch, height, width, out)

    Examples
    --------
    >>> x, w = np.ones((1, 2, 3, 1)), np.ones((3, 3, 1, 1))
    >>> conv_stack(x, [w], [np.zeros(1)])[0, :, :, 0].round()
    array([[4., 6., 4.],
           [4., 6., 4.]])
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
    """One layer of `conv_stack`, with no activation.

    Parameters
    ----------
    x : ndarray, (batch, height, width, in)
    w : ndarray, (3, 3, in, out)
    b : ndarray, (out,)

    Returns
    -------
    ndarray, (batch, height, width, out)
    """
    return conv_stack(x, [w], [b])


@primitive
def _conv_stack(x: np.ndarray, *params: np.ndarray, tape: list[np.ndarray] | None) -> np.ndarray:
    depth = len(params) // 2
    y, activations = convolution.forward(
        checks.real(x), params[:depth], params[depth:], tape is not None
    )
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
