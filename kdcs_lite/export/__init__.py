"""Models and methods as C99 or ONNX, recorded from their one Python definition."""

from .functions import Function
from .losses import camera_loss, detector_loss, output_loss
from .methods import decoder, detector, general, linear
from .onnx_models import Onnx, to_onnx
from .rounding import rounded
from .sources import Export, to_c

__all__ = [
    "Export",
    "Function",
    "Onnx",
    "camera_loss",
    "decoder",
    "detector",
    "detector_loss",
    "general",
    "linear",
    "output_loss",
    "rounded",
    "to_c",
    "to_onnx",
]
