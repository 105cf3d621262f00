"""One array from, or to, whichever format a file's name says."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from .atomic import PathLike, atomic_write
from .body import NoNumbersError
from .choice import Columns, choose_columns, choose_variable, has_row_counter
from .idx import is_idx, read_idx
from .numpy_formats import read_npy, reading
from .strays import is_heading, is_total
from .tables import Table
from .text import WORKBOOKS, read_sheets, read_text
from .variables import CONTAINERS, Variable, list_variables

WRITABLE = (".npy", ".mat", ".csv", ".txt")


@dataclass(frozen=True)
class Selection:
    """What `read` or `read_scenes` took from a file.

    Attributes
    ----------
    array : ndarray
    description : str
        Where it came from, such as "512 values from column 1 (CH1), lines 3 to 514".
    columns : tuple of int
        Those of a table that it came from.
    headings : tuple of str
        Theirs; "" where a column has none.
    """

    array: np.ndarray
    description: str
    columns: tuple[int, ...] = ()
    headings: tuple[str, ...] = ()


def split_source(source: PathLike) -> tuple[Path, str | None]:
    """The file and the name in `FILE:NAME`. A file's own name may have a colon too."""
    text = str(source)
    for place in reversed([i for i, character in enumerate(text) if character == ":"]):
        file = Path(text[:place])
        if not Path(text).exists() and (file.is_file() or file.suffix.lower() in CONTAINERS):
            return file, text[place + 1 :]
    return Path(source), None


def source_file(source: PathLike) -> Path:
    """The file in `FILE` or `FILE:NAME`."""
    return split_source(source)[0]


def contents(
    path: PathLike, *, decimal: str | None = None, header_lines: int | None = None
) -> dict[str, Variable | Table]:
    """Report what a file holds, without choosing.

    Parameters
    ----------
    path : path
        A .npy, .npz, .mat, HDF5, IDX, .xlsx or text file.
    decimal, header_lines
        As for `read`.

    Returns
    -------
    dict
        Each `Variable`, or each sheet's `Table`, by name. A file's only array or table is "".
    """
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path, f"a {suffix or 'data'} file"):
        if suffix in CONTAINERS:
            return {**list_variables(path)}
        if suffix in WORKBOOKS:
            return {**_sheets(path, decimal, header_lines)}
        if is_idx(path):
            array = read_idx(path)
        elif suffix == ".npy":
            with open(path, "rb") as file:
                array = read_npy(file, path.stat().st_size)
        else:
            return {"": Table(read_text(path), decimal, header_lines)}
    parts = {name: array[name] for name in array.dtype.names or ()} or {"": array}
    return {name: Variable(part.shape, part.view) for name, part in parts.items()}


def _sheets(path: Path, decimal: str | None, header_lines: int | None) -> dict[str, Table]:
    """The sheets that hold numbers."""
    tables = {}
    for name, text in read_sheets(path).items():
        with suppress(NoNumbersError):
            tables[name] = Table(text, decimal, header_lines, separators="\t")
    if not tables:
        raise InputError("it has no rows of numbers")
    return tables


def read(
    source: PathLike,
    *,
    column: Columns | None = None,
    decimal: str | None = None,
    header_lines: int | None = None,
    gaps: bool = False,
    width: int | None = None,
) -> Selection:
    """Take one array from a file, and say where it came from.

    Parameters
    ----------
    source : path
        A .npy, .npz, .mat, HDF5, IDX, .xlsx or text file. `FILE:NAME` picks a variable, a struct's
        field such as `run.signal`, a sheet, or a table's columns.
    column : int, str or a sequence of them, optional
        The file's own columns, counted from 0, or their headings; "1-3" and "1-" are ranges.
        By default, all that hold numbers.
    decimal : {"comma", "point"}, optional
        For text that can be read both ways.
    header_lines : int, optional
        The lines above the data, for text whose first row may be headings.
    gaps : bool
        Read empty cells, and words among the numbers, as NaN.
    width : int, optional
        The values that the caller expects in a row, or in a single column. It tells data from a
        counter of rows, from numbers as headings and from a total.

    Returns
    -------
    Selection
        Its array is (rows, columns) for a table.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "trace.csv")
    ...     _ = path.write_text("time,CH1\\n12:00:01,1.5\\n12:00:02,2.5\\n")
    ...     read(path, column="CH1").description
    '2 values from column 1 (CH1), lines 2 to 3'
    """
    path, name = split_source(source)
    held = contents(path, decimal=decimal, header_lines=header_lines)
    with reading(path, f"a {path.suffix.lower() or 'data'} file"):
        tables = {key: item for key, item in held.items() if isinstance(item, Table)}
        if not tables:
            variables = {key: item for key, item in held.items() if isinstance(item, Variable)}
            return _from_variables(variables, name, column, path.name)
        first = next(iter(tables))
        if name not in tables and len(tables) > 1:
            raise InputError(
                f"it has the sheets {', '.join(tables)}: name one, as in {path.name}:{first}"
            )
        if name not in tables:
            name, column = first, column if name is None else name
        return from_table(tables[name], name, column, gaps, width, path.name)


def _from_variables(
    variables: dict[str, Variable], name: str | None, column: Columns | None, file: str
) -> Selection:
    name = choose_variable(variables, name, file)
    array, places = variables[name].load(), [name] * bool(name)
    if array.dtype.kind not in "biufc":
        raise InputError(f"it must hold numbers, not {array.dtype}")
    if not array.size:
        raise InputError(f"it is empty, with shape {array.shape}")
    if column is not None:
        if array.ndim != 2:
            raise InputError(f"an array of shape {array.shape} has no column {column}")
        array = array[:, choose_columns(column, array.shape[1])]
        places.insert(0, f"column {column}")
    where = f" from {' of '.join(places)}" if places else ""
    return Selection(array, f"an array {array.shape} of {array.dtype.name}{where}")


def from_table(
    table: Table,
    sheet: str,
    column: Columns | None,
    gaps: bool,
    width: int | None,
    file: str,
    growing: bool = False,
) -> Selection:
    """The chosen columns of a table, as `read` takes them. One that is `growing` has no end yet."""
    chosen = None
    if column is not None:
        chosen = choose_columns(column, table.columns[-1] + 1, table.headings)
        if str(column).endswith("-"):
            chosen = np.intersect1d(chosen, table.columns).tolist()
        if not np.isin(chosen, table.columns).all():
            raise InputError(f"column {column} is not all numbers: it has {table}")
    values, lost = table.numbers(chosen, gaps)
    columns, remark = table.columns if chosen is None else chosen, ""
    if chosen is None and has_row_counter(table, values, width, file):
        remark = f"; column {columns[0]} counts the rows"
        values, columns = values[:, 1:], columns[1:]
    expected = None if growing or values.shape[1] == width else width
    if not growing and is_total(values, expected):
        values, remark = values[:-1], f"{remark}; line {table.lines[1]} is a total, and left out"
    if is_heading(table, values, expected):
        values, remark = values[1:], f"{remark}; line {table.lines[0]} is headings, and left out"
    if lost:
        remark += "; NaN for " + ", ".join(f"{gap.cell[:20]!r} on line {gap.line}" for gap in lost)
    size = values.size if 1 in values.shape else "{} x {}".format(*values.shape)
    where = f"sheet {sheet}, " * bool(sheet) + table.describe(columns)
    headings = tuple("".join(table.headings[j : j + 1]) for j in columns)
    return Selection(values, f"{size} values from {where}{remark}", (*map(int, columns),), headings)


def read_array(
    source: PathLike,
    *,
    column: Columns | None = None,
    decimal: str | None = None,
    header_lines: int | None = None,
    gaps: bool = False,
) -> np.ndarray:
    """The numbers in a .npy, .npz, .mat, HDF5, IDX, .xlsx or text file.

    Parameters
    ----------
    source, column, decimal, header_lines, gaps
        As for `read`.

    Returns
    -------
    ndarray
        (rows, columns) for a table.
    """
    return read(source, column=column, decimal=decimal, header_lines=header_lines, gaps=gaps).array


def write_array(path: PathLike, array: np.ndarray, **beside: np.ndarray) -> None:
    """Write .npy, .mat (as the variable `data`), .csv or .txt.

    Parameters
    ----------
    path : path
        Its ending gives the format.
    array : ndarray
        For text, real and with at most two axes.
    **beside : ndarray
        More variables, which only a .mat keeps.
    """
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

            savemat(file, {"data": array, **beside})
        else:
            style = "%d" if array.dtype.kind in "biu" else "%#.17g"
            np.savetxt(file, array, style, "," if suffix == ".csv" else "\t")
