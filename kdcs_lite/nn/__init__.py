"""Layers as autograd primitives, initialisers, gradients of named parameters, and optimisers."""

from .elementwise import columns, lerp, squared_error, unit_clip
from .gradients import Params, value_and_grad
from .initialisers import he_normal
from .layers import conv3x3, conv_stack, dense, frozen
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
    "squared_error",
    "unit_clip",
    "value_and_grad",
]
