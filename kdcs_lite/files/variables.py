"""The named arrays in .npz, MATLAB and HDF5 files, listed before any is chosen."""

import math
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .numpy_formats import check_claim, member_names, read_header, read_member
from .text import optional_library

HDF5 = (".h5", ".hdf5", ".hdf", ".nxs")
CONTAINERS = (".npz", ".mat", *HDF5)
_NOT_DATA = ("string", "datetime", "duration", "categorical", "function_handle", "char")
_MOST_DEPTH = 20


@dataclass(frozen=True)
class Variable:
    """An array in a file. `files.contents` returns them by name.

    Attributes
    ----------
    shape : tuple of int or None
        None for an object that cannot be read, such as a MATLAB table.
    load : callable
        Returns the array.
    part : bool
        Whether it is one element of a cell or struct array that is also listed whole.
    """

    shape: tuple[int, ...] | None
    load: Callable[[], np.ndarray] = field(repr=False)
    part: bool = False

    def __str__(self) -> str:
        return "(an object)" if self.shape is None else str(self.shape)


Listing = dict[str, Variable]


def list_variables(path: Path) -> Listing:
    """Every array of numbers in the file. MATLAB's are named as in MATLAB: run.signal, csi{2}."""
    if path.suffix.lower() == ".npz":
        return _list_npz(path)
    if path.suffix.lower() in HDF5:
        return _list_hdf5(path)
    from scipy.io import matlab

    with open(path, "rb") as file:
        version = matlab.matfile_version(file)[0]
    return _list_hdf5(path) if version == 2 else _list_mat(path)


def _list_npz(path: Path) -> Listing:
    def load(name: str) -> np.ndarray:
        with zipfile.ZipFile(path) as archive:
            return read_member(archive, name)

    listing = {}
    with zipfile.ZipFile(path) as archive:
        for name in member_names(archive):
            with archive.open(f"{name}.npy") as file:
                shape, dtype = read_header(file)
            if dtype.kind not in "SU":
                listing[name] = Variable(shape, partial(load, name))
    return listing


def _gathered(parts: dict[str, Listing], name: str) -> Listing:
    """The elements of a cell or struct array, after what all of them share, stacked."""
    first, *others = parts.values() or [{}]
    if not others:
        return {name + key: variable for key, variable in first.items()}
    listing, shared = {}, set()
    for key, variable in first.items():
        each = [part[key] for part in parts.values() if key in part]
        if len(each) == len(parts) and {v.shape for v in each} - {None} == {variable.shape}:
            shape = tuple(variable.shape or ())
            vector = len(shape) == 2 and 1 in shape  # MATLAB's scalars and vectors have two axes.
            shape = (len(each), *((math.prod(shape),) if vector else shape))
            listing[name + key] = Variable(shape, partial(_stack, each, shape), variable.part)
            shared.add(key)
    for index, part in parts.items():
        for key, variable in part.items():
            listing[name + index + key] = Variable(variable.shape, variable.load, key in shared)
    return listing


def _stack(variables: list[Variable], shape: tuple[int, ...]) -> np.ndarray:
    check_claim(8 * math.prod(shape))
    return np.array([variable.load() for variable in variables]).reshape(shape)


def _dense(matrix: Any) -> np.ndarray:
    check_claim(matrix.dtype.itemsize * math.prod(matrix.shape))
    return matrix.toarray()


def _object(kind: str) -> Variable:
    def refuse() -> np.ndarray:
        raise InputError(f"a MATLAB {kind} cannot be read: save its numbers as a plain array")

    return Variable(None, refuse)


def _list_mat(path: Path) -> Listing:
    from scipy import sparse
    from scipy.io import matlab

    def walk(name: str, stored: Any, typed: Any) -> Listing:
        """MATLAB stores whole numbers in the least type. `typed` has its own, but is real."""
        if sparse.issparse(stored):
            return {name: Variable(stored.shape, partial(_dense, stored))}
        if isinstance(stored, matlab.MatlabOpaque):
            texts = [t.decode() if isinstance(t, bytes) else t for t in stored[0].item()[:-1]]
            name = texts[0] if name == "None" else name
            return {} if texts[-1] in _NOT_DATA else {name: _object(texts[-1])}
        if not isinstance(stored, np.ndarray) or isinstance(stored, matlab.MatlabFunction):
            return {}
        if stored.dtype.kind in "biufc":
            array = stored if stored.dtype.kind == "c" else typed
            return {name: Variable(array.shape, lambda: array)} if array.size else {}
        if not stored.dtype.hasobject:
            return {}
        parts: dict[str, Listing] = {}
        for i, (a, b) in enumerate(zip(stored.T.flat, typed.T.flat, strict=True), 1):
            if stored.dtype.names:
                fields = (walk(f".{key}", a[key], b[key]) for key in stored.dtype.names)
                parts[f"({i})"] = {k: v for listing in fields for k, v in listing.items()}
            else:
                parts[f"{{{i}}}"] = walk("", a, b)
        return _gathered(parts, name)

    with warnings.catch_warnings(action="ignore"):
        stored = {k: v for k, v in matlab.loadmat(path).items() if not k.startswith("__")}
        narrowed = [
            k for k, v in stored.items() if getattr(v, "dtype", np.dtype("f")).kind in "iuOV"
        ]
        narrowed = [name for name in narrowed if name != "None"]
        typed = matlab.loadmat(path, mat_dtype=True, variable_names=narrowed) if narrowed else {}
    listings = (walk(name, value, typed.get(name, value)) for name, value in stored.items())
    return {name: variable for listing in listings for name, variable in listing.items()}


def _list_hdf5(path: Path) -> Listing:
    h5py = optional_library("h5py", "an HDF5 or MATLAB v7.3 file")
    dot = "/" if path.suffix.lower() in HDF5 else "."

    def members(group: Any) -> Iterator[tuple[str, Any]]:
        for key in group:
            if key[0] != "#" and isinstance(group.get(key, getlink=True), h5py.HardLink):
                yield key, group[key]

    def load(place: str, kind: str) -> np.ndarray:
        """MATLAB, which names each array's `kind`, stores its axes in reverse."""
        with h5py.File(path, "r") as file:
            item = file[place]
            if isinstance(item, h5py.Group):
                from scipy.sparse import csc_array

                shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
                entries = _complex(item["data"][()]), item["ir"][()], item["jc"][()]
                matrix = csc_array(entries, shape)
                matrix.check_format()
                return _dense(matrix)
            check_claim(item.nbytes)
            array = _complex(np.asarray(item[()]))
        return (array.astype(bool) if kind == "logical" else array).T if kind else array

    def walk(name: str, item: Any, depth: int) -> Listing:
        kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        if kind in _NOT_DATA or item.attrs.get("MATLAB_empty") or depth > _MOST_DEPTH:
            return {}
        if "MATLAB_object_decode" in item.attrs:
            return {name: _object(kind)}
        if "MATLAB_sparse" in item.attrs:
            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            return {name: Variable(shape, partial(load, item.name, kind))}
        if isinstance(item, h5py.Group):
            inner = (walk(f"{name}{dot}{key}", part, depth + 1) for key, part in members(item))
            return {k: v for listing in inner for k, v in listing.items()}
        if not isinstance(item, h5py.Dataset) or not item.size:
            return {}
        if h5py.check_ref_dtype(item.dtype):
            cells = enumerate(item[()].flat, 1)
            return _gathered(
                {f"{{{i}}}": walk("", item.file[r], depth + 1) for i, r in cells}, name
            )
        if item.dtype.kind not in "biufc" and item.dtype.names != ("real", "imag"):
            return {}
        shape = item.shape[::-1] if kind else item.shape
        return {name: Variable(shape, partial(load, item.name, kind))}

    path.open("rb").close()  # A missing file is reported as for any other format.
    with h5py.File(path, "r") as file:
        return {name[1:]: variable for name, variable in walk("", file, 0).items()}


def _complex(array: np.ndarray) -> np.ndarray:
    return array["real"] + 1j * array["imag"] if array.dtype.names else array
