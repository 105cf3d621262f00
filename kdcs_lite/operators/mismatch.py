"""What separates real readings from the model: y = (A_k + A_u) x + w."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from .base import Operator
from .matrices import Dense


def gaussian_noise(
    shape: tuple[int, ...], rng: np.random.Generator, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Unit-variance noise. If complex, each part has variance 1/2 and they are independent."""
    kind = np.dtype(dtype)
    if kind.kind == "f":
        return rng.standard_normal(shape, kind)  # type: ignore[call-overload]
    parts = gaussian_noise((*shape, 2), rng, np.finfo(kind).dtype) * 0.5**0.5
    return parts.view(kind)[..., 0]


def with_fixed_error(A_k: Operator, sigma: float, rng: np.random.Generator) -> Operator:
    """A_k + A_u for one draw of A_u with independent N(0, σ²) entries: a miscalibrated sensor."""
    checks.at_least(sigma, 0, "sigma")
    if sigma == 0:
        return A_k
    m, n = A_k.shape
    checks.fits_memory(24 * m * n, f"a fixed error of {m} x {n} entries", "use drift instead")
    return Dense(A_k.matrix() + sigma * gaussian_noise(A_k.shape, rng, A_k.dtype))


@dataclass(frozen=True)
class Noise:
    """Errors that are drawn anew for every signal.

    gaussian: the standard deviation of additive noise w.
    drift: σ of a new A_u for each signal. A_u x is N(0, σ²‖x‖² I), so no matrix is drawn.
    """

    gaussian: float = 0.0
    drift: float = 0.0

    def __post_init__(self) -> None:
        checks.at_least(self.gaussian, 0, "the noise")
        checks.at_least(self.drift, 0, "the drift")

    def variance(self, x: np.ndarray) -> np.ndarray:
        """The variance (..., 1) of each reading of the signals x (..., n)."""
        return self.gaussian**2 + self.drift**2 * np.vecdot(x, x).real[..., None]

    def read(self, A: Operator, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Noisy readings (..., m) of the signals x (..., n)."""
        x = checks.floating(x)
        y = A.forward(x)
        if self.gaussian or self.drift:
            y = y + np.sqrt(self.variance(x)) * gaussian_noise(y.shape, rng, y.dtype)
        return y
