"""Layers as autograd primitives, initialisers, gradients of named parameters, and optimisers."""

from .convolution import conv3x3, conv_stack
from .elementwise import (
    constant,
    cross_entropy,
    energy,
    relu,
    sigmoid,
)
from .gradients import Params, value_and_grad
from .initialisers import he_normal
from .linear import dense, dense_stack, frozen
from .normalisation import batch_norm
from .optimisers import Adam, Soap
from .schedules import Schedule
from .systems import NormalEquations

__all__ = [
    "Adam",
    "NormalEquations",
    "Params",
    "Schedule",
    "Soap",
    "batch_norm",
    "constant",
    "conv3x3",
    "conv_stack",
    "cross_entropy",
    "dense",
    "dense_stack",
    "energy",
    "frozen",
    "he_normal",
    "relu",
    "sigmoid",
    "value_and_grad",
]
