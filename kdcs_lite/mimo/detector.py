"""What the unrolled detectors share. They observe the fields of a `Problem`."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .. import unrolled
from ..errors import InputError
from ..nn import Params
from ..unrolled.sources import Arrays
from .constellations import Constellation
from .problem import Decision, Problem

PIECE_ENTRIES = 350_000  # stages x entries x vectors that are differentiated at once


@dataclass(frozen=True)
class Detector(unrolled.Network, name="unrolled detector"):
    """An unrolled detector with so many stages. Training takes `modulation` from its link."""

    stages: int
    modulation: str | None = None

    dtype: ClassVar[type]  # of the weights and the stages

    @cached_property
    def constellation(self) -> Constellation:
        """The symbols that it detects."""
        if self.modulation is None:
            raise InputError("this detector needs a `modulation` before it can run")
        return Constellation(self.modulation)

    @abstractmethod
    def shapes(self, n: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight, for x of n real entries."""

    @abstractmethod
    def initial_params(self, n: int, rng: np.random.Generator) -> Params:
        """The starting weights, for x of n real entries."""

    @abstractmethod
    def log_posterior(self, params: Params, estimate: Any) -> Any:
        """Unnormalised log probabilities (levels, batch, n), from what `estimate` returned."""

    def init(self, source: unrolled.Source, rng: np.random.Generator) -> Params:
        """The starting weights, for the size of the source's vectors."""
        return self.initial_params(source.draw(1, 0, np.random.default_rng(0))["x"].shape[1], rng)

    def sent(self, x: np.ndarray) -> np.ndarray:
        """(batch, levels, n): true for the level nearest to each entry of x (batch, n)."""
        levels = self.constellation.levels
        nearest = np.abs(x[:, None] - levels[:, None]).argmin(axis=1)
        return nearest[:, None] == np.arange(len(levels))[:, None]

    def piece(self, observed: Arrays) -> int:
        """How many vectors go through at once."""
        n = observed["A"].shape[2]
        return max(PIECE_ENTRIES // (self.stages * n * (1 + n // 32)), 1)


def decide(model: unrolled.Model, problem: Problem) -> Decision:
    """The decision of a model whose network is a `Detector`."""
    network: Any = model.network
    return Decision.of(network.log_posterior(model.params, model.run(problem._asdict())))
