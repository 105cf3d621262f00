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
(batch, n), and (levels, batch, n) for p.
"""

import math
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .. import checks
from ..files.codec import register
from ..nn import Params, constant, squared_error
from ..training import Stage
from .constellations import Constellation
from .problem import Decision, Problem

STEP = 0.3  # the classical β
FLOOR = 1e-4  # the classical least v, over the mean energy of an entry
LEAST = 0.1  # the least λ*, times that energy


@register("ep")
@dataclass(frozen=True)
class EP:
    """Unrolled EP. Its parameters do not depend on the number of antennas."""

    stages: int = 10
    dtype = np.float64  # of the parameters

    def __post_init__(self) -> None:
        checks.whole(self.stages, 1, "stages", 1000)

    def shapes(self, _: int) -> dict[str, tuple[int, ...]]:
        return {name: p.shape for name, p in self.initial_params().items()}

    def initial_params(self, *_: Any) -> Params:
        """The classical detector's: logit β, log κ, log floor and log c for each stage."""
        starts = [[math.log(STEP / (1 - STEP))], [0.0], [math.log(FLOOR)], [0.0]]
        return {"stages": np.repeat(starts, self.stages, axis=1), "sharpness": np.array(0.0)}

    def run(
        self, params: Params, problem: Problem, constellation: Constellation
    ) -> tuple[list[Stage], Any]:
        """Every stage's posterior mean, and the last one's log probabilities."""
        system, a = problem.whitened(constellation), constellation.levels[:, None, None]
        s2, energy = problem.variance(constellation)[:, None], float(np.mean(a**2))
        beta = 1 / (1 + anp.exp(-params["stages"][0]))
        kappa, floor, c = anp.exp(params["stages"][1:])

        def fidelity(x: Any) -> Any:
            return s2 * (system.times(x) - system.b)  # Aᵀ(A x − y)

        lam, gamma, stages = np.full(system.b.shape, 1 / energy), np.zeros(system.b.shape), []
        for i in range(self.stages):
            # (c G + diag λ)⁻¹ = (G + diag λ/c)⁻¹ / c
            mu, Sigma = system.solve(lam / c[i], system.b + gamma / c[i])
            precision = c[i] / Sigma
            tau, nu = precision - lam, precision * mu - gamma
            log_p = kappa[i] * a * (nu - tau * (a / 2))
            log_p = log_p - anp.max(constant(log_p), axis=0)
            p = anp.exp(anp.maximum(log_p, -100))  # Underflow is slow, and changes nothing.
            total, pa = anp.sum(p, axis=0), p * a
            x = anp.sum(pa, axis=0) / total
            stages.append(Stage(x, fidelity))
            if i + 1 < self.stages:
                v = anp.maximum(anp.sum(pa * a, axis=0) / total - x * x, floor[i] * energy)
                wanted = anp.maximum(1 / v - tau, LEAST / energy)
                gamma = gamma + beta[i] * (x * (tau + wanted) - nu - gamma)
                lam = lam + beta[i] * (wanted - lam)
        # The soft bits have a sharpness of their own, which changes no decision.
        log_p = anp.exp(params["sharpness"]) * constant(log_p)
        return stages, log_p - anp.log(anp.sum(anp.exp(anp.maximum(log_p, -100)), axis=0))

    def loss(
        self, stages: list[Stage], log_p: Any, digits: np.ndarray, x: np.ndarray, _: float
    ) -> Any:
        """The last stage's mean squared error. A little cross-entropy sets the sharpness."""
        sent = digits == np.arange(len(log_p))[:, None, None]
        return (squared_error(stages[-1].x, x) - 1e-3 * anp.sum(log_p * sent)) / x.size

    def validation_error(
        self, stages: list[Stage], log_p: Any, digits: np.ndarray, levels: np.ndarray
    ) -> float:
        return self.loss(stages, log_p, digits, levels[digits], 1.0)

    def loss_scale(self, *_: Any) -> float:
        return 1.0

    def finish(self, params: Params, *_: Any) -> Params:
        return params

    def decide(self, params: Params, problem: Problem, constellation: Constellation) -> Decision:
        return Decision.of(self.run(params, problem, constellation)[1])
