"""Training a detector on a simulated link, alone or from a teacher."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .. import checks, training
from ..files import migrations
from ..files.atomic import PathLike
from ..nn import Params, Schedule
from ..training import SOFT_TARGETS, Distillation, distillation_loss
from ..training.checkpoints import Checkpoint
from ..training.pieces import Batch
from .detnet import DetNet
from .ep import EP
from .link import Link
from .model import Model
from .problem import Problem

PRINTED = Distillation(1e-2, 1e-2)
# DetNet's default: those losses, from the teacher's weights. Another network gives soft targets.
GUIDED = replace(PRINTED, rate=0.5)


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it. Vary a preset with `dataclasses.replace`.

    warm_start: a student begins from its teacher's weights, if their networks are equal.
    """

    network: EP | DetNet
    schedule: Schedule
    batch: int
    steps: int
    clip: float | None = None
    distillation: Distillation = PRINTED
    warm_start: bool = False

    def __post_init__(self) -> None:
        checks.whole(self.batch, 1, "the batch", 1 << 20)


_PAPER = Recipe(DetNet(90), Schedule(9e-4, "staircase"), batch=5000, steps=1000)
PRESETS = {
    "ep": Recipe(EP(10), Schedule(0.08, "cosine"), 500, 400, 1e-3, SOFT_TARGETS, warm_start=True),
    "detnet": replace(_PAPER, distillation=GUIDED, warm_start=True),
    "paper": _PAPER,
}
PIECE_ENTRIES = 1_100_000  # stages x entries x vectors that are differentiated at once


@dataclass(frozen=True)
class Objective:
    """The trainer's `loss` and `draw`. Each vector's SNR is uniform in dB over `snr_db`."""

    link: Link
    snr_db: tuple[float, float]
    recipe: Recipe
    teacher: Model | None = None

    def __post_init__(self) -> None:
        link, teacher, ours = self.link, self.teacher, self.recipe.network
        checks.finite_real(self.snr_db, "the SNR")
        size = 16 * self.recipe.batch * link.rx * link.n
        checks.fits_memory(size, "one batch", "use a smaller one")
        if teacher is None:
            return
        teacher.check_fits(link.n, link.constellation)
        self.how.check_depths(ours.stages, teacher.network.stages)

    @property
    def how(self) -> Distillation:
        chosen = self.recipe.distillation
        unlike = self.teacher is not None and self.teacher.network != self.recipe.network
        return SOFT_TARGETS if chosen == GUIDED and unlike else chosen

    @property
    def warm(self) -> bool:
        """Whether the student starts from its teacher's weights."""
        recipe, teacher = self.recipe, self.teacher
        return recipe.warm_start and teacher is not None and teacher.network == recipe.network

    def settings(self, steps: int | None, minutes: float | None, seed: int) -> training.Settings:
        recipe, n = self.recipe, self.link.n
        steps = recipe.steps if steps is None and minutes is None else steps
        each = recipe.network.stages * n * (1 + n // 32)
        return training.Settings(
            steps,
            minutes,
            recipe.schedule.scaled(self.how.rate if self.warm else 1),
            clip=recipe.clip,
            piece=max(PIECE_ENTRIES // each, 1),
            seed=seed,
            together=4,
        )

    def draw(self, step: int, rng: np.random.Generator) -> Batch:
        """(levels sent, the loss's scale, the student's problem, and the teacher's of the same)."""
        link, count = self.link, self.recipe.batch
        H, digits = link.draw(count, rng)
        sent = H, digits, rng.uniform(min(self.snr_db), max(self.snr_db), count)
        if self.teacher is None or not self.how.runs_teacher:
            problem, taught = link.receive(*sent, rng), ()
        else:
            error = {name: self.teacher.link[name] for name in ("sigma", "pilots")}
            problem, taught = self.how.both_readings(
                lambda rng: link.receive(*sent, rng),
                lambda rng: replace(link, **error).receive(*sent, rng),
                rng,
            )
        scale = self.recipe.network.loss_scale(problem, link.constellation.levels[digits])
        return digits, np.full(count, scale), *problem, *taught

    def loss(self, params: Params, batch: Batch, rng: np.random.Generator) -> Any:
        (digits, scale), constellation = batch[:2], self.link.constellation
        network, how, teacher = self.recipe.network, self.how, self.teacher
        stages, log_p = network.run(params, Problem(*batch[2:6]), constellation)
        x = constellation.levels.astype(stages[0].x.dtype)[digits]
        if teacher is None or not how.runs_teacher:
            return network.loss(stages, log_p, digits, x, float(scale[0]))
        taught = teacher.network.run(teacher.frozen_params, Problem(*batch[6:]), constellation)[0]
        loss = network.loss(stages, log_p, digits, how.target(x, stages, taught), float(scale[0]))
        return loss + distillation_loss(stages, taught, how)


def train(
    link: Link,
    snr_db: tuple[float, float],
    *,
    preset: str | Recipe = "ep",
    teacher: Model | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> Model:
    """Train on new channels and symbols at every step, at SNRs between the two of `snr_db`.

    A teacher sees the same channels and symbols. The recipe's `distillation` says what it does.
    """
    recipe = checks.named(preset, PRESETS, "preset")
    objective, network = Objective(link, snr_db, recipe, teacher), recipe.network
    settings, rng = objective.settings(steps, minutes, seed), np.random.default_rng([seed, 0, 1])
    start = network.initial_params(link.n, rng)
    if teacher is not None and objective.warm:
        start = {name: teacher.params[name] for name in start}
    alone = Objective(link, snr_db, replace(recipe, batch=max(recipe.batch, 4000)))
    held, piece = alone.draw(0, rng), settings.piece
    pieces = [tuple(array[i : i + piece] for array in held) for i in range(0, len(held[0]), piece)]
    used = recipe if teacher else replace(recipe, distillation=PRINTED)

    def validate(params: Params) -> float:
        def total(part: Batch) -> float:
            ran = network.run(params, Problem(*part[2:]), link.constellation)
            return len(part[0]) * network.validation_error(*ran, part[0], link.constellation.levels)

        return sum(map(total, pieces)) / len(held[0])

    if checkpoint is not None:
        given = (link, snr_db, recipe, teacher)
        checkpoint = Checkpoint(checkpoint, lambda *run: migrations.detector_run(*run, *given))
    result = training.train(
        objective.loss,
        start,
        objective.draw,
        settings,
        validate=validate,
        checkpoint=checkpoint,
        identity=(link, link.measured, snr_db, used, teacher and teacher.params),
        show_progress=show_progress,
    )
    x, problem = link.constellation.levels[pieces[0][0]], Problem(*pieces[0][2:])
    params = network.finish(result.params, problem, x, link.constellation)
    record = {
        "recipe": asdict(recipe),
        "snr_db": snr_db,
        "distilled": teacher is not None,
        "seed": seed,
    }
    record |= {"steps": result.steps, "seconds": result.seconds, "history": result.history}
    return Model(network, params, link.describe(), record)
