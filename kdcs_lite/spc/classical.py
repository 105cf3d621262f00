"""Images without training."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..images import from_signals
from ..operators import keep_rows
from ..solvers import linear_inverse, regularised
from ..solvers.inverse import DampedInverse
from ..solvers.primal_dual import PENALTIES
from .camera import Camera

METHODS = ("blend", "linear", *PENALTIES)
# One is right about edges and the other about soft detail, so their errors partly cancel.
BLEND = ("smooth-tv", "tikhonov")


def reconstruct(
    readings: ArrayLike,
    camera: Camera,
    method: str = "blend",
    *,
    weight: float | None = None,
    noise: ArrayLike | None = None,
    gain: ArrayLike | None = None,
    valid: ArrayLike | None = None,
    show_progress: bool = False,
) -> np.ndarray:
    """Images (count, height, width[, channels]) from readings (count, m[, channels]).

    They keep the readings' units over the gain, and are not clipped.
    method: "linear" (least squares of least norm), a penalty of `solvers.regularised`, or "blend",
        the mean of "smooth-tv" and "tikhonov".
    weight: λ of `solvers.regularised`; by default each acquisition's own readings choose it.
    noise: a reading's standard deviation in its own units, which makes that choice much surer: a
        number or (count, channels). By default the camera's, if its noise is only Gaussian.
    valid: booleans (m,) or (count, m), false for readings to leave out.
    """
    checks.one_of(method, METHODS, "method")
    if method not in PENALTIES and weight is not None:
        raise InputError(f"a weight needs one of these methods: {', '.join(PENALTIES)}")
    y, groups = camera.usable_readings(readings, valid, gain)
    n = camera.patterns.shape[1]
    checks.fits_memory(y[..., 0].size * n * y.itemsize, "the result", "reconstruct fewer at once")
    if noise is not None:
        checks.at_least(float(np.min(noise)), 0, "the noise")
        noise = np.divide(noise, np.abs(camera.gain if gain is None else gain))
    elif not (camera.noise.drift or camera.noise.photon or camera.uncertainty):
        noise = camera.noise.gaussian or None
    x = np.empty((*y.shape[:2], n), y.dtype)
    for kept, items in groups:
        A = camera.operator if kept.all() else keep_rows(camera.operator, kept)
        if not A.forward(np.ones(n)).any():
            warnings.warn("no pattern measures the mean brightness, so it is 0", stacklevel=2)
        usable = y[items] if kept.all() else y[items][..., kept]
        if method == "linear":
            x[items] = linear_inverse(A, usable)
            continue
        s = None if noise is None else np.broadcast_to(noise, y.shape[:2])[items]
        parts, inverse = [], DampedInverse(A)
        for penalty in BLEND if method == "blend" else (method,):
            solution = regularised(
                inverse, usable, camera.size, penalty, weight, noise=s, show_progress=show_progress
            )
            parts.append(solution.x)
            s = solution.noise
        x[items] = np.mean(parts, axis=0)
    return from_signals(x, (*camera.size, *np.shape(readings)[2:]))
