"""A Gaussian model of the signals, and the linear MMSE decoder under it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..kernels.threads import blas_within_setting
from ..solvers.lmmse import lmmse_gain
from ..solvers.sparse import linear_system
from .signals import as_rows, entry_variances

LEAST_VARIANCE = 1e-4  # of any entry, over the mean: none is taken as certain
MOST_SIDE = 4096  # of the matrix that is decomposed: past it, only this many signals are used


@dataclass(frozen=True)
class Gaussian:
    """x ~ N(μ, C) with C = FᵀF + diag ψ, for μ (n,), F (rank, n) and ψ (n,)."""

    mu: np.ndarray
    F: np.ndarray
    psi: np.ndarray

    def __post_init__(self) -> None:
        if not (self.mu.shape == self.psi.shape == self.F.shape[1:] and self.mu.ndim == 1):
            raise InputError("the Gaussian model's arrays do not fit each other")

    @classmethod
    @blas_within_setting()
    def fit(cls, signals: ArrayLike, rank: int = 1024) -> "Gaussian":
        """The linear MMSE decoder for signals like these.

        F holds the leading principal components, and ψ is what they miss of unseen signals.
        """
        x = as_rows(signals)
        floor, mu = LEAST_VARIANCE * entry_variances(x).mean(), x.mean(axis=0, dtype=np.float64)
        if min(x.shape) > MOST_SIDE:
            x = x[np.linspace(0, len(x) - 1, MOST_SIDE).astype(int)]
        Z = x - mu.astype(x.dtype)
        held = np.arange(len(Z)) % max(5, len(Z) // 1000) == 0
        directions = _components(Z[~held], rank)[1]
        missed = Z[held] - Z[held] @ directions.T @ directions
        deviations, directions = _components(Z, rank)
        return cls(mu, deviations[:, None] * directions, np.mean(missed**2, axis=0) + floor)

    def reduced(self, rank: int) -> "Gaussian":
        """The same variances, with the correlations of the leading components only."""
        return Gaussian(self.mu, self.F[:rank], self.psi + np.sum(self.F[rank:] ** 2, axis=0))

    @blas_within_setting()
    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        """x̂ = μ + C Aᵀ (A C Aᵀ + σ² I)⁻¹ (y − A μ)."""
        A, y = linear_system(A, y, len(self.mu), noise_var)
        A = A.astype(np.float64, copy=False)
        K = lmmse_gain(A, (A @ self.F.T) @ self.F + A * self.psi, noise_var)
        return self.mu + (y - A @ self.mu) @ K.T


def _components(Z: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations and unit directions, largest first, from the smaller Gram matrix."""
    tall = len(Z) >= Z.shape[1]
    values, vectors = np.linalg.eigh((Z.T @ Z if tall else Z @ Z.T).astype(np.float64))
    kept = np.flatnonzero(values > 10 * np.finfo(Z.dtype).eps * values[-1])[::-1][:rank]
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept].T
    directions = vectors if tall else (vectors / lengths[:, None]).astype(Z.dtype) @ Z
    return lengths / np.sqrt(len(Z)), directions
