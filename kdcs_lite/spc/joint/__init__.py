"""Channels and frames solved together, as a layer over any solver of one channel."""

from .acquisitions import pooled, solve_together

__all__ = ["pooled", "solve_together"]
