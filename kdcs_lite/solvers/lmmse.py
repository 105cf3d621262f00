"""The linear minimum mean squared error estimate x̂ = μ + K (y − A μ)."""

import numpy as np

from ..kernels.threads import blas_within_setting

FLOOR = 1e-9  # least noise variance, as a share of the readings' own: float32 resolves no more


@blas_within_setting()
def lmmse_gain(A: np.ndarray, AC: np.ndarray, noise_variance: float) -> np.ndarray:
    """K = C Aᵀ (A C Aᵀ + s² I)⁻¹ of shape (n, m), from A and the product A C, both (m, n).

    C is the covariance of the signals; only its product with A is ever needed.
    """
    return np.linalg.solve(readings_covariance(A, AC, noise_variance), AC).T


def readings_covariance(A: np.ndarray, AC: np.ndarray, noise_variance: float) -> np.ndarray:
    """A C Aᵀ + s² I."""
    G = AC @ A.T
    G[np.diag_indices_from(G)] += max(noise_variance, FLOOR * np.trace(G) / len(G), 1e-30)
    return G
