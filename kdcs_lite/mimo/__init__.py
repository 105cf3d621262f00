"""MIMO detection with an inexact channel: classical and learned detectors, and error rates."""

from .calibration import calibrate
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
from .pilots import ChannelEstimate, estimate_channel
from .radio import Radio
from .recordings import Recording, simulate
from .reports import save_error_rates

__all__ = [
    "DETECTORS",
    "EP",
    "PRESETS",
    "ChannelEstimate",
    "Constellation",
    "DetNet",
    "Detection",
    "Link",
    "Model",
    "Point",
    "Radio",
    "Recipe",
    "Recording",
    "calibrate",
    "detect",
    "error_rates",
    "estimate_channel",
    "measured_channels",
    "rayleigh",
    "save_error_rates",
    "simulate",
    "train",
]
