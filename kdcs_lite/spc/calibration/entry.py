"""Calibration from whatever a lab has: known scenes, unknown ones, or both."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...errors import InputError, option
from ..camera import Camera
from .blind import Budget, from_unknown_scenes
from .choice import ERRORS, from_pairs


def calibrate(
    images: ArrayLike | None,
    readings: ArrayLike | None,
    camera: Camera,
    *,
    errors: Collection[str] | None = None,
    radius: int = 4,
    unlabelled: ArrayLike | None = None,
    unpaired: ArrayLike | None = None,
    minutes: float | None = None,
    rounds: int | None = None,
    seed: int = 0,
    force: bool = False,
    show_progress: bool = False,
) -> Camera:
    """The camera that made these readings, of known scenes or of many unknown ones.

    A kind of error is kept only if it clearly helps on readings that it was not fitted to.
    Channels share one operator and have a gain each.

    Parameters
    ----------
    images : array_like (count, height, width[, channels]), or None
        At least LEAST_PAIRS known scenes, with white at 1. None if the scenes are unknown.
    readings : array_like (count, m[, channels])
        In the lab's units.
    camera : Camera
        Only its size and nominal patterns are used.
    errors : collection of str, optional
        The kinds to try. By default, all of ERRORS that fit in memory.
    radius : int
        How far blur and shift together reach, in pixels.
    unlabelled : array_like (others, m[, channels]), optional
        Readings of unknown scenes, beside those of the known ones.
    unpaired : array_like (any, height, width[, channels]), optional
        Images like the unknown scenes. Without enough of them, the general model stands in.
    minutes : float, optional
    rounds : int, optional
        The most to spend on unknown scenes: by default, a minute. Only rounds repeat exactly.
    seed : int, optional
    force : bool, optional
        Go on even if other patterns explain the unknown scenes' readings better.
    show_progress : bool, optional

    Returns
    -------
    Camera
        With the operator, gain and noise that were found, and `findings` for the report.

    Examples
    --------
    >>> camera = Camera.hadamard(8, count=32)
    >>> scenes = np.random.default_rng(0).random((440, 8, 8))
    >>> readings = 250 * camera.read(scenes)
    >>> round(calibrate(scenes[:40], readings[:40], camera).gain[0], 2)
    250.0
    >>> round(calibrate(None, readings[:200], camera, unpaired=scenes[200:]).gain[0], -1)
    250.0
    """
    checks.whole(radius, 1, "the radius", 16)
    for kind in errors or ():
        checks.one_of(kind, ERRORS, "kind of error")
    budget = Budget(minutes, rounds, show_progress)
    if readings is None and (images is not None or unlabelled is None):
        raise InputError(f"give {option('readings')}, of the images or else of unknown scenes")
    if images is None:
        if readings is not None and unlabelled is not None:
            raise InputError(f"without {option('images')}, give all readings as one array")
        camera = Camera(camera.size, camera.patterns, camera.patterns, camera.noise)
        unlabelled = readings if unlabelled is None else unlabelled
    else:
        assert readings is not None
        camera = from_pairs(images, readings, camera, errors, radius)
    if unlabelled is None:
        if unpaired is not None:
            raise InputError(f"{option('unpaired')} images need {option('unlabelled')} readings")
        return camera
    checks.whole(seed, 0, "the seed")
    kinds, rng = ERRORS if errors is None else errors, np.random.default_rng([seed, 0, 4])
    return from_unknown_scenes(
        camera, unlabelled, unpaired, images, kinds, radius, budget, force, rng
    )
