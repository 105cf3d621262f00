"""What the camera's network minimises, and the batches that it sees."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np

from ..errors import InputError
from ..nn import Params
from ..training import distillation_loss, shuffled
from ..training.pieces import Batch
from .camera import Camera
from .model import Model
from .presets import Recipe

LEAST_ERROR = 1e-6  # keeps the logarithm of a blank image's error finite
TAPE_BYTES = 300 << 20  # of activations kept for one backward pass


@dataclass(frozen=True)
class Examples:
    """Signals x (count, channels, n), with recorded readings y or a camera that simulates them."""

    x: np.ndarray
    y: np.ndarray | None
    camera: Camera

    def read(self, items: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.camera.sense(self.x[items], rng) if self.y is None else self.y[items]

    def take(self, items: np.ndarray, rng: np.random.Generator) -> Batch:
        return self.x[items], self.read(items, rng)


@dataclass(frozen=True)
class Objective:
    """The trainer's `loss` and `draw` for a student, on the examples numbered `items`."""

    student: Model
    recipe: Recipe
    examples: Examples
    items: np.ndarray
    seed: int = 0
    teacher: Model | None = None

    @property
    def batch(self) -> int:
        return self.recipe.batch or min(max((1 << 14) // self.examples.x.shape[2], 2), 8)

    @property
    def piece(self) -> int:
        """The largest power of two of images, from 2 to 32, whose activations fit TAPE_BYTES."""
        net = self.recipe.architecture
        each = 4 * self.examples.x.shape[2] * net.stages * (net.layers - 1) * net.width
        return 1 << min(max(TAPE_BYTES // each, 2), 32).bit_length() - 1

    def draw(self, step: int, rng: np.random.Generator) -> Batch:
        """(x, the student's readings, and the teacher's of the same x if it runs)."""
        chosen = self.items[shuffled(len(self.items), self.batch, step, self.seed)]
        how, x = self.recipe.distillation, self.examples.x[chosen]
        read = partial(self.examples.read, chosen)
        if self.teacher is None or not how.runs_teacher:
            return x, read(rng)
        return x, *how.both_readings(read, partial(self.teacher.camera.sense, x), rng)

    def loss(self, params: Params, batch: Batch, rng: np.random.Generator) -> Any:
        (x, y), how = batch[:2], self.recipe.distillation
        stages = self.student.stages(y, params)
        taught = self.teacher.stages(batch[2]) if self.teacher and how.runs_teacher else None
        gap = anp.reshape(
            stages[-1].x - (how.target(x, stages, taught) if taught else x), (len(x), -1)
        )
        loss = anp.sum(gap * gap, axis=1) / x[0].size
        if self.recipe.loss == "log-mse":
            loss = anp.log(loss + LEAST_ERROR)
        loss = anp.sum(loss) / len(x)
        return loss + distillation_loss(stages, taught, how) if taught else loss


def check_teacher(teacher: Model, camera: Camera, channels: int, recipe: Recipe) -> None:
    """Refuse a teacher whose stages cannot be compared with the student's."""
    for what, theirs, ours in (
        ("image size", teacher.camera.size, camera.size),
        ("number of patterns", teacher.camera.patterns.shape[0], camera.patterns.shape[0]),
        ("number of channels", teacher.channels, channels),
    ):
        if theirs != ours:
            raise InputError(f"the teacher's {what} is {theirs}, and the student's is {ours}")
    recipe.distillation.check_depths(recipe.architecture.stages, teacher.architecture.stages)
    if not teacher.camera.has_patterns_of(camera):
        raise InputError("the teacher's patterns are not the student's, or are in another order")
