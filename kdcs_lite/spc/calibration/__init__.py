"""Estimating a camera's real operator, gain and noise from known scenes and their readings."""

from .choice import ERRORS, LEAST_PAIRS, calibrate

__all__ = ["ERRORS", "LEAST_PAIRS", "calibrate"]
