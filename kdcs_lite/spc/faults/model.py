"""One model of the instrument. Where a sound one would record the exposures e_k, it records

    d_k = (1 − a) (g_k w_k e_k + b_k) + a d_{k−1}

for a smooth gain g with g_0 = 1, the gains w of the + and − arms, a smooth offset b, and a lag a.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...consistency import which_failed
from ...errors import option


@dataclass(frozen=True)
class Faults:
    """An instrument's faults during one acquisition of K exposures. The defaults are none.

    Parameters
    ----------
    gain : float or ndarray (K,)
        The source's brightness times the detector's gain, taken as 1 at the first exposure.
    ambient : float or ndarray (channels, 1)
        Ambient light or a bias, in the lab's units.
    offset : float or ndarray ([channels, ]K)
        Any further offset: one that drifts, or differs between + and −.
    lag : float
        The share of each recorded value that carries into the next.
    arms : (float, float)
        The gains of the first and the second exposure of each pair. The larger is taken as 1.
    lost, extra : tuple of int
        The places in the file, from 0, where a value was lost, or one was added.

    Examples
    --------
    >>> faults = Faults(ambient=1, lag=0.5)
    >>> faults.apply([7, 3, 3]), faults.undo([4, 4, 4])
    (array([4., 4., 4.]), array([7., 3., 3.]))
    """

    gain: float | np.ndarray = 1.0
    ambient: float | np.ndarray = 0.0
    offset: float | np.ndarray = 0.0
    lag: float = 0.0
    arms: tuple[float, float] = (1.0, 1.0)
    lost: tuple[int, ...] = ()
    extra: tuple[int, ...] = ()

    def scale(self, count: int) -> np.ndarray:
        """g w (K,).

        Parameters
        ----------
        count : int
            K.
        """
        return self.gain * np.where(np.arange(count) % 2, *self.arms[::-1])

    def apply(self, exposures: ArrayLike) -> np.ndarray:
        """What this instrument records, starting from the dark, if it misses no trigger.

        Parameters
        ----------
        exposures : array_like (..., K)
            What a sound one records, in the sequence of time.

        Returns
        -------
        ndarray (..., K)
        """
        from scipy.linalg import solve_banded

        e = np.asarray(exposures, float)
        light = self.scale(e.shape[-1]) * e + self.ambient + self.offset
        bands = np.repeat([[1], [-self.lag]], e.shape[-1], axis=1) / (1 - self.lag)
        d = solve_banded((1, 0), bands, light.reshape(-1, e.shape[-1]).T, check_finite=False)
        return d.T.reshape(light.shape)

    def undo(self, recorded: ArrayLike) -> np.ndarray:
        """The inverse of `apply`.

        Parameters
        ----------
        recorded : array_like (..., K)

        Returns
        -------
        ndarray (..., K)
        """
        d = np.asarray(recorded, float)
        light = (d - self.lag * previous(d)) / (1 - self.lag)
        return (light - self.ambient - self.offset) / self.scale(d.shape[-1])


def previous(d: np.ndarray) -> np.ndarray:
    """d_{k−1} (..., K), which is 0 at first."""
    return np.concatenate([np.zeros_like(d[..., :1]), d[..., :-1]], axis=-1)


def _sizes(faults: Faults, minus_first: bool) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Each fault as a sentence, and the numbers that it takes."""
    for kind, places in (("a lost", faults.lost), ("an extra", faults.extra)):
        if places:
            yield f"{kind} trigger at value {places[0]}, counted from 0", ()
    if np.any(faults.ambient):
        sentence = "an offset of {:.3g}: ambient or stray light, a bias, or a noisy all-on mask"
        yield sentence, (float(np.mean(faults.ambient)),)
    if np.any(faults.offset):
        sentence = "an offset that drifts or differs between the arms, from {:.3g} to {:.3g}"
        yield sentence, (np.min(faults.offset), np.max(faults.offset))
    if np.ptp(change := np.atleast_1d(faults.gain) - 1):
        way = "fades or falls" if change.mean() < 0 else "warms up or rises"
        sentence = f"the source or the gain {way}: by {{:+.1%}} at the most, {{:+.1%}} at the end"
        yield sentence, (change[abs(change).argmax()], change[-1])
    if faults.lag:
        yield "detector lag, which carries {:.1%} of each value into the next", (faults.lag,)
    if (weaker := min(faults.arms)) < 1:
        sign = "+−"[faults.arms.index(weaker) ^ minus_first]
        yield f"unequal arms: the {sign} arm is {{:.2%}} weaker", (1 - weaker,)


def fault_notes(found: Mapping[int, Faults], count: int, minus_first: bool = False) -> list[str]:
    """A sentence for each kind of fault `found` in `count` acquisitions, with its median size."""
    if not found:
        return []
    kinds: dict[str, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for item, faults in found.items():
        for sentence, numbers in _sizes(faults, minus_first):
            kinds[sentence][item] = numbers
    off = option("correct", False, flag="--no-correct")
    return [
        f"corrected{which_failed(~np.isin(range(count), list(sizes)))}: "
        f"{sentence.format(*np.median(list(sizes.values()), axis=0))} ({off} leaves it)"
        for sentence, sizes in kinds.items()
    ]
