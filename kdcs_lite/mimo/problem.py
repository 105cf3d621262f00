"""A batch of detection problems in real form, which is all that a detector sees."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from ..nn import NormalEquations, energy
from .constellations import Constellation

LEAST_NOISE = 1e-10  # as a share of the received power: zero noise is detected as this little


class Problem(NamedTuple):
    """y = (A + E) x + w for real x. Given x, each entry of y has variance noise + error ‖x‖².

    Attributes
    ----------
    A : ndarray (batch, m, n)
    y : ndarray (batch, m)
    noise, error : ndarray (batch,)
        The variances of the entries of w and E.
    """

    A: np.ndarray
    y: np.ndarray
    noise: np.ndarray
    error: np.ndarray

    def variance(self, constellation: Constellation) -> np.ndarray:
        """That variance (batch,) at the mean of ‖x‖²."""
        return self.noise + self.error * (self.A.shape[2] * constellation.energy)

    def whitened(self, constellation: Constellation) -> NormalEquations:
        """The normal equations, in double precision, of the system scaled to unit noise."""
        scale = self.variance(constellation).astype(np.float64)[:, None] ** -0.5
        return NormalEquations(self.A * scale[:, None], self.y * scale)

    @classmethod
    def of(
        cls,
        H: Sequence[Any],
        y: Sequence[Any],
        noise: Any,
        error: Any,
        constellation: Constellation,
        image: Sequence[Any] | None = None,
    ) -> Problem:
        """From the real part of H and of y, and unless all is real also their imaginary parts.

        A = [[Re H, −Im H], [Im H, Re H]], of which BPSK needs only the left half. The variances
        (batch,) count real and imaginary parts together. With the parts of an `image` G, the
        system is y = H x + G x̄: then Re x meets H + G, and Im x meets H − G.
        """
        parts, axes = len(H), constellation.axes
        left = right = H
        if image is not None:
            left, right = ([h + s * g for h, g in zip(H, image, strict=True)] for s in (1, -1))
        A, b = (anp.concatenate(part, axis=1) if parts == 2 else part[0] for part in (left, y))
        power = energy(A).astype(np.float64) * (axes * constellation.energy)
        if axes == 2:
            A = anp.concatenate([A, anp.concatenate([-right[1], right[0]], axis=1)], axis=2)
        # An all-zero channel with no noise has no scale at all: any will do.
        noise = anp.maximum(noise, LEAST_NOISE / H[0].shape[1] * power) + (power + noise == 0)
        return cls(A, b, noise / parts, error / parts)


def real_form(
    H: np.ndarray,
    y: np.ndarray,
    noise: np.ndarray,
    error: np.ndarray,
    constellation: Constellation,
    image: np.ndarray | None = None,
) -> Problem:
    """`Problem.of` for real or complex H and image (batch, rx, tx), and y (batch, rx)."""
    if H.dtype.kind == y.dtype.kind == "f" and constellation.axes == 1 and image is None:
        return Problem.of([H], [y], noise, error, constellation)
    G = None if image is None else [image.real, image.imag]
    return Problem.of([H.real, H.imag], [y.real, y.imag], noise, error, constellation, G)


class Decision(NamedTuple):
    """A detector's answer.

    Attributes
    ----------
    log_posterior : ndarray (levels, batch, entries)
        Unnormalised log probabilities of each entry's levels.
    indices : ndarray of int (batch, entries)
        The levels of its best x.
    """

    log_posterior: np.ndarray
    indices: np.ndarray

    @classmethod
    def of(cls, log_posterior: np.ndarray) -> Decision:
        """The likeliest level of each entry."""
        return cls(log_posterior, log_posterior.argmax(axis=0))
