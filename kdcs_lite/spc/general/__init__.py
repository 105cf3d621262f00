"""One network for any camera and scene, which gives the default picture."""

from .default import error_bounds, solve
from .weights import GeneralModel, shipped

__all__ = ["GeneralModel", "error_bounds", "shipped", "solve"]
