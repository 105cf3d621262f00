"""Layers as autograd primitives, initialisers, gradients of named parameters, and optimisers."""

from .gradients import Params, value_and_grad
from .initialisers import he_normal
from .layers import conv3x3, conv_stack, dense, unit_clip
from .optimisers import Adam, Soap
from .schedules import Schedule

__all__ = [
    "Adam",
    "Params",
    "Schedule",
    "Soap",
    "conv3x3",
    "conv_stack",
    "dense",
    "he_normal",
    "unit_clip",
    "value_and_grad",
]
