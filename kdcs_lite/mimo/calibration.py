"""Calibration of the radio: where its fits start, and the choice among them on held-out vectors."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit, enforce
from ..errors import option
from ..kernels.threads import blas_threads
from .axes import Axes
from .constellations import Constellation, Modulation
from .misfit import SLACK
from .radio import Radio, complex_vector, real_matrix, real_vector
from .radio_fit import LEAST_NOISE, Vectors, fit, log_evidence, log_likelihood, posterior
from .recordings import Recording

VECTORS = (200, 4000)  # the most that are used, by large arrays and by small ones
ENTRIES = 1 << 23  # of all those vectors' matrices
MOST_PARAMETERS = 2100  # of a fit with coupling
FOLDS, HELD_READINGS = 5, 1000  # Folds are held out in turn, until they hold so many real numbers.
ANGLES = 24  # tried between two rotations that leave the constellation as it is
UNEXPLAINED = 0.25  # the share of y's power from which unstated noise means a wrong setup
MISSTATED = 1.5  # the factor from which a noise variance counts as wrong


def calibrate(
    H: ArrayLike,
    y: ArrayLike,
    modulation: Modulation,
    noise_var: ArrayLike,
    channel_error_var: ArrayLike = 0.0,
    sent: ArrayLike | None = None,
    *,
    skip_non_finite: bool = False,
    axes: Axes | None = None,
    force: bool = False,
) -> Radio:
    """Find each antenna's fixed gain, phase, IQ imbalance and coupling, at both ends of a link.

    Impairments are kept only if they clearly raise the likelihood of held-out vectors.

    Parameters
    ----------
    H, y, modulation, noise_var, channel_error_var, skip_non_finite, axes
        As for `detect`.
    sent : array_like (..., tx), or (..., tx, bits in a symbol), optional
        The symbols that were sent, or their bits. Without them, each transmitter's phase is taken
        to be the smallest that the constellation's symmetry allows.
    force : bool
        Return a radio that fails the checks. The cause is then in its report.

    Returns
    -------
    Radio
        For `detect(..., calibration=)`. Print it for the report.

    Raises
    ------
    MisfitError
        If no radio explains y, or if unknown symbols leave the transmitters' phases open.

    Examples
    --------
    >>> from kdcs_lite.mimo import Link, simulate
    >>> r = simulate(Link(2, 4, "16qam", "receive"), 300, 20, Radio.random(2, 4))
    >>> calibrate(r.H, r.y, "16qam", r.noise_var).findings["chosen"]
    'gain, phase and IQ'
    """
    given = (H, y, modulation, noise_var, channel_error_var, sent)
    return calibrated(Recording(*given, axes=axes, skip_non_finite=skip_non_finite), force)


@blas_threads(1)
def calibrated(recording: Recording, force: bool = False) -> Radio:
    """`calibrate`, for a Recording."""
    entries = (2 * sum(recording.H.shape[-2:])) ** 2
    most = int(np.clip(ENTRIES // entries, *VECTORS))
    checks.fits_memory(48 * most * entries, "calibration", "calibrate fewer antennas at a time")
    received, sent = recording.sample(most)
    ideal = Radio.ideal(received.H.shape[2], received.H.shape[1], received.is_real)
    H, y = (a.astype(float if ideal.real else complex) for a in (received.H, received.y))
    V, x = np.maximum(received.V, LEAST_NOISE * np.mean(abs(y) ** 2)), sent
    x = x if x is None else real_vector(x)
    data = Vectors(real_matrix(H), real_vector(y), V, received.E, x, received.constellation)
    numbers: dict[bytes, int] = {}
    channel = np.array([numbers.setdefault(h.tobytes(), len(numbers)) for h in H])
    few = len(numbers) < 2 * FOLDS
    # Vectors that share a channel share its error too, so they are held out together.
    radio, chosen, tried = _choose(ideal, data, (np.arange(len(y)) if few else channel) % FOLDS)

    measured = float(sum(radio.noise) * V.mean())
    unexplained = measured / np.mean(abs(y) ** 2)
    radio, excess = _with_noise_judged(radio, data)
    gaussian, notes = tried.pop("gaussian", tried[chosen]), list[str]()
    bits = {name: float(np.mean(s - tried["none"]) / np.log(2)) for name, s in tried.items()}
    findings = {"vectors": len(y), "blind": x is None, "chosen": chosen, "held_out_bits": bits}
    if excess > SLACK and (unexplained > UNEXPLAINED or _clearly_better(gaussian, tried[chosen])):
        notes += _refuse(
            f"no radio explains the readings: {excess:,.3g} times the stated noise is left, or "
            f"{min(unexplained, 1):.0%} of their power",
            "check the modulation, the noise variance and the channels' axes, and that all arrays "
            "are in the same order",
            force,
        )
    if excess != 1:
        stated = float(np.mean(recording.noise_var))
        findings["misstated"] = stated, measured
        notes += [
            f"the noise variance was stated as {stated:.3g}, but the fit leaves {measured:.3g}. "
            f"With this calibration, a stated {stated:.3g} is taken as {measured:.3g}"
        ]
    if chosen == "none":
        return replace(ideal, findings=findings | {"notes": notes})
    if x is None:
        radio, doubts = _least_rotation(radio, _symmetry(data.constellation), force)
        notes += doubts
    if few:
        notes += [
            f"from {len(numbers)} channel(s), the radio cannot be told from an error in H, nor "
            "always one end from the other: the calibration may not hold for other channels"
        ]
    if data.constellation.axes < radio.parts:
        notes += ["real symbols do not show the transmitters' IQ imbalance"]
    return replace(radio, findings=findings | {"notes": notes})


def _choose(ideal: Radio, data: Vectors, fold: np.ndarray) -> tuple[Radio, str, dict]:
    """The simplest candidate that the next does not clearly beat, fitted to all the vectors; its
    name; and each candidate's log likelihood of the held-out ones."""
    folds = range(min(-(-HELD_READINGS * FOLDS // data.y.size), FOLDS))
    trains, tests = [data.pick(fold != i) for i in folds], [data.pick(fold == i) for i in folds]
    y = np.concatenate([test.y for test in tests])
    as_outlier = np.log(1e-3) - y.shape[1] / 2 * (1 + np.log(np.mean(y**2, axis=1)))

    def fitted(radios: list[Radio], reach: int, gaussian: bool = False) -> list[Radio]:
        return [fit(*pair, reach, gaussian) for pair in zip(radios, trains, strict=True)]

    def scores(radios: list[Radio], gaussian: bool = False) -> np.ndarray:
        """One vector in a thousand may be an outlier: white, and of any power."""
        log_p = [log_likelihood(*pair, gaussian) for pair in zip(radios, tests, strict=True)]
        return np.logaddexp(np.concatenate(log_p), as_outlier)

    radios = [_start(ideal, train) for train in trains]
    chosen, radio = "none", fit(replace(ideal, noise=radios[0].noise), tests[0], None)
    tried, reaches = {"none": scores([radio] * len(folds))}, _reaches(ideal)
    if data.x is None:
        z = _points(data.constellation)  # A lopsided constellation would pass for IQ imbalance.
        if abs(z.mean()) + abs(np.mean(z**2)) * (data.constellation.axes - 1) < 0.02:
            radios = fitted(radios, 0, gaussian=True)
        tried["gaussian"] = scores(radios, gaussian=True)
        radios = [*map(_turned, radios, trains, strict=True)]
    for name, reach in reaches.items():
        radios = fitted(radios, reach)
        tried[name] = scores(radios)
        if _clearly_better(tried[name], tried[chosen]):
            chosen, radio = name, radios[0]
        elif reach:
            break
    return fit(radio, data, reaches.get(chosen)), chosen, tried


def _reaches(radio: Radio) -> dict[str, int]:
    """The candidates, each with the distance up to which it couples antennas."""
    reaches, size = {"gain, phase and IQ": 0}, max(radio.shape)
    distances = np.concatenate([abs(np.arange(n) - np.c_[:n]).ravel() for n in radio.shape])
    most = int(np.sum(radio.parts**2 * np.bincount(distances).cumsum() <= MOST_PARAMETERS)) - 1
    if most >= 1:
        reaches["also neighbours' coupling"] = 1
    if most >= 2:
        reaches["also all coupling" if most == size - 1 else f"also coupling {most} apart"] = most
    return reaches


def _clearly_better(new: np.ndarray, old: np.ndarray) -> bool:
    """By two standard errors over the held-out vectors."""
    gain = new - old
    return bool(gain.mean() > 2 * gain.std(ddof=1) / len(gain) ** 0.5)


def _start(ideal: Radio, data: Vectors) -> Radio:
    """Gains from each receiver's power. Phases from the leading singular vectors of

    Σ y_i conj(H_ij x_j) ∝ r_i t_j,   or without x,   Σ y_i conj(y_k (H Hᴴ)_ik) ∝ r_i conj(r_k).
    """
    tx, real = ideal.shape[1], ideal.real
    H, y = (a if real else complex_vector(a) for a in (data.H[..., :tx].mT, data.y))
    H, energy = H.mT, data.constellation.axes * data.constellation.energy
    if data.x is None:
        terms = y[..., None] * (y[:, None] * (H @ H.conj().mT)).conj()
    else:
        x = data.x if data.x.shape[1] == tx else complex_vector(data.x)
        terms = y[..., None] * (H * x[:, None]).conj()
    # In standard errors, and drawn a little towards no phase at all, for channels that show none.
    U, _, Vh = np.linalg.svd(terms.sum(axis=0) / (np.linalg.norm(terms, axis=0) + 1e-300) + 0.5)
    r, t = U[:, 0], np.full(tx, U[:, 0].sum().conj()) if data.x is None else Vh[0]
    gain = np.sqrt(np.sum(abs(y) ** 2, 0) / (energy * np.sum(abs(H) ** 2, (0, 2)) + 1e-300))
    scale = np.median(gain[gain > 0])
    r, t = np.sign(r + 1e-9) * np.clip(gain / scale, 0.01, 100), np.sign(t + 1e-9) * scale
    noise = float(0.1 * np.mean(abs(y) ** 2) / data.V.mean())
    return Radio(real_matrix(np.diag(r)), real_matrix(np.diag(t)), (0.0, noise), real=real)


def _points(constellation: Constellation) -> np.ndarray:
    """All its symbols, scaled to unit energy."""
    bits = np.arange(constellation.bits_per_symbol)
    z = constellation.modulate(np.c_[: 2 ** len(bits)] >> bits & 1)[:, 0]
    return z / np.mean(abs(z) ** 2) ** 0.5


def _symmetry(constellation: Constellation) -> int:
    """The number of rotations that leave the constellation as it is."""
    z = _points(constellation)

    def stays(k: int) -> bool:
        return abs(z[:, None] * np.exp(2j * np.pi / k) - z).min(axis=1).max() < 1e-3

    return max(k for k in range(1, len(z) + 1) if len(z) % k < 2 and stays(k))


def _rotated(radio: Radio, angles: np.ndarray) -> Radio:
    """With each transmitter's symbols turned by its angle."""
    turns = np.cos(angles) if radio.real else np.exp(1j * angles)
    return replace(radio, T=radio.T @ real_matrix(np.diag(turns)))


def _turned(radio: Radio, data: Vectors) -> Radio:
    """Gaussian symbols hide the transmitters' phases: try each at the LMMSE estimates u of x."""
    if radio.real:
        return radio
    c, tx = data.constellation, radio.shape[1]
    size = (c.axes * c.energy) ** 0.5
    circular = Constellation.of(size * np.array([1, 1j, -1, -1j]))
    tau, nu = posterior(radio, data._replace(constellation=circular)).cavity()
    variance = (1 / tau).reshape(-1, 2, tx).mean(axis=1) + 0.003 * size**2  # The gains are rough.
    u, tau = complex_vector(nu / tau), np.tile(1 / variance, c.axes)
    angles = np.linspace(-np.pi, np.pi, ANGLES, endpoint=False) / _symmetry(c)
    turned = (real_vector(u * np.exp(-1j * angle))[:, : tau.shape[1]] for angle in angles)
    log_p = [log_evidence(c, tau, tau * z).reshape(-1, tx).sum(axis=0) for z in turned]
    return _rotated(radio, angles[np.argmax(log_p, axis=0)])


def _least_rotation(radio: Radio, symmetry: int, force: bool) -> tuple[Radio, list[str]]:
    """Among radios that make the same readings, that with the least phases; and the doubts."""
    sector, rx = 360 / symmetry, abs(radio.antennas("rx")["phase_deg"])
    common = np.angle(radio.common("rx") * radio.common("tx"), deg=True)
    phases = (radio.antennas("tx")["phase_deg"] + common + 180) % 360 - 180
    turns = np.round(phases / sector)
    largest = max(abs(phases - turns * sector).max(), rx.max())
    problem = f"unknown symbols show a transmitter's phase only up to a multiple of {sector:g}°"
    advice, notes = f"calibrate from some known ones, with {option('sent')}", list[str]()
    if symmetry > 1 and np.mean(rx**2) ** 0.5 > min(0.6 * sector, 60):
        notes += _refuse(f"{problem}, and this radio's phases are far from 0", advice, force)
    elif symmetry > 1 and largest > sector / 3:
        notes += [f"{problem}, and phases reach {largest:.0f}°: if a stream errs, {advice}"]
    return _rotated(radio, np.radians(-turns * sector)), notes


def _refuse(problem: str, advice: str, force: bool) -> tuple[str, ...]:
    failed = Fit(np.zeros(1), np.zeros(1, bool))
    return enforce(failed, otherwise=advice, problem=problem, force=force).notes


def _with_noise_judged(radio: Radio, data: Vectors) -> tuple[Radio, float]:
    """The radio with the noise that it accounts for, and by what factor the stated one is wrong.

    A variance may be stated before the radio's gain or after it, so any factor between those is
    the radio's own. So is a small one, unless chance explains it.
    """
    level, gain = sum(radio.noise), np.sum(radio.T**2) / len(radio.T)
    usual = level / np.clip(level, min(gain, 1), max(gain, 1))
    # How far the whole variance is off, since the channel's error may outweigh the noise.
    measured, stated, own = (
        radio.variances(data.V / factor, data.E).mean() for factor in (1, level, usual)
    )
    spare = data.y.size - (data.x is None) * len(data.y) * min(data.H.shape[1:]) / 2
    chance = 2.5 * np.sqrt(2 / spare)
    misstated = abs(np.log(measured / own)) > max(np.log(MISSTATED), chance)
    factor = level if misstated or abs(np.log(measured / stated)) < chance else 1.0
    noise = (radio.noise[0] / factor, radio.noise[1] / factor)
    return replace(radio, noise=noise), float(usual) if misstated else 1.0
