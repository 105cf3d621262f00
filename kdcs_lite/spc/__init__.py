"""The single-pixel camera: patterns, readings, calibration, and reconstruction with or without training."""

from .admm import Architecture
from .calibration import calibrate
from .camera import Camera
from .fit import train
from .model import Model
from .presets import PRESETS, Recipe

__all__ = ["PRESETS", "Architecture", "Camera", "Model", "Recipe", "calibrate", "train"]
