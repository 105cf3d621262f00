"""A Gaussian model of the signals, and the linear MMSE decoder under it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..kernels.threads import blas_within_setting
from ..solvers.components import principal_components
from ..solvers.lmmse import plus_noise
from ..solvers.sparse import linear_system
from .signals import as_rows, entry_variances

LEAST_VARIANCE = 1e-4  # of any entry, over the mean: none is taken as certain
MOST_SIDE = 4096  # of the matrix that is decomposed: past it, only this many signals are used


@dataclass(frozen=True)
class Gaussian:
    """The linear MMSE decoder for x ~ N(μ, C), with C = FᵀF + diag ψ.

    Parameters
    ----------
    mu, psi : ndarray (n,)
    F : ndarray (rank, n)
    """

    mu: np.ndarray
    F: np.ndarray
    psi: np.ndarray

    def __post_init__(self) -> None:
        if not (self.mu.shape == self.psi.shape == self.F.shape[1:] and self.mu.ndim == 1):
            raise InputError("the Gaussian model's arrays do not fit each other")
        if (self.psi < 0).any():
            raise InputError("the Gaussian model's variances ψ must not be negative")

    @classmethod
    @blas_within_setting()
    def fit(cls, signals: ArrayLike, rank: int = 1024) -> Gaussian:
        """The linear MMSE decoder for signals like these.

        F holds the leading principal components, and ψ is what they miss of unseen signals.

        Parameters
        ----------
        signals : array_like (count, ...)
        rank : int
            The most components.

        Returns
        -------
        Gaussian
        """
        x = as_rows(signals)
        floor, mu = LEAST_VARIANCE * entry_variances(x).mean(), x.mean(axis=0, dtype=np.float64)
        if min(x.shape) > MOST_SIDE:
            x = x[np.linspace(0, len(x) - 1, MOST_SIDE).astype(int)]
        Z = x - mu.astype(x.dtype)
        held = np.arange(len(Z)) % max(5, len(Z) // 1000) == 0
        directions = principal_components(Z[~held], rank)[1]
        missed = Z[held] - Z[held] @ directions.T @ directions
        deviations, directions = principal_components(Z, rank)
        return cls(mu, deviations[:, None] * directions, np.mean(missed**2, axis=0) + floor)

    def reduced(self, rank: int) -> Gaussian:
        """The same variances, with the correlations of the leading components only.

        Parameters
        ----------
        rank : int

        Returns
        -------
        Gaussian
        """
        return Gaussian(self.mu, self.F[:rank], self.psi + np.sum(self.F[rank:] ** 2, axis=0))

    @blas_within_setting()
    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        """x̂ = μ + C Aᵀ (A C Aᵀ + σ² I)⁻¹ (y − A μ).

        Parameters
        ----------
        A : array_like (ℓ, n)
        y : array_like (count, ℓ)
        noise_var : float
            σ², for each reading.

        Returns
        -------
        ndarray (count, n)
        """
        A, y = linear_system(A, y, len(self.mu), noise_var)
        A = A.astype(np.float64, copy=False)
        # C = L Lᵀ with L = [Fᵀ, diag √ψ], so neither C Aᵀ nor the gain need be formed.
        AFt, A_root_psi = A @ self.F.T, A * np.sqrt(self.psi)
        G = plus_noise(AFt @ AFt.T + A_root_psi @ A_root_psi.T, noise_var)
        t = np.linalg.solve(G, (y - A @ self.mu).T).T
        return self.mu + (t @ AFt) @ self.F + (t @ A) * self.psi
