"""How a network is trained."""

from dataclasses import dataclass, field

from .. import checks
from ..nn import Adam, Schedule
from ..training import SOFT_TARGETS, Distillation


@dataclass(frozen=True)
class Recipe:
    """How to train a network. Vary one with `dataclasses.replace`.

    Parameters
    ----------
    schedule : Schedule, optional
        The learning rate. By default it falls from 1e-3 along a cosine.
    optimiser : Adam or Soap, optional
    batch : int, optional
        Samples in each step.
    steps : int, optional
        The budget, unless `fit` is given one.
    clip : float, optional
        The largest norm of the whole gradient.
    distillation : Distillation, optional
        What a teacher does, if there is one. By default it gives soft targets.
    warm_start : bool, optional
        Whether a student starts from its teacher's weights, if the two networks are of one class
        and their weights of the same shapes.
    validations : int, optional
        How many times, evenly spread, the weights are validated after the start.
    """

    schedule: Schedule = field(default_factory=Schedule)
    optimiser: Adam = field(default_factory=Adam)
    batch: int = 64
    steps: int = 1000
    clip: float | None = None
    distillation: Distillation = SOFT_TARGETS
    warm_start: bool = True
    validations: int = 10

    def __post_init__(self) -> None:
        checks.whole(self.batch, 1, "the batch", 1 << 20)
        checks.flag(self.warm_start, "warm_start")
