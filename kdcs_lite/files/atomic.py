"""Writes that either finish or leave the previous file as it was."""

import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError

PathLike = str | os.PathLike


def temporary_beside(target: Path) -> Path:
    """An unused name on the same disk, so that renaming it to `target` is atomic."""
    return target.with_name(f"{_prefix(target)}{uuid.uuid4().hex}.partial")


def _prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-"


def remove_partials(path: PathLike) -> None:
    """Delete what killed processes left of their writes to `path`."""
    target = Path(path).resolve()
    for partial in target.parent.glob(f"{_prefix(target)}*.partial"):
        (shutil.rmtree if partial.is_dir() else os.remove)(partial)


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file beside `path`, which replaces it once the block ends without error."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path}: cannot write here, as it is not a regular file")
    temporary = temporary_beside(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(temporary, "x+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
