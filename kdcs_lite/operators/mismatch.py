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
    """Unit-variance noise. If complex, each part has variance 1/2 and they are independent.

    Parameters
    ----------
    shape : tuple of int
    rng : Generator
    dtype : dtype
        Real or complex, of single or double precision.

    Returns
    -------
    ndarray
        Of that shape and dtype.
    """
    kind: Any = np.dtype(dtype)
    if kind.kind == "f":
        return rng.standard_normal(shape, kind)
    parts = gaussian_noise((*shape, 2), rng, np.finfo(kind).dtype) * 0.5**0.5
    return parts.view(kind)[..., 0]


def with_fixed_error(A_k: Operator, sigma: float, rng: np.random.Generator) -> Operator:
    """A_k + A_u for one draw of A_u with independent N(0, σ²) entries: a miscalibrated sensor.

    Parameters
    ----------
    A_k : Operator, (m, n)
        The known operator.
    sigma : float
    rng : Generator

    Returns
    -------
    Operator, (m, n)
        Dense and in single precision, or A_k itself if σ = 0.
    """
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

    Parameters
    ----------
    gaussian : float
        The standard deviation of additive noise w.
    drift : float
        σ of a new A_u for each signal. A_u x is N(0, σ²‖x‖² I), so no matrix is drawn.
    photon : float
        The size of one photon, in readings. Counts of them are Poisson.
    signed : bool
        A reading is the difference of two exposures that together take in all the light Σ x, as
        for ±1 patterns. Otherwise it is one exposure, as for 0/1 masks.

    Examples
    --------
    >>> x = np.tile([3.0, 4.0], (10_000, 1))  # ‖x‖ = 5
    >>> y = Noise(drift=0.1).read(Dense([[1, 1]]), x, np.random.default_rng(0))
    >>> print(f"{y.mean():.1f} ± {y.std():.1f}")
    7.0 ± 0.5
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

    def light(self, x: np.ndarray, Ax: np.ndarray, detectors: int = 1) -> np.ndarray:
        """The light behind each reading.

        Parameters
        ----------
        x : ndarray, (..., n)
        Ax : ndarray, (..., m)
            The readings without noise.
        detectors : int
            How many share the scene's light. Each is taken to get an even share.

        Returns
        -------
        ndarray, (..., m)
        """
        total = x.sum(axis=-1, keepdims=True) / detectors
        return np.maximum(abs(Ax), total) if self.signed else abs(Ax)

    def read(self, A: Operator, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Noisy readings of signals.

        Parameters
        ----------
        A : Operator, (m, n)
        x : array_like, (..., n)
        rng : Generator

        Returns
        -------
        ndarray, (..., m)
        """
        x = checks.floating(x)
        y = A.forward(x)
        if self.photon:
            light = self.light(x, y, A.detectors).astype(np.float64)
            plus, minus = (rng.poisson((light + s * y) / (2 * self.photon)) for s in (1, -1))
            y = (self.photon * (plus - minus)).astype(y.dtype)
        if self.gaussian or self.drift:
            variance = self.gaussian**2 + self.drift**2 * np.vecdot(x, x).real[..., None]
            y = y + np.sqrt(variance) * gaussian_noise(y.shape, rng, y.dtype)
        return y
