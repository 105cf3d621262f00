"""What a calibration found, in words and in a picture."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...operators import Blur, Dense, Diagonal, Operator, Product
from ...operators.base import Scaled
from ..camera import Camera


def calibration_report(camera: Camera) -> list[str]:
    """One line for each finding."""
    found, noise = camera.findings, camera.noise
    scores = found["held_out_rms"]
    lines = [f"calibration from {found['pairs']} pairs: gain {_listed(camera.gain, '.5g')}"]
    if "sigma" in found:
        lines.append(f"fixed dense error: sigma = {found['sigma']:.3g}")
    if "dimmest_illumination" in found:
        lines.append(f"uneven illumination: down to {found['dimmest_illumination']:.0%}")
    if "blur" in found:
        shift = _listed(found["shift"], "+.2f")
        lines.append(f"blur of {found['blur']:.2f} pixels, shift of ({shift}) down and across")
    if "gain_spread" in found:
        lines.append(f"a gain for each reading: spread {found['gain_spread']:.1%}")
    if not found["errors"]:
        lines.append("no fixed error to calibrate: the nominal operator is kept")
    kinds = [
        f"Gaussian, deviation {noise.gaussian:.3g}" * bool(noise.gaussian),
        f"drift, sigma = {noise.drift:.3g}" * bool(noise.drift),
        f"Poisson, {1 / (noise.photon or 1):.3g} photons for a white pixel" * bool(noise.photon),
    ]
    lines.append(f"noise: {'; '.join(filter(None, kinds)) or 'none found'}")
    chosen = scores[" + ".join(found["errors"]) or "nominal"]
    lines.append(f"held-out error of a reading: {chosen:.3g} (nominal: {scores['nominal']:.3g})")
    return lines


def _listed(numbers: Any, style: str) -> str:
    return ", ".join(format(number, style) for number in numbers)


def _factors(A: Operator) -> Iterator[Operator]:
    if isinstance(A, Scaled):
        yield from _factors(A.operator)
    else:
        yield from A.factors if isinstance(A, Product) else [A]


def calibration_figure(camera: Camera) -> Any:
    """A matplotlib figure: each model's held-out error, a real pattern, and the parts found."""
    from matplotlib.figure import Figure

    m, errors = camera.patterns.shape[0], camera.findings["errors"]
    pick = np.eye(1, m, min(m - 1, 12))
    nominal, real = (
        A.adjoint(pick).reshape(camera.size) for A in (camera.patterns, camera.operator)
    )
    panels = {"a nominal pattern": nominal, "the same, as calibrated": real}
    if not isinstance(camera.operator, Dense):
        factors = list(_factors(camera.operator))
        diagonals = [A.d for A in factors if isinstance(A, Diagonal)]
        if "illumination" in errors:
            panels["illumination"] = diagonals[-1].reshape(camera.size)
        if isinstance(factors[-1], Blur):
            panels["blur and shift"] = factors[-1].kernel
        if "gains" in errors:
            panels["gain of each reading"] = diagonals[0]

    figure = Figure((3.2 * len(panels), 5.6), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    for column, (title, values) in enumerate(panels.items()):
        axes = top.add_subplot(1, len(panels), column + 1, title=title)
        if values.ndim == 1:
            axes.plot(values, ".", markersize=2)
        else:
            top.colorbar(axes.imshow(values, cmap="gray"), shrink=0.7)
    scores, chosen = camera.findings["held_out_rms"], " + ".join(errors) or "nominal"
    axes = bottom.add_subplot(title="held-out error of a reading (the model kept is dark)")
    bars = axes.barh(
        list(scores), list(scores.values()), color=["0.2" if k == chosen else "0.7" for k in scores]
    )
    axes.bar_label(bars, fmt=" %.3g")
    axes.margins(x=0.15)
    axes.invert_yaxis()
    return figure
