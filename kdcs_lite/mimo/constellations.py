"""Unit-energy constellations with the Gray labels of 3GPP TS 38.211, one real axis at a time."""

import itertools
from dataclasses import dataclass
from functools import cached_property, reduce

import autograd.numpy as anp
import numpy as np

from .. import checks

BITS = {"bpsk": 1, "qpsk": 2, "16qam": 4, "64qam": 6}


@dataclass(frozen=True)
class Constellation:
    """The symbols of "bpsk", "qpsk", "16qam" or "64qam".

    A symbol's even bits choose its real part, and its odd bits the imaginary part.
    BPSK is the real ±1, with +1 for bit 0. In real form, x holds all real parts and then all
    imaginary parts, each as a number into `levels`.
    """

    name: str

    def __post_init__(self) -> None:
        checks.one_of(self.name, BITS, "modulation")

    @property
    def axes(self) -> int:
        return 1 if self.name == "bpsk" else 2

    @cached_property
    def labels(self) -> np.ndarray:
        """(levels, bits on one axis): the label of each level."""
        return np.array([*itertools.product((0, 1), repeat=BITS[self.name] // self.axes)], np.uint8)

    @cached_property
    def levels(self) -> np.ndarray:
        """s₀ (4 − s₁ (2 − s₂)) for 64-QAM, s₀ (2 − s₁) for 16-QAM, with s = 1 − 2 bit; scaled."""
        signs = 1 - 2.0 * self.labels.T
        amplitude = signs[-1]
        for depth, s in enumerate(signs[-2::-1], 1):
            amplitude = s * (2**depth - amplitude)
        return amplitude / np.sqrt(self.axes * np.mean(amplitude**2))

    def symbols(self, digits: np.ndarray) -> np.ndarray:
        """(count, tx) from level numbers (count, n) in real form."""
        parts = np.split(self.levels[digits], self.axes, axis=1)
        return parts[0] if self.axes == 1 else parts[0] + 1j * parts[1]

    def per_symbol(self, per_axis: np.ndarray) -> np.ndarray:
        """(count, tx, bits in a symbol) from values (count, n, bits on one axis)."""
        count, n, bits = per_axis.shape
        parts = anp.reshape(per_axis, (count, self.axes, n // self.axes, bits))
        return anp.reshape(
            anp.transpose(parts, (0, 2, 3, 1)), (count, n // self.axes, BITS[self.name])
        )

    def bits(self, digits: np.ndarray) -> np.ndarray:
        return self.per_symbol(self.labels[digits])

    def llr(self, log_posterior: np.ndarray) -> np.ndarray:
        """log P(1) / P(0) for each bit, from unnormalised log probabilities (levels, count, n)."""

        def log_sum(chosen: np.ndarray) -> np.ndarray:
            return reduce(
                anp.logaddexp, (log_posterior[k, ..., None] for k in np.flatnonzero(chosen))
            )

        ratios = [log_sum(bit == 1) - log_sum(bit == 0) for bit in self.labels.T]
        return self.per_symbol(anp.concatenate(ratios, axis=2))
