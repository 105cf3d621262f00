"""What training minimises, with or without a teacher, and the batches that it sees."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..nn import Params, value_and_grad
from ..programs import Replay
from ..training import Settings, distillation_loss
from ..training.distillation import teachers_lead
from ..training.pieces import even_piece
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
        return self._loss_and_lead(params, batch, None)[0]

    def _loss_and_lead(self, params: Params, batch: Batch, leads: Any) -> tuple[Any, Any]:
        network, teacher, use = self.network, self.teacher, self.recipe.distillation
        stages = network(params, **batch.observed)
        if teacher is None or not use.runs_teacher:
            return network.loss(stages, batch.x, **batch.labels), 0.0
        taught = teacher.network(teacher.params, **(batch.observed_by_teacher or batch.observed))
        own = network.loss(stages, use.target(batch.x, stages, taught, leads), **batch.labels)
        lead = teachers_lead(batch.x, stages, taught) if use.soft else 0.0
        return own + distillation_loss(stages, taught, use), lead

    def gradient(
        self, params: Params, batch: Batch, rng: np.random.Generator
    ) -> tuple[float, Params]:
        """`loss` and its gradient for each weight. Every training step goes through here."""
        count, network = len(batch.x), self.network
        piece = even_piece(count, network.piece(batch.observed)) if network.separable else count
        # Whether the teacher leads is known only after the last piece. So the last step's verdict
        # is assumed, and the step is done again if this one's differs.
        assumed = self._teacher_leads
        for _ in range(2):
            shared = params, np.array(1 / count), assumed
            value, gradients, lead = self._replay.total(shared, batch, piece)
            if assumed == (lead > 0):
                break
            assumed[...] = lead > 0
        return float(value), gradients

    @cached_property
    def _teacher_leads(self) -> np.ndarray:
        return np.array(False)

    @cached_property
    def _replay(self) -> Replay:
        loss_and_lead = replace(self)._loss_and_lead  # A copy's: a cycle would keep the memory.

        def share_of_gradient(shared: tuple[Params, Any, Any], part: Batch) -> Any:
            params, weight, leads = shared
            found: list[Any] = []

            def share_of_loss(params: Params) -> Any:
                found.extend(loss_and_lead(params, part, leads))
                return weight * len(part.x) * found[0]

            return *value_and_grad(share_of_loss, params), found[1]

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
