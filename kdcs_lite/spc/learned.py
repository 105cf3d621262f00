"""Images from a trained model."""

from __future__ import annotations  # `inspect` could not look up a name imported only for types.

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..consistency import Fit, which_failed
from ..errors import InputError, option
from ..images import from_signals
from ..kernels.threads import blas_threads
from ..operators import keep_rows
from ..solvers.inverse import DampedInverse
from .camera import Groups
from .check import light
from .check.network import HELD_OUT, Expectations, risks
from .check.setups import setup_findings
from .check.verdict import Finding, Pictures, judged
from .classical import solve, usual_readings
from .correction import Corrected, corrected
from .readings import Readings, unpacked

if TYPE_CHECKING:
    from .model import Model

# The lead, in standard errors, from which `blend` replaces a model. Texture can seem noisy, so
# that needs a clear one. Held-out readings flatter a model that has already failed.
LEAD_IF_NOISY, LEAD_IF_FAILED = 2.3, -1.0
NONE = np.empty(0, int)


def expectations_of(model: Model) -> Expectations:
    """What the model's readings should be like. One that never validated may have any error."""
    mse = 10 ** (-model.training.get("validation_psnr", 0) / 10)
    # An exact update leaves little of its error in the readings; a gradient step leaves much.
    slack = 4 if model.architecture.update == "gradient" else 1.5
    return Expectations(model.camera, model.sensing.mu, mse, slack)


def reconstruct_with(
    model: Model,
    readings: ArrayLike | Readings,
    *,
    gain: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    partial: bool = False,
    correct: bool = True,
    force: bool = False,
) -> Pictures:
    """`Model.reconstruct`."""
    values, valid, noise, declared = unpacked(readings, valid, None)
    y, groups = model.camera.usable_readings(values, valid, gain)
    if y.shape[1] != model.channels:
        raise InputError(f"the model takes {model.channels} channel(s), not {y.shape[1]}")
    if isinstance(readings, Readings) and readings.stopped_early and not (partial or force):
        raise InputError(
            f"it has readings for {readings.taken} patterns, and the model takes {y.shape[2]}: if "
            f"the acquisition stopped early, pass {option('partial', True)}"
        )
    found = Corrected(y, noise, {}, [])
    if correct:
        found = corrected(y, groups, readings, model.camera, gain, NONE)
    level = check_levels(model, found.y, gain is not None, force)
    x, residual, misfit, noisy, disordered = _screened(model, found.y, groups)
    # The picture itself shows a faint offset, as light in a corner that training left dark.
    if correct and len(odd := np.flatnonzero(misfit | (x[:, 0, 0] > model.expectations.corner))):
        closer = corrected(y, groups, readings, model.camera, gain, odd)
        if len(closer.faults) > len(found.faults):
            found = closer
            x, residual, misfit, noisy, disordered = _screened(model, found.y, groups)
    y, noise = found.y.astype(np.float32, copy=False), found.noise
    s = None if noise is None else model.camera.deviations(y, noise, gain)
    if s is not None:
        misfit = misfit | model.expectations.too_noisy(s, x)
    fit = Fit(residual, ~misfit, tuple(found.notes))
    suspect = misfit | noisy | disordered
    if not force and np.count_nonzero(suspect):
        with blas_threads(1):  # Its waiting threads would slow the network's.
            kept = usual_readings(groups)
            judged(fit, _mistakes(model, y, kept, suspect, misfit | noisy, declared), force)
            fit = _with_better_method(model, x, y, groups, fit, noisy, s)
    if level is not None:
        fit = Fit(residual, fit.passed & level.passed, level.notes + fit.notes)
    images = from_signals(x, (*model.camera.size, *np.shape(values)[2:]))
    return Pictures.of(images, fit, None, found.faults)


def reading_levels(y: np.ndarray) -> np.ndarray:
    """The root mean square (count,) of each acquisition in y (count, channels, m)."""
    flat = y.reshape(len(y), -1).astype(np.float64)
    return np.sqrt(np.vecdot(flat, flat) / flat.shape[1])


def _blind_to(model: Model, kept: np.ndarray) -> Model:
    if kept.all():
        return model
    blind = replace(model, sensing=model.sensing.without(~kept))
    blind.unrolled.never_record("it serves one call, which is quicker than a recording")
    return blind


def _screened(model: Model, y: np.ndarray, groups: Groups) -> tuple[np.ndarray, ...]:
    """The model's estimates, and what `Expectations.screen` makes of them."""
    y = y.astype(np.float32, copy=False)
    if len(groups) == 1 and groups[0][0].all():
        core = model.unrolled
        replay = core.replay_of(model.expectations.screened)
        total, *found = replay.rows((), y, core.network.piece({"y": y}))
        if not math.isfinite(total.dot(total)):
            model.estimate(y)  # It names the stage that failed.
        return tuple(found)
    parts = []
    for kept, items in groups:
        x = _blind_to(model, kept).estimate(y[items])
        parts.append((x, *model.expectations.screen(y[items], x, kept)))
    order = np.argsort(np.concatenate([items for _, items in groups]))
    return tuple(np.concatenate(arrays)[order] for arrays in zip(*parts, strict=True))


def check_levels(
    model: Model, y: np.ndarray, gain_given: bool = False, force: bool = False
) -> Fit | None:
    """Refuse readings y (count, channels, m) in other units, and warn of any that are somewhat off.

    Returns None if every acquisition's level is one that the model knows.
    """
    (low, high), A, flat = model.levels, model.camera.patterns, y.reshape(len(y), -1).astype(float)
    sums, m = np.vecdot(flat, flat).tolist(), flat.shape[1]  # A list is quicker for one image.
    if m * (low / 3) ** 2 <= min(sums) and max(sums) <= m * (1.5 * high) ** 2:
        return None
    levels = reading_levels(y)
    fit, grey = Fit(levels, np.ones(len(y), bool)), y.mean(axis=1)
    # A frame of mere noise among lit ones casts no doubt on the units.
    lit = light.brightness_scores(grey, A) > light.CERTAIN
    dim = lit | (levels > 0) & (np.median(levels) < low / 3)
    off = (levels > 1.5 * high) | dim & (levels < low / 3)
    far = (levels > 4 * high) | dim & (levels < low / 30)
    if not off.any():
        return None
    judged(fit, light.overload_findings(grey, A, option("valid")), force)
    judged(fit, light.exposure_findings(grey, A), force)
    white = option("Camera.gain_from_white", flag="--white")
    failed = far if far.any() else off
    finding = Finding(
        failed,
        f"this model knows levels of {low:.3g} to {high:.3g}, but after the gain the readings' "
        f"level is {np.median(levels[failed]):.3g}",
        f"give their units with {option('gain')}, or a white reference with {white}",
    )
    # A gain that was given settles the units, unless some acquisitions contradict the others.
    refuse = far.any() and not (gain_given and off.all())
    fit = judged(fit, [finding], force or not refuse)
    if not force:
        warnings.warn(fit.notes[0], stacklevel=4)
    return fit


def _mistakes(
    model: Model,
    y: np.ndarray,
    kept: np.ndarray,
    suspect: np.ndarray,
    misfit: np.ndarray,
    declared: bool,
) -> Iterator[Finding]:
    """The mistakes that no method could recover from."""
    grey, A, size = y.mean(axis=1), model.camera.patterns, model.camera.size
    if not declared:
        yield from light.overload_findings(grey, A, option("valid"))
        yield from light.exposure_findings(grey[:, kept], A)
    for failed, problem, advice in setup_findings(grey, A, size, kept, among=suspect):
        yield Finding(failed, problem, f"{advice}, with a model that was trained for that or none")
    # The model's own pictures cannot be negative, so ask it what the opposite readings show.
    if misfit.any():
        x = np.zeros((len(y), A.shape[1]), np.float32)
        x[misfit] = np.mean(model.estimate(y[misfit]) - model.estimate(-y[misfit]), axis=1)
        yield from light.polarity_findings(x, grey, model.camera.operator)


def _with_better_method(
    model: Model,
    x: np.ndarray,
    y: np.ndarray,
    groups: Groups,
    fit: Fit,
    noisy: np.ndarray,
    s: np.ndarray | None,
) -> Fit:
    """Put `blend`'s signals into x, where the model failed or seems `noisy` and they are better."""
    replaced = np.zeros(len(y), bool)
    for kept, items in groups:
        items = items[(noisy | ~fit.passed)[items]]
        if not items.size:
            continue
        blend, lead = _rival(model, y[items], kept, None if s is None else s[items])
        better = lead > np.where(fit.passed[items], LEAD_IF_NOISY, LEAD_IF_FAILED)
        x[items[better]], replaced[items] = blend[better], better
    fit = Fit(fit.residual, ~replaced, fit.notes)
    if not replaced.any():
        return fit
    message = (
        f"the scene or the noise is unlike what the model trained on{which_failed(~replaced)}, so "
        f"the picture is by blend, which fits better; {option('force', True)} keeps the model's"
    )
    warnings.warn(message, stacklevel=4)
    return fit.noting(message)


def _rival(
    model: Model, y: np.ndarray, kept: np.ndarray, s: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """`blend`'s signals for the readings y, and its lead (count,) over the model."""
    A, size = model.camera.operator, model.camera.size

    def blend(inverse: DampedInverse, used: np.ndarray, y: np.ndarray) -> np.ndarray:
        return solve(inverse, y[..., used], size, s=s)[0].clip(0, 1)

    x, s = solve(DampedInverse(keep_rows(A, kept)), y[..., kept], size, s=s)
    assert s is not None
    # The first readings may be the coarsest, which nothing predicts.
    place = np.cumsum(kept)
    held = kept & (place > place[-1] / 2) & (place % (HELD_OUT // 2) == 0)
    used = kept & ~held
    methods = (
        _blind_to(model, used).estimate,
        partial(blend, DampedInverse(keep_rows(A, used)), used),
    )
    own, rival = (risks(method, y, s, A, used, held) for method in methods)
    gain = own - rival
    return x.clip(0, 1), gain.sum(axis=1) / (np.linalg.norm(gain, axis=1) + 1e-30)
