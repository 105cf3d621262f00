"""Estimating a camera's real operator, gain and noise from known scenes and their readings."""

from .choice import ERRORS, LEAST_PAIRS, calibrate
from .report import calibration_figure, calibration_report

__all__ = ["ERRORS", "LEAST_PAIRS", "calibrate", "calibration_figure", "calibration_report"]
