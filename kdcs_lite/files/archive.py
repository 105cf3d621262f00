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
from .codec import decode, encode
from .numpy_formats import check_claim, member_names, read_member, reading
from .old_headers import upgraded

FORMAT_VERSION = 2
MAY_BE_COMPLEX = ("model", "checkpoint", "result")  # the kinds that hold users' own arrays


@dataclass(frozen=True)
class Archive:
    """A file's content. `header` is in the present format, whichever `version` was written."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]
    version: int = FORMAT_VERSION

    def __getitem__(self, name: str) -> Any:
        """One of the values that `save_values` wrote."""
        return self.values(name)[0]

    def values(self, *names: str) -> list[Any]:
        """Several of them, which share what they shared when they were written."""
        return decode([self.header[name] for name in names], self.arrays)


def save_values(path: PathLike, kind: str, **values: Any) -> None:
    """Write values through the codec.

    Parameters
    ----------
    path : path
        The `.npz` file.
    kind : str
        What the file is, such as "calibration". `open_archive` asks for it.
    **values : object
        Whatever `codec.encode` takes.
    """
    save_archive(path, kind, *encode(values))


def save_archive(
    path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write a header of plain JSON and named arrays, as a file of this kind."""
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
    """What one of the library's files holds, such as "detector"."""
    return _header_entry(path, "kind")


def archive_version(path: PathLike) -> int:
    """The format version that one of the library's files was written in."""
    return _header_entry(path, "format_version")


def _header_entry(path: PathLike, name: str) -> Any:
    with reading(path, "a kdcs_lite file"), zipfile.ZipFile(path) as file:
        return _header(file, "file")[name]


@contextmanager
def open_archive(path: PathLike, kind: str) -> Iterator[Archive]:
    """Yield a file's content. Any failure to make sense of it in the block names the file."""
    with reading(path, f"a kdcs_lite {kind}"), zipfile.ZipFile(path) as file:
        header, names = _header(file, kind), member_names(file)
        if header["kind"] != kind:
            raise InputError(f"it holds a {header['kind']}, not a {kind}")
        version = header["format_version"]
        if version not in (1, FORMAT_VERSION):
            raise InputError(
                f"its format version is {version}, and this kdcs_lite reads up to "
                f"{FORMAT_VERSION}: upgrade kdcs_lite"
            )
        names.remove("header")
        arrays = {name: read_member(file, name) for name in names}
        check = checks.finite if kind in MAY_BE_COMPLEX else checks.finite_real
        for name, array in arrays.items():
            check(array, f"damaged array {name}")
        yield Archive(upgraded(header, names) if version == 1 else header, arrays, version)
