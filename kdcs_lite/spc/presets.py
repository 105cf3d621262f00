"""The recipes: the paper's, two for a budget of minutes, and one for few images."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from .. import checks, unrolled
from ..errors import InputError
from ..files.archive import archive_version
from ..files.atomic import PathLike
from ..nn import Adam, Schedule, Soap
from ..training import SOFT_TARGETS, Distillation
from .admm import LOSSES, Architecture


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it. Vary a preset with `dataclasses.replace`.

    Parameters
    ----------
    architecture : Architecture
    schedule : Schedule
    optimiser : Adam or Soap
    batch : int or None
        None takes 8 images of 32x32, and down to 2 larger ones.
    epochs : int or None
        The budget unless one is given. None is one minute.
    loss : {"mse", "log-mse"}
        For each image. The second maximises the mean PSNR.
    calibrated : bool
        Tell the network the calibrated operator, not the nominal one.
    warm_start : bool
        A student begins from its teacher's weights, if their architectures are equal.
    distillation : Distillation, optional
        What a teacher does.
    compact : bool, optional
        Keep one large matrix in place of three, for a small board. It starts further off.

    Examples
    --------
    >>> from dataclasses import replace
    >>> replace(PRESETS["paper"], batch=32).for_images(1024).batch
    32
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
        checks.one_of(self.loss, LOSSES, "loss")
        if self.batch is not None:
            checks.whole(self.batch, 1, "the batch", 1 << 20)
        if self.calibrated and self.architecture.update == "gradient":
            raise InputError("the paper's x-update sees the nominal operator only")

    def for_images(self, pixels: int) -> unrolled.Recipe:
        """The part that `unrolled.fit` takes, for images of so many pixels."""
        return unrolled.Recipe(
            self.schedule,
            self.optimiser,
            self.batch or min(max((1 << 14) // pixels, 2), 8),
            clip=1.0,
            distillation=self.distillation,
            warm_start=self.warm_start,
            validations=5,
        )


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
PRESETS["general"] = replace(
    PRESETS["fast"],
    architecture=Architecture(6, 3, 16, "general"),
    schedule=Schedule(1.8e-3, "linear", warmup=0.05),  # A higher rate learns few images by heart.
    batch=2,
)
PRESETS["deep"] = replace(
    PRESETS["fast"],
    architecture=Architecture(16, 3, 16, "exact"),
    schedule=Schedule(3e-3, "linear", warmup=0.05),
)
MOST_DEEP_PIXELS = 32 * 32  # On larger images a minute has too few steps for it to gain.


def default_preset(
    pixels: int,
    steps: int | None,
    minutes: float | None,
    taught: Architecture | None,
    checkpoint: PathLike | None,
) -> str:
    """The preset "deep" for a minute or more on small images, and otherwise "fast".

    A student follows its teacher's architecture `taught`, so as to start from its weights. A
    checkpoint of format version 1 goes on as it began.
    """
    if taught is not None:
        return "deep" if taught == PRESETS["deep"].architecture else "fast"
    if checkpoint is not None and Path(checkpoint).exists() and archive_version(checkpoint) == 1:
        return "fast"
    has_time = steps is None and (minutes is None or minutes >= 1)
    return "deep" if has_time and pixels <= MOST_DEEP_PIXELS else "fast"
