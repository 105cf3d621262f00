"""MIMO detection with an inexact channel: classical and learned detectors, and error rates."""

from .channels import measured_channels, rayleigh
from .classical import DETECTORS
from .constellations import Constellation
from .detection import Detection, detect
from .detnet import DetNet
from .ep import EP
from .error_rates import Point, error_rates
from .fit import PRESETS, Recipe, train
from .link import Link
from .model import Model
from .reports import save_error_rates

__all__ = [
    "DETECTORS",
    "EP",
    "PRESETS",
    "Constellation",
    "DetNet",
    "Detection",
    "Link",
    "Model",
    "Point",
    "Recipe",
    "detect",
    "error_rates",
    "measured_channels",
    "rayleigh",
    "save_error_rates",
    "train",
]
