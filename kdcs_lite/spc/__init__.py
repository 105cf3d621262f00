"""The single-pixel camera: patterns out, readings in, calibration, training and images."""

from .admm import Architecture
from .calibration import calibrate, calibration_figure, calibration_report
from .camera import Camera
from .check.verdict import Pictures
from .classical import reconstruct
from .correction import correct_faults
from .evaluation import Score, score
from .faults.model import Faults
from .fit import train
from .general import GeneralModel
from .layout import Layout
from .live import Live
from .model import Model
from .pattern_design import PatternDesign, design
from .patterns import frames, write_patterns
from .presets import PRESETS, Recipe
from .readings import Readings, prepare_readings
from .trust import trust_figure

__all__ = [
    "PRESETS",
    "Architecture",
    "Camera",
    "Faults",
    "GeneralModel",
    "Layout",
    "Live",
    "Model",
    "PatternDesign",
    "Pictures",
    "Readings",
    "Recipe",
    "Score",
    "calibrate",
    "calibration_figure",
    "calibration_report",
    "correct_faults",
    "design",
    "frames",
    "prepare_readings",
    "reconstruct",
    "score",
    "train",
    "trust_figure",
    "write_patterns",
]
