"""The usual mistakes in stating a link, and which of them explains readings that do not fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..consistency import Alternative, Fit, best_alternative
from ..errors import option
from .constellations import BITS, Constellation
from .detector import Decide
from .link import Link
from .model import Model
from .searches import Received

NO_NOISE = 1e-4  # a ρ below which readings count as free of noise
UNIT_TOLERANCE = 1.6  # the factor within which a measured variance matches a mistaken unit
FEW = 16  # vectors that are enough for a rough comparison
SHIFTS = (1, -1, 2, -2)


class Diagnosis:
    """The mistakes that could explain some vectors.

    Parameters
    ----------
    received : Received
        All vectors.
    places : ndarray of int
        Those to explain.
    usual : ndarray
        The ρ that a search leaves on vectors simulated under the stated setup.
    slack : float
        The factor by which a stated variance may be too low.
    """

    def __init__(
        self, received: Received, places: np.ndarray, usual: np.ndarray, slack: float
    ) -> None:
        self.received, self.places, self.stated = received, places, received[places]
        self.allowed = slack * max(float(np.median(usual)), 1)
        self.rho = self.stated.search()[0]

    def mistake(self) -> str | None:
        """The advice for the mistake in H, y or the modulation that fits best, if any does."""
        setups = self._setups()
        return best_alternative(Alternative(text, partial(self._fit, s)) for text, s in setups)

    def otherwise(self, isolated: bool) -> str:
        """The advice where no such mistake fits. `isolated` says that most vectors do fit."""
        stated = self.stated
        if isolated:
            return "the others fit, so look for interference, clipping or wrong channels in those"
        if len(stated) > 3 and not np.array_equal(stated.H[0], stated.H[-1]):
            strangers = stated.through(np.roll(stated.as_given(), len(stated) // 2, axis=0))
            if not _clearly_lower(self.rho, strangers.search()[0], 1.3):
                return (
                    "the vectors fit each other's channels as well as their own: check that the "
                    "two arrays are in the same order and from the same recording"
                )
        V = measured_noise(stated)
        if stated.whitener is not None:
            return (
                f"a covariance about {V:.3g} times as large would explain them: check "
                f"{option('noise_cov')}, which is E[w wᴴ] for the noise and all interference"
            )
        return _unit_mistake(stated, V) or (
            f"a noise variance of about {V:.2g} would explain them: check {option('noise_var')} "
            f"and {option('channel_error_var')}, and that H and y have the same scale and phase. "
            "A radio with errors of gain, phase or IQ needs calibrating"
        )

    def _setups(self) -> Iterator[tuple[str, Received]]:
        """The advice for each mistake, and the vectors with that mistake put right."""
        stated, (rx, tx) = self.stated, self.stated.H.shape[1:]
        H = stated.as_given()
        # The conjugates of symbols are symbols too, so y* = H x* fits just as y = H* x does.
        either = "(or y conjugated: the readings cannot tell which)"
        if stated.H.dtype.kind == "c":
            yield f"they fit H conjugated {either}", stated.through(H.conj())
        if rx == tx > 1:
            advice = (
                f"they fit H transposed: exchange rx and tx, or name them with {option('axes')}"
            )
            yield advice, stated.through(H.mT)
            if stated.H.dtype.kind == "c":
                advice = f"they fit H transposed and conjugated {either}"
                yield advice, stated.through(H.mT.conj())
        for name in BITS:
            if name != stated.constellation.name:
                advice = f"they fit {name}: pass {option('modulation', name)}"
                yield advice, replace(stated, constellation=Constellation(name))
        for advice, gain in self._gains():
            yield advice, replace(stated, H=gain * stated.H)
        for shift in SHIFTS if len(self.received) > 4 else ():
            advice = (
                f"the vectors are misaligned with their channels: vector i fits channel i{shift:+d}"
            )
            others = self.received[(self.places + shift) % len(self.received)]
            yield advice, stated.through(others.as_given())

    def _gains(self) -> Iterator[tuple[str, float]]:
        """Factors on the symbols: the usual conventions, and then the one that the power shows."""
        stated, tx = self.stated, self.stated.H.shape[2]
        own, levels = stated.constellation.own, stated.constellation.levels
        unscaled = 1.0 if own else round(1 / np.min(abs(levels)), 12)
        known = {"unscaled symbols, at odd whole numbers": unscaled}
        known["symbols whose energies sum to 1"] = tx**-0.5
        for cause, gain in known.items():
            if gain != 1:
                yield f"they fit {cause}: multiply H by {gain:.5g}", gain

        energy = stated.n * stated.constellation.energy
        channel_power = np.mean(abs(stated.H) ** 2, dtype=np.float64) * energy
        signal_power = np.mean(abs(stated.y) ** 2, dtype=np.float64) - stated.V.mean()
        if not (channel_power > 0 and signal_power > stated.V.mean()):
            return
        gains = np.sqrt(signal_power / channel_power) * np.geomspace(0.8, 1.25, 7)
        few = stated[:FEW]
        gain = float(min(gains, key=lambda g: replace(few, H=g * few.H).search()[0].mean()))
        for _ in range(3):  # least squares, given the decisions
            x = stated.constellation.points(replace(stated, H=gain * stated.H).search()[1])
            Hx = np.einsum("brt,bt->br", stated.H, x)
            gain = float(np.vdot(Hx, stated.y).real / np.vdot(Hx, Hx).real)
        if gain > 0 and all(abs(gain / other - 1) > 0.06 for other in (1, *known.values())):
            yield f"they fit another scale of the symbols or of y: multiply H by {gain:.3g}", gain

    def _fit(self, setup: Received) -> Fit:
        """At its own noise level, a setup has −log p(y) = (m/2) log ρ + log(its points x).

        So a denser constellation, which lies closer to any y, must earn its extra points.
        """
        rho, stated = setup.search()[0], self.stated
        extra_bits = setup.constellation.bits_per_symbol - stated.constellation.bits_per_symbol
        cost = rho * 2 ** (2 * extra_bits * stated.H.shape[2] / stated.freedom)
        # A setup that is far better counts even if the noise variance is wrong as well.
        fits = _clearly_lower(cost, self.rho, 1.3 if np.median(rho) < self.allowed else 5)
        fits = fits and np.median(rho) < np.median(self.rho)
        return Fit(np.exp(np.log(cost + 1e-300).mean(keepdims=True)), np.array([fits]))


def _clearly_lower(new: np.ndarray, old: np.ndarray, factor: float) -> bool:
    """Whether ρ falls by `factor` on average, and by three standard errors over the vectors."""
    fall = np.log((old + 1e-3) / (new + 1e-3))
    error = fall.std(ddof=1) / np.sqrt(len(fall)) if len(fall) > 4 else 0.5 / np.sqrt(len(fall))
    return bool(fall.mean() > max(np.log(factor), 3 * error))


def measured_noise(received: Received) -> float:
    """The noise variance at which simulated vectors leave the residual that these do.

    Parameters
    ----------
    received : Received
        Its own variances are only the starting point.

    Returns
    -------
    float
        For real and imaginary parts together, with any error of the channel counted as noise.
    """
    V, rng = float(np.mean(received.V + received.E)), np.random.default_rng(0)
    V = max(V, 1e-3 * float(np.mean(abs(received.y) ** 2)), 1e-100)

    def at(V: float) -> Received:
        return replace(received, V=np.full(len(received), V), E=np.zeros(len(received)))

    for _ in range(2):
        V = max(V * float(np.median(at(V).search()[0])), 1e-100)
    for _ in range(3):  # A search fits part of the noise too.
        simulated = at(V).simulated(64, 1, rng).search()[0]
        V *= float(np.median(at(V).search()[0]) / (np.median(simulated) or 1)) or 1
    return V


def _misread_variances(received: Received) -> dict[str, list[float]]:
    """For each unit in which the stated number may have been given, the variances that it means."""
    given = float(np.median(received.V))
    found = {"a standard deviation": [given**2]}
    if given >= 3:
        power = float(np.mean(abs(received.H) ** 2, dtype=np.float64))
        signals = (power * received.H.shape[2], power, 1.0)  # at a receiver, or of one stream
        ratio = 10 ** min(given / 10, 30)
        found["an SNR or a level in dB"] = [*(signal / ratio for signal in signals), ratio]
        found["an SNR as a ratio"] = [signal / given for signal in signals]
    return found


def _unit_mistake(received: Received, V: float) -> str | None:
    """The advice if the stated noise variance, read in another unit, gives the measured V."""
    unit = " or ".join(
        unit
        for unit, variances in _misread_variances(received).items()
        if any(V / UNIT_TOLERANCE < meant < V * UNIT_TOLERANCE for meant in variances)
    )
    if not unit:
        return None
    return (
        f"they show a noise variance of about {V:.2g}, as if {option('noise_var')} were {unit}: "
        "pass the variance itself"
    )


def overstated_noise(sample: Received, rho: np.ndarray) -> str | None:
    """The advice if the residuals are small because the noise variance is in another unit.

    A variance that is merely cautious is no mistake, and nor are readings with no noise.

    Parameters
    ----------
    sample : Received
    rho : ndarray
        The residuals at the user's detector.

    Returns
    -------
    str or None
    """
    given = float(np.median(sample.V))
    if sample.whitener is not None:
        return None
    if np.median(rho) * given < NO_NOISE**2 or given <= sample.E.mean() * sample.H.shape[2]:
        return None
    few, rng = sample[:FEW], np.random.default_rng(0)  # A search may just be fitting the noise.
    ours, usual = (s.search()[0] for s in (few, few.simulated(len(few), 1, rng)))
    if not _clearly_lower(ours, usual, 2):
        return None
    V = measured_noise(sample)
    return _unit_mistake(sample, V) if given > 2.5 * V else None


def model_astray(
    detector: Decide, sample: Received, decided: np.ndarray, best: np.ndarray
) -> str | None:
    """The advice if a trained detector errs far more than LMMSE does, and than on its own link.

    Parameters
    ----------
    detector : callable
    sample : Received
    decided, best : ndarray (count, n)
        The detector's decisions, and the strongest search's.

    Returns
    -------
    str or None
    """
    if not isinstance(detector, Model) or "snr_db" not in detector.training:
        return None
    wrong = decided != best
    if wrong.any(axis=1).sum() < 6:
        return None
    if wrong.mean() < max(0.05, 2 * np.mean(sample.search("lmmse")[1] != best)):
        return None
    link, rng = Link.described(detector.link), np.random.default_rng(0)
    snrs, (H, sent) = detector.training["snr_db"], link.draw(64, rng)
    at_home = (
        detector(link.receive(H, sent, np.mean(snrs), rng), link.constellation).indices != sent
    )
    if wrong.mean() < 2 * at_home.mean():
        return None
    return (
        f"it was trained on another link ({link}, {min(snrs):g} to {max(snrs):g} dB). Train it on "
        f"this one, or pass {option('detector', 'auto')}"
    )
