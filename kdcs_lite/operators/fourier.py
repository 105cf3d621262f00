"""Fourier patterns: the real and imaginary parts of an image's discrete Fourier transform."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..images import Size, as_size
from ..recording import as_one_call
from .base import Gram
from .family import Family, scatter


@register("fourier", lambda A: {"size": A.size, "rows": A.rows})
class Fourier(Family):
    """Parts of F(u, v) = Σ x[i, j] exp(−iθ), where θ = 2π (u i / H + v j / W), as `fft2` has it.

    Row 2 (u W + v) is the pattern cos θ, which reads Re F. The next is −sin θ, which reads Im F.
    A listing has one frequency (u, v) in each line, and stands for both of its rows, or for the
    first alone where F is always real, as at (0, 0).

    Parameters
    ----------
    size : int or (height, width)
        Any.
    rows : array_like, (m,)
        Row numbers from 0. They may repeat. `Fourier.first` takes frequencies.

    Examples
    --------
    >>> A = Fourier.first((1, 4), [[0, 0], [0, 1]])
    >>> A.forward([1, 2, 3, 4]), np.fft.fft([1, 2, 3, 4])[:2]
    (array([10., -2.,  2.]), array([10.+0.j, -2.+2.j]))
    """

    name, orders, unit = "fourier", ("circular", "zigzag", "square"), "frequencies"
    grey = has_sides = True

    def __init__(self, size: int | Size, rows: ArrayLike) -> None:
        self.size = as_size(size)
        n = self.size[0] * self.size[1]
        self._set_rows(rows, n, 2 * n)
        if (self.parts & _is_real(*self._frequencies, self.size)).any():
            raise InputError("a row names the imaginary part of a coefficient that is always real")

    @classmethod
    def of_rows(cls, size: Size, listing: ArrayLike, **own: Any) -> Self:
        pairs = np.atleast_2d(checks.finite_real(listing, "frequencies"))
        pairs = pairs.T if pairs.shape[1:] != (2,) else pairs
        if pairs.shape[1:] != (2,) or (pairs % 1).any() or (abs(pairs) >= size).any():
            raise InputError(
                "Fourier patterns are listed in two columns, as whole cycles down and across the "
                f"image, below {size[0]} and {size[1]}; this list has shape {np.shape(listing)} "
                f"and reaches {abs(pairs).max(initial=0):g}"
            )
        u, v = (pairs.astype(np.intp) % size).T
        rows = 2 * (u * size[1] + v)[:, None] + [0, 1]
        return cls(size, rows[np.c_[np.ones(len(u), bool), ~_is_real(u, v, size)]], **own)

    @classmethod
    def ordered_rows(cls, order: str, size: Size) -> np.ndarray:
        """Half of the plane, since F(−u, −v) is F(u, v)'s conjugate: v ≥ 0, and u ≥ 0 where v and
        −v are one frequency. It is sorted by (u/H)² + (v/W)², by |u| + v, or by max(|u|, v), and
        ties by u and then v."""
        H, W = size
        u, v = (k.ravel() for k in np.mgrid[-((H - 1) // 2) : H // 2 + 1, : W // 2 + 1])
        u, v = (k[(u >= 0) | (2 * v % W > 0)] for k in (u, v))
        radius = {
            "circular": (u * W) ** 2 + (v * H) ** 2,
            "zigzag": abs(u) + v,
            "square": np.maximum(abs(u), v),
        }
        return np.c_[u, v][np.argsort(radius[order], kind="stable")]

    @property
    def parts(self) -> np.ndarray:
        """0 for each reading (m,) that is a real part, and 1 for an imaginary part."""
        return self._rows % 2

    @property
    def entries(self) -> np.ndarray:
        """The line of the listing that each reading (m,) belongs to."""
        follows = np.diff(self._rows, prepend=-2) == 1
        return np.cumsum(~(follows & (self.parts == 1))) - 1

    @property
    def _frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(self._rows // 2, self.size[1])

    def listing(self) -> np.ndarray:
        """The frequencies (count, 2), each within half a side of 0."""
        firsts, sides = np.diff(self.entries, prepend=-1) > 0, np.array(self.size)
        pairs = np.transpose(self._frequencies)[firsts]
        return np.where(2 * pairs > sides, pairs - sides, pairs)

    @cached_property
    def in_half_plane(self) -> tuple[np.ndarray, np.ndarray]:
        """Each reading's place (m,) in `rfft2`'s (H, W/2 + 1, 2 parts), and its sign there."""
        (H, W), (u, v) = self.size, self._frequencies
        mirrored = (2 * v > W) | (2 * v % W == 0) & (2 * u > H)
        u, v = np.where(mirrored, -u % H, u), np.where(mirrored, -v % W, v)
        places = 2 * (u * (W // 2 + 1) + v) + self.parts
        return places, np.where(mirrored & (self.parts == 1), -1, 1).astype(np.int8)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        from scipy.fft import rfft2

        if x.dtype.kind == "c":
            return self._forward(x.real) + 1j * self._forward(x.imag)
        (H, W), (places, signs) = self.size, self.in_half_plane
        F = rfft2(x.reshape(-1, H, W)).reshape(len(x), H * (W // 2 + 1))
        return signs * F.view(F.real.dtype).take(places, axis=1)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        from scipy.fft import irfft2

        if y.dtype.kind == "c":
            return self._adjoint(y.real) + 1j * self._adjoint(y.imag)
        (H, W), (places, signs) = self.size, self.in_half_plane
        F = scatter(signs * y, places, 2 * H * (W // 2 + 1)).reshape(len(y), H, 2 * (W // 2 + 1))
        F = F.view(np.result_type(y, np.complex64))
        F[..., 1 : (W + 1) // 2] /= 2  # irfft2 adds these columns' mirror images.
        return irfft2(F, self.size, norm="forward").reshape(len(y), H * W)

    def energies(self) -> np.ndarray:
        return self.shape[1] / (2 - _is_real(*self._frequencies, self.size))

    def gram(self) -> Gram:
        places = self.in_half_plane[0]  # Opposite frequencies repeat each other.
        return Gram(None, self.energies() * np.bincount(places)[places])

    def sign_changes(self, size: Size) -> tuple[np.ndarray, np.ndarray]:
        (H, W), (u, v) = self.size, self._frequencies
        return 2 * np.minimum(u, H - u), 2 * np.minimum(v, W - v)

    def from_table(self, table: np.ndarray, size: Size) -> dict[str, np.ndarray]:
        """F(0, 0) is in the corner, or in the centre as after `fftshift`. Either F(u, v) or
        F(−u, −v) gives a reading, and where both were measured, their mean does."""
        u, v = self._frequencies

        def readings(F: np.ndarray) -> np.ndarray:
            here, opposite = F[..., u, v], F[..., -u, -v].conj()
            both = (here + opposite) / 2
            F = np.where(np.isnan(here), opposite, np.where(np.isnan(opposite), here, both))
            return np.where(np.isnan(F), np.nan, np.where(self.parts, F.imag, F.real))

        return {"corner": readings(table), "centred": readings(np.fft.ifftshift(table, (-2, -1)))}

    def orthonormal_scale(self) -> np.ndarray:
        return np.full(self.shape[0], np.sqrt(self.shape[1]))


def _is_real(u: np.ndarray, v: np.ndarray, size: Size) -> np.ndarray:
    """Whether (u, v) and (−u, −v) are one frequency, so that sin θ = 0 at every pixel."""
    return (2 * u % size[0] == 0) & (2 * v % size[1] == 0)
