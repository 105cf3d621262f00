"""The mean μ and covariance C of the training images, kept from memorising a few of them."""

import numpy as np
from scipy import fft, ndimage

from ..images import Size

FEW = 32  # below this many images, even their mean would give them away


class Prior:
    """C = (1 − s) Ĉ + s S: the sample covariance Ĉ, shrunk toward a stationary one S.

    With few images for m readings, Ĉ would make the linear estimate perfect on the training set
    and leave the network nothing to learn. So s rises to 1 as their count falls to 4 m.

    Parameters
    ----------
    x : ndarray, (count, n)
        The training images.
    size : tuple of int
        Their height and width.
    m : int
        The number of readings.
    """

    def __init__(self, x: np.ndarray, size: Size, m: int) -> None:
        self.size, self.s = size, min(1.0, 4 * m / len(x)) ** 2
        self.mu = mean_image(x)
        self.deviations = x - self.mu

    def variances(self) -> np.ndarray:
        """The diagonal (n,) of C, over its mean."""
        own = np.mean(self.deviations**2, axis=0) + 1e-12
        return (1 - self.s) * own / own.mean() + self.s

    def times(self, A: np.ndarray) -> np.ndarray:
        """A C (m, n) for A (m, n), without forming C."""
        Z, axes = self.deviations, (1, 2)
        # S is diagonal in the cosine basis, with the images' mean spectrum.
        spectrum = np.mean(
            fft.dctn(Z[:2048].reshape(-1, *self.size), axes=axes, norm="ortho") ** 2, 0
        )
        if len(Z) < FEW:
            spectrum = np.maximum(spectrum, ndimage.median_filter(spectrum, 5))
        spectrum += 1e-6 * spectrum.mean() + 1e-12
        rows = fft.dctn(A.reshape(-1, *self.size), axes=axes, norm="ortho")
        AC = self.s * fft.idctn(rows * spectrum, axes=axes, norm="ortho").reshape(A.shape)
        if self.s < 1:
            for start in range(0, len(Z), 2048):
                block = Z[start : start + 2048].astype(np.float64)
                AC += (1 - self.s) / len(Z) * (A @ block.T) @ block
        return AC


def mean_image(x: np.ndarray) -> np.ndarray:
    """μ for images x (count, n): flat if they are few."""
    mu = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    return mu if len(x) >= FEW else np.full_like(mu, mu.mean())
