"""Blur and shift of an image: correlation with a small kernel."""

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..recording import as_one_call
from .base import Operator

# What lies beyond the image, by np.pad's names: "constant" is darkness.
BOUNDARIES = ("edge", "symmetric", "wrap", "constant")


def pad(images: np.ndarray, radius: int, boundary: str) -> np.ndarray:
    """A stack of images with more pixels on every side.

    Parameters
    ----------
    images : ndarray, (count, height, width)
    radius : int
        r, the pixels to add.
    boundary : str
        One of BOUNDARIES.

    Returns
    -------
    ndarray, (count, height + 2r, width + 2r)
    """
    return np.pad(images, ((0, 0), (radius, radius), (radius, radius)), boundary)  # type: ignore[call-overload]


@register("blur", lambda A: {"size": A.size, "kernel": A.kernel, "boundary": A.boundary})
class Blur(Operator):
    """(B x)[p] = Σ_d k[d] x[p + d − r] on flattened images, for a kernel k of side 2r + 1.

    Parameters
    ----------
    size : tuple of int, (height, width)
    kernel : array_like, (2r + 1, 2r + 1)
    boundary : {"edge", "symmetric", "wrap", "constant"}
        What lies beyond the image, as in `numpy.pad`: "constant" is darkness.

    Examples
    --------
    >>> shift = Blur((1, 4), [[0, 0, 0], [0, 0, 1], [0, 0, 0]])
    >>> shift.forward([1, 2, 3, 4]).round(6)
    array([2., 3., 4., 4.])
    """

    def __init__(self, size: tuple[int, int], kernel: ArrayLike, boundary: str = "edge") -> None:
        from scipy import fft

        checks.one_of(boundary, BOUNDARIES, "boundary")
        self.kernel = checks.finite_real(kernel, "the kernel").astype(np.float64)
        if self.kernel.shape != (len(self.kernel),) * 2 or len(self.kernel) % 2 == 0:
            raise InputError(f"the kernel must be square with an odd side, not {self.kernel.shape}")
        self.size, self.boundary = (int(size[0]), int(size[1])), boundary
        self.shape = (self.size[0] * self.size[1],) * 2
        self.radius = len(self.kernel) // 2
        self._fft_size = [fft.next_fast_len(side + 2 * self.radius, True) for side in self.size]
        self._spectrum = fft.rfft2(self.kernel, self._fft_size)

    def _filter(self, images: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        from scipy import fft

        if images.dtype.kind == "c":
            return self._filter(images.real, spectrum) + 1j * self._filter(images.imag, spectrum)
        transformed = fft.rfft2(images, self._fft_size)
        transformed *= spectrum.astype(transformed.dtype)
        return fft.irfft2(transformed, self._fft_size, overwrite_x=True)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        padded = pad(x.reshape(-1, *self.size), self.radius, self.boundary)
        blurred = self._filter(padded, self._spectrum.conj())
        return blurred[:, : self.size[0], : self.size[1]].reshape(x.shape)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        r, spread = self.radius, self._filter(y.reshape(-1, *self.size), self._spectrum)
        for side in self.size:  # Padding's adjoint adds each border line to its source.
            sources = np.pad(np.arange(1, side + 1), r, self.boundary)  # type: ignore[call-overload]
            for line in (*range(r), *range(r + side, 2 * r + side)):
                if sources[line]:
                    spread[:, r + sources[line] - 1] += spread[:, line]
            spread = spread[:, r : r + side].swapaxes(1, 2)
        return spread.reshape(y.shape)


def border_lines(side: int, radius: int) -> np.ndarray:
    """The numbers (2 radius,) of the first and the last `radius` of `side` lines."""
    return np.r_[:radius, side - radius : side]


@register("borders", lambda A: {"size": A.size, "mixing": A.mixing})
class Borders(Operator):
    """X ↦ (I + L) X (I + R)ᵀ, where L and R mix only the r first and r last rows and columns.

    It corrects a blur near the edge of the field.

    Parameters
    ----------
    size : tuple of int, (height, width)
        Of the image X, which the operator takes flattened.
    mixing : array_like, (2, 2r, 2r)
        The entries of L and of R.
    """

    def __init__(self, size: tuple[int, int], mixing: ArrayLike) -> None:
        self.size, self.mixing = (int(size[0]), int(size[1])), checks.finite_real(mixing, "mixing")
        self.shape = (self.size[0] * self.size[1],) * 2
        self.radius = self.mixing.shape[-1] // 2
        if self.mixing.shape != (2, *[2 * self.radius] * 2) or 2 * self.radius > min(self.size):
            raise InputError(f"a mixing of {self.mixing.shape} does not fit images of {self.size}")

    def _mixed(self, x: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        images = x.reshape(-1, *self.size).copy()
        for view, M in zip((images, images.swapaxes(1, 2)), mixing, strict=True):
            lines = border_lines(view.shape[1], self.radius)
            view[:, lines] += M @ view[:, lines]
        return images.reshape(x.shape)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self._mixed(x, self.mixing)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._mixed(y, self.mixing.mT)
