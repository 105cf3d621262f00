"""What a detector is: a function from a `Problem` and a `Constellation` to a `Decision`.

One that uses priors takes a third argument, the log probabilities (levels, batch, entries) of each
entry's levels, and counts them in its result.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from .. import unrolled
from ..errors import InputError
from ..nn import Params
from ..programs import Replay
from ..unrolled.sources import Arrays
from .constellations import Constellation
from .problem import Decision, Problem

PIECE_ENTRIES = 350_000  # stages x entries x vectors that are differentiated at once
ENTRIES_AT_ONCE = 1 << 20  # of the arrays that one thread holds
REPLAYED_AT_ONCE = 256  # vectors

Decide = Callable[..., Decision]


class Recordable(ABC):
    """A detector in `autograd.numpy` alone. `detect` replays it from the arrays to the bits."""

    # Whether `decide` takes several consecutive rows of y for each channel, and factorises it once.
    shares_channels: ClassVar[bool] = False

    @abstractmethod
    def decide(self, problem: Problem, constellation: Constellation, prior: Any = None) -> Decision:
        """The definition, which is a pure function of the arrays."""

    def replay_of(self, function: Callable[..., Any], constellation: Constellation) -> Replay:
        """A replay of `function(decide, constellation, batch)`, kept for the next call."""
        return _replay(function, self, constellation)

    def __call__(self, problem: Problem, constellation: Constellation, *prior: Any) -> Decision:
        """Decide on each vector of the problem."""
        piece = replayed_at_once(problem.A.shape[1], problem.A.shape[2], constellation)
        batch = problem, *(p.swapaxes(0, 1) for p in prior)  # A replay has the vectors first.
        log_p, indices = self.replay_of(_decision, constellation).rows((), batch, piece)
        return Decision(log_p.swapaxes(0, 1), indices)


@lru_cache(64)
def _replay(function: Callable[..., Any], detector: Recordable, symbols: Constellation) -> Replay:
    bound = partial(function, detector.decide, symbols)
    return Replay(lambda _, batch: bound(batch))


def _decision(decide: Decide, constellation: Constellation, batch: tuple) -> tuple:
    log_p, indices = decide(batch[0], constellation, *(p.swapaxes(0, 1) for p in batch[1:]))
    return log_p.swapaxes(0, 1), indices


def entries_of(m: int, n: int, constellation: Constellation) -> int:
    """The size of the largest array that detecting one vector takes, roughly."""
    return n * max(m, n, len(constellation.levels))


def replayed_at_once(m: int, n: int, constellation: Constellation) -> int:
    """The vectors in one piece of a replay."""
    return min(max(ENTRIES_AT_ONCE // entries_of(m, n, constellation), 1), REPLAYED_AT_ONCE)


@dataclass(frozen=True)
class Detector(unrolled.Network, name="unrolled detector"):
    """An unrolled detector with so many stages. Training takes `modulation` from its link."""

    stages: int
    modulation: str | Constellation | None = None

    dtype: ClassVar[type]  # of the weights and the stages

    @cached_property
    def constellation(self) -> Constellation:
        """The symbols that it detects."""
        if self.modulation is None:
            raise InputError("this detector needs a `modulation` before it can run")
        return Constellation.of(self.modulation)

    @abstractmethod
    def shapes(self, n: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight, for x of n real entries."""

    @abstractmethod
    def initial_params(self, n: int, rng: np.random.Generator) -> Params:
        """The starting weights, for x of n real entries."""

    @abstractmethod
    def decide(self, params: Params, problem: Problem, prior: Any = None) -> Decision:
        """The network's decision, with soft bits."""

    def init(self, source: unrolled.Source, rng: np.random.Generator) -> Params:
        """The starting weights, for the size of the source's vectors."""
        return self.initial_params(source.draw(1, 0, np.random.default_rng(0))["x"].shape[1], rng)

    def sent(self, x: np.ndarray) -> np.ndarray:
        """(batch, levels, entries): true for the level nearest to each entry of x (batch, n)."""
        closeness = self.constellation.log_likelihood(x, np.ones_like(x))
        return closeness.argmax(axis=0)[:, None] == np.arange(len(closeness))[:, None]

    def piece(self, observed: Arrays) -> int:
        """How many vectors go through at once."""
        n = observed["A"].shape[2]
        return max(PIECE_ENTRIES // (self.stages * n * (1 + n // 32)), 1)
