"""The linear minimum mean squared error estimate x̂ = μ + K (y − A μ)."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..kernels.threads import blas_within_setting

FLOOR = 1e-9  # least noise variance, as a share of the readings' own: float32 resolves no more


@blas_within_setting()
def lmmse_gain(A: ArrayLike, AC: ArrayLike, noise_variance: float) -> np.ndarray:
    """K = C Aᴴ (A C Aᴴ + s² I)⁻¹, for signals of covariance C.

    Parameters
    ----------
    A : array_like (m, n)
        Real or complex.
    AC : array_like (m, n)
        The product A C, which is all that is needed of C.
    noise_variance : float
        s², for real and imaginary parts together.

    Returns
    -------
    ndarray (n, m)

    Examples
    --------
    >>> lmmse_gain([[1j]], [[1j]], 1.0).imag
    array([[-0.5]])
    """
    A, AC = checks.floating(A, "A"), checks.floating(AC, "A C")
    checks.at_least(noise_variance, 0, "the noise variance")
    if A.ndim != 2 or A.shape != AC.shape:
        raise InputError(f"A and A C must have one shape (m, n), not {A.shape} and {AC.shape}")
    return np.linalg.solve(readings_covariance(A, AC, noise_variance), AC).conj().T


def readings_covariance(A: np.ndarray, AC: np.ndarray, noise_variance: float) -> np.ndarray:
    """A C Aᴴ + s² I of shape (m, m), from A and A C, both (m, n)."""
    return plus_noise(AC @ A.conj().T, noise_variance)


def plus_noise(G: np.ndarray, noise_variance: float) -> np.ndarray:
    """G + s² I in G's place, with s² raised if need be to keep it invertible."""
    G[np.diag_indices_from(G)] += max(noise_variance, FLOOR * np.trace(G).real / len(G), 1e-30)
    return G
