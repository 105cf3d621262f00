"""A batch of detection problems in real form, which is all that a detector sees."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..nn import NormalEquations
from .constellations import Constellation

LEAST_NOISE = 1e-10  # as a share of the received power: zero noise is detected as this little


class Problem(NamedTuple):
    """y = (A + E) x + w with A (batch, m, n), y (batch, m) and real x (batch, n).

    noise and error (batch,) are the variances of the entries of w and E. Given x, the variance of
    each entry of y is noise + error ‖x‖².
    """

    A: np.ndarray
    y: np.ndarray
    noise: np.ndarray
    error: np.ndarray

    def variance(self, constellation: Constellation) -> np.ndarray:
        """That variance (batch,) at the mean of ‖x‖², which is the number of transmitters."""
        return self.noise + self.error * (self.A.shape[2] // constellation.axes)

    def whitened(self, constellation: Constellation) -> NormalEquations:
        """The normal equations, in double precision, of the system scaled to unit noise."""
        scale = self.variance(constellation).astype(np.float64)[:, None] ** -0.5
        A = self.A.astype(np.float64, order="C")
        A.reshape(len(A), -1)[:] *= scale
        return NormalEquations(A, self.y * scale)


def real_form(
    H: np.ndarray, y: np.ndarray, noise: np.ndarray, error: np.ndarray, constellation: Constellation
) -> Problem:
    """A = [[Re H, −Im H], [Im H, Re H]]; BPSK needs only its left half, or H if all is real.

    The variances (batch,) count real and imaginary parts together.
    """
    entries = H.reshape(len(H), -1)
    power = np.vecdot(entries, entries).real.astype(float)
    # An all-zero channel with no noise has no scale at all: any will do.
    noise = np.maximum(noise, LEAST_NOISE * power / H.shape[1]) + ((power == 0) & (noise == 0))
    if H.dtype.kind == y.dtype.kind == "f" and constellation.axes == 1:
        return Problem(H, y, noise, error)
    columns = (H, 1j * H)[: constellation.axes]
    A = np.block([[c.real for c in columns], [c.imag for c in columns]])
    return Problem(A, np.concatenate([y.real, y.imag], axis=1), noise / 2, error / 2)


@dataclass(frozen=True)
class Decision:
    """A detector's answer: unnormalised log probabilities (levels, batch, n), and its best x."""

    log_posterior: np.ndarray
    digits: np.ndarray

    @classmethod
    def of(cls, log_posterior: np.ndarray) -> "Decision":
        """The likeliest level of each entry."""
        return cls(log_posterior, log_posterior.argmax(axis=0))
