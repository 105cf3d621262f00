"""Readings as a sound instrument would have taken them. `faults` has the model and its fit."""

from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..images import from_signals
from ..kernels.threads import blas_threads
from ..operators import Family
from .camera import Camera, Groups
from .check import light
from .exposures import Exposures
from .faults.fit import fit_faults
from .faults.likelihood import Likelihood
from .faults.model import Faults, fault_notes
from .faults.scenes import is_timed, scenes_of
from .faults.screen import odd_edges, odd_readings, odd_sums
from .general.default import parts_of
from .readings import Readings


class Corrected(NamedTuple):
    """Readings y (count, channels, m), the pair sums' noise, and what was removed from them."""

    y: np.ndarray
    noise: Any
    faults: dict[int, Faults]
    notes: list[str]


def correct_faults(readings: Readings, camera: Camera) -> Readings:
    """Readings without the faults that each acquisition clearly shows.

    `reconstruct` does this by itself. Call it to hand corrected readings to anything else.

    Parameters
    ----------
    readings : Readings
        From `prepare_readings`.
    camera : Camera

    Returns
    -------
    Readings
        Its `faults` and `notes` say what was found.

    Examples
    --------
    >>> from kdcs_lite import spc
    >>> camera = Camera.hadamard(16, "zigzag", 64)
    >>> light = np.reshape(list(spc.frames(camera)), (128, 256)) @ np.linspace(0, 1, 256)
    >>> raw = Faults(lag=0.1).apply(light)
    >>> readings = spc.prepare_readings(raw, camera, spc.Layout("interleaved"))
    >>> round(correct_faults(readings, camera).faults[0].lag, 3)
    0.1
    """
    y, groups = camera.usable_readings(readings.values, readings.valid, 1.0)
    y, noise, faults, notes = corrected(y, groups, readings, camera, 1.0)
    values = from_signals(y, readings.values.shape[1:])
    notes = list(dict.fromkeys([*readings.notes, *notes]))
    return replace(readings, values=values, noise=noise, faults=faults, notes=notes, exposures=None)


def corrected(
    y: np.ndarray,
    groups: Groups,
    source: object,
    camera: Camera,
    gain: ArrayLike | None,
    closely: np.ndarray | None = None,
) -> Corrected:
    """`correct_faults` for what `Camera.usable_readings` made of a `source` and its `gain`.

    `closely` numbers the acquisitions whose pictures are screened too, if not all: that test would
    add much to a small network's time.
    """
    prepared = source if isinstance(source, Readings) else None
    shown, noise = (prepared.exposures, prepared.noise) if prepared else (None, None)
    found = dict(prepared.faults) if prepared else {}
    suspect = _suspects(y, groups, prepared, camera, closely)
    if suspect.any():
        y, noise = y.copy(), None if noise is None else noise.copy()
        per_unit = camera.to_default_scale(np.ones_like(y[:1]).swapaxes(1, 2), gain)[0]
        shown = shown or Exposures((y / per_unit)[..., None])
        for kept, items in groups:
            for item in map(int, items[suspect[items]]):
                good = kept & ~prepared.dropouts[item] if prepared else kept
                if not (mended := _mended(shown, item, good, camera)):
                    continue
                faults, e, amplified = mended
                change = shown.readings(e - shown.values[item])
                taken = np.s_[:, : change.shape[1]]
                y[item][taken] += change * (per_unit * kept)[taken]
                if noise is not None and shown.steady:
                    lost = np.isin(range(e.shape[1]), shown.patterns()[~good[taken[1]]])
                    noise[item] = amplified * shown.noise(e[None], lost[None])
                slips = found.get(item, faults)
                found[item] = replace(faults, lost=slips.lost, extra=slips.extra)
    minus_first = bool(found and shown and shown.W[0, 0] < 0)
    return Corrected(y, noise, found, fault_notes(found, len(y), minus_first))


def _suspects(
    y: np.ndarray,
    groups: Groups,
    prepared: Readings | None,
    camera: Camera,
    closely: np.ndarray | None,
) -> np.ndarray:
    """Booleans (count,): the acquisitions that are worth a fit."""
    kept = groups[0][0] if len(groups) == 1 else np.any([mask for mask, _ in groups], axis=0)
    grey, scenes = y[:, 0] if y.shape[1] == 1 else y.mean(axis=1), scenes_of(camera, kept)
    if scenes is None:
        return np.zeros(len(y), bool)
    A, suspect = camera.patterns, odd_readings(grey, scenes)
    if scenes.graded and (closely is None or len(closely)):
        chosen = np.arange(len(y)) if closely is None else closely
        for part in parts_of(len(chosen), A.shape[1]):
            suspect[chosen[part]] |= odd_edges(grey[chosen[part]], scenes, camera)
    if not camera.noise.signed:  # These are more likely differences, which the checks will name.
        suspect &= ~light.has_both_signs(grey[:, kept], axis=1)
    if prepared and (shown := prepared.exposures) and shown.steady and not is_timed(camera):
        good, patterns = np.zeros((len(y), shown.values.shape[2]), bool), shown.patterns()
        good[:, patterns] = (prepared.valid & ~prepared.dropouts)[:, : len(patterns)]
        suspect |= odd_sums(shown, scenes.detectors, good, isinstance(A, Family) and A.all_on()[0])
        if prepared.noise is not None:  # A few photons in a pair are far from Gaussian.
            sums = abs(shown.values.sum(axis=(1, 3)).mean(axis=1))
            suspect &= sums > 3 * np.linalg.norm(prepared.noise, axis=1)
    elif not prepared and suspect.any():  # A layout that was not declared is no fault to remove.
        for finding in chain(
            light.overload_findings(grey, A, ""), light.exposure_findings(grey[:, kept], A)
        ):
            suspect &= ~finding.failed
    return suspect


@blas_threads(1)
def _mended(
    shown: Exposures, item: int, good: np.ndarray, camera: Camera
) -> tuple[Faults, np.ndarray, float] | None:
    """An acquisition's faults, its exposures without them, and how much more noise that leaves in
    the readings than in the sums; None if it shows no fault."""
    if (scenes := scenes_of(camera, good)) is None:
        return None
    likelihood, shape = Likelihood(shown, camera, scenes), shown.values.shape[1:]
    d = shown.values[item].reshape(shape[0], scenes.detectors, -1).swapaxes(0, 1).astype(float)
    if not (faults := d.any() and fit_faults(d, likelihood)):
        return None
    e = faults.undo(d).swapaxes(0, 1)
    if faults.lag:
        e[..., 0] -= likelihood.unsteadiness(e)[..., 0]
    probe = np.random.default_rng(0).normal(size=d[:, 0].shape)
    w = replace(faults, ambient=0.0, offset=0.0).undo(probe).reshape(1, 1, *shape[1:])
    amplified = shown.readings(w).std() / shown.noise(w, np.zeros((1, shape[1]), bool)).item()
    return faults, e.reshape(shape), amplified
