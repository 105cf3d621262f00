"""One core for every unrolled network: a `Network` and a `Source` go into `fit`, for a `Model`."""

from ..training import SOFT_TARGETS, Distillation, Stage
from .fitting import fit
from .model import Input, Model
from .network import Network
from .recipe import Recipe
from .sources import Recorded, Simulated, Source

__all__ = [
    "SOFT_TARGETS",
    "Distillation",
    "Input",
    "Model",
    "Network",
    "Recipe",
    "Recorded",
    "Simulated",
    "Source",
    "Stage",
    "fit",
]
