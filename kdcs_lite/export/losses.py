"""What rounding a model's weights costs."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .. import mimo, spc, unrolled
from ..errors import InputError, option
from ..recording import leaves
from .functions import Function, function_of
from .rounding import has_weights, rounded

VECTORS = 20_000
NO_WEIGHTS = "rounding: none, since it has no matrix of weights"


def camera_loss(
    model: spc.Model | Function, bits: int, images: ArrayLike, readings: ArrayLike | None = None
) -> str:
    """The PSNR before and after rounding.

    Parameters
    ----------
    model : spc.Model or Function
        A function comes from `general` or `linear`.
    bits : {8, 16, 32}
    images : array_like, (count, height, width[, 3])
        True scenes.
    readings : array_like, (count, m[, 3]), optional
        Their readings. By default the model's camera simulates them.

    Returns
    -------
    str
        A line for the report.
    """
    both = model, rounded(model, bits)
    if model.camera is None:
        raise InputError("this function is not a camera's")
    if not has_weights(model):
        return NO_WEIGHTS
    y = model.camera.read(images) if readings is None else readings
    found = (m(y) if isinstance(m, Function) else m.reconstruct(y, force=True) for m in both)
    before, after = (spc.score(images, x).psnr for x in found)
    line = f"PSNR: {after:.2f} dB with {bits}-bit weights, and {before:.2f} dB unrounded"
    return line + ", on simulated readings" * (readings is None)


def output_loss(model: unrolled.Model | Function, bits: int, *arrays: ArrayLike) -> str:
    """How far rounding moves the first result.

    Parameters
    ----------
    model : unrolled.Model or Function
    bits : {8, 16, 32}
    *arrays : array_like, (count, ...)
        Typical inputs.

    Returns
    -------
    str
        A line for the report.
    """
    before, after = (leaves(function_of(rounded(model, b))(*arrays))[0] for b in (32, bits))
    change = np.linalg.norm(after - before) / (np.linalg.norm(before) or 1)
    return f"rounding: {bits}-bit weights change the output by {change:.3%} of its norm"


def detector_loss(
    model: mimo.Model,
    bits: int,
    channels: ArrayLike | None = None,
    *,
    rx: int | None = None,
    tx: int | None = None,
) -> str:
    """The bit error rate before and after rounding, on its training link at its middle SNR.

    Parameters
    ----------
    model : mimo.Model
    bits : {8, 16, 32}
    channels : array_like, (count, rx, tx), optional
        Measured channels. A model that trained on such channels needs them: it keeps no copy.
    rx, tx : int, optional
        The antennas, if they are not those that it trained with.

    Returns
    -------
    str
        A line for the report, which names the link.
    """
    both = {"before": model, "after": rounded(model, bits)}
    if not has_weights(model):
        return NO_WEIGHTS
    link = _link(model, channels, rx, tx)
    snr = float(np.mean(model.training.get("snr_db", 10)))
    before, after, _ = mimo.error_rates(link, both, [snr], errors=1000, most_vectors=VECTORS)
    return (
        f"bit error rate at {snr:g} dB ({mimo.link.CONVENTIONS[link.convention]}): "
        f"{after.ber:.3e} with {bits}-bit weights, and {before.ber:.3e} unrounded, for {link}"
    )


def _link(
    model: mimo.Model, channels: ArrayLike | None, rx: int | None, tx: int | None
) -> mimo.Link:
    link = mimo.Link.described(model.link)
    link = replace(link, rx=link.rx if rx is None else rx, tx=link.tx if tx is None else tx)
    if channels is not None:
        measured = mimo.measured_channels(channels, rx=link.rx, tx=link.tx)
        return replace(link, measured=measured, correlation=0.0)
    if model.link.get("measured"):
        raise InputError(
            f"the model trained on {model.link['measured']:,} measured channels, which it does not "
            f"keep: give {option('channels')}, on which the loss from fewer bits is measured"
        )
    return link
