"""From a lab's raw values to readings of the camera's patterns, and what they show."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..operators import Hadamard
from .camera import Camera
from .layout import Layout, exposures

MASKS = ("signed", "01")
MAD_TO_DEVIATION = 1.4826  # for Gaussian noise
WINDOW = 63  # pairs over which the source's brightness is taken as steady
DROPOUT_SHARE = 0.1  # a dropout departs from the steady level by this share at least,
DROPOUT_DEVIATIONS = 8  # and by this many standard deviations


@dataclass(frozen=True)
class Readings:
    """`values` (count, m[, channels]) in the lab's units, and where they are `valid` (count, m).

    taken: how many of the m patterns the acquisition reached.
    dropouts: (count, m), true where the light or the detector failed.
    noise: the standard deviation (count, channels) of a reading, where pair sums reveal it.
    notes: what a user should know, in sentences.
    """

    values: np.ndarray
    valid: np.ndarray
    taken: int
    dropouts: np.ndarray
    noise: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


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
) -> Readings:
    """Readings of `camera`'s patterns from raw values in any `layout`.

    masks: "01" if Hadamard patterns were shown once each as on/off masks, "signed" if the values
        are already + minus −. It is needed only where the values leave that in doubt.
    dark: the detector's level with no light: a number, or one for each channel.
    correct_drift: scale readings to the source's brightness at the start, from the pair sums.
    skip_dropouts: mark dropouts and non-finite values as not valid.
    channels: how many a model expects.
    """
    layout, m = layout or Layout(), camera.patterns.shape[0]
    values = checks.floating(raw, "readings")
    if masks is not None:
        checks.one_of(masks, MASKS, "kind of masks")
    if layout.pairs and masks:
        raise InputError("pairs already say what the masks are: leave out --masks")
    if layout.pairs and not camera.noise.signed:
        raise InputError("pairs measure + minus −, so give the matrix as ±1, not as its + masks")
    if correct_drift and not layout.pairs:
        raise InputError("drift is corrected from the sums of pairs: it needs --pairs")
    if values.dtype.kind == "c":
        raise InputError("readings must be real, not complex")
    if not skip_dropouts:
        checks.finite(values, "readings (--skip-dropouts leaves such values out)")
    shown = exposures(values, m, layout, channels)
    level = checks.finite_real(dark, "the dark level").ravel().astype(shown.dtype)
    if len(level) not in (1, shown.shape[3]):
        raise InputError(f"there are {len(level)} dark levels for {shown.shape[3]} channel(s)")
    dropouts = ~np.isfinite(shown).all(axis=(2, 3))
    shown = np.where(dropouts[..., None, None], 0, shown - level)
    taken, notes, noise = shown.shape[1], [], None

    if layout.pairs:
        # Together the two halves of a pair take in the whole scene, so their sum is constant.
        y, sums = shown[:, :, 0] - shown[:, :, 1], shown.sum(axis=2).mean(axis=2)
        _check_plus_first(y.mean(axis=2), sums, camera)
        steady = _running_median(sums)
        deviation = MAD_TO_DEVIATION * np.median(abs(sums - steady), axis=1, keepdims=True)
        if _covers_every_pixel(camera) and taken >= WINDOW // 4:
            dropouts |= _pair_dropouts(y.mean(axis=2), sums, steady, deviation)
            # A sum is as noisy as a difference, and one sum minus the next √2 times that.
            noise = (
                MAD_TO_DEVIATION * np.median(abs(np.diff(shown.sum(axis=2), axis=1)), 1) / 2**0.5
            )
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
        if masks is None and isinstance(camera.patterns, Hadamard):
            _check_signed(y)

    if taken < m:
        notes.append(f"the readings cover the first {taken} of {m} patterns")
    if dropouts.any():
        notes.append(_dropout_note(dropouts, skip_dropouts))
    missing = ((0, 0), (0, m - taken))
    valid = np.pad(~dropouts if skip_dropouts else np.ones_like(dropouts), missing)
    y = np.pad(y, (*missing, (0, 0)))
    y = y if y.shape[2] > 1 else y[..., 0]
    return Readings(y, valid, taken, np.pad(dropouts, missing), noise, notes)


def _check_plus_first(y: np.ndarray, sums: np.ndarray, camera: Camera) -> None:
    """Row 0 puts all the light into its + exposure."""
    if isinstance(camera.patterns, Hadamard):
        all_on = camera.patterns.rows[: y.shape[1]] == 0
        if np.sum(y[:, all_on] * sums[:, all_on]) < -0.5 * np.sum(sums[:, all_on] ** 2):
            raise InputError(
                "the pattern that is all on reads dark, and its opposite bright: pass "
                "--minus-first if − comes first, or --offset if other values come before the first "
                "reading"
            )


def _pair_dropouts(
    y: np.ndarray, sums: np.ndarray, steady: np.ndarray, deviation: np.ndarray
) -> np.ndarray:
    """Pairs whose sum is far from the steady level, and neighbours that it has half reached."""
    # With all the light in one exposure a detector may saturate a little. That is no dropout.
    share = np.where(abs(y) > 0.8 * abs(sums), 3 * DROPOUT_SHARE, DROPOUT_SHARE)
    gap = abs(sums - steady) / np.maximum(
        share * abs(steady), DROPOUT_DEVIATIONS * deviation + 1e-30
    )
    certain = np.pad(gap > 1, ((0, 0), (1, 1)))
    return (gap > 1) | (gap > 0.4) & (certain[:, :-2] | certain[:, 2:])


def _covers_every_pixel(camera: Camera) -> bool:
    """Whether the patterns are ±1 everywhere, up to one scale."""
    if isinstance(camera.patterns, Hadamard):
        return True
    blocks = (abs(block) for block in camera.patterns.row_blocks())
    first = next(blocks)
    return all(np.allclose(block, first[0, 0]) for block in (first, *blocks))


def _running_median(values: np.ndarray) -> np.ndarray:
    from scipy.ndimage import median_filter

    window = min(WINDOW, values.shape[1])
    return np.array([median_filter(row, window, mode="mirror") for row in values])


def _drift_factors(sums: np.ndarray) -> np.ndarray:
    """The first pair's smoothed sum over each one's."""
    half = min(WINDOW, sums.shape[1]) // 2
    padded = np.pad(sums, ((0, 0), (half, half)), "reflect", reflect_type="odd")
    brightness = sliding_window_view(padded, 2 * half + 1, axis=1).mean(axis=2)
    if (brightness * brightness[:, :1] <= 0).any():
        raise InputError("the pair sums reach zero, so they cannot correct drift: check --dark")
    return brightness[:, :1] / brightness


def _pair_notes(steady: np.ndarray, noise: float, corrected: bool) -> list[str]:
    notes = [f"the pair sums put the noise at {noise:.3g} for each reading"]
    start, end = steady[:, 0].mean(), steady[:, -1].mean()
    if abs(end - start) > max(0.05 * abs(start), 2 * noise) and start:
        remedy = "corrected" if corrected else "--correct-drift corrects that"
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
        raise InputError("--masks 01 is for Hadamard rows: give your own matrix as it was shown")
    all_on = np.flatnonzero(A.rows[: y.shape[1]] == 0)
    if not all_on.size or dropouts[:, all_on].any():
        raise InputError("0/1 masks need a good reading of row 0, the mask that is all on")
    total = y[:, all_on].mean(axis=1, keepdims=True)
    # A mask passes about half the light. One may miss a tiny bright spot; several in a row cannot.
    grey = y.mean(axis=2)
    lit = np.quantile(grey, 0.1, axis=1, keepdims=True)
    dark = (grey < 0.2 * lit) & (lit > 0.2 * total.mean(axis=2))
    return 2 * y - total, dropouts | dark


def _check_signed(y: np.ndarray) -> None:
    """Differences of ±1 patterns scatter about zero; raw exposures are all on one side of it."""
    low, high = np.quantile(y, [0.1, 0.9])
    one_sided = y.min() >= 0 and low > 0.1 * high
    if y.shape[1] >= 16 and one_sided and np.ptp(y) > 0:
        raise InputError(
            "no reading is negative, so they are not differences of ±1 patterns: pass --pairs for "
            "+ and − exposures, --masks 01 for on/off masks, or --masks signed to use them as "
            "they are"
        )


def _dropout_note(dropouts: np.ndarray, skipped: bool) -> str:
    first = int(np.flatnonzero(dropouts.any(axis=1))[0])
    places = np.flatnonzero(dropouts[first])
    listed = ", ".join(map(str, places[:10])) + (", ..." if len(places) > 10 else "")
    where = f" of acquisition {first}" if len(dropouts) > 1 else ""
    remedy = "left out" if skipped else "--skip-dropouts leaves them out"
    return f"{dropouts.sum()} dropout(s), at patterns {listed}{where}, counted from 0 ({remedy})"
