"""Functions of arrays, recorded once and replayed as machine code."""

from . import autograd_calls  # noqa: F401
from .replay import Replay

__all__ = ["Replay"]
