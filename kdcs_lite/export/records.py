"""What an exported model reads and writes, and the Python calls between the two."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .. import checks, mimo, spc
from ..errors import InputError
from ..mimo.constellations import BITS
from ..mimo.link import MOST_ANTENNAS
from ..mimo.problem import Problem
from .rounding import check_exportable


@dataclass(frozen=True)
class Records:
    """`function` maps `size` floats to the result. `reads` and `writes` describe both in words.

    The last `variances` floats must not be negative.
    """

    function: Callable[[Any], Any]
    size: int
    reads: str
    writes: str
    dtype: type = np.float32
    variances: int = 0


def camera_records(model: spc.Model) -> Records:
    m, channels, (height, width) = model.sensing.A.shape[0], model.channels, model.camera.size
    gain = np.array(model.camera.gain, np.float32)

    def reconstruct(readings: Any) -> Any:
        y = anp.swapaxes(anp.reshape(readings, (1, m, channels)) / gain, 1, 2)
        return anp.swapaxes(anp.clip(model.stages(y)[-1].x, 0, 1), 1, 2)

    each = f", each with {channels} channels" * (channels > 1)
    reads = f"{m} readings{each}, in the units that the model trained on"
    return Records(
        reconstruct, m * channels, reads, f"{height} rows of {width} pixels in [0, 1]{each}"
    )


def detector_records(model: mimo.Model, rx: int | None, tx: int | None) -> Records:
    rx, tx = (model.link[k] if given is None else given for k, given in (("rx", rx), ("tx", tx)))
    checks.whole(rx, 1, "rx", MOST_ANTENNAS)
    checks.whole(tx, 1, "tx", MOST_ANTENNAS)
    constellation, parts = (
        mimo.Constellation(model.link["modulation"]),
        1 if model.link["real"] else 2,
    )
    model.check_fits(tx * constellation.axes, constellation)

    def detect(record: Any) -> Any:
        def split(start: int, *shape: int) -> list[Any]:
            numbers = anp.reshape(
                record[start : start + math.prod(shape) * parts], (1, *shape, parts)
            )
            return [numbers[..., part] for part in range(parts)]

        H, y = split(0, rx, tx), split(rx * tx * parts, rx)
        problem = Problem.of(H, y, record[-2:-1], record[-1:], constellation)
        return constellation.llr(model(problem, constellation).log_posterior)

    reads = f"H ({rx} rows of {tx}), y ({rx}), the noise variance and the channel error's variance"
    reads += "; H and y are " + (
        "real" if parts == 1 else "complex, as pairs of real and imaginary part"
    )
    writes = f"log P(1)/P(0) for {tx} symbols of {BITS[constellation.name]} bit(s)"
    # EP's cavities are differences of large numbers.
    dtype = np.float64 if isinstance(model.network, mimo.EP) else np.float32
    return Records(detect, (rx * tx + rx) * parts + 2, reads, writes, dtype, variances=2)


def records_of(model: spc.Model | mimo.Model, rx: int | None, tx: int | None) -> Records:
    if isinstance(model, mimo.Model):
        return detector_records(model, rx, tx)
    check_exportable(model)
    if rx is not None or tx is not None:
        raise InputError("antennas are for a detector, and this is a camera model")
    return camera_records(model)
