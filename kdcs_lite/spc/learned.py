"""Images from a trained model."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..images import from_signals

if TYPE_CHECKING:
    from .model import Model


def reconstruct_with(
    model: "Model",
    readings: ArrayLike,
    *,
    gain: ArrayLike | None = None,
    valid: ArrayLike | None = None,
) -> np.ndarray:
    """`Model.reconstruct`."""
    y, groups = model.camera.usable_readings(readings, valid, gain)
    if y.shape[1] != model.channels:
        raise InputError(f"the model takes {model.channels} channel(s), not {y.shape[1]}")
    _check_level(model, y, gain_given=gain is not None)
    x = np.empty((*y.shape[:2], model.sensing.A.shape[1]), np.float32)
    for kept, items in groups:
        sensing = model.sensing if kept.all() else model.sensing.without(~kept)
        x[items] = replace(model, sensing=sensing).estimate(y[items].astype(np.float32))
    return from_signals(x, (*model.camera.size, *np.shape(readings)[2:]))


def _check_level(model: "Model", y: np.ndarray, gain_given: bool) -> None:
    level, (low, high) = float(np.median(reading_levels(y))), model.levels
    if level == 0 or low / 3 <= level <= 1.5 * high:
        return
    message = (
        f"the readings' level is {level:.3g} after the gain, but this model knows {low:.3g} to "
        f"{high:.3g}: give their units with --gain, or a white reference with --white"
    )
    if not gain_given and not low / 30 <= level <= 4 * high:
        raise InputError(message)
    warnings.warn(message, stacklevel=3)


def reading_levels(y: np.ndarray) -> np.ndarray:
    """The root mean square of each acquisition in y (count, channels, m)."""
    return np.sqrt(np.mean(np.square(y, dtype=np.float64), axis=(1, 2)))
