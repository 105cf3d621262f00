"""Allocations beyond the paper's, from three models of what makes an entry worth measuring.

Each gives weights (n,), to which the variances are proportional.
"""

from collections.abc import Iterator
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import make_vjp
from scipy import special

from ..nn import Adam
from .gaussian import Gaussian
from .signals import entry_variances

EXPONENTS = (0.25, 0.5, 0.75, 1.5, 2.5, 5.0)
STRENGTHS = (1.0, 1.5, 2.0, 3.0)
STOPS = (10, 25, 60)
MODEL_COST = 6e7  # n rank², the multiply-adds of one evaluation of the Gaussian model


def candidates(x: np.ndarray, measurements: int, noise_over_power: float) -> dict[str, np.ndarray]:
    """Every candidate's weights, by name.

    Parameters
    ----------
    x : ndarray (count, n)
    measurements : int
    noise_over_power : float
        σ²/P.

    Returns
    -------
    dict of ndarray (n,)
    """
    variances = entry_variances(x)
    found: dict[str, np.ndarray] = {}
    # An entry that never varied is taken to be like the quieter ones that did.
    variances[variances == 0] = np.quantile(variances[variances > 0], 0.05)
    if np.count_nonzero(x) < x.size / 2:
        w = l1_weights((np.count_nonzero(x, axis=0) + 0.5) / (len(x) + 1), bool(x.min() < 0))
        found |= {f"sparsity^{strength:g}": w ** (-2 * strength) for strength in STRENGTHS}
    found |= {f"variance^{p:g}": (variances / variances.max()) ** p for p in EXPONENTS}
    model = Gaussian.fit(x).reduced(int(np.sqrt(MODEL_COST / x.shape[1])))
    path = enumerate(gradient_path(model, measurements, noise_over_power, max(STOPS)), 1)
    return found | {f"gradient {step}": h for step, h in path if step in STOPS}


def l1_weights(pi: np.ndarray, signed: bool) -> np.ndarray:
    """The weights of an ℓ1 norm that needs fewest measurements, if entry i is non-zero with π_i.

    They minimise the statistical dimension Σ π (1 + w²) + (1 − π) k E(g − w)₊², for g ~ N(0, 1) and
    k = 2 if signed, else 1. So π w = (1 − π) k (φ(w) − w Q(w)). Plain basis pursuit applies these
    weights when v ∝ 1/w².

    Parameters
    ----------
    pi : ndarray (n,)
    signed : bool

    Returns
    -------
    ndarray (n,)
    """
    w = np.geomspace(7, 0.25, 400)  # Below 0.25, an entry would take most of the power.
    excess = np.exp(-(w**2) / 2) / np.sqrt(2 * np.pi) - w * special.ndtr(-w)
    return np.interp(special.logit(pi), np.log((1 + signed) * excess / w), w)


def posterior_variances(h: Any, F: np.ndarray, psi: np.ndarray) -> Any:
    """e = diag (C⁻¹ + diag h)⁻¹ for C = FᵀF + diag ψ, by Woodbury's identity.

    Parameters
    ----------
    h, psi : ndarray (n,)
    F : ndarray (rank, n)

    Returns
    -------
    ndarray (n,)
    """
    keep = 1 / (1 + h * psi)
    M = np.eye(len(F), dtype=F.dtype) + anp.dot(F * (h * keep), F.T)
    return psi * keep + keep**2 * anp.sum(F * anp.dot(anp.linalg.inv(M), F), axis=0)


def gradient_path(
    model: Gaussian, measurements: int, noise_over_power: float, steps: int
) -> Iterator[np.ndarray]:
    """Weights after each step of descent on the linear MMSE decoder's expected error.

    For large matrices, y tells as much as seeing each x_i alone with a precision h_i ∝ v_i, where

        ℓ = Σ h_i (e_i + σ²/nP),   and the error is Σ e_i.

    Adam moves log h along that constraint, and Newton's method on h's scale restores it.

    Parameters
    ----------
    model : Gaussian
    measurements : int
        ℓ.
    noise_over_power : float
        σ²/P.
    steps : int

    Yields
    ------
    ndarray (n,)
    """
    unit = np.mean(model.psi + np.sum(model.F**2, axis=0))
    F, psi, n = model.F / np.sqrt(unit), model.psi / unit, len(model.psi)
    kappa = max(noise_over_power / (n * unit), 1e-8)

    def error_and_rows(log_h: Any) -> Any:
        h = anp.exp(log_h)
        e = posterior_variances(h, F, psi)
        return anp.log(anp.stack([anp.sum(e), anp.sum(h * (e + kappa)) / measurements]))

    log_h = np.log(np.sqrt(psi + np.sum(F**2, axis=0)) * measurements / n / (1 + kappa))
    state: dict[str, np.ndarray] = {}
    for t in range(-4, steps + 1):  # The first steps only find the constraint.
        backward, (_, excess) = make_vjp(error_and_rows)(log_h)
        d_rows = backward(np.array([0.0, 1.0]))
        log_h = log_h - np.clip(excess / max(d_rows.sum(), 1e-9), -2, 2)
        if t > 0:
            d_error = backward(np.array([1.0, 0.0]))
            along = d_error - d_rows * (d_error.sum() / max(d_rows.sum(), 1e-9))
            moved, state = Adam(epsilon=1e-3 / n).update({"h": log_h}, {"h": along}, state, t, 0.1)
            log_h = moved["h"]
            yield np.exp(log_h - log_h.max())
