"""A file's content as one string: text, compressed text, or a sheet of a workbook."""

import bz2
import gzip
import importlib
import lzma
import re
import warnings
from pathlib import Path
from typing import Any

from ..errors import InputError

MOST_BYTES = 1 << 30
WORKBOOKS = (".xlsx", ".xlsm")
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# In order of preference. Numbers are the same in every legacy code page, so two stand for all.
_ENCODINGS = ["utf_8", "cp1252", "latin_1", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_QUOTED_LINE_BREAK = re.compile(
    r'"(?<![^\n,;\t|]")(?:[^"\n]|"")*+\n(?:[^"]|""){0,10000}+"(?![^\n,;\t|])'
)


def optional_library(name: str, what: str) -> Any:
    """Import a library of the extra `files`, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(f'{what} needs {name}: pip install "kdcs_lite[files]"') from None


def read_text(path: Path) -> str:
    """A file's text, as `decoded` gives it."""
    return decoded(_content(path))


def _content(path: Path) -> bytearray:
    content = bytearray()
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        while block := file.read(1 << 22):
            content += block
            if max(len(content), path.stat().st_size) > MOST_BYTES:
                raise InputError(f"text past {MOST_BYTES >> 30} GB is refused: save it as .npy")
    return content


def decoded(content: bytes | bytearray) -> str:
    """The text, with "\\n" after each record and "\\r" for a line break within a quoted cell."""
    from charset_normalizer import from_bytes

    # Columns of numbers look like noise to a test for prose, so that test only ranks encodings.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=100)
    text = str(min(matches, key=lambda match: (match.chaos > 2, _ENCODINGS.index(match.encoding))))
    del content, matches
    text = text.rstrip("\0\x1a")  # Loggers pad files and fields with these.
    if re.search("[\x01-\x08]", text[:10_000]):
        raise InputError("it is not text: save it as CSV, .xlsx, .npy, .npz, .mat or .h5")
    text = text.replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    return _QUOTED_LINE_BREAK.sub(lambda cell: cell[0].replace("\n", "\r"), text)


def read_sheets(path: Path) -> dict[str, str]:
    """Each sheet's cells as tab-separated text, with a line for each row."""
    openpyxl = optional_library("openpyxl", "a workbook")

    def line(row: tuple) -> str:
        return "\t".join(
            "" if cell is None else re.sub(r'[\t\r\n"]', " ", str(cell)) for cell in row
        )

    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a wrong extent.
        return {sheet.title: "\n".join(map(line, sheet.values)) for sheet in sheets}
