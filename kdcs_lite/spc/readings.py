"""From a lab's raw values to readings of the camera's patterns, and what they show."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit
from ..errors import InputError, option
from ..operators import Blocks, Family, Fourier, Operator
from .camera import Camera
from .check import light
from .check.pairs import pair_findings
from .check.steps import step_findings
from .check.verdict import judged
from .dropouts import WINDOW, mask_dropouts, pair_dropouts, steady_level
from .exposures import Exposures
from .faults.model import Faults, fault_notes
from .faults.triggers import at_length, mend_triggers
from .layout import Layout, exposures, fitting_steps
from .phase_steps import angles, demodulated, fourier_patterns
from .spectrum import spectrum_readings

MASKS = ("signed", "01")


@dataclass(frozen=True)
class Readings:
    """What `prepare_readings` returns. `reconstruct` and `Model.reconstruct` take it whole.

    Parameters
    ----------
    values : ndarray (count, m[, channels])
        In the lab's units.
    valid : ndarray of bool (count, m)
    taken : int
        How many of the m patterns the acquisition reached.
    dropouts : ndarray of bool (count, m)
        True where the light or the detector failed.
    noise : ndarray (count, channels) or None
        The standard deviation of a reading, where pair sums reveal it.
    notes : list of str
        What a user should know, in sentences.
    stopped_early : bool
        Whether patterns are missing that the layout did not ask to leave out.
    headings : tuple of str
        The channels' own, if they came from a table's columns.
    exposures : Exposures or None
        What the values were made from, for `correct_faults`.
    faults : dict of int to Faults
        Those that have been removed, by the number of the acquisition.
    """

    values: np.ndarray
    valid: np.ndarray
    taken: int
    dropouts: np.ndarray
    noise: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    stopped_early: bool = False
    headings: tuple[str, ...] = ()
    exposures: Exposures | None = None
    faults: dict[int, Faults] = field(default_factory=dict)

    def first(self, count: int | None) -> Readings:
        """Only the first `count` acquisitions, or all for None."""
        shown, numbers = self.exposures, range(len(self.values))[:count]
        return replace(
            self,
            values=self.values[:count],
            valid=self.valid[:count],
            dropouts=self.dropouts[:count],
            noise=None if self.noise is None else self.noise[:count],
            exposures=shown and replace(shown, values=shown.values[:count]),
            faults={item: found for item, found in self.faults.items() if item in numbers},
        )


def unpacked(
    readings: ArrayLike | Readings, valid: ArrayLike | None, noise: ArrayLike | None
) -> tuple[ArrayLike, ArrayLike | None, ArrayLike | None, bool]:
    """The values, `valid` and `noise`, and whether `prepare_readings` has checked their layout."""
    if not isinstance(readings, Readings):
        return readings, valid, noise, False
    valid = readings.valid if valid is None else readings.valid & np.asarray(valid, bool)
    return readings.values, valid, readings.noise if noise is None else noise, True


def positions(camera: Camera, layout: Layout) -> int:
    """How many patterns a layout counts: with phase steps, how many frequencies."""
    if layout.phases is None:
        return camera.patterns.shape[0]
    return int(fourier_patterns(camera.patterns).entries[-1]) + 1


def prepare_readings(
    raw: ArrayLike,
    camera: Camera,
    layout: Layout | None = None,
    *,
    masks: str | None = None,
    dark: ArrayLike = 0.0,
    correct_drift: bool = False,
    skip_dropouts: bool = False,
    correct: bool = True,
    channels: int = 1,
    force: bool = False,
) -> Readings:
    """Readings of `camera`'s patterns from raw values in any `layout`.

    Parameters
    ----------
    raw : array_like
        Real. For Fourier patterns it may also be complex: F at each frequency, or a table of F.
    camera : Camera
    layout : Layout, optional
    masks : {"01", "signed"}, optional
        "01" if signed patterns were shown once each as on/off masks, "signed" if the values are
        already + minus −. It is needed only where the values leave that in doubt.
    dark : array_like
        The detector's level with no light: a number, or one for each channel.
    correct_drift : bool
        Scale readings to the source's brightness at the start, from the sums of pairs or steps.
    skip_dropouts : bool
        Mark dropouts, overloads and non-finite values as not valid.
    correct : bool
        Put the values after a lost or extra trigger back in step. The other faults stay in the
        values until `reconstruct` or `correct_faults` removes them.
    channels : int
        How many a model expects.
    force : bool
        Accept values that contradict the layout.

    Returns
    -------
    Readings

    Examples
    --------
    >>> camera = Camera.hadamard(2, "natural")
    >>> prepare_readings([10, 4, 3, 5], camera, masks="01").values
    array([[10., -2., -4.,  0.]])
    """
    values, A, m = checks.floating(raw, "readings"), camera.patterns, camera.patterns.shape[0]
    layout, notes = _completed(layout or Layout(), values, camera)
    if layout.spectrum:
        if masks or correct_drift or np.any(dark):
            raise InputError("a table of coefficients has no masks, drift or dark level to correct")
        return _from_spectrum(values, camera, layout)
    phi, coefficients = (
        None if layout.phases is None else angles(layout.phases),
        values.dtype.kind == "c",
    )
    if masks is not None:
        checks.one_of(masks, MASKS, "kind of masks")
    summed = bool(layout.pairs) or phi is not None  # The exposures have a steady sum.
    if summed and masks:
        raise InputError(
            f"pairs or phases already say what the masks are: leave out {option('masks')}"
        )
    if layout.pairs and not camera.noise.signed:
        raise InputError("pairs measure + minus −, so give the matrix as ±1, not as its + masks")
    if correct_drift and not summed:
        raise InputError(f"drift is corrected from the sums of pairs: it needs {option('pairs')}")
    if coefficients and (summed or masks or np.any(dark) or not isinstance(A, Fourier)):
        raise InputError("readings must be real, not complex, unless they are Fourier coefficients")
    skip = option("skip_dropouts", True)
    if not skip_dropouts:
        checks.finite(values, f"readings ({skip} leaves such values out)")
    slips: dict[int, Faults] = {}
    if coefficients:
        F = exposures(values, len(fourier_patterns(A).listing()), layout, channels)
        shown, unsure = np.concatenate([F.real, F.imag], axis=2), np.zeros(F.shape[:2], bool)
    else:
        shown, unsure, slips = _in_step(values, camera, layout, channels, correct, force)
    level = checks.finite_real(dark, "the dark level").ravel().astype(shown.dtype)
    if len(level) not in (1, shown.shape[3]):
        raise InputError(f"there are {len(level)} dark levels for {shown.shape[3]} channel(s)")
    dropouts = ~np.isfinite(shown).all(axis=(2, 3))
    largest = np.where(dropouts, 0, abs(shown).max(axis=(2, 3)))
    findings = (
        [] if skip_dropouts else list(light.overload_findings(largest, camera.patterns, skip))
    )
    fit = judged(Fit(np.full(len(shown), np.nan), np.ones(len(shown), bool)), findings, force)
    if skip_dropouts:
        dropouts |= light.overloads(largest, camera.patterns)
    shown = np.where(dropouts[..., None, None], 0, shown - level)
    recorded, noise = _recorded(shown, A, layout), None

    if summed:
        # The two halves of a pair take in the whole scene, as phase steps do: their sum is steady.
        sums, grey = shown.sum(axis=2).mean(axis=2), shown.mean(axis=3)
        steady = steady_level(sums)
        if phi is None:
            fit = judged(fit, pair_findings(grey, ~dropouts, steady, camera), force)
        else:
            fit = judged(fit, step_findings(grey[:, ~dropouts.any(axis=0)], phi), force)
        if recorded.steady and A.detectors == 1:
            first_parts = recorded.values.mean(axis=1) @ recorded.W[:, 0]
            dropouts |= pair_dropouts(first_parts, sums, steady)
            noise = recorded.noise(recorded.values, dropouts | unsure)
            if correct_drift:
                factors = _drift_factors(np.where(dropouts, steady, sums))
                recorded = replace(recorded, values=recorded.values * factors[:, None, :, None])
                noise = noise * factors.mean(axis=1, keepdims=True)
            named = "pair sums" if phi is None else "sums of the phase steps"
            notes += _sum_notes(named, steady, float(np.median(noise)), correct_drift)
        elif correct_drift:
            raise InputError("drift correction needs 15 or more pairs of patterns that are all ±1")
    elif masks == "01":
        recorded, dropouts = _on_off(recorded, dropouts, A)
    elif masks is None and not coefficients:
        fit = judged(fit, light.exposure_findings(shown.mean(axis=(2, 3)), A), force)

    y = recorded.readings(recorded.values).swapaxes(1, 2)
    unused = (dropouts & skip_dropouts | unsure)[:, recorded.patterns()]
    dropouts = (dropouts & ~unsure)[:, recorded.patterns()]
    taken = y.shape[1]
    if taken < m:
        notes.append(f"the readings cover the first {taken} of {m} patterns")
    if dropouts.any():
        notes.append(_dropout_note(dropouts, skip_dropouts))
    missing = ((0, 0), (0, m - taken))
    valid = np.pad(~unused, missing)
    if A.detectors > 1 and layout.keep:  # They all stop at the same pattern.
        valid &= np.arange(m) % (m // A.detectors) < layout.keep
        taken = min(m, layout.keep * A.detectors)
    y = np.pad(y, (*missing, (0, 0)))
    y = y if y.shape[2] > 1 else y[..., 0]
    early = taken < m and layout.keep is None
    notes = [*fit.notes, *fault_notes(slips, len(y)), *notes]
    kept = None if coefficients else recorded
    return Readings(
        y, valid, taken, np.pad(dropouts, missing), noise, notes, early, (), kept, slips
    )


def _in_step(
    values: np.ndarray, camera: Camera, layout: Layout, channels: int, correct: bool, force: bool
) -> tuple[np.ndarray, np.ndarray, dict[int, Faults]]:
    """`exposures` after `mend_triggers`, the patterns that it leaves in doubt, and the slips."""
    A, m = camera.patterns, positions(camera, layout)
    correct = correct and A.detectors == 1 and layout.pairs != "columns" and not layout.samples
    fitted, surplus = (
        at_length(values, layout.length(m)) if correct and not layout.keep else (values, 0)
    )
    shown = exposures(fitted, m, layout, channels, A.detectors)
    if correct:
        recorded = _recorded(shown, A, layout)
        recorded, unsure, slips = mend_triggers(recorded, camera, surplus, layout.offset, force)
        if slips and (len(slips) == len(shown) or not surplus):
            shown = np.moveaxis(recorded.values, 1, 3)
            return shown[:, :, ::-1] if layout.minus_first else shown, unsure, slips
    shown = exposures(values, m, layout, channels) if surplus else shown
    return shown, np.zeros(shown.shape[:2], bool), {}


def _recorded(shown: np.ndarray, A: Operator, layout: Layout) -> Exposures:
    """The `Exposures` of values (count, patterns, N, channels) that have + before −."""
    values, (_, patterns, N, _) = np.moveaxis(shown, 3, 1), shown.shape
    if layout.pairs:
        ordered = slice(None, None, -1 if layout.minus_first else 1)
        each = A.phi if isinstance(A, Blocks) else A
        steady = patterns >= WINDOW // 4 and each.covers_every_pixel()
        return Exposures(values[..., ordered], np.array([[1], [-1]])[ordered], steady=steady)
    if N == 1:
        return Exposures(values)
    # Each frequency has a reading for Re F, and one for Im F.
    fourier = fourier_patterns(A)
    places = (2 * fourier.entries + fourier.parts)[fourier.entries < patterns]
    if layout.phases is None:
        return Exposures(values, np.eye(2), places)
    W = demodulated(np.eye(N)[None, None], angles(layout.phases))[0, 0].T
    return Exposures(values, W, places, steady=patterns >= WINDOW // 4)


def _completed(layout: Layout, values: np.ndarray, camera: Camera) -> tuple[Layout, list[str]]:
    """The layout, with what the values' shape leaves in no doubt about Fourier patterns."""
    A = camera.patterns
    if not isinstance(A, Fourier) or layout.spectrum or layout.pairs or layout.phases is not None:
        return layout, []
    if values.dtype.kind == "c":
        is_table = values.shape == camera.size and min(camera.size) > 1
        return replace(layout, spectrum="readings") if is_table else layout, []
    lengths, (m, _), count = set(values.shape), A.shape, len(A.listing())
    if layout.samples or layout.keep or layout.length(m) in lengths:
        return layout, []
    for N in (3, 4):
        if layout.offset + N * count in lengths or sorted(values.shape) == sorted((N, count)):
            return replace(layout, phases=N), [f"its length is that of {N} phase steps"]
    if values.size in lengths and values.size > layout.length(m):
        raise InputError(
            f"it has {values.size} readings, where these patterns have {m} real and imaginary "
            f"parts. {fitting_steps(values.size - layout.offset, count)}"
        )
    return layout, []


def _from_spectrum(table: np.ndarray, camera: Camera, layout: Layout) -> Readings:
    y, order = spectrum_readings(table, camera.patterns, camera.size, layout)
    m = y.shape[1]
    valid = ~np.isnan(y).any(axis=2) & (np.arange(m) < (layout.keep or m))
    if not valid.any(axis=1).all():
        raise InputError("the table has no measured coefficient of these patterns")
    y = np.where(valid[..., None], y, 0)
    note = f"a table in {order} order, with readings for {valid[0].sum()} of {m} patterns"
    return Readings(
        y if y.shape[2] > 1 else y[..., 0], valid, m, np.zeros_like(valid), None, [note]
    )


def _drift_factors(sums: np.ndarray) -> np.ndarray:
    """The first pair's smoothed sum over each one's."""
    half = min(WINDOW, sums.shape[1]) // 2
    padded = np.pad(sums, ((0, 0), (half, half)), "reflect", reflect_type="odd")
    brightness = sliding_window_view(padded, 2 * half + 1, axis=1).mean(axis=2)
    if (brightness * brightness[:, :1] <= 0).any():
        raise InputError(
            f"the pair sums reach zero, so they cannot correct drift: check {option('dark')}"
        )
    return brightness[:, :1] / brightness


def _sum_notes(named: str, steady: np.ndarray, noise: float, corrected: bool) -> list[str]:
    notes = [f"the {named} put the noise at {noise:.3g} for each reading"]
    start, end = steady[:, 0].mean(), steady[:, -1].mean()
    if abs(end - start) > max(0.05 * abs(start), 2 * noise) and start:
        change = f"the {named} change by {end / start - 1:+.0%} over the acquisition"
        notes.append(change + " (corrected)" * corrected)
    return notes


def _on_off(shown: Exposures, dropouts: np.ndarray, A: Operator) -> tuple[Exposures, np.ndarray]:
    """A mask (H + 1)/2 reads e, so H x = 2 e − Σ x, and the all-on mask reads Σ x."""
    e = shown.values.mean(axis=(1, 3))
    if not isinstance(A, Family) or not A.signed:
        raise InputError(
            f"{option('masks', '01')} is for Hadamard rows and other signed families: give "
            "your own matrix as it was shown"
        )
    all_on = np.flatnonzero(A.all_on()[: e.shape[1]])
    if not all_on.size or dropouts[:, all_on].any():
        raise InputError("0/1 masks need a good reading of row 0, the mask that is all on")
    if not A.grey:
        dropouts = dropouts | mask_dropouts(e, A.rows[: e.shape[1]])
    return replace(shown, W=2 * shown.W, all_on=all_on), dropouts


def _dropout_note(dropouts: np.ndarray, skipped: bool) -> str:
    first = int(np.flatnonzero(dropouts.any(axis=1))[0])
    places = np.flatnonzero(dropouts[first])
    listed = ", ".join(map(str, places[:10])) + (", ..." if len(places) > 10 else "")
    where = f" of acquisition {first}" if len(dropouts) > 1 else ""
    remedy = "left out" if skipped else f"{option('skip_dropouts', True)} leaves them out"
    return f"{dropouts.sum()} dropout(s), at patterns {listed}{where}, counted from 0 ({remedy})"
