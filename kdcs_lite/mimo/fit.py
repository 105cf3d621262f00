"""Training a detector on a simulated link, alone or from a teacher."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from .. import checks, training
from ..errors import InputError
from ..files.atomic import PathLike
from ..nn import Params, Schedule
from ..training import Distillation, distillation_loss
from ..training.pieces import Batch
from .detnet import DetNet
from .ep import EP
from .link import Link
from .model import Model
from .problem import Problem


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it. Vary a preset with `dataclasses.replace`."""

    network: EP | DetNet
    schedule: Schedule
    batch: int
    steps: int
    clip: float | None = None
    distillation: Distillation = field(default_factory=lambda: Distillation(1e-2, 1e-2))

    def __post_init__(self) -> None:
        checks.whole(self.batch, 1, "the batch", 1 << 20)


PRESETS = {
    "ep": Recipe(EP(10), Schedule(0.08, "cosine"), batch=500, steps=400, clip=1e-3),
    "detnet": Recipe(DetNet(90), Schedule(9e-4, "staircase"), batch=5000, steps=1000),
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
        if teacher.network != ours:
            raise InputError(f"the teacher is {teacher.network}, and the student is {ours}")

    def settings(self, steps: int | None, minutes: float | None, seed: int) -> training.Settings:
        recipe, n = self.recipe, self.link.n
        steps = recipe.steps if steps is None and minutes is None else steps
        each = recipe.network.stages * n * (1 + n // 32)
        return training.Settings(
            steps,
            minutes,
            recipe.schedule,
            clip=recipe.clip,
            piece=max(PIECE_ENTRIES // each, 1),
            seed=seed,
            together=4,
        )

    def draw(self, step: int, rng: np.random.Generator) -> Batch:
        """(levels sent, the loss's scale, the student's problem, and the teacher's of the same)."""
        link, count = self.link, self.recipe.batch
        (H, digits), snr = (
            link.draw(count, rng),
            rng.uniform(min(self.snr_db), max(self.snr_db), count),
        )
        problem, x = link.receive(H, digits, snr, rng), link.constellation.levels[digits]
        scale = np.full(count, self.recipe.network.loss_scale(problem, x))
        if self.teacher is None:
            return digits, scale, *problem
        theirs = replace(link, sigma=self.teacher.link["sigma"], pilots=self.teacher.link["pilots"])
        return digits, scale, *problem, *theirs.receive(H, digits, snr, rng)

    def loss(self, params: Params, batch: Batch, rng: np.random.Generator) -> Any:
        (digits, scale), network, constellation = (
            batch[:2],
            self.recipe.network,
            self.link.constellation,
        )
        stages, log_p = network.run(params, Problem(*batch[2:6]), constellation)
        x = constellation.levels.astype(stages[0].x.dtype)[digits]
        loss = network.loss(stages, log_p, digits, x, float(scale[0]))
        if self.teacher is None:
            return loss
        taught = network.run(self.teacher.frozen_params, Problem(*batch[6:]), constellation)[0]
        return loss + distillation_loss(stages, taught, self.recipe.distillation)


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

    A teacher sees the same channels and symbols, with the channel error that it trained on.
    """
    recipe = checks.named(preset, PRESETS, "preset")
    objective, network = Objective(link, snr_db, recipe, teacher), recipe.network
    settings, rng = objective.settings(steps, minutes, seed), np.random.default_rng([seed, 0, 1])
    start = network.initial_params(link.n, rng)
    alone = Objective(link, snr_db, replace(recipe, batch=max(recipe.batch, 4000)))
    held, piece = alone.draw(0, rng), settings.piece
    pieces = [tuple(array[i : i + piece] for array in held) for i in range(0, len(held[0]), piece)]
    result = training.train(
        objective.loss,
        start,
        objective.draw,
        settings,
        validate=lambda params: (
            sum(alone.loss(params, p, rng) * len(p[0]) for p in pieces) / len(held[0])
        ),
        checkpoint=checkpoint,
        identity=(link, link.measured, snr_db, recipe, teacher and teacher.params),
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
