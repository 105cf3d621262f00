"""Trained models as C99, recorded from their one Python definition."""

from .losses import camera_loss, detector_loss
from .rounding import rounded
from .sources import Export, to_c

__all__ = ["Export", "camera_loss", "detector_loss", "rounded", "to_c"]
