"""What separates real readings from the model: y = (A_k + A_u) x + w."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..files.codec import register
from .base import Operator
from .matrices import Dense


def gaussian_noise(
    shape: tuple[int, ...], rng: np.random.Generator, dtype: DTypeLike = np.float64
) -> np.ndarray:
    """Unit-variance noise. If complex, each part has variance 1/2 and they are independent."""
    kind: Any = np.dtype(dtype)
    if kind.kind == "f":
        return rng.standard_normal(shape, kind)
    parts = gaussian_noise((*shape, 2), rng, np.finfo(kind).dtype) * 0.5**0.5
    return parts.view(kind)[..., 0]


def with_fixed_error(A_k: Operator, sigma: float, rng: np.random.Generator) -> Operator:
    """A_k + A_u for one draw of A_u with independent N(0, σ²) entries: a miscalibrated sensor."""
    checks.at_least(sigma, 0, "sigma")
    if sigma == 0:
        return A_k
    m, n = A_k.shape
    checks.fits_memory(12 * m * n, f"a fixed error of {m} x {n} entries", "use drift instead")
    single = np.complex64 if A_k.dtype.kind == "c" else np.float32
    blocks = (rows + sigma * gaussian_noise(rows.shape, rng, single) for rows in A_k.row_blocks())
    return Dense(np.concatenate([block.astype(single) for block in blocks]))


@register("noise")
@dataclass(frozen=True)
class Noise:
    """Errors that are drawn anew for every signal.

    gaussian: the standard deviation of additive noise w.
    drift: σ of a new A_u for each signal. A_u x is N(0, σ²‖x‖² I), so no matrix is drawn.
    photon: the size of one photon, in readings. Counts of them are Poisson.
    signed: a reading is the difference of two exposures that together take in all the light Σ x,
        as for ±1 patterns. Otherwise it is one exposure, as for 0/1 masks.
    """

    gaussian: float = 0.0
    drift: float = 0.0
    photon: float = 0.0
    signed: bool = True

    def __post_init__(self) -> None:
        for name in ("gaussian", "drift", "photon"):
            checks.at_least(getattr(self, name), 0, f"the {name} noise")
            # A NumPy number would widen float32.
            object.__setattr__(self, name, float(getattr(self, name)))

    def light(self, x: np.ndarray, Ax: np.ndarray) -> np.ndarray:
        """The light behind each reading."""
        return np.maximum(abs(Ax), x.sum(axis=-1, keepdims=True)) if self.signed else abs(Ax)

    def read(self, A: Operator, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Noisy readings (..., m) of the signals x (..., n)."""
        x = checks.floating(x)
        y = A.forward(x)
        if self.photon:
            light = self.light(x, y).astype(np.float64)
            plus, minus = (rng.poisson((light + s * y) / (2 * self.photon)) for s in (1, -1))
            y = (self.photon * (plus - minus)).astype(y.dtype)
        if self.gaussian or self.drift:
            variance = self.gaussian**2 + self.drift**2 * np.vecdot(x, x).real[..., None]
            y = y + np.sqrt(variance) * gaussian_noise(y.shape, rng, y.dtype)
        return y
