"""Estimating a camera's real operator, gain and noise from readings of known or unknown scenes."""

from .choice import ERRORS, LEAST_PAIRS
from .entry import calibrate
from .report import calibration_figure, calibration_report

__all__ = ["ERRORS", "LEAST_PAIRS", "calibrate", "calibration_figure", "calibration_report"]
