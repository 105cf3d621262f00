"""How closely any symbols can explain received vectors, whatever detector the user chose."""

from dataclasses import dataclass, replace

import numpy as np

from ..operators import gaussian_noise
from .classical import chosen_detector
from .constellations import Constellation
from .detector import Decide, Recordable
from .problem import Problem, real_form

ROUNDING = 1e-5  # the share of y's power that a file's few digits may add to the noise
ROUTINE_POINTS = 1 << 16  # up to which the bound tries them all


def residual_ratio(problem: Problem, x: np.ndarray) -> np.ndarray:
    """ρ = ‖y − A x‖² / (m s²), with s² = noise + error ‖x‖². It is near 1 at the x that was sent.

    Parameters
    ----------
    problem : Problem
    x : ndarray (batch, n)
        Symbols in real form.

    Returns
    -------
    ndarray (batch,)
    """
    A, y, noise, error = problem
    x, y = (a.reshape(len(A), -1, a.shape[1]) for a in (x.astype(A.dtype, copy=False), y))
    r = y - np.vecdot(A[:, None], x[:, :, None])
    s2 = noise[:, None] + error[:, None] * np.vecdot(x, x)
    return (np.vecdot(r, r) / (y.shape[2] * s2 + ROUNDING * np.vecdot(y, y))).reshape(-1)


def _searched(detector: Decide, constellation: Constellation, arrays: dict) -> tuple:
    problem = real_form(**arrays, constellation=constellation)
    found = detector(problem, constellation).indices
    return residual_ratio(problem, constellation.real_form(found)), found


@dataclass(frozen=True)
class Received:
    """Received vectors, with all that the user stated of them.

    Attributes
    ----------
    H : ndarray (channels, rx, tx)
    y : ndarray (count, rx)
    V, E : ndarray (channels,)
        The variances of the noise and of the channel's error.
    constellation : Constellation
    channel : ndarray of int (count,), optional
        The channel of each vector, if they share them. All channels serve equally many. Any
        selection, `received[items]`, has one for each vector, and the methods below need that.
    image : ndarray (channels, rx, tx), optional
        G in the widely linear y = H x + G x̄, which is any real-valued channel.
    whitener : ndarray (channels, rx, rx), optional
        What the user's H and y were multiplied by, to make the noise white.
    """

    H: np.ndarray
    y: np.ndarray
    V: np.ndarray
    E: np.ndarray
    constellation: Constellation
    channel: np.ndarray | None = None
    image: np.ndarray | None = None
    whitener: np.ndarray | None = None

    def __getitem__(self, items: np.ndarray | slice) -> Received:
        own = items if self.channel is None else self.channel[items]
        H, V, E, image, whitener = (
            None if array is None else array[own]
            for array in (self.H, self.V, self.E, self.image, self.whitener)
        )
        return Received(H, self.y[items], V, E, self.constellation, None, image, whitener)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.y)

    def as_given(self) -> np.ndarray:
        """H before the noise was made white."""
        return self.H if self.whitener is None else np.linalg.solve(self.whitener, self.H)

    def through(self, H: np.ndarray) -> Received:
        """The same vectors, had the user given these channels."""
        return replace(self, H=H if self.whitener is None else self.whitener @ H)

    @property
    def is_real(self) -> bool:
        """Whether channels, symbols and noise are all real."""
        real = self.H.dtype.kind == self.y.dtype.kind == "f" and self.image is None
        return real and self.constellation.axes == 1

    @property
    def freedom(self) -> int:
        """The real numbers in one received vector."""
        return self.y.shape[1] * (2 - self.is_real)

    @property
    def n(self) -> int:
        """The real numbers in one vector of symbols."""
        return self.H.shape[2] * self.constellation.axes

    @property
    def points(self) -> int:
        """The number of different vectors of symbols."""
        return 2 ** (self.constellation.bits_per_symbol * self.H.shape[2])

    def arrays(self) -> dict[str, np.ndarray]:
        """The arguments of `real_form`, but for the constellation."""
        arrays = {"H": self.H, "y": self.y, "noise": self.V, "error": self.E}
        return arrays if self.image is None else arrays | {"image": self.image}

    def problem(self) -> Problem:
        """The real form, which a detector takes."""
        return real_form(**self.arrays(), constellation=self.constellation)

    def search(self, detector: str | Decide = "auto") -> tuple[np.ndarray, np.ndarray]:
        """The ρ (count,) at a detector's decisions, and their level indices (count, entries)."""
        chosen, constellation = chosen_detector(detector), self.constellation
        if isinstance(chosen, Recordable):
            piece = 2 if len(self) < 32 else 8  # Samples of all sizes share a few recordings.
            return chosen.replay_of(_searched, constellation).rows((), self.arrays(), piece)
        with np.errstate(all="ignore"):
            return _searched(chosen, constellation, self.arrays())

    def lower_bound(self) -> np.ndarray:
        """A bound (count,) on ρ that holds for all symbols, also those that a search misses.

        No symbols have ‖x‖² above c = entries · max |level|², so for any μ > 0

            ‖y − A x‖² ≥ min_z (‖y − A z‖² + μ ‖z‖²) − μ c = μ yᵀ (A Aᵀ + μ I)⁻¹ y − μ c.
        """
        if self.points <= ROUTINE_POINTS:
            return self.search("ml")[0]
        A, y, noise, error = (array.astype(np.float64) for array in self.problem())
        c = self.H.shape[2] * self.constellation.parts * np.max(abs(self.constellation.levels) ** 2)
        eigenvalues, U = np.linalg.eigh(A @ A.mT)
        along_U = np.einsum("bmk,bm->bk", U, y) ** 2
        mu = (eigenvalues[:, -1] + noise) * np.logspace(-8, 8, 33)[:, None]
        ridge = np.sum(along_U / (np.maximum(eigenvalues, 0) + mu[..., None]), axis=2)
        expected = y.shape[1] * (noise + error * c) + ROUNDING * np.vecdot(y, y)
        return np.maximum(np.max(mu * (ridge - c), axis=0), 0) / expected

    def simulated(self, count: int, excess: float, rng: np.random.Generator) -> Received:
        """`count` new vectors through these channels in turn, with `excess` times the noise."""
        stated = self[np.arange(count) % len(self)]
        entries = self.H.shape[2] * self.constellation.parts
        indices = rng.integers(len(self.constellation.levels), size=(count, entries))
        x = self.constellation.points(indices)
        deviation = np.sqrt(excess * (stated.V + stated.E * np.vecdot(x, x).real))[:, None]
        noise = gaussian_noise(stated.y.shape, rng, float if self.is_real else complex)
        y = np.einsum("brt,bt->br", stated.H, x) + deviation * noise
        if stated.image is not None:
            y += np.einsum("brt,bt->br", stated.image, x.conj())
        return replace(stated, y=y)
