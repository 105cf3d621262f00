"""What a calibration found, in words and in a picture."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...errors import InputError
from ...operators import Blur, Dense, Diagonal, Operator, Product
from ...operators.base import Scaled
from ..camera import Camera
from .coverage import lit_from_runs


def calibration_report(camera: Camera) -> list[str]:
    """What a calibration found, in words.

    Parameters
    ----------
    camera : Camera
        A result of `calibrate`.

    Returns
    -------
    list of str
        One line for each finding.
    """
    found, noise, lit = camera.findings, camera.noise, _lit(camera)
    scores, sources = found["held_out_rms"], [f"{found['pairs']} pairs"] * bool(found["pairs"])
    if "unknown_scenes" in found:
        sources.append(f"{found['unknown_scenes']} unknown scenes, with {found['prior']}")
    lines = [f"calibration from {' and '.join(sources)}: gain {_listed(camera.gain, '.5g')}"]
    if not lit.all():
        lines.append(
            f"the scenes lit {min(lit.mean(), 0.99):.0%} of the pixels: nothing was measured of "
            "the rest, so calibrate on scenes that fill the field if yours do"
        )
    if "sigma" in found:
        lines.append(f"fixed dense error: sigma = {found['sigma']:.3g}")
    if "dimmest_illumination" in found:
        where = "" if lit.all() else " among the lit pixels, and unknown elsewhere"
        lines.append(f"uneven illumination: down to {found['dimmest_illumination']:.0%}{where}")
    if "blur" in found:
        shift = _listed(found["shift"], "+.2f")
        lines.append(f"blur of {found['blur']:.2f} pixels, shift of ({shift}) down and across")
    if "rotation" in found:
        lines.append(
            f"rotation of {found['rotation']:+.2f} degrees anticlockwise, magnification of "
            f"{found['magnification']:.3f}"
        )
    if "gain_spread" in found:
        lines.append(f"a gain for each reading: spread {found['gain_spread']:.1%}")
    if not found["errors"]:
        reason = found.get("reason", "no fixed error to calibrate")
        lines.append(f"{reason}: the nominal operator is kept")
    kinds = [
        f"Gaussian, deviation {noise.gaussian:.3g}" * bool(noise.gaussian),
        f"drift, sigma = {noise.drift:.3g}" * bool(noise.drift),
        f"Poisson, {1 / (noise.photon or 1):.3g} photons for a white pixel" * bool(noise.photon),
    ]
    what = "noise, with the error that is left" if "rounds" in found else "noise"
    lines.append(f"{what}: {'; '.join(filter(None, kinds)) or 'none found'}")
    if scores:
        chosen, nominal = scores[" + ".join(found["errors"]) or "nominal"], scores["nominal"]
        lines.append(f"held-out error of a reading: {chosen:.3g} (nominal: {nominal:.3g})")
    if "rounds" in found:
        lines.append(f"{found['rounds']} rounds, until {found['stopped']}")
    if "unidentified" in found:
        lines.append(f"unknown scenes cannot show {found['unidentified']}")
    return lines


def _lit(camera: Camera) -> np.ndarray:
    """The pixels (height, width) that the calibration's scenes lit."""
    if not camera.findings:
        raise InputError("this camera has no findings: only `calibrate` makes them")
    return lit_from_runs(camera.findings.get("dark_runs", []), camera.size)


def _listed(numbers: Any, style: str) -> str:
    return ", ".join(format(number, style) for number in numbers)


def _factors(A: Operator) -> Iterator[Operator]:
    if isinstance(A, Scaled):
        yield from _factors(A.operator)
    else:
        yield from A.factors if isinstance(A, Product) else [A]


def calibration_figure(camera: Camera) -> Any:
    """Each model's held-out error, a real pattern, and the parts that were found.

    Parameters
    ----------
    camera : Camera
        A result of `calibrate`.

    Returns
    -------
    matplotlib.figure.Figure
        Pixels that the scenes left dark are blue.
    """
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    lit, greys = _lit(camera), colormaps["gray"].with_extremes(bad="lightsteelblue")
    m, errors = camera.patterns.shape[0], camera.findings["errors"]
    pick = np.eye(1, m, min(m - 1, 12))
    nominal, real = (
        A.adjoint(pick).reshape(camera.size) for A in (camera.patterns, camera.operator)
    )
    panels = {"a nominal pattern": nominal, "the same, as calibrated": np.where(lit, real, np.nan)}
    if not isinstance(camera.operator, Dense):
        factors = list(_factors(camera.operator))
        diagonals = [A.d for A in factors if isinstance(A, Diagonal)]
        if "illumination" in errors:
            panels["illumination"] = np.where(lit, diagonals[-1].reshape(camera.size), np.nan)
        if "blur" in errors:
            panels["blur and shift"] = [A for A in factors if isinstance(A, Blur)][-1].kernel
        if "gains" in errors:
            panels["gain of each reading"] = diagonals[0]

    figure = Figure((3.2 * len(panels), 5.6), layout="constrained")
    top, bottom = figure.subfigures(2, 1, squeeze=False)[:, 0]
    if not lit.all():
        top.suptitle("blue: dark in the scenes, so not measured", fontsize="medium")
    for column, (title, values) in enumerate(panels.items()):
        axes = top.add_subplot(1, len(panels), column + 1, title=title)
        if values.ndim == 1:
            axes.plot(values, ".", markersize=2)
        else:
            top.colorbar(axes.imshow(values, cmap=greys), shrink=0.7)
    scores, chosen = camera.findings["held_out_rms"], " + ".join(errors) or "nominal"
    if not scores:
        return figure
    axes = bottom.add_subplot(title="held-out error of a reading (the model kept is dark)")
    bars = axes.barh(
        list(scores), list(scores.values()), color=["0.2" if k == chosen else "0.7" for k in scores]
    )
    axes.bar_label(bars, fmt=" %.3g")
    axes.margins(x=0.15)
    axes.invert_yaxis()
    return figure
