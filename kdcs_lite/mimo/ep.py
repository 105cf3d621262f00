"""Expectation propagation (Céspedes et al., 2014), unrolled. With fixed parameters it is classical.

Each entry's discrete prior is stood in for by a Gaussian with natural parameters (γ, λ). With
G = AᵀA / s² and b = Aᵀy / s², a stage is

    Σ = (c G + diag λ)⁻¹,   μ = Σ (c b + γ)                 the Gaussian posterior
    τ = 1/Σ_ii − λ,   ν = μ/Σ_ii − γ                        the cavity, without the entry's prior
    p(a) ∝ exp(κ (ν a − τ a²/2)),   with mean x and variance v ≥ floor
    λ* = max(1/v − τ, least),   γ* = x (τ + λ*) − ν         the Gaussian that would give x and v
    λ ← λ + β (λ* − λ),   γ ← γ + β (γ* − γ)

The publication skips an entry's update where 1/v − τ < 0. Bounding λ* instead makes fewer errors,
and leaves no jump for gradients to miss.

Each stage has its own β, κ, floor and a factor c on the precision of the noise. Arrays are
(batch, n), and (levels, batch, entries) for p. A prior multiplies p, and gives the first (γ, λ).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from .. import checks
from ..nn import NormalEquations, Params, constant
from ..training.distillation import Stage, squared_norms
from ..unrolled.sources import Arrays
from .detector import Detector
from .problem import Decision, Problem
from .soft_bits import (
    FLOOR,
    cavity,
    energy_allowance,
    exp,
    hedged,
    relative_residual,
    scaled,
    stand_in,
)

STEP = 0.3  # the classical β
LEAST = 0.1  # the least λ*, times that energy
CROSS_ENTROPY = 1e-3  # its weight in the loss


class Belief(NamedTuple):
    """One stage: the λ and γ that it took, its μ, its cavity's log likelihoods, log p and x."""

    lam: Any
    gamma: Any
    mu: Any
    likelihood: Any
    log_p: Any
    x: Any


@dataclass(frozen=True)
class Posterior(Stage):
    """EP's last stage, with the log probabilities (batch, levels, n) of its soft bits."""

    log_p: Any = None


@dataclass(frozen=True)
class EP(Detector, name="ep"):
    """Unrolled EP. Its parameters do not depend on the number of antennas.

    Parameters
    ----------
    stages : int, optional
    modulation : str, optional
        `mimo.train` takes it from the link.
    """

    stages: int = 10
    dtype = np.float64

    def __post_init__(self) -> None:
        checks.whole(self.stages, 1, "stages", 1000)

    def shapes(self, n: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight, whatever n."""
        return {name: p.shape for name, p in self.initial_params().items()}

    def initial_params(self, n: Any = None, rng: Any = None, floor: float = FLOOR) -> Params:
        """logit β, log κ, log floor and log c for each stage: by default, the classical ones."""
        starts = [[math.log(STEP / (1 - STEP))], [0.0], [math.log(floor)], [0.0]]
        return {"stages": np.repeat(starts, self.stages, axis=1), "sharpness": np.array(0.0)}

    def __call__(self, params: Params, **observed: Any) -> list[Stage]:
        """Every stage's posterior mean, from the fields of a `Problem`. The last is a Posterior."""
        problem = Problem(**observed)
        system, s2 = problem.whitened(self.constellation), problem.variance(self.constellation)

        def fidelity(x: Any) -> Any:
            return s2[:, None] * (system.times(x) - system.b)  # Aᵀ(A x − y)

        *early, last = self.beliefs(params, system)
        # The soft bits have a sharpness of their own, which changes no decision.
        log_p = anp.exp(params["sharpness"]) * constant(last.log_p)
        log_p = log_p - anp.log(anp.sum(exp(log_p), axis=0))
        stages = [Stage(belief.x, fidelity) for belief in early]
        return [*stages, Posterior(last.x, fidelity, anp.swapaxes(log_p, 0, 1))]

    def beliefs(
        self, params: Params, system: NormalEquations, prior: Any = None, skip: bool = False
    ) -> list[Belief]:
        """What each stage believes, for a system of unit noise.

        An entry keeps its (γ, λ) if its cavity is narrower than the classical floor, or with `skip`
        than the stage's own. Its γ* would pull as hard as τ with no λ* to hold it, and overshoot.
        """
        constellation, energy = self.constellation, self.constellation.energy
        beta = 1 / (1 + anp.exp(-params["stages"][0]))
        kappa, floor, c = anp.exp(params["stages"][1:])
        (lam, gamma), beliefs = stand_in(constellation, system.b.shape, prior), []
        for i in range(self.stages):
            # (c G + diag λ)⁻¹ = (G + diag λ/c)⁻¹ / c
            mu, Sigma = system.solve(lam / c[i], system.b + gamma / c[i])
            nu, tau = cavity(mu, Sigma / c[i], lam, gamma)
            likelihood = constellation.log_likelihood(nu, tau)
            log_p = scaled(kappa[i] * likelihood, prior)
            x, v = constellation.moments(exp(log_p))
            beliefs.append(Belief(lam, gamma, mu, likelihood, log_p, x))
            wanted = anp.maximum(1 / anp.maximum(v, floor[i] * energy) - tau, LEAST / energy)
            step = beta[i] * (tau * ((floor[i] if skip else FLOOR) * energy) < 1)
            gamma = gamma + step * (x * (tau + wanted) - nu - gamma)
            lam = lam + step * (wanted - lam)
        return beliefs

    def decide(self, params: Params, problem: Problem, prior: Any = None) -> Decision:
        """The last stage's likeliest levels. Its soft bits are hedged by the first stage's."""
        beliefs = self.beliefs(params, problem.whitened(self.constellation), prior)
        first, last, (_, log_kappa, _, log_c) = beliefs[0], beliefs[-1], params["stages"]
        # The first stage is LMMSE, but for a learned c: it must not be surer than that.
        allowance = energy_allowance(problem, first.mu[:, None], self.constellation)
        linear = first.likelihood * (allowance * anp.exp(-anp.maximum(log_c[0], 0)))
        if self.stages == 1:
            return Decision(scaled(linear, prior), last.log_p.argmax(axis=0))
        own = anp.exp(params["sharpness"] + log_kappa[-1]) * last.likelihood
        rho = relative_residual(problem, last.x, self.constellation)
        log_p = hedged(own, linear, rho, problem.y.shape[1], prior)
        return Decision(log_p, last.log_p.argmax(axis=0))

    def labels(self, x: np.ndarray, observed: Arrays) -> Arrays:
        """`sent` (batch, levels, n): 1 for the level that each entry has, and otherwise 0."""
        return {"sent": self.sent(x).astype(self.dtype)}

    def loss(self, stages: list[Any], x: Any, sent: Any) -> Any:
        """The last stage's mean squared error. A little cross-entropy sets the sharpness."""
        squared_error = anp.sum(squared_norms(stages[-1].x - x))
        return (squared_error - CROSS_ENTROPY * anp.sum(stages[-1].log_p * sent)) / x.size

    def estimate(self, params: Params, **observed: Any) -> Any:
        """The log probabilities (batch, levels, n) of each entry's levels."""
        last: Any = self(params, **observed)[-1]
        return last.log_p

    def error(self, estimate: np.ndarray, x: np.ndarray) -> float:
        """The loss, at the mean under those probabilities."""
        mean = self.constellation.moments(np.exp(estimate).swapaxes(0, 1))[0]
        return float(self.loss([Posterior(mean, None, estimate)], x, self.sent(x)))
