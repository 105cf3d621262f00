"""One array from, or to, whichever format a file's name says."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..errors import InputError
from .atomic import PathLike, atomic_write
from .idx import is_idx, read_idx
from .numpy_formats import member_names, read_member, read_npy, reading
from .tables import read_table

WRITABLE = (".npy", ".mat", ".csv", ".txt")


def _split(source: PathLike) -> tuple[Path, str | None]:
    file, _, name = str(source).rpartition(":")
    if file.lower().endswith((".npz", ".mat")):
        return Path(file), name
    return Path(source), None


def source_file(source: PathLike) -> Path:
    """The file in `FILE` or `FILE:NAME`."""
    return _split(source)[0]


def read_array(source: PathLike, *, decimal: str | None = None) -> np.ndarray:
    """The numbers in a .npy, .npz, .mat, IDX or text file.

    `FILE:NAME` picks one variable where a .npz or .mat holds several. `decimal` is "comma" or
    "point", for text that can be read both ways.
    """
    path, name = _split(source)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix or 'data'} file"):
        if suffix == ".npy":
            with open(path, "rb") as file:
                array = read_npy(file, path.stat().st_size)
        elif suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                names = dict.fromkeys(member_names(archive), True)
                array = read_member(archive, _chosen(names, name, path))
        elif suffix == ".mat":
            array = _read_mat(path, name)
        else:
            array = read_idx(path) if is_idx(path) else read_table(path, decimal)
        if array.dtype.kind not in "biufc":
            raise InputError(f"it must hold numbers, not {array.dtype}")
        if not array.size:
            raise InputError(f"it is empty, with shape {array.shape}")
        return array


def _chosen(is_array: Mapping[str, bool], name: str | None, path: Path) -> str:
    """The variable that is asked for, or the only one that is more than a single number."""
    if name is None:
        matches = [key for key in is_array if is_array[key]]
    else:
        matches = [name] if name in is_array else [k for k in is_array if k.lower() == name.lower()]
    if len(matches) == 1:
        return matches[0]
    if not is_array:
        raise InputError("it holds no arrays of numbers")
    raise InputError(
        f"it holds {', '.join(is_array)}: name one, as in {path.name}:{next(iter(is_array))}"
    )


def _read_mat(path: Path, name: str | None) -> np.ndarray:
    from scipy.io import matlab

    with open(path, "rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            raise InputError("MATLAB's v7.3 format is not read: save it with the option -v7")
        # SciPy's `whosmat` fails on files that hold a MATLAB object, so every variable is loaded.
        arrays = {
            key: value
            for key, value in matlab.loadmat(file).items()
            if isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and key[0] != "_"
        }
    return arrays[_chosen({key: array.size > 1 for key, array in arrays.items()}, name, path)]


def write_array(path: PathLike, array: np.ndarray) -> None:
    """Write .npy, .mat (as the variable `data`), .csv or .txt."""
    suffix = Path(path).suffix.lower()
    if suffix not in WRITABLE:
        raise InputError(f"{path}: the name must end in one of {', '.join(WRITABLE)}")
    if suffix in (".csv", ".txt") and (array.ndim > 2 or array.dtype.kind == "c"):
        raise InputError(f"{path}: text holds a real table, not {array.dtype} {array.shape}")
    with atomic_write(path) as file:
        if suffix == ".npy":
            np.save(file, array)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(file, {"data": array})
        else:
            style = "%d" if array.dtype.kind in "biu" else "%#.17g"
            np.savetxt(file, array, style, "," if suffix == ".csv" else "\t")
