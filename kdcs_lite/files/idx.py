"""The IDX format that MNIST comes in, plain or gzipped."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np

from ..errors import InputError
from .numpy_formats import MOST_RATIO, check_claim

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_idx(path: Path) -> bool:
    name = path.name.lower().removesuffix(".gz")
    return name.endswith(("ubyte", ".idx")) or ("-idx" in name and "." not in name)


def read_idx(path: Path) -> np.ndarray:
    zipped = path.suffix.lower() == ".gz"
    with (gzip.open if zipped else open)(path, "rb") as file:
        zero, code, axes = struct.unpack(">HBB", file.read(4))
        if zero or code not in _TYPES:
            raise InputError("not an IDX file: its first four bytes are wrong")
        shape, dtype = struct.unpack(f">{axes}I", file.read(4 * axes)), np.dtype(_TYPES[code])
        claimed = math.prod(shape) * dtype.itemsize
        check_claim(claimed)
        content = file.read(min(claimed + 1, path.stat().st_size * (MOST_RATIO if zipped else 1)))
    if len(content) != claimed:
        raise InputError(f"its length does not match the shape {shape} in its header")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="))
