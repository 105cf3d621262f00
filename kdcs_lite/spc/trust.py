"""How far to trust a picture, in one figure."""

from __future__ import annotations  # `inspect` could not look up a name imported only for types.

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, option
from ..images import to_signals
from .camera import Camera
from .check.verdict import Pictures
from .readings import Readings, unpacked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 8
MOST_POINTS = 4096


def trust_figure(
    pictures: Pictures,
    readings: ArrayLike | Readings,
    camera: Camera,
    gain: ArrayLike | None = None,
) -> Figure:
    """For each of the first eight pictures: itself, its likely error, and its fit to the readings.

    Channels are shown as their mean.

    Parameters
    ----------
    pictures : Pictures (count, height, width[, channels])
        From `reconstruct` with `errors=True`.
    readings, camera, gain
        As they were given to `reconstruct`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    from matplotlib.figure import Figure

    if pictures.error is None or pictures.fit is None:
        raise InputError(
            f"these pictures have no error map: reconstruct with {option('errors', True)}"
        )
    values, valid, *_ = unpacked(readings, None, None)
    y, groups = camera.usable_readings(values, valid, gain)
    for kept, items in groups:
        y[items] = np.where(kept, y[items], np.nan)
    rows, shown = min(len(pictures), MOST_ROWS), slice(None, None, -(-y.shape[2] // MOST_POINTS))
    x, error = (to_signals(np.asarray(a[:rows])).mean(axis=1) for a in (pictures, pictures.error))
    figure = Figure((12, 3.1 * rows), layout="constrained")
    for i, (left, middle, right) in enumerate(figure.subplots(rows, 3, squeeze=False)):
        for axes, image, title, style in (
            (left, x[i], f"picture {i}", {"cmap": "gray"}),
            (middle, error[i], "likely error (90%)", {"cmap": "magma", "vmin": 0}),
        ):
            drawn = axes.imshow(image.reshape(camera.size), interpolation="nearest", **style)
            figure.colorbar(drawn)
            axes.set(title=title, xticks=[], yticks=[])
        read, number = y[i].mean(axis=0), np.arange(y.shape[2])[shown]
        for label, sizes in (("reading", read), ("residual", read - camera.operator.forward(x[i]))):
            right.plot(number, abs(sizes[shown]), ".", markersize=2, label=label)
        right.set_yscale("symlog", linthresh=1e-6 * (np.nanmax(abs(read)) or 1))
        verdict = "passed" if pictures.fit.passed[i] else "failed"
        right.set(title=f"fit to the readings: {verdict}", xlabel="pattern", ylim=(0, None))
        right.legend(loc="upper right", markerscale=4)
    return figure
