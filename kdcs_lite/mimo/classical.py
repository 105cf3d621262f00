"""Detectors that need no training. Each takes the channel's error, and priors, into account."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import autograd.numpy as anp
import numpy as np

from .. import checks
from ..errors import InputError, option
from ..kernels import search, tree
from ..nn import NormalEquations
from .constellations import Constellation
from .detector import Decide, Recordable
from .ep import EP
from .problem import Decision, Problem
from .soft_bits import cavity, energy_allowance, exp, scaled, stand_in

MOST_POINTS = 1 << 24  # for an exhaustive search
FEW_POINTS = 1 << 12  # up to which it is the default
MOST_BRANCHES = 1 << 14
# Chosen on links up to 32x32: the guiding EP's least variance over the squared spacing of the
# symbols, and KBest's ε, κ and d.
GUIDE_FLOOR = 0.115
DOUBT, TEMPER, DISCOUNT = 0.12, 0.5, 3.3


@dataclass(frozen=True)
class Linear(Recordable):
    """Unbiased LMMSE, or zero forcing. With G = AᵀA / s², and the prior's Gaussian (γ, λ):

        Σ = (G + diag λ)⁻¹,   μ = Σ (Aᵀy / s² + γ),   τ = 1/Σ_ii − λ,   ν = μ/Σ_ii − γ

    Entry i is then seen as ν/τ, in Gaussian noise of variance 1/τ. Zero forcing has γ = λ = 0.
    """

    zero_forcing: bool = False
    shares_channels = True

    def decide(self, problem: Problem, constellation: Constellation, prior: Any = None) -> Decision:
        """Zero forcing gives NaN for a singular channel."""
        (channels, m, n), count = problem.A.shape, len(problem.y)
        scale = problem.variance(constellation).astype(np.float64)[:, None, None] ** -0.5
        A, y = problem.A * scale, anp.reshape(problem.y, (channels, -1, m)) * scale
        lam, gamma = stand_in(constellation, (channels, n), prior)
        if self.zero_forcing:
            lam = gamma = np.zeros((channels, n))
        system = NormalEquations(A, y[:, 0])
        if count == channels:
            mu, Sigma_ii = system.solve(lam, system.b + gamma)
            mu = mu[:, None]
        else:
            offset, Sigma_ii, Sigma = system.solve_whole(lam, gamma)
            mu = y @ (A @ Sigma) + offset[:, None]
        if self.zero_forcing:
            # Σ_ii G_ii is 1 / sin² of the angle between a column and all the others.
            spread = Sigma_ii * anp.sum(A * A, axis=1)
            Sigma_ii = anp.where((spread > 0) & (spread < 1e12), Sigma_ii, np.nan)
        nu, tau = cavity(mu, Sigma_ii[:, None], lam[:, None], gamma[:, None])
        allowance = energy_allowance(problem, mu, constellation)[..., None]
        nu, tau = (anp.reshape(allowance * a, (count, n)) for a in (nu, tau))
        log_p = constellation.log_likelihood(nu, tau)
        return Decision.of(log_p if prior is None else log_p + prior)


@dataclass(frozen=True)
class ExpectationPropagation(Recordable):
    """Classical EP."""

    stages: int

    def decide(self, problem: Problem, constellation: Constellation, prior: Any = None) -> Decision:
        """The unrolled network, at its starting parameters."""
        network = EP(self.stages, constellation)
        return network.decide(network.initial_params(), problem, prior)


@dataclass(frozen=True)
class KBest(Recordable):
    """A tree search that keeps the k best branches, as `kernels.tree` describes it.

    The entries that a branch has not fixed are Gaussian, with the (γ, λ) of the last of some
    `stages` of EP. One stage is LMMSE. Weight that was lost before an entry was fixed goes to its
    levels by that stage's p, with a heavy tail from the first stage's:

        P(a) ∝ found(a) + (lost + ε ∛Λ) max(p(a), e^−d p₁(a)^κ),   with Λ the most that any lost.

    ε and the tail allow for the errors of the weights, which grow as more is dropped.
    """

    k: int = 128
    stages: ClassVar[int] = 1

    def decide(self, problem: Problem, constellation: Constellation, prior: Any = None) -> Decision:
        """The best x of the list, and P."""
        s2, (_, m, n) = problem.variance(constellation).astype(np.float64), problem.A.shape
        A, y = problem.A / np.sqrt(s2)[:, None, None], problem.y / np.sqrt(s2)[:, None]
        system, white = NormalEquations(A, y), (A, y, problem.noise / s2, problem.error / s2)
        # With readings to spare, EP seldom settles wrongly, and a lower floor tells more.
        floor = GUIDE_FLOOR * min(n / m, 1) ** 0.5 * constellation.spacing**2 / constellation.energy
        guide = EP(self.stages, constellation)
        params = guide.initial_params(floor=floor)
        beliefs = guide.beliefs(params, system, prior, skip=True)
        first, last = beliefs[0], beliefs[-1]

        mu, _, Sigma = system.solve_whole(last.lam, system.b + last.gamma)
        log_p = np.moveaxis(last.log_p - np.log(exp(last.log_p).sum(axis=0)), 0, 2)
        found, lost, best = tree.k_best(
            (mu, Sigma, log_p), white, constellation.coordinates, self.k
        )
        p = np.exp(np.maximum(last.log_p, scaled(TEMPER * first.likelihood, prior) - DISCOUNT))
        lost = lost + DOUBT * lost.max(axis=1, keepdims=True) ** (1 / 3)
        P = np.moveaxis(found, 2, 0) + lost / p.sum(axis=0) * p
        return Decision(np.log(P + 1e-300), best)


def maximum_likelihood(
    problem: Problem, constellation: Constellation, prior: Any = None
) -> Decision:
    """The likeliest vector, and exact soft bits."""
    (batch, _, n), levels = problem.A.shape, len(constellation.levels)
    entries = n // len(constellation.coordinates)
    if levels**entries > MOST_POINTS:
        raise InputError(
            f"a search of all {levels}^{entries} vectors is past the limit, 2^24: use auto"
        )
    prior = np.zeros((batch, entries, levels)) if prior is None else np.moveaxis(prior, 0, 2)
    marginals, best = search.exhaustive(tuple(problem), constellation.coordinates, prior)
    return Decision(np.moveaxis(marginals, 2, 0), best)


@dataclass(frozen=True)
class Auto(KBest):
    """An exhaustive search of small systems. For the rest, K-best with the Gaussians of EP.

    Those know the constellation's bounds, and what the other entries rule out. A high floor on
    their variances keeps EP from settling on one x, so that choice is left to the search.
    """

    stages = 8

    def decide(self, problem: Problem, constellation: Constellation, prior: Any = None) -> Decision:
        """The decision of the search that suits the size."""
        bits = problem.A.shape[2] // constellation.axes * constellation.bits_per_symbol
        detector = maximum_likelihood if 2**bits <= FEW_POINTS else super().decide
        return detector(problem, constellation, prior)


DETECTORS: dict[str, Decide] = {
    "auto": Auto(),
    "zf": Linear(zero_forcing=True),
    "lmmse": Linear(),
    "ep": ExpectationPropagation(10),
    "kbest": KBest(),
    "ml": maximum_likelihood,
}


def chosen_detector(detector: str | Decide, k: int | None = None) -> Decide:
    """The detector of this name, keeping k branches if that is given. Any other is as it is."""
    chosen = checks.named(detector, DETECTORS, "detector")
    if k is None:
        return chosen
    if not isinstance(chosen, KBest):
        raise InputError(f"{option('k')} is for the detectors kbest and auto")
    checks.whole(k, 1, option("k"), MOST_BRANCHES)
    return replace(chosen, k=int(k))
