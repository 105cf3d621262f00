"""What an exported model reads and writes, and the Python calls between the two."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .. import checks, mimo, spc, unrolled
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


def network_records(model: unrolled.Model) -> Records:
    """A record holds one sample of each observed array, in the order of `model.inputs`."""
    if any(np.dtype(kind.dtype).kind == "c" for kind in model.inputs.values()):
        raise InputError("a network with complex inputs cannot be exported: use their real form")
    sizes = [math.prod(kind.shape) for kind in model.inputs.values()]

    def estimate(record: Any) -> Any:
        parts = np.split(record, np.cumsum(sizes[:-1]).tolist())
        observed = {
            name: part.reshape(1, *kind.shape).astype(kind.dtype)
            for (name, kind), part in zip(model.inputs.items(), parts, strict=True)
        }
        return model.network.estimate(model.params, **observed)

    # A name is the user's text, and goes into a C comment.
    listed = (re.sub(r"[^\w (),]", "_", f"{k} {v.shape}") for k, v in model.inputs.items())
    double = any(p.dtype == np.float64 for p in model.params.values())
    reads = f"{', then '.join(listed)}, row by row"
    return Records(estimate, sum(sizes), reads, "the estimate", (np.float32, np.float64)[double])


def records_of(model: Any, rx: int | None, tx: int | None) -> Records:
    check_exportable(model)
    if isinstance(model, mimo.Model):
        return detector_records(model, rx, tx)
    if rx is not None or tx is not None:
        raise InputError("antennas are for a detector, and this model is not one")
    return camera_records(model) if isinstance(model, spc.Model) else network_records(model)
