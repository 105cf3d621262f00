"""Learning rates as functions of the step, and of the share of the budget that is spent."""

import math
from dataclasses import dataclass, replace

from .. import checks

SHAPES = ("constant", "cosine", "linear", "staircase")


@dataclass(frozen=True)
class Schedule:
    """A peak `rate`, reached over the first `warmup` share of the budget, and how it then falls.

    "cosine" and "linear" end at zero. "staircase" multiplies by `decay` after `every` steps.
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

    def scaled(self, factor: float) -> "Schedule":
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
