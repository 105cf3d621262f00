"""What the detector recorded, in the sequence of time, and the linear map to readings."""

from dataclasses import dataclass, field

import numpy as np

from .dropouts import pair_noise


@dataclass(frozen=True)
class Exposures:
    """N exposures for each pattern or frequency, whose weighted sums are the readings.

    Parameters
    ----------
    values : ndarray (count, channels, patterns, N)
    W : ndarray (N, parts)
        The weights: 1 and −1 for a pair, 2 for an on/off mask, and for phase steps a column each
        for Re F and Im F.
    places : ndarray (m,) or slice
        Which of the patterns · parts are readings.
    all_on : ndarray of int
        On/off masks that are all on. Their mean exposure is taken from every reading.
    steady : bool
        Whether the N exposures together take in all the light, so that their sum is steady.
    """

    values: np.ndarray
    W: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    places: np.ndarray | slice = field(default_factory=lambda: slice(None))
    all_on: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    steady: bool = False

    def readings(self, e: np.ndarray) -> np.ndarray:
        """The readings (..., m) of exposures e (..., patterns, N)."""
        y = np.dot(e.reshape(-1, len(self.W)), self.W.astype(e.dtype)).reshape(*e.shape[:-2], -1)
        y = y[..., self.places]
        return y - e[..., self.all_on, 0].mean(axis=-1, keepdims=True) if self.all_on.size else y

    def spread(self, y: np.ndarray, patterns: int) -> np.ndarray:
        """The least change of exposures (..., patterns, N) that adds y (..., m) to the readings."""
        parts = np.zeros((*y.shape[:-1], patterns * self.W.shape[1]))
        parts[..., self.places] = y
        return parts.reshape(*y.shape[:-1], patterns, -1) @ (self.W / np.sum(self.W**2, axis=0)).T

    def patterns(self) -> np.ndarray:
        """The pattern or frequency (m,) behind each reading."""
        parts = self.W.shape[1]
        return np.arange(self.values.shape[2] * parts)[self.places] // parts

    def noise(self, e: np.ndarray, dropouts: np.ndarray) -> np.ndarray:
        """A reading's deviation (count, channels), from the sums of e, shaped as `values`."""
        share = np.sqrt(np.mean(self.W[:, 0] ** 2))  # a reading's noise over a sum's
        return float(share) * pair_noise(e.sum(axis=3).swapaxes(1, 2), dropouts)
