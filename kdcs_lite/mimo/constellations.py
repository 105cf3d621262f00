"""Unit-energy constellations with the Gray labels of 3GPP TS 38.211, one real axis at a time."""

import itertools
from dataclasses import dataclass
from functools import cached_property, reduce

import autograd.numpy as anp
import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..recording import look_up

BITS = {"bpsk": 1, "qpsk": 2, "16qam": 4, "64qam": 6}


@dataclass(frozen=True)
class Constellation:
    """The symbols of "bpsk", "qpsk", "16qam" or "64qam".

    A symbol's even bits choose its real part, and its odd bits the imaginary part.
    BPSK is the real ±1, with +1 for bit 0. In real form, x holds all real parts and then all
    imaginary parts, each as an index into `levels`.

    Parameters
    ----------
    name : {"bpsk", "qpsk", "16qam", "64qam"}
    """

    name: str

    def __post_init__(self) -> None:
        checks.one_of(self.name, BITS, "modulation")

    @property
    def axes(self) -> int:
        """The real numbers in a symbol."""
        return 1 if self.name == "bpsk" else 2

    @property
    def bits_per_symbol(self) -> int:
        """log₂ of the number of symbols."""
        return BITS[self.name]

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

    def symbols(self, values: ArrayLike) -> np.ndarray:
        """The symbols that bits or level indices stand for.

        Parameters
        ----------
        values : array_like (count, tx, bits in a symbol), or (count, n)
            Bits, as `detect` returns them; or indices into `levels`, in real form.

        Returns
        -------
        ndarray (count, tx)

        Examples
        --------
        >>> Constellation("16qam").symbols([[[0, 1, 1, 0]]]) * 10**0.5
        array([[3.-1.j]])
        """
        array, width, levels = np.asarray(values), self.bits_per_symbol, len(self.levels)
        as_bits = f"bits must have shape (count, tx, {width})"
        are_bits = array.ndim == 3 and array.shape[2] == width
        if not are_bits and (array.ndim != 2 or array.shape[1] % self.axes):
            raise InputError(
                f"{as_bits}, and level indices (count, {self.axes} tx), not {array.shape}"
            )
        if not np.isin(array, range(2 if are_bits else levels)).all():
            raise InputError(f"bits must be 0 or 1, and level indices from 0 to {levels - 1}")
        if are_bits:
            # (count, tx, bit on an axis, axis): an axis's bits, read as a number, are its index.
            bits = array.astype(int).reshape(*array.shape[:2], width // self.axes, self.axes)
            indices = np.einsum("ctba,b->cat", bits, 1 << np.arange(bits.shape[2])[::-1])
            return self.points(indices.reshape(len(array), self.axes * array.shape[1]))
        # Indices of 16-QAM that are as often 1 as 0, and never more, are a row of bits.
        if levels > 2 and array.size >= 32 and array.max() == 1 and 0.2 < array.mean() < 0.8:
            raise InputError(f"these look like bits, not level indices: {as_bits}")
        return self.points(array.astype(int))

    def points(self, indices: np.ndarray) -> np.ndarray:
        """Symbols (count, tx) from level indices (count, n) in real form, unchecked."""
        x, tx = self.levels[indices], indices.shape[1] // self.axes
        return x if self.axes == 1 else x[:, :tx] + 1j * x[:, tx:]

    def per_symbol(self, per_axis: np.ndarray) -> np.ndarray:
        """(count, tx, bits in a symbol) from values (count, n, bits on one axis)."""
        count, n, bits = per_axis.shape
        parts = anp.reshape(per_axis, (count, self.axes, n // self.axes, bits))
        return anp.reshape(
            anp.transpose(parts, (0, 2, 3, 1)), (count, n // self.axes, bits * self.axes)
        )

    def bits(self, indices: np.ndarray) -> np.ndarray:
        """Bits (count, tx, bits in a symbol) from level indices (count, n) in real form."""
        return self.per_symbol(look_up(self.labels, indices))

    def llr(self, log_posterior: np.ndarray) -> np.ndarray:
        """log P(1) / P(0) for each bit, from unnormalised log probabilities (levels, count, n)."""

        def log_sum(chosen: np.ndarray) -> np.ndarray:
            return reduce(
                anp.logaddexp, (log_posterior[k, ..., None] for k in np.flatnonzero(chosen))
            )

        ratios = [log_sum(bit == 1) - log_sum(bit == 0) for bit in self.labels.T]
        return self.per_symbol(anp.concatenate(ratios, axis=2))
