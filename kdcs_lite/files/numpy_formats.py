"""`.npy` and `.npz` files, whose headers are checked before any memory is taken."""

import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.lib import format as npy

from .. import checks
from ..errors import InputError, naming
from .atomic import PathLike

MOST_RATIO = 1032  # that zip and gzip can compress by


@contextmanager
def reading(path: PathLike, what: str) -> Iterator[None]:
    """Report any failure to parse a file as an InputError that names it."""
    with naming(path):
        try:
            yield
        except InputError:
            raise
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise InputError(error.strerror) from error
        except Exception as error:  # Parsers raise every kind of error on damaged bytes.
            raise InputError(f"damaged, or not {what} ({type(error).__name__}: {error})") from error


def check_claim(size: int) -> None:
    checks.fits_memory(size, "its content", "split it into smaller files")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and the type that an open `.npy` file claims."""
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return shape, dtype


def read_npy(file: IO[bytes], size: int) -> np.ndarray:
    """The array in an open `.npy` file of `size` bytes."""
    shape, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled Python objects, which are never loaded: save numbers")
    claimed = math.prod(shape) * dtype.itemsize
    if claimed > size:
        raise InputError(
            f"cut short: its header claims {claimed:,} bytes, and it has at most {size:,}"
        )
    check_claim(claimed)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """One array of an open `.npz` file."""
    member = archive.getinfo(f"{name}.npy")
    most = MOST_RATIO * os.path.getsize(archive.filename or "")
    with archive.open(member) as file:
        return read_npy(file, min(member.file_size, most))


def member_names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
