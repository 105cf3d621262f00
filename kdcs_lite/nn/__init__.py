"""Layers as autograd primitives, initialisers, gradients of named parameters, and optimisers."""

from .convolution import conv3x3, conv_stack
from .elementwise import columns, lerp, soft_sign, squared_error, unit_clip, weighted_sum
from .gradients import Params, value_and_grad
from .initialisers import he_normal
from .linear import dense, frozen
from .optimisers import Adam, Soap
from .schedules import Schedule
from .systems import NormalEquations

__all__ = [
    "Adam",
    "NormalEquations",
    "Params",
    "Schedule",
    "Soap",
    "columns",
    "conv3x3",
    "conv_stack",
    "dense",
    "frozen",
    "he_normal",
    "lerp",
    "soft_sign",
    "squared_error",
    "unit_clip",
    "value_and_grad",
    "weighted_sum",
]
