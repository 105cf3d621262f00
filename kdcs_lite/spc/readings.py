"""From a lab's raw values to readings of the camera's patterns, and what they show."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit
from ..errors import InputError, option
from ..operators import Hadamard
from .camera import Camera
from .check import light
from .check.pairs import pair_findings
from .check.verdict import judged
from .dropouts import WINDOW, mask_dropouts, pair_dropouts, pair_noise, steady_level
from .layout import Layout, exposures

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
    """

    values: np.ndarray
    valid: np.ndarray
    taken: int
    dropouts: np.ndarray
    noise: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)
    stopped_early: bool = False

    def first(self, count: int | None) -> "Readings":
        """Only the first `count` acquisitions, or all for None."""
        return replace(
            self,
            values=self.values[:count],
            valid=self.valid[:count],
            dropouts=self.dropouts[:count],
            noise=None if self.noise is None else self.noise[:count],
        )


def unpacked(
    readings: ArrayLike | Readings, valid: ArrayLike | None, noise: ArrayLike | None
) -> tuple[ArrayLike, ArrayLike | None, ArrayLike | None, bool]:
    """The values, `valid` and `noise`, and whether `prepare_readings` has checked their layout."""
    if not isinstance(readings, Readings):
        return readings, valid, noise, False
    valid = readings.valid if valid is None else readings.valid & np.asarray(valid, bool)
    return readings.values, valid, readings.noise if noise is None else noise, True


def prepare_readings(
    raw: ArrayLike,
    camera: Camera,
    layout: Layout | None = None,
    *,
    masks: str | None = None,
    dark: ArrayLike = 0.0,
    correct_drift: bool = False,
    skip_dropouts: bool = False,
    channels: int = 1,
    force: bool = False,
) -> Readings:
    """Readings of `camera`'s patterns from raw values in any `layout`.

    Parameters
    ----------
    raw : array_like
    camera : Camera
    layout : Layout, optional
    masks : {"01", "signed"}, optional
        "01" if Hadamard patterns were shown once each as on/off masks, "signed" if the values are
        already + minus −. It is needed only where the values leave that in doubt.
    dark : array_like
        The detector's level with no light: a number, or one for each channel.
    correct_drift : bool
        Scale readings to the source's brightness at the start, from the pair sums.
    skip_dropouts : bool
        Mark dropouts, overloads and non-finite values as not valid.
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
    layout, m = layout or Layout(), camera.patterns.shape[0]
    values = checks.floating(raw, "readings")
    if masks is not None:
        checks.one_of(masks, MASKS, "kind of masks")
    if layout.pairs and masks:
        raise InputError(f"pairs already say what the masks are: leave out {option('masks')}")
    if layout.pairs and not camera.noise.signed:
        raise InputError("pairs measure + minus −, so give the matrix as ±1, not as its + masks")
    if correct_drift and not layout.pairs:
        raise InputError(f"drift is corrected from the sums of pairs: it needs {option('pairs')}")
    if values.dtype.kind == "c":
        raise InputError("readings must be real, not complex")
    skip = option("skip_dropouts", True)
    if not skip_dropouts:
        checks.finite(values, f"readings ({skip} leaves such values out)")
    shown = exposures(values, m, layout, channels)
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
    taken, notes, noise = shown.shape[1], [], None

    if layout.pairs:
        # Together the two halves of a pair take in the whole scene, so their sum is constant.
        y, sums = shown[:, :, 0] - shown[:, :, 1], shown.sum(axis=2).mean(axis=2)
        steady = steady_level(sums)
        fit = judged(fit, pair_findings(shown.mean(axis=3), ~dropouts, steady, camera), force)
        if taken >= WINDOW // 4 and light.covers_every_pixel(camera.patterns):
            dropouts |= pair_dropouts(y.mean(axis=2), sums, steady)
            noise = pair_noise(shown.sum(axis=2), dropouts)
            if correct_drift:
                factors = _drift_factors(np.where(dropouts, steady, sums))
                y, noise = y * factors[..., None], noise * factors.mean(axis=1, keepdims=True)
            notes += _pair_notes(steady, float(np.median(noise)), correct_drift)
        elif correct_drift:
            raise InputError("drift correction needs 15 or more pairs of patterns that are all ±1")
    elif masks == "01":
        y, dropouts = _from_on_off(shown[:, :, 0], dropouts, camera)
    else:
        y = shown[:, :, 0]
        if masks is None:
            fit = judged(fit, light.exposure_findings(y.mean(axis=2), camera.patterns), force)

    if taken < m:
        notes.append(f"the readings cover the first {taken} of {m} patterns")
    if dropouts.any():
        notes.append(_dropout_note(dropouts, skip_dropouts))
    missing = ((0, 0), (0, m - taken))
    valid = np.pad(~dropouts if skip_dropouts else np.ones_like(dropouts), missing)
    y = np.pad(y, (*missing, (0, 0)))
    y = y if y.shape[2] > 1 else y[..., 0]
    early = taken < m and layout.keep is None
    return Readings(y, valid, taken, np.pad(dropouts, missing), noise, [*fit.notes, *notes], early)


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


def _pair_notes(steady: np.ndarray, noise: float, corrected: bool) -> list[str]:
    notes = [f"the pair sums put the noise at {noise:.3g} for each reading"]
    start, end = steady[:, 0].mean(), steady[:, -1].mean()
    if abs(end - start) > max(0.05 * abs(start), 2 * noise) and start:
        remedy = "corrected" if corrected else f"{option('correct_drift', True)} corrects that"
        notes.append(
            f"the pair sums change by {end / start - 1:+.0%} over the acquisition ({remedy})"
        )
    return notes


def _from_on_off(
    y: np.ndarray, dropouts: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    """A mask (H + 1)/2 reads y, so H x = 2 y − Σ x, and the all-on mask reads Σ x."""
    A = camera.patterns
    if not isinstance(A, Hadamard):
        raise InputError(
            f"{option('masks', '01')} is for Hadamard rows: give your own matrix as it was shown"
        )
    all_on = np.flatnonzero(A.rows[: y.shape[1]] == 0)
    if not all_on.size or dropouts[:, all_on].any():
        raise InputError("0/1 masks need a good reading of row 0, the mask that is all on")
    total = y[:, all_on].mean(axis=1, keepdims=True)
    return 2 * y - total, dropouts | mask_dropouts(y.mean(axis=2), A.rows[: y.shape[1]])


def _dropout_note(dropouts: np.ndarray, skipped: bool) -> str:
    first = int(np.flatnonzero(dropouts.any(axis=1))[0])
    places = np.flatnonzero(dropouts[first])
    listed = ", ".join(map(str, places[:10])) + (", ..." if len(places) > 10 else "")
    where = f" of acquisition {first}" if len(dropouts) > 1 else ""
    remedy = "left out" if skipped else f"{option('skip_dropouts', True)} leaves them out"
    return f"{dropouts.sum()} dropout(s), at patterns {listed}{where}, counted from 0 ({remedy})"
