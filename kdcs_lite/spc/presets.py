"""The two recipes: the paper's, and the best that was found for a budget of minutes."""

from dataclasses import dataclass, field
from typing import Any

from .. import checks
from ..errors import InputError
from ..nn import Adam, Schedule, Soap
from ..training import SOFT_TARGETS, Distillation, Settings
from .admm import Architecture


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it. Vary a preset with `dataclasses.replace`.

    batch: None takes 8 images of 32x32, and down to 2 larger ones.
    epochs: the budget unless one is given; None is one minute.
    loss: "mse", or "log-mse" for each image, which maximises the mean PSNR.
    calibrated: tell the network the calibrated operator, not the nominal one.
    warm_start: a student begins from its teacher's weights, if their architectures are equal.
    compact: keep one large matrix in place of three, for a small board. It starts further off.
    """

    architecture: Architecture
    schedule: Schedule
    optimiser: Adam
    batch: int | None
    epochs: int | None
    loss: str
    calibrated: bool
    warm_start: bool
    distillation: Distillation = field(default_factory=Distillation)
    compact: bool = False

    def __post_init__(self) -> None:
        checks.one_of(self.loss, ("mse", "log-mse"), "loss")
        if self.batch is not None:
            checks.whole(self.batch, 1, "the batch", 1 << 20)
        if self.calibrated and self.architecture.update == "gradient":
            raise InputError("the paper's x-update sees the nominal operator only")

    def settings(self, **run: Any) -> Settings:
        """The trainer's settings under this recipe; `run` gives the budget and the rest."""
        return Settings(schedule=self.schedule, optimiser=self.optimiser, clip=1.0, **run)


PRESETS = {
    "fast": Recipe(
        Architecture(stages=8, layers=3, width=16, update="exact"),
        Schedule(6e-3, "linear", warmup=0.05),
        Soap(),
        batch=None,
        epochs=None,
        loss="log-mse",
        calibrated=True,
        warm_start=True,
        distillation=SOFT_TARGETS,
    ),
    "paper": Recipe(
        Architecture(stages=10, layers=8, width=32, update="gradient", threshold_after=4),
        Schedule(5e-4, "constant"),
        Adam(),
        batch=600,
        epochs=50,
        loss="mse",
        calibrated=False,
        warm_start=False,
    ),
}
