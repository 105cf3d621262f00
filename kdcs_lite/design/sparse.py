"""Basis pursuit and the Lasso as decoders, and the choice of their basis."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.digests import added_field
from ..kernels.threads import blas_within_setting
from ..operators import Diagonal, Product
from ..operators.bases import as_basis
from ..solvers.sparse import lasso, linear_system
from .signals import as_signals, split

REAL_BASES = ("cosine", "wavelet", "hartley")
BASES = ("auto", "samples", *REAL_BASES, "principal")
MARGIN = 0.9  # a basis must leave less than this share of the best ℓ1 norm so far
LEAST_SIZE = 0.1  # of the mean coefficient: no atom is ruled out
MOST_PRINCIPAL = 1024  # entries, up to which "auto" tries the principal components
MOST_JUDGED = 1 << 20  # entries of held-out signals in all, and an eighth of the training ones


@dataclass(frozen=True)
class L1:
    """x = Ψ c, for c = argmin ½‖A Ψ c − y‖² + λ Σ |c_j| / s_j.

    λ = threshold · σ · (the rms length of A's columns). A threshold of 0 is basis pursuit.

    Parameters
    ----------
    nonnegative : bool
        Search only c ≥ 0.
    threshold : float
    basis, shape : optional
        Ψ, and the shape of one signal, as in `solvers.lasso`. By default Ψ = I.
    scales : ndarray (n,), optional
        s, for a real basis. By default 1.
    """

    nonnegative: bool = False
    threshold: float = 0.0
    basis: Any = added_field(None)
    shape: tuple[int, ...] | None = added_field(None)
    scales: np.ndarray | None = added_field(None)

    def __post_init__(self) -> None:
        checks.at_least(self.threshold, 0, "the threshold")

    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        """The minimiser for each signal.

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
        A, y = linear_system(A, y, None, noise_var)
        weight = self.threshold * math.sqrt(noise_var / A.shape[1]) * float(np.linalg.norm(A))
        Psi = self.basis
        if self.scales is not None:
            Psi = Product(as_basis(Psi, self.shape or A.shape[1]), Diagonal(self.scales))
        x = lasso(A, y, weight, self.nonnegative, basis=Psi, shape=self.shape)
        return x.reshape(len(y), -1)

    def in_basis(self, basis: str, signals: ArrayLike, seed: int = 0) -> L1:
        """This decoder, with the Ψ and s that give held-out signals the least Σ |c_j| / s_j.

        s is 1, or the root of each coefficient's mean size in the other signals, with mean s² = 1.

        Parameters
        ----------
        basis : {"auto", "samples", "cosine", "wavelet", "hartley", "principal"}
            "principal" is the eigenvectors of Σ x xᵀ. "auto" tries them all, but keeps the samples
            for a non-negative decoder, and for signals that are mostly zeros.
        signals : array_like (count, ...)
        seed : int
            Of the choice of held-out signals.

        Returns
        -------
        L1

        Examples
        --------
        >>> waves = np.cos(np.pi * np.outer(np.arange(9), np.arange(32) + 0.5) / 32)
        >>> L1().in_basis("auto", waves).basis
        'cosine'
        """
        checks.one_of(basis, BASES, "basis")
        x, plain = as_signals(signals), L1(self.nonnegative, self.threshold)
        keeps_samples = self.nonnegative or len(x) < 3 or np.count_nonzero(x) < x.size / 2
        if basis == "samples" or (basis == "auto" and keeps_samples):
            return plain
        if self.nonnegative:
            raise InputError(f"{basis} coefficients have both signs: use sparse or lasso")
        shape, n = x.shape[1:], x[0].size
        train, held = split(x.reshape(-1, n), max(MOST_JUDGED // n, 1), seed)
        train = train[:: math.ceil(train.size / (8 * MOST_JUDGED))].astype(np.float64)
        names = (
            [*REAL_BASES, *["principal"] * (n <= MOST_PRINCIPAL)] if basis == "auto" else [basis]
        )
        best, least = plain, abs(held).sum() / len(held) if basis == "auto" else np.inf
        for name in names:
            atoms = _principal(train) if name == "principal" else name
            Psi = as_basis(atoms, shape)
            b, c = (abs(Psi.adjoint(part)).mean(axis=0) for part in (train, held))
            b += LEAST_SIZE * b.mean() or 1
            for s in (None, np.sqrt(b / b.mean())):
                if (size := np.sum(c if s is None else c / s)) < MARGIN * least:
                    best, least = replace(plain, basis=atoms, shape=shape, scales=s), size
        return best


@blas_within_setting()
def _principal(x: np.ndarray) -> np.ndarray:
    """The eigenvectors (n, n) of Σ x xᵀ, for x (count, n)."""
    checks.fits_memory(32 * x.shape[1] ** 2, "the principal components", "use a fixed basis")
    return np.linalg.eigh(x.T @ x)[1]
