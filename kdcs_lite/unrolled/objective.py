"""What training minimises, with or without a teacher, and the batches that it sees."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..nn import Params, value_and_grad
from ..programs import Replay
from ..training import Settings, distillation_loss
from .model import Model
from .network import Network
from .recipe import Recipe
from .sources import Arrays, Source


class Batch(NamedTuple):
    """All that the loss needs besides the weights. Every array has the sample axis first."""

    x: np.ndarray  # the true signals
    labels: Arrays  # from `Network.labels`
    observed: Arrays  # by the student
    observed_by_teacher: Arrays  # empty unless the teacher has readings of its own


@dataclass(frozen=True)
class Objective:
    """A student's batches, loss and gradient. The fields are the arguments of `fit`."""

    network: Network
    source: Source
    recipe: Recipe
    teacher: Model | None = None
    teacher_source: Source | None = None

    def __post_init__(self) -> None:
        needed = self.teacher is not None and self.recipe.distillation.teacher_observes
        if needed != (self.teacher_source is not None):
            raise InputError(
                "`teacher_source` goes with a teacher whose Distillation has readings "
                '"own" or "part": give both, or neither and readings="student"'
            )

    def draw(self, step: int, rng: np.random.Generator) -> Batch:
        """The batch for step 0, 1, ..."""
        truth = self.source.draw(self.recipe.batch, step, rng)
        # The same random draws make the teacher's error a part of the student's.
        teacher_rng = copy.deepcopy(rng) if self.recipe.distillation.readings == "part" else rng
        observed, by_teacher = self.source.observe(truth, rng), {}
        if self.teacher_source is not None:
            by_teacher = self.teacher_source.observe(truth, teacher_rng)
        return Batch(truth["x"], self.network.labels(truth["x"], observed), observed, by_teacher)

    def loss(self, params: Params, batch: Batch) -> Any:
        """The network's own loss, plus the distillation losses: the paper's equation 3.2.

        It is a pure function, and a mean over the batch's samples.
        """
        network, teacher, use = self.network, self.teacher, self.recipe.distillation
        stages = network(params, **batch.observed)
        if teacher is None or not use.runs_teacher:
            return network.loss(stages, batch.x, **batch.labels)
        taught = teacher.network(teacher.params, **(batch.observed_by_teacher or batch.observed))
        target = use.target(batch.x, stages, taught)
        return network.loss(stages, target, **batch.labels) + distillation_loss(stages, taught, use)

    def gradient(
        self, params: Params, batch: Batch, rng: np.random.Generator
    ) -> tuple[float, Params]:
        """`loss` and its gradient for each weight. Every training step goes through here."""
        count, network = len(batch.x), self.network
        piece = _even_piece(count, network.piece(batch.observed)) if network.separable else count
        value, gradients = self._replay.total((params, np.array(1 / count)), batch, piece)
        return float(value), gradients

    @cached_property
    def _replay(self) -> Replay:
        loss = replace(self).loss  # A copy's, so that no cycle keeps the replay's memory.

        def share_of_gradient(shared: tuple[Params, np.ndarray], part: Batch) -> Any:
            params, weight = shared
            return value_and_grad(lambda p: weight * len(part.x) * loss(p, part), params)

        return Replay(share_of_gradient)

    def settings(self, steps: int | None, minutes: float | None = None, seed: int = 0) -> Settings:
        """The trainer's settings under the recipe, for this budget or else the recipe's own."""
        recipe = self.recipe
        return Settings(
            recipe.steps if steps is None and minutes is None else steps,
            minutes,
            recipe.schedule,
            recipe.optimiser,
            recipe.clip,
            validations=recipe.validations,
            seed=seed,
        )


def _even_piece(count: int, most: int) -> int:
    """A size for pieces. An even number of equal ones leaves no thread waiting."""
    fewest = 2 * math.ceil(count / (2 * most))
    exact = (pieces for pieces in range(fewest, 3 * fewest // 2 + 1, 2) if count % pieces == 0)
    return math.ceil(count / next(exact, fewest))
