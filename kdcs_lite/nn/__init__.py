"""Layers as autograd primitives, initialisers, gradients of named parameters, and optimisers."""

from .gradients import Params, value_and_grad
from .initialisers import he_normal
from .layers import conv3x3, conv_stack, dense, frozen, unit_clip
from .optimisers import Adam, Soap
from .schedules import Schedule
from .systems import NormalEquations

__all__ = [
    "Adam",
    "NormalEquations",
    "Params",
    "Schedule",
    "Soap",
    "conv3x3",
    "conv_stack",
    "dense",
    "frozen",
    "he_normal",
    "unit_clip",
    "value_and_grad",
]
