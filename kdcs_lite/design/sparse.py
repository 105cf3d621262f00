"""Basis pursuit and the Lasso as decoders. They learn nothing from the training signals."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..solvers.sparse import lasso, linear_system


@dataclass(frozen=True)
class L1:
    """argmin ½‖A x − y‖² + λ‖x‖₁, with λ = threshold · σ · (the rms length of A's columns).

    A threshold of 0 is basis pursuit, whatever the noise.

    Parameters
    ----------
    nonnegative : bool
        Search only x ≥ 0.
    threshold : float
    """

    nonnegative: bool = False
    threshold: float = 0.0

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
        return lasso(A, y, weight, self.nonnegative)
