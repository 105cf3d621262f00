"""Soft bits that mean what they say, and how much they tell."""

import math
from typing import Any

import autograd.numpy as anp
import numpy as np

from ..nn import constant, energy
from .constellations import Constellation
from .problem import Problem

FLOOR = 1e-4  # the least variance of an entry, over its mean energy
# Fitted by cross-entropy on random links from 2x2 to 32x64, with sure errors weighted up.
TRUST, DOUBT, TEMPER = 2.6, 0.3, 0.44


def scaled(log_p: Any, prior: Any = None) -> Any:
    """log p + prior (levels, batch, entries), shifted to make each entry's largest 0."""
    log_p = log_p if prior is None else log_p + prior
    return log_p - anp.max(constant(log_p), axis=0)


def exp(log_p: Any) -> Any:
    """p for a scaled log p. Underflow is slow, and changes no sum."""
    return anp.exp(anp.maximum(log_p, -100))


def stand_in(constellation: Constellation, shape: tuple[int, ...], prior: Any = None) -> Any:
    """λ and γ, of shape (batch, n): the Gaussians with the means and variances of the prior."""
    entries = shape[1] // len(constellation.coordinates)
    p = np.ones((len(constellation.levels), 1, entries)) if prior is None else exp(scaled(prior))
    x, v = constellation.moments(p)
    lam = 1 / anp.maximum(v, FLOOR * constellation.energy)
    return np.broadcast_to(lam, shape), np.broadcast_to(lam * x, shape)


def cavity(mu: Any, Sigma_ii: Any, lam: Any, gamma: Any) -> tuple[Any, Any]:
    """ν = μ/Σ_ii − γ and τ = 1/Σ_ii − λ: a Gaussian posterior without each entry's own (γ, λ).

    The rest of the system sees the entry as ν/τ, in Gaussian noise of variance 1/τ.
    """
    precision = 1 / Sigma_ii
    return precision * mu - gamma, precision - lam


def energy_allowance(problem: Problem, mu: Any, constellation: Constellation) -> Any:
    """s² / (noise + error ‖μ‖²), at most 1: a factor on log likelihoods that took x as average.

    The channel's error hurts a strong x more. μ is (batch, uses, n), and the result (batch, uses).
    """
    entries = mu.shape[2] // len(constellation.coordinates)
    most = entries * float(np.max(abs(constellation.levels) ** 2))
    s2 = problem.noise[:, None] + problem.error[:, None] * anp.minimum(np.vecdot(mu, mu), most)
    return anp.minimum(problem.variance(constellation)[:, None] / s2, 1)


def relative_residual(problem: Problem, x: Any, constellation: Constellation) -> Any:
    """ρ = ‖y − A x‖² / (m s²), of shape (batch, 1)."""
    A, y = problem[:2]
    r = y - np.vecdot(A, x[:, None].astype(A.dtype, copy=False))
    return (energy(r) / (y.shape[1] * problem.variance(constellation)))[:, None]


def hedged(own: Any, linear: Any, rho: Any, m: int, prior: Any = None) -> Any:
    """A detector's log probabilities, with the chance that it has settled on a wrong x.

    A detector that cancels interference is sure of each entry if the others are right, so it cannot
    tell when several are wrong together. LMMSE assumes nothing of the others, and can. So

        p = max(w p_own, p_linear / w, p_linear^TEMPER),   log w = max(TRUST − DOUBT z, −TRUST),

    where z = (ρ − 1) √(m/2) is the number of deviations by which the detector's residual is too
    large, and each p has 1 as its largest value.

    Parameters
    ----------
    own, linear : ndarray (levels, batch, entries)
        The detector's log likelihoods, and those of LMMSE.
    rho : ndarray (batch, 1)
        The detector's `relative_residual`, over m readings.
    m : int
    prior : ndarray (levels, batch, entries), optional
    """
    log_w = anp.maximum(TRUST - DOUBT * math.sqrt(m / 2) * (rho - 1), -TRUST)
    either = anp.maximum(scaled(own, prior) + log_w, scaled(linear, prior) - log_w)
    return anp.maximum(either, scaled(TEMPER * linear, prior))


def information(llr: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """1 − log₂(1 + e^∓llr) for each bit that was sent: 1 if sure and right, and 0 for llr = 0.

    Its mean is the rate that a decoder can reach by taking the soft bits at their word.
    """
    return 1 - np.logaddexp(0, np.where(bits, -llr, llr)) / math.log(2)
