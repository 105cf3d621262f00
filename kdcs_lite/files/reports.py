"""Results as a table, in CSV and JSON."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

from .atomic import PathLike, atomic_write


def write_table(stem: PathLike, rows: Sequence[Mapping[str, Any]], whole: Any = None) -> None:
    """Write the rows to stem.csv, and `whole`, or else the rows, to stem.json."""

    def inert(value: Any) -> Any:
        """An apostrophe keeps a spreadsheet from running text as a formula."""
        return f"'{value}" if isinstance(value, str) and value and not value[0].isalnum() else value

    table = io.StringIO()
    writer = csv.DictWriter(table, list(rows[0]))
    writer.writeheader()
    writer.writerows({name: inert(value) for name, value in row.items()} for row in rows)
    listing = json.dumps(whole or rows, indent=1, default=lambda number: number.item())
    for suffix, text in (("csv", table.getvalue()), ("json", listing)):
        with atomic_write(f"{stem}.{suffix}") as file:
            file.write(text.encode())
