"""The library's own files: an `.npz` of arrays, with a JSON header that names kind and version."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from .atomic import PathLike, atomic_write
from .numpy_formats import check_claim, member_names, read_member, reading

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Archive:
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def group(self, prefix: str) -> dict[str, np.ndarray]:
        """The arrays named `prefix/name`, by name."""
        start = f"{prefix}/"
        return {k.removeprefix(start): a for k, a in self.arrays.items() if k.startswith(start)}


def save_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    whole = {"kind": kind, "format_version": FORMAT_VERSION, **header}
    text = json.dumps(whole, default=lambda number: number.item())
    with atomic_write(path) as file:
        np.savez(file, header=np.array(text), **arrays)


def _header(file: zipfile.ZipFile, kind: str) -> dict[str, Any]:
    if "header" not in member_names(file):
        raise InputError(f"not a kdcs_lite {kind}: it has no header")
    check_claim(sum(member.file_size for member in file.infolist()))
    return json.loads(str(read_member(file, "header")))


def archive_kind(path: PathLike) -> str:
    with reading(path, "a kdcs_lite file"), zipfile.ZipFile(path) as file:
        return _header(file, "file")["kind"]


@contextmanager
def open_archive(path: PathLike, kind: str) -> Iterator[Archive]:
    """Yield a file's content. Any failure to make sense of it in the block names the file."""
    with reading(path, f"a kdcs_lite {kind}"), zipfile.ZipFile(path) as file:
        header, names = _header(file, kind), member_names(file)
        if header["kind"] != kind:
            raise InputError(f"it holds a {header['kind']}, not a {kind}")
        if header["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"its format version is {header['format_version']}, and this kdcs_lite reads "
                f"{FORMAT_VERSION}: upgrade kdcs_lite"
            )
        names.remove("header")
        arrays = {name: read_member(file, name) for name in names}
        for name, array in arrays.items():
            checks.finite_real(array, f"damaged array {name}")
        yield Archive(header, arrays)
