"""Functions of arrays, recorded once and replayed as machine code."""

from .replay import Replay

__all__ = ["Replay"]
