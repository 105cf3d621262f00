"""Cyclic S-matrices: on/off masks that are all shifts of one sequence."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..images import Size
from ..recording import as_one_call
from .base import Gram, Operator
from .family import Family, scatter


@register("s-matrix", lambda A: {"n": A.shape[1], "rows": A.rows, "sequence": A.sequence})
class SMatrix(Family):
    """Rows of S[i, j] = s[(i + j) mod n], where S Sᵀ = (n + 1)/4 · (I + 1 1ᵀ).

    Parameters
    ----------
    n : int
        2ᵏ − 1, a product p (p + 2) of two primes, or a prime of the form 4k + 3.
    rows : array_like, (m,)
        The shifts i, from 0.
    sequence : array_like, (n,), optional
        The first row s, of 0 and 1. By default, that of `s_sequence`.

    Examples
    --------
    >>> SMatrix(7, [0, 1]).matrix().astype(int)
    array([[1, 1, 1, 0, 1, 0, 0],
           [1, 1, 0, 1, 0, 0, 1]])
    """

    name, orders, signed = "s-matrix", ("natural", "reversed", "random"), False

    def __init__(self, n: int, rows: ArrayLike, sequence: ArrayLike | None = None) -> None:
        s = s_sequence(n) if sequence is None else checks.finite_real(sequence, "the sequence")
        self._set_rows(rows, n)
        self.sequence = s.ravel().astype(np.uint8)
        self._spectrum = np.fft.rfft(self.sequence.astype(float))
        if s.size != n or not np.isin(s, (0, 1)).all():
            raise InputError(f"the sequence must have {n} values, each 0 or 1; it has {s.size}")
        overlaps = np.fft.irfft(abs(self._spectrum) ** 2, n).round()
        if overlaps[0] != (n + 1) / 2 or (overlaps[1:] != (n + 1) / 4).any():
            raise InputError(
                f"the sequence is no row of an S-matrix: that has {(n + 1) / 2:g} ones, and shares "
                "half of them with each of its shifts"
            )

    @classmethod
    def of_rows(cls, size: Size, listing: ArrayLike, **own: Any) -> Self:
        return cls(size[0] * size[1], listing, **own)

    @classmethod
    def ordered_rows(cls, order: str, size: Size) -> np.ndarray:
        """Each mask is the one before shifted to the left, or to the right. Or the shifts are
        `RandomState(1).permutation(n)`, the only order of which a leading part gives a picture."""
        n = size[0] * size[1]
        if order == "random":
            return np.random.RandomState(1).permutation(n)
        return np.arange(n) * (1 if order == "natural" else -1) % n

    def _times_S(self, x: np.ndarray) -> np.ndarray:
        """S is symmetric, and S x is the circular correlation of s with x."""
        from scipy.fft import irfft, rfft

        if x.dtype.kind == "c":
            return self._times_S(x.real) + 1j * self._times_S(x.imag)
        X = rfft(x)
        return irfft(self._spectrum.astype(X.dtype) * X.conj(), self.shape[1])

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self._times_S(x).take(self._rows, axis=1)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._times_S(scatter(y, self._rows, self.shape[1]))

    def energies(self) -> np.ndarray:
        return np.full(self.shape[0], (self.shape[1] + 1) / 2)

    def gram(self) -> Gram | None:
        """Any m different rows have A Aᵀ = (n + 1)/4 · (I + 1 1ᵀ), with the eigenvector 1."""
        m, n = self.shape
        if np.bincount(self._rows).max() > 1:
            return None
        return Gram(MeanFirst(m), (n + 1) / 4 * np.r_[m + 1, np.ones(m - 1)])


@register("mean-first", lambda A: {"m": A.shape[0]})
class MeanFirst(Operator):
    """The reflection I − 2 v vᵀ that exchanges the first unit vector with −1/√m · 1.

    Parameters
    ----------
    m : int
    """

    thread_safe = True

    def __init__(self, m: int) -> None:
        self.shape = (m, m)

    @cached_property
    def v(self) -> np.ndarray:
        v = np.eye(1, self.shape[0])[0] + self.shape[0] ** -0.5
        return v / np.linalg.norm(v)

    def _forward(self, x: np.ndarray) -> np.ndarray:
        v = self.v.astype(x.real.dtype)
        return x - 2 * (x * v).sum(axis=1, keepdims=True) * v

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._forward(y)


def s_sequence(n: int) -> np.ndarray:
    """The first row of a cyclic S-matrix, by the first of these constructions that fits n.

        n = 2ᵏ − 1         `scipy.signal.max_len_seq(k)`
        n = p (p + 2)      0 where p + 2 divides j, or where (j | p) (j | p + 2) = 1
        n = p = 4k + 3     1 where j is a square modulo p, 0 included

    Here p and p + 2 are primes, and (j | p) is Legendre's symbol.

    Parameters
    ----------
    n : int

    Returns
    -------
    ndarray of uint8, (n,)
    """
    j, construction = np.arange(n), _construction(n)
    if construction == "shift register":
        from scipy.signal import max_len_seq

        return max_len_seq(n.bit_length())[0].astype(np.uint8)
    if construction == "twin primes":
        p = math.isqrt(n + 1) - 1
        zero = (j % (p + 2) == 0) | (_legendre(p)[j % p] * _legendre(p + 2)[j % (p + 2)] == 1)
        return (~zero).astype(np.uint8)
    if construction == "squares":
        return (_legendre(n) >= 0).astype(np.uint8)
    sides = (p for p in range(1, 4 * math.isqrt(n) + 16) if _construction(p * (p + 2)))
    near = sorted(sorted(sides, key=lambda p: abs(p * (p + 2) - n))[:3])
    raise InputError(
        f"no cyclic S-matrix has {n} pixels: that needs 2^k − 1, a product of twin primes, or a "
        f"prime of the form 4k + 3. Sizes that fit: {', '.join(f'{p}x{p + 2}' for p in near)}"
    )


def _construction(n: int) -> str | None:
    p = math.isqrt(n + 1) - 1
    if n >= 3 and n & (n + 1) == 0:
        return "shift register"
    if p * (p + 2) == n and _is_prime(p) and _is_prime(p + 2):
        return "twin primes"
    return "squares" if n % 4 == 3 and _is_prime(n) else None


def _is_prime(p: int) -> bool:
    return p > 1 and all(p % d for d in range(2, math.isqrt(p) + 1))


def _legendre(p: int) -> np.ndarray:
    """(j | p) for j from 0 to p − 1: 0 at 0, 1 at the other squares modulo p, and else −1."""
    symbol = np.full(p, -1)
    symbol[np.arange(p) ** 2 % p] = 1
    symbol[0] = 0
    return symbol
