"""Learning rates as functions of the step, and of the share of the budget that is spent."""

import math
from dataclasses import dataclass, replace

from .. import checks

SHAPES = ("constant", "cosine", "linear", "staircase")


@dataclass(frozen=True)
class Schedule:
    """A learning rate that rises to its peak, and how it then falls.

    Parameters
    ----------
    rate : float, optional
        The peak.
    shape : {"cosine", "linear", "constant", "staircase"}, optional
        The first two end at zero.
    warmup : float, optional
        The share of the budget over which it rises.
    decay : float, optional
    every : int, optional
        A staircase multiplies the rate by `decay` after `every` steps.

    Examples
    --------
    >>> Schedule(0.5, "linear")(step=10, spent=0.5)
    0.25
    """

    rate: float = 1e-3
    shape: str = "cosine"
    warmup: float = 0.0
    decay: float = 0.97
    every: int = 50

    def __post_init__(self) -> None:
        checks.positive(self.rate, "the learning rate")
        checks.one_of(self.shape, SHAPES, "schedule")
        checks.at_least(self.warmup, 0, "the warm-up")
        checks.positive(self.decay, "the decay")
        checks.whole(self.every, 1, "the steps between decays")

    def scaled(self, factor: float) -> Schedule:
        return replace(self, rate=factor * self.rate)

    def __call__(self, step: int, spent: float) -> float:
        if spent < self.warmup:
            return self.rate * max(spent / self.warmup, 0.01)
        fallen = (spent - self.warmup) / (1 - self.warmup)
        factor = {
            "constant": 1.0,
            "cosine": (1 + math.cos(math.pi * fallen)) / 2,
            "linear": 1 - fallen,
            "staircase": self.decay ** (step // self.every),
        }
        return self.rate * factor[self.shape]
