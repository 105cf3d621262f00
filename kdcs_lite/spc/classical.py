"""Images without training of one's own."""

import warnings
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit, enforce, residual_test
from ..errors import InputError, option
from ..images import Size, from_signals
from ..kernels.threads import blas_threads
from ..operators import keep_rows
from ..solvers import regularised
from ..solvers.inverse import DampedInverse
from ..solvers.primal_dual import PENALTIES
from ..solvers.variational import blend
from . import general
from .camera import Camera, Groups
from .check import light
from .check.setups import setup_findings
from .check.verdict import Pictures, judged
from .correction import corrected
from .faults.model import Faults
from .joint import pooled, solve_together
from .readings import Readings, unpacked

METHODS = ("auto", "general", "blend", "linear", *PENALTIES)
IMPERFECTION = 0.05  # the share of the readings' variance that real optics may leave unexplained
MOST_WARNED = 16  # acquisitions that `linear` tests for another setup


@blas_threads(1)
def reconstruct(
    readings: ArrayLike | Readings,
    camera: Camera,
    method: str | general.GeneralModel = "auto",
    *,
    weight: float | None = None,
    noise: ArrayLike | None = None,
    gain: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    joint: bool | None = None,
    neighbours: bool | None = None,
    errors: bool = False,
    correct: bool = True,
    force: bool = False,
    show_progress: bool = False,
) -> Pictures:
    """Images from readings, checked against them.

    Parameters
    ----------
    readings : array_like (count, m[, channels]) or Readings
        What `prepare_readings` returns also supplies `valid` and `noise`.
    camera : Camera
    method : str or GeneralModel
        "general" is the package's network, and "auto" also leans on "blend" as far as withheld
        readings favour that. "blend" is the mean of "smooth-tv" and "tikhonov", two of the
        penalties of `solvers.regularised`. "linear" is least squares of least norm. A retrained
        model takes the place of the package's in "auto".
    weight : float, optional
        λ of `solvers.regularised`. By default each acquisition's own readings choose it.
    noise : float or array_like (count, channels), optional
        A reading's standard deviation in its own units, which makes that choice surer. By default
        it is the camera's, if its noise is only Gaussian, or else estimated.
    gain : array_like, optional
        The readings' units, in place of the camera's: one, or one for each channel.
    valid : array_like of bool (m,) or (count, m), optional
        False for readings to leave out.
    joint : bool, optional
        Whether to solve the channels together, in a basis of their own spectra. "auto" does.
    neighbours : bool, optional
        Whether the acquisitions are frames in time, which use their neighbours where that predicts
        better. By default "auto" takes them so if most neighbours show nearly the same scene.
    errors : bool
        Also find the `error` of each pixel: nine in ten lie within it of the truth.
    correct : bool
        Remove the instrument's faults that an acquisition clearly shows: ambient light, a drifting
        source or gain, detector lag and unequal arms. "linear" never does.
    force : bool
        Return the images even if they fail the check.
    show_progress : bool

    Returns
    -------
    Pictures (count, height, width[, channels])
        An array in the readings' units over the gain, not clipped. Its `fit` holds the check,
        and its `faults` what was removed.

    Raises
    ------
    MisfitError
        If the camera cannot explain the readings. The message names the likely cause.

    Examples
    --------
    >>> camera = Camera.hadamard(16, "zigzag", 64)
    >>> ramp = np.linspace(0, 1, 256).reshape(16, 16)
    >>> images = reconstruct(camera.read(ramp), camera)
    >>> images.shape, images.fit.ok
    ((1, 16, 16), True)
    """
    if not isinstance(method, general.GeneralModel):
        checks.one_of(method, METHODS, "method")
    if method not in PENALTIES and weight is not None:
        raise InputError(f"a weight needs one of these methods: {', '.join(PENALTIES)}")
    if (joint or neighbours) and (method == "linear" or weight is not None):
        both = f"{option('joint')} and {option('neighbours')}"
        raise InputError(f"{both} need a method that finds its own weight, which linear does not")
    by_default = method == "auto" or isinstance(method, general.GeneralModel)
    joint = by_default if joint is None else joint
    neighbours = neighbours if by_default else bool(neighbours)
    each = partial(solve, size=camera.size, method=method, weight=weight)
    values, valid, measured, declared = unpacked(readings, valid, None)
    y, groups = camera.usable_readings(values, valid, gain)
    (count, channels, _), n = y.shape, camera.patterns.shape[1]
    checks.fits_memory(count * channels * n * y.itemsize, "the result", "reconstruct fewer at once")
    recorded = y
    faults: dict[int, Faults] = {}
    fit = Fit(np.full(count, np.nan), np.ones(count, bool))
    if correct and method != "linear":
        y, measured, faults, notes = corrected(y, groups, readings, camera, gain)
        fit = fit.noting(*notes)
    s = camera.deviations(y, measured if noise is None else noise, gain)
    grey, usual = y.mean(axis=1), usual_readings(groups)
    if not declared:
        fit = judged(fit, light.overload_findings(grey, camera.patterns, option("valid")), force)
        fit = judged(fit, light.exposure_findings(grey[:, usual], camera.patterns), force)

    x = np.empty((count, channels, n), y.dtype)
    power, variance, allowed = np.full((3, count), np.nan)
    bounds, shared = np.empty_like(x) if errors else None, np.zeros(count, bool)
    for kept, items in groups:
        A = camera.operator if kept.all() else keep_rows(camera.operator, kept)
        if not A.forward(np.ones(n)).any():
            warnings.warn("no pattern measures the mean brightness, so it is 0", stacklevel=2)
        inverse, part, s_part = (
            DampedInverse(A),
            y[items][..., kept],
            None if s is None else s[items],
        )
        x[items], s_part, shared[items] = solve_together(
            each, inverse, part, camera.size, s_part, joint, neighbours, show_progress
        )
        if bounds is not None:
            known, left = part, s_part
            if shared[items].any() or (joint and channels > 1):
                known, left = pooled(inverse, part, camera.size, s_part, joint, shared[items])
            bounds[items] = general.error_bounds(x[items], inverse, known, camera.size, left)
        power[items] = np.mean(np.square(part - A.forward(x[items]), dtype=float), axis=(1, 2))
        if s_part is not None:
            variance[items] = np.mean(np.square(s_part, dtype=float), axis=1)
            allowed[items] = variance[items] + IMPERFECTION * part.var(axis=(1, 2), dtype=float)
            allowed[items] += 1e-8 * np.mean(np.square(part, dtype=float), axis=(1, 2))  # rounding

    # `linear` is the exact inverse whatever the patterns, so there another setup is only a warning.
    # A few acquisitions are enough for that, and all would take a hundred times as long as it does.
    tested = slice(None, None, -(-count // MOST_WARNED) if method == "linear" else 1)
    # With only the scene to go by, wrong patterns can pass for a fault, so they are tested without
    # the correction.
    shown = readings.exposures if isinstance(readings, Readings) else None
    plain = shown is None or (len(shown.W) == 1 and not shown.all_on.size)
    sample = (recorded if plain else y)[tested].mean(axis=1)
    before, findings = len(fit.notes), []
    for found in setup_findings(sample, camera.patterns, camera.size, usual, inverse):
        findings.append(found._replace(failed=np.repeat(found.failed, tested.step)[:count]))
    fit = judged(fit, findings, force or method == "linear")
    for note in () if force else fit.notes[before:]:
        warnings.warn(note, stacklevel=2)
    fit = judged(fit, light.polarity_findings(x.mean(axis=1), grey, camera.operator), force)
    # Only more readings than pixels can leave a residual that the chosen weight does not explain.
    passed = residual_test(power, allowed, usual.sum(), slack=4).passed | (weight is not None)
    residual = power / np.where(variance > 0, variance, np.nan)
    advice = f"check the patterns, their sequence and {option('noise')}"
    own = enforce(Fit(residual, passed), otherwise=advice, force=force)
    fit = Fit(residual, fit.passed & passed, (*fit.notes, *own.notes))
    if shared.any():
        fit = fit.noting(
            f"{shared.sum()} of {count} frames use their neighbours, which predict them better "
            f"({option('neighbours', False, flag='--no-neighbours')} solves each alone)"
        )
    shape = (*camera.size, *np.shape(values)[2:])
    error = None if bounds is None else from_signals(bounds, shape)
    return Pictures.of(from_signals(x, shape), fit, error, faults)


def solve(
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    method: str | general.GeneralModel = "blend",
    weight: float | None = None,
    s: np.ndarray | None = None,
    show_progress: bool = False,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Unchecked signals (..., n) for readings y (..., m), and the noise s (...) assumed."""
    if method == "linear":
        return inverse(y.astype(np.float64)), s
    if isinstance(method, general.GeneralModel):
        return general.solve(inverse, y, size, s, model=method, show_progress=show_progress)
    if method in ("auto", "general"):
        lean = method == "auto"
        return general.solve(inverse, y, size, s, lean=lean, show_progress=show_progress)
    if method == "blend":
        found = blend(inverse, y, size, s, show_progress=show_progress)
    else:
        found = regularised(inverse, y, size, method, weight, noise=s, show_progress=show_progress)
    return found.x, s if found.noise is None else found.noise


def usual_readings(groups: Groups) -> np.ndarray:
    """Booleans (m,): the readings that are valid in nearly all acquisitions, or in the most."""
    valid = np.sum([kept * len(items) for kept, items in groups], axis=0)
    return valid > 0.9 * valid.max()
