"""Constellations and their bit labels: QAM as in 3GPP TS 38.211, PSK, and the user's own."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import autograd.numpy as anp
import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..recording import look_up

BITS = {"bpsk": 1, "qpsk": 2, "8psk": 3, "16psk": 4, "16qam": 4, "64qam": 6, "256qam": 8}
MOST_BITS = 10


@dataclass(frozen=True)
class Constellation:
    """The symbols that a transmitter sends, and the bits that each one carries.

    Named constellations have unit energy and Gray labels. BPSK is the real ±1, with +1 for bit 0.
    In QPSK and QAM, a symbol's even bits choose its real part and its odd bits the imaginary part.
    8-PSK and 16-PSK give the point at the angle 2πk/M the label k xor ⌊k/2⌋.

    Detectors see x as entries, each of which is one of the `levels`. In QAM they are all the real
    parts and then all the imaginary parts. Where the parts depend on each other, as in PSK, an
    entry is a whole symbol, and the levels are complex.

    Parameters
    ----------
    name : {"bpsk", "qpsk", "8psk", "16psk", "16qam", "64qam", "256qam"}
    own : tuple of complex, optional
        Your own points, under any name. `Constellation.of` checks them.
    """

    name: str
    own: tuple[complex, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not self.own:
            checks.one_of(self.name, BITS, "modulation")

    @staticmethod
    def of(modulation: Modulation) -> Constellation:
        """The constellation of this name, or of these points.

        Parameters
        ----------
        modulation : str, Constellation or array_like (2^bits,)
            Point k carries the bits of k, the most significant first. Points are not rescaled.

        Returns
        -------
        Constellation

        Examples
        --------
        >>> Constellation.of([-3, -1, 3, 1]).modulate([0, 1, 1, 0])
        array([-1.,  3.])
        """
        if isinstance(modulation, Constellation):
            return modulation
        if isinstance(modulation, str):
            return _kept(modulation)
        points = checks.finite(modulation, "the constellation").squeeze()
        if points.ndim != 1 or len(points) not in 2 ** np.arange(1, MOST_BITS + 1):
            raise InputError(
                f"a constellation is a list of 2, 4, 8 ... {2**MOST_BITS} real or complex points, "
                f"not an array {points.shape}"
            )
        if len(np.unique(points)) < len(points):
            raise InputError("the constellation has the same point twice")
        return _kept(f"{len(points)} points of your own", tuple(points.tolist()))

    @cached_property
    def bits_per_symbol(self) -> int:
        """log₂ of the number of symbols."""
        return len(self.own).bit_length() - 1 if self.own else BITS[self.name]

    @cached_property
    def axes(self) -> int:
        """The real numbers in a symbol."""
        return 1 + bool(np.iscomplex(self.own).any() if self.own else self.name != "bpsk")

    @cached_property
    def levels(self) -> np.ndarray:
        """The values of an entry of x, in the order of their labels."""
        bits = self.bits_per_symbol
        if self.own:
            points = np.array(self.own, complex)
            return points.real.copy() if self.axes == 1 else _levels_if_qam(points, bits)
        if self.name.endswith("psk") and bits > 2:
            k = np.arange(2**bits)
            return np.exp(2j * np.pi * np.argsort(k ^ (k >> 1)) / len(k))
        # s₀ (4 − s₁ (2 − s₂)) for 64-QAM, s₀ (2 − s₁) for 16-QAM, with s = 1 − 2 bit
        signs = 1 - 2.0 * _counting(bits // self.axes).T
        amplitude = signs[-1]
        for depth, s in enumerate(signs[-2::-1], 1):
            amplitude = s * (2**depth - amplitude)
        return amplitude / np.sqrt(self.axes * np.mean(amplitude**2))

    @cached_property
    def coordinates(self) -> np.ndarray:
        """(1 or 2, levels): the levels' real parts and, if they have any, their imaginary parts."""
        a = self.levels
        return np.array([a.real, a.imag] if a.dtype.kind == "c" else [a])

    @cached_property
    def parts(self) -> int:
        """The entries in a symbol."""
        return self.axes // len(self.coordinates)

    @cached_property
    def energy(self) -> float:
        """The mean square of one real number of x."""
        return float(np.mean(self.coordinates**2))

    @cached_property
    def spacing(self) -> float:
        """The least distance between two symbols."""
        return float(np.sort(abs(self.levels[:, None] - self.levels))[:, 1].min())

    @cached_property
    def labels(self) -> np.ndarray:
        """(levels, bits in an entry): the label of each level."""
        return _counting(self.bits_per_symbol // self.parts)

    def modulate(self, bits: ArrayLike) -> np.ndarray:
        """The symbols that carry a stream of bits.

        Parameters
        ----------
        bits : array_like (..., symbols · bits in a symbol)

        Returns
        -------
        ndarray (..., symbols)

        Examples
        --------
        >>> Constellation("16qam").modulate([0, 1, 1, 0, 1, 1, 0, 0]) * 10**0.5
        array([ 3.-1.j, -1.-1.j])
        """
        array, width = np.atleast_1d(bits), self.bits_per_symbol
        if array.shape[-1] % width:
            raise InputError(
                f"the last axis of the bits {array.shape} must hold whole symbols of {width} bits"
            )
        if not ((array == 0) | (array == 1)).all():
            raise InputError("bits must be 0 or 1")
        # An entry's bits, read as a number, are its index.
        entries = self.per_entry(np.reshape(array == 1, (-1, 1, width)))
        indices = entries @ (1 << np.arange(entries.shape[2])[::-1])
        return self.points(indices).reshape(*array.shape[:-1], array.shape[-1] // width)

    def symbols(self, values: ArrayLike) -> np.ndarray:
        """The symbols that bits or level indices stand for.

        Parameters
        ----------
        values : array_like (count, ..., tx, bits in a symbol), or (count, entries)
            Bits, as `detect` returns them; or indices into `levels`.

        Returns
        -------
        ndarray (count, ..., tx)

        Examples
        --------
        >>> Constellation("16qam").symbols([[[0, 1, 1, 0]]]) * 10**0.5
        array([[3.-1.j]])
        """
        array, width, levels = np.asarray(values), self.bits_per_symbol, len(self.levels)
        as_bits = f"bits must have shape (count, tx, {width})"
        if array.ndim > 2 and array.shape[-1] == width:
            return self.modulate(array)[..., 0]
        if array.ndim != 2 or array.shape[1] % self.parts:
            raise InputError(
                f"{as_bits}, and level indices (count, {self.parts} tx), not {array.shape}"
            )
        if not np.isin(array, range(levels)).all():
            raise InputError(f"bits must be 0 or 1, and level indices from 0 to {levels - 1}")
        # Indices of 16-QAM that are as often 1 as 0, and never more, are a row of bits.
        if levels > 2 and array.size >= 32 and array.max() == 1 and 0.2 < array.mean() < 0.8:
            raise InputError(f"these look like bits, not level indices: {as_bits}")
        return self.points(array.astype(int))

    def points(self, indices: np.ndarray) -> np.ndarray:
        """Symbols (count, tx) from level indices (count, entries), unchecked."""
        x, tx = self.levels[indices], indices.shape[1] // self.parts
        return x if self.parts == 1 else x[:, :tx] + 1j * x[:, tx:]

    def real_form(self, indices: np.ndarray) -> np.ndarray:
        """x (count, n), its real parts before its imaginary ones, from level indices."""
        return _joined([look_up(a, indices) for a in self.coordinates])

    def per_symbol(self, per_entry: np.ndarray) -> np.ndarray:
        """(count, tx, bits in a symbol) from values (count, entries, bits in an entry)."""
        count, entries, bits = per_entry.shape
        tx = entries // self.parts
        parts = anp.reshape(per_entry, (count, self.parts, tx, bits))
        return anp.reshape(anp.transpose(parts, (0, 2, 3, 1)), (count, tx, bits * self.parts))

    def per_entry(self, per_symbol: np.ndarray) -> np.ndarray:
        """The inverse of `per_symbol`."""
        (count, tx, _), bits = per_symbol.shape, self.labels.shape[1]
        parts = anp.reshape(per_symbol, (count, tx, bits, self.parts))
        return anp.reshape(anp.transpose(parts, (0, 3, 1, 2)), (count, tx * self.parts, bits))

    def bits(self, indices: np.ndarray) -> np.ndarray:
        """Bits (count, tx, bits in a symbol) from level indices (count, entries)."""
        return self.per_symbol(look_up(self.labels, indices))

    def log_likelihood(self, nu: Any, tau: Any) -> Any:
        """ν a − τ a²/2 for each level a: (levels, count, entries), from ν and τ (count, n)."""
        a, entries = self.coordinates[..., None, None], nu.shape[1] // len(self.coordinates)
        if len(a) == 1:
            return a[0] * (nu - tau * (a[0] / 2))
        halves = slice(entries), slice(entries, None)
        re, im = (a[k] * (nu[:, s] - tau[:, s] * (a[k] / 2)) for k, s in enumerate(halves))
        return re + im

    def moments(self, p: Any) -> tuple[Any, Any]:
        """The mean and variance (count, n) of x, from unnormalised p (levels, count, entries)."""
        total, means, squares = anp.sum(p, axis=0), [], []
        for a in self.coordinates[..., None, None]:
            means.append(anp.sum(pa := p * a, axis=0) / total)
            squares.append(anp.sum(pa * a, axis=0) / total)
        x = _joined(means)
        return x, _joined(squares) - x * x

    def log_prior(self, llr: np.ndarray) -> np.ndarray:
        """Unnormalised log probabilities (levels, count, entries), from independent bits' llr."""
        per_bit, labels = self.per_entry(llr), self.labels[..., None, None] - 0.5
        return sum(labels[:, j] * per_bit[..., j] for j in range(labels.shape[1]))  # type: ignore[return-value]

    def llr(self, log_posterior: np.ndarray) -> np.ndarray:
        """log P(1)/P(0) for each bit, from unnormalised log p (levels, count, entries)."""
        if len(log_posterior) == 2:
            return self.per_symbol((log_posterior[1] - log_posterior[0])[..., None])
        log_p, ratios = log_posterior - anp.max(log_posterior, axis=0), []
        with np.errstate(all="ignore"):
            p = anp.exp(log_p)
            for j in range(self.labels.shape[1]):
                by_bit = (2**j, 2, len(p) >> (j + 1), *p.shape[1:])  # Axis 1 is the value of bit j.
                total = anp.sum(anp.reshape(p, by_bit), axis=(0, 2))
                top = anp.max(anp.reshape(log_p, by_bit), axis=(0, 2))
                exact = anp.log(total[1] / total[0])
                # Where a sum underflows, the largest terms stand for the sums.
                ratios.append(anp.where(anp.abs(exact) < 700, exact, top[1] - top[0])[..., None])
        return self.per_symbol(anp.concatenate(ratios, axis=2))


Modulation = str | Constellation | ArrayLike
_kept = lru_cache(64)(Constellation)


def _counting(bits: int) -> np.ndarray:
    """(2^bits, bits): the binary digits of 0, 1, 2 ..."""
    return np.array([*itertools.product((0, 1), repeat=bits)], np.uint8)


def _joined(halves: list[Any]) -> Any:
    return halves[0] if len(halves) == 1 else anp.concatenate(halves, axis=1)


def _levels_if_qam(points: np.ndarray, bits: int) -> np.ndarray:
    """The levels that the even and the odd bits each choose from, or else the points themselves."""
    if bits % 2:
        return points
    grid = points.reshape((2,) * bits).transpose(*range(0, bits, 2), *range(1, bits, 2))
    a = grid.reshape(2 ** (bits // 2), -1)[:, 0].real.copy()
    qam = np.allclose(grid.ravel(), (a[:, None] + 1j * a).ravel(), 0, 1e-6 * abs(a).max())
    return a if qam else points
