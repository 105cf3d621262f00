"""Layers as autograd primitives, initialisers, gradients of named parameters, and optimisers."""

from .convolution import conv3x3, conv_stack
from .elementwise import constant, cross_entropy, energy, relu, sigmoid
from .gradients import Params, value_and_grad
from .initialisers import he_normal
from .layers import batch_norm, depth_to_space, space_to_depth
from .linear import dense, dense_stack, frozen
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
    "depth_to_space",
    "energy",
    "frozen",
    "he_normal",
    "relu",
    "sigmoid",
    "space_to_depth",
    "value_and_grad",
]
