"""One network for any camera and scene, which gives the default picture."""

from .bounds import error_bounds
from .default import solve
from .weights import GeneralModel, shipped

__all__ = ["GeneralModel", "error_bounds", "shipped", "solve"]
