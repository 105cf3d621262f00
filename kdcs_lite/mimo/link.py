"""A simulated link: symbols, a channel that the receiver knows inexactly, and noise."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..operators import gaussian_noise
from .channels import measured_channels, rayleigh
from .constellations import BITS, Constellation
from .problem import Problem, real_form

CONVENTIONS = {
    "receive": "SNR per receive antenna",
    "ebn0": "Eb/N0 per receive antenna",
    "detnet": "DetNet's SNR",
}
MOST_ANTENNAS = 1024


@dataclass(frozen=True)
class Link:
    """y = H x + w for `tx` unit-energy symbols and `rx` antennas.

    Parameters
    ----------
    tx, rx : int
    modulation : {"bpsk", "qpsk", "8psk", "16psk", "16qam", "64qam", "256qam"}
    convention : {"receive", "ebn0", "detnet"}
        What an SNR means, as `noise_variance` defines it.
    real : bool
        Real channels and noise, for BPSK only.
    correlation : float
        Between neighbouring antennas at both ends, in Kronecker's model.
    measured : ndarray (count, rx, tx), optional
        Channels to draw from, in place of Rayleigh ones. They are scaled to unit power.
    sigma : float
        The paper's drift. The true channel is the known one plus new N(0, σ²) entries.
    pilots : int, optional
        The receiver estimates the channel from this many orthogonal pilot vectors.

    Examples
    --------
    >>> print(Link(2, 4, "qpsk", "receive", pilots=8))
    2 tx, 4 rx, QPSK, Rayleigh channels, 8 pilots
    """

    tx: int
    rx: int
    modulation: str
    convention: str
    real: bool = False
    correlation: float = 0.0
    measured: np.ndarray | None = field(default=None, repr=False)
    sigma: float = 0.0
    pilots: int | None = None

    def __post_init__(self) -> None:
        checks.whole(self.tx, 1, "tx", MOST_ANTENNAS)
        checks.whole(self.rx, 1, "rx", MOST_ANTENNAS)
        checks.one_of(self.convention, CONVENTIONS, "SNR convention")
        checks.at_least(self.sigma, 0, "sigma")
        if self.constellation.axes == 2 and self.real:
            raise InputError(f"a real link carries only BPSK, not {self.modulation}")
        if not 0 <= self.correlation < 1:
            raise InputError(f"the correlation must be from 0 to below 1, not {self.correlation}")
        if self.pilots is not None:
            checks.whole(self.pilots, self.tx, "pilots, to be orthogonal,")
            if self.sigma:
                raise InputError("the channel's error comes from sigma or from pilots, not both")
        if self.measured is not None:
            if self.measured.shape[1:] != (self.rx, self.tx):
                raise InputError(
                    f"channels {self.measured.shape} are not (count, {self.rx}, {self.tx})"
                )
            if self.correlation or (self.real and self.measured.dtype.kind == "c"):
                raise InputError("measured channels cannot be made correlated or real")
            if not abs(np.mean(abs(self.measured) ** 2, dtype=np.float64) - 1) < 1e-3:
                scaled = measured_channels(self.measured, rx=self.rx, tx=self.tx)
                object.__setattr__(self, "measured", scaled)

    @property
    def constellation(self) -> Constellation:
        """The modulation's symbols."""
        return Constellation(self.modulation)

    @property
    def n(self) -> int:
        """The number of real entries in x."""
        return self.tx * self.constellation.axes

    def noise_variance(self, H: np.ndarray, snr_db: ArrayLike) -> np.ndarray:
        """V (count,), for real and imaginary parts together. With P = 1 the mean power of an entry:

        receive   V = tx P / SNR
        ebn0      N0 = P / (bits SNR);   V = N0, or N0 / 2 on a real link
        detnet    tr(AᵀA) / n / SNR for each real entry, from each channel's own power

        Parameters
        ----------
        H : ndarray (count, rx, tx)
        snr_db : float or array_like (count,)

        Returns
        -------
        ndarray (count,)
        """
        snr, parts = np.broadcast_to(10 ** (np.asarray(snr_db) / 10), len(H)), 2 - self.real
        if self.convention == "receive":
            return self.tx / snr
        if self.convention == "ebn0":
            return parts / (2 * BITS[self.modulation] * snr)
        entries = H.reshape(len(H), -1)
        return parts * np.vecdot(entries, entries).real / self.tx / snr

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Channels, and the level indices of the symbols sent.

        Parameters
        ----------
        count : int
        rng : numpy.random.Generator

        Returns
        -------
        ndarray (count, rx, tx), ndarray of int (count, n)
        """
        if self.measured is None:
            H = rayleigh(count, self.rx, self.tx, rng, self.real, self.correlation)
        else:
            H = self.measured[rng.integers(len(self.measured), size=count)]
        shape = count, self.tx * self.constellation.parts
        return H, rng.integers(len(self.constellation.levels), size=shape, dtype=np.int8)

    def receive(
        self, H: np.ndarray, indices: np.ndarray, snr_db: ArrayLike, rng: np.random.Generator
    ) -> Problem:
        """What the receiver sees. Under drift H is the known channel; with pilots, the true one.

        Parameters
        ----------
        H, indices : ndarray (count, rx, tx), ndarray (count, n)
            As `draw` returns them.
        snr_db : float or array_like (count,)
        rng : numpy.random.Generator

        Returns
        -------
        Problem
        """
        dtype = np.float32 if self.real else np.complex64
        x, V = self.constellation.points(indices).astype(dtype), self.noise_variance(H, snr_db)
        E = np.full(len(H), float(self.sigma) ** 2)
        # The drift's share of y is N(0, σ² ‖x‖² I), so no matrix of it is drawn.
        deviation = np.sqrt(V + E * np.vecdot(x, x).real).astype(np.float32)[:, None]
        y = (H @ x[..., None])[..., 0] + deviation * gaussian_noise((len(H), self.rx), rng, dtype)
        if self.pilots is not None:
            H, E = self.estimated(H, V, rng)
        return real_form(H, y, V, E, self.constellation)

    def estimated(
        self, H: np.ndarray, V: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """What orthogonal pilots tell of channels H at noise V (count,), and its error's variance.

        Least squares gives H + N(0, e). Shrunk by 1 + e, it is uncorrelated with its error.
        """
        e = (V / self.pilots).astype(np.float32)[:, None, None]
        noise = gaussian_noise(H.shape, rng, np.float32 if self.real else np.complex64)
        return (H + np.sqrt(e) * noise) / (1 + e), (e / (1 + e))[:, 0, 0].astype(float)

    def describe(self) -> dict[str, Any]:
        """The settings, with the number of measured channels in place of them."""
        return vars(self) | {"measured": None if self.measured is None else len(self.measured)}

    @classmethod
    def described(cls, settings: dict[str, Any]) -> Link:
        """The inverse of `describe`, with Rayleigh channels in place of measured ones."""
        return cls(**{name: value for name, value in settings.items() if name != "measured"})

    def __str__(self) -> str:
        drawn = "real Gaussian" if self.real else "Rayleigh"
        kind = drawn if self.measured is None else "measured"
        parts = [f"{self.tx} tx, {self.rx} rx, {self.modulation.upper()}, {kind} channels"]
        parts += [f"correlation {self.correlation:g}"] * bool(self.correlation)
        parts += [f"sigma {self.sigma:g}"] * bool(self.sigma)
        parts += [f"{self.pilots} pilots"] * bool(self.pilots)
        return ", ".join(parts)
