"""Detectors that need no training. Each takes the channel's error into account.

A detector is any function from a `Problem` and a `Constellation` to a `Decision`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .. import unrolled
from ..errors import InputError
from ..kernels import search
from .constellations import Constellation
from .detector import decide
from .ep import classical
from .problem import Decision, Problem

MOST_POINTS = 1 << 24  # for an exhaustive search
ROUTINE_POINTS = 1 << 16  # up to which it is the default
# Real entries up to which K-best is the default: with twice as many readings, and with fewer.
MOST_TREE_ENTRIES = (16, 48)
K = 128

Decide = Callable[[Problem, Constellation], Decision]


def zero_forcing(problem: Problem, constellation: Constellation) -> Decision:
    """x̂ = (AᵀA)⁻¹ Aᵀ y, whose entries have variances s² diag (AᵀA)⁻¹."""
    system, a = problem.whitened(constellation), constellation.levels[:, None, None]
    x, variance = system.solve(np.zeros_like(system.b), system.b)
    strength = (
        np.einsum("bmn,bmn->bn", problem.A, problem.A) / problem.variance(constellation)[:, None]
    )
    # variance · strength is 1 / sin² of the angle between a column and all the others.
    if not ((variance > 0) & (variance * strength < 1e12) & (strength > 0)).all():
        raise InputError(
            "zero forcing needs independent columns, and a channel is singular or has more "
            "transmitters than receivers: use another detector"
        )
    return Decision.of(-((x - a) ** 2) / (2 * variance))


@dataclass(frozen=True)
class ExpectationPropagation:
    """Classical EP. Its first stage alone is the LMMSE detector, with the bias removed."""

    stages: int

    def unrolled_for(self, n: int, constellation: Constellation) -> unrolled.Model:
        """The network and its fixed parameters, whatever the number n of real entries."""
        return classical(self.stages, constellation.name)

    def __call__(self, problem: Problem, constellation: Constellation) -> Decision:
        return decide(self.unrolled_for(problem.A.shape[2], constellation), problem)


def k_best(problem: Problem, constellation: Constellation) -> Decision:
    """A tree search that keeps the K best branches. Its soft bits come from that list."""
    marginals, best = search.k_best(problem, constellation.levels, K)
    return Decision(np.moveaxis(marginals, 2, 0), best)


def maximum_likelihood(problem: Problem, constellation: Constellation) -> Decision:
    """The likeliest vector, and exact soft bits."""
    levels, n = len(constellation.levels), problem.A.shape[2]
    if levels**n > MOST_POINTS:
        raise InputError(
            f"a search of all {levels}^{n} vectors is past the limit, 2^24: use kbest or ep"
        )
    marginals, best = search.exhaustive(problem, constellation.levels)
    return Decision(np.moveaxis(marginals, 2, 0), best)


def best_for_size(problem: Problem, constellation: Constellation) -> Decision:
    """An exhaustive search of small systems, K-best for middling ones, and EP for the rest."""
    m, n = problem.A.shape[1:]
    if len(constellation.levels) ** n <= ROUTINE_POINTS:
        return maximum_likelihood(problem, constellation)
    name = "kbest" if n <= MOST_TREE_ENTRIES[m < 2 * n] else "ep"
    return DETECTORS[name](problem, constellation)


DETECTORS: dict[str, Decide] = {
    "auto": best_for_size,
    "zf": zero_forcing,
    "lmmse": ExpectationPropagation(1),
    "ep": ExpectationPropagation(10),
    "kbest": k_best,
    "ml": maximum_likelihood,
}
