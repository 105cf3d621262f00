"""y = A x + z with ℓ rows, where column i of A is N(0, v_i): drawing A, and a decoder's error."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import DivergenceError, InputError
from ..kernels.threads import blas_within_setting

# (A (ℓ, n), y (count, ℓ), the variance of z) → estimates (count, n)
Decoder = Callable[[np.ndarray, np.ndarray, float], ArrayLike]


def as_variances(values: ArrayLike) -> np.ndarray:
    """Checked variances (n,), in double precision."""
    v = checks.finite_real(values, "the variances").astype(np.float64).ravel()
    if not v.size or v.min() < 0 or not v.any():
        raise InputError("the variances must not be negative, nor all zero")
    return v


def draw_matrix(
    variances: ArrayLike, measurements: int, seed: int | np.random.Generator = 0
) -> np.ndarray:
    """A (ℓ, n). Under one seed, designs share their Gaussian draws, and more rows extend fewer.

    Parameters
    ----------
    variances : array_like (n,)
    measurements : int
        ℓ.
    seed : int or numpy.random.Generator

    Returns
    -------
    ndarray (ℓ, n)
    """
    v = as_variances(variances)
    checks.whole(measurements, 1, "the number of measurements")
    checks.fits_memory(8 * measurements * len(v), "the matrix", "use fewer measurements")
    if not isinstance(seed, np.random.Generator):
        checks.whole(seed, 0, "the seed")
    A = np.random.default_rng(seed).standard_normal((measurements, len(v)))
    A *= np.sqrt(v)
    return A


def check_setting(measurements: int, noise_var: float) -> None:
    """Refuse a number of measurements below 1, or a negative noise variance."""
    checks.whole(measurements, 1, "the number of measurements")
    checks.at_least(noise_var, 0, "the noise variance")


@dataclass(frozen=True)
class Task:
    """What a design is for: a decoder, ℓ measurements, and the variance of each one's noise.

    Parameters
    ----------
    decoder : callable
        From A (ℓ, n), y (count, ℓ) and the noise variance, it returns estimates (count, n).
    measurements : int
    noise_var : float
    """

    decoder: Decoder
    measurements: int
    noise_var: float = 0.0

    def __post_init__(self) -> None:
        check_setting(self.measurements, self.noise_var)

    def squared_errors(self, A: np.ndarray, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(x − x̂)² for signals that are measured through A.

        Parameters
        ----------
        A : ndarray (ℓ, n)
        x : ndarray (count, n)
        rng : numpy.random.Generator
            Of the noise.

        Returns
        -------
        ndarray (count, n)
        """
        with blas_within_setting():
            y = x @ A.T + math.sqrt(self.noise_var) * rng.standard_normal((len(x), len(A)))
        estimate = np.asarray(self.decoder(A, y, self.noise_var))
        if estimate.shape[:1] != x.shape[:1] or estimate.size != x.size:
            raise InputError(f"the decoder returned shape {estimate.shape} for signals {x.shape}")
        if not np.isfinite(estimate).all():
            raise DivergenceError("the decoder's estimate is not finite")
        return (estimate.reshape(x.shape) - x) ** 2

    def errors(
        self, design: np.ndarray, x: np.ndarray, matrices: int, seed: int
    ) -> list[np.ndarray]:
        """‖x − x̂‖² / n for each signal, in groups that each have their own matrix and signals.

        Parameters
        ----------
        design : ndarray (n,) or (ℓ, n)
            The variances, or one fixed matrix.
        x : ndarray (count, n)
        matrices : int
            The number of groups.
        seed : int
            Under one seed, designs meet the same draws and the same noise.

        Returns
        -------
        list of ndarray (signals in the group,)
        """
        groups = []
        for i, part in enumerate(np.array_split(x, min(matrices, len(x)))):
            matrix_rng, noise_rng = np.random.default_rng([seed, i]).spawn(2)
            A = design if design.ndim == 2 else draw_matrix(design, self.measurements, matrix_rng)
            groups.append(self.squared_errors(A, part, noise_rng).mean(axis=1))
        return groups
