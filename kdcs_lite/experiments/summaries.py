"""From repeated measurements to tables and curves with 95% intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ..errors import InputError
from .grids import label
from .jobs import Job
from .runner import Results

Row = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """Jobs for `run`, and the way to report their results.

    Attributes
    ----------
    jobs : sequence of Job
    report : callable
        `report(results, stem)` takes what `run` returned, writes stem.csv, stem.json and stem.png,
        and returns the table as text.
    """

    jobs: Sequence[Job]
    report: Callable[[Results, Path], str]

    def __post_init__(self) -> None:
        if not self.jobs:
            raise InputError(
                "there is nothing to run: no student has a sigma, or a teacher below it"
            )


def interval(values: ArrayLike) -> tuple[float, float | None]:
    """The mean of independent values, and the half-width of Student's interval; None for one.

    Parameters
    ----------
    values : array_like, (count,)

    Returns
    -------
    mean : float
    margin : float or None
        For 95% confidence.

    Examples
    --------
    >>> [round(value, 2) for value in interval([1, 2, 3])]
    [2.0, 2.48]
    """
    values = np.asarray(values, float)
    if len(values) < 2:
        return float(values[0]), None
    spread = special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean()), float(spread)


def estimate(name: str, values: ArrayLike | None) -> Row:
    """The columns `name` and `name_margin`, empty without values."""
    pair = (None, None) if values is None else interval(values)
    return dict(zip((name, f"{name}_margin"), pair, strict=True))


def text_table(rows: Sequence[Row]) -> str:
    """Aligned columns, with each margin beside its mean."""

    def cell(row: Row, name: str) -> str:
        value, margin = row[name], row.get(f"{name}_margin")
        text = f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)
        return text if margin is None else f"{text} ± {margin:.2g}"

    names = [name for name in rows[0] if not name.endswith("_margin")]
    lines = [names, *([cell(row, name) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines
    )


def grouped(rows: Sequence[Row], *names: str) -> dict[tuple, list[Row]]:
    """The rows by their values in the columns `names`, in order of first appearance."""
    groups: dict[tuple, list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return groups


def draw_curves(
    axes: Any,
    rows: Sequence[Row],
    x: str,
    y: str,
    named: Callable[[Row], str],
    colours: dict[str, str],
) -> None:
    """One curve of column y against column x for each name. Panels that share `colours` agree.

    Parameters
    ----------
    axes : matplotlib Axes
    rows : sequence of dict
    x, y : str
        Columns. The column `{y}_margin`, if there is one, gives error bars.
    named : callable
        From a row to its curve's name.
    colours : dict of str to str
        Each name's colour. New names are added to it.
    """
    curves = grouped([row | {"label": named(row)} for row in rows], "label")
    drawn = []
    for (name,), points in curves.items():
        points.sort(key=lambda row: row[x])
        margins = [row.get(f"{y}_margin") or 0 for row in points]
        coordinates = ([row[column] for row in points] for column in (x, y))
        style = colours.setdefault(name, f"C{len(colours) % 10}") + "o-"
        drawn.append(axes.errorbar(*coordinates, margins, fmt=style, markersize=3, capsize=2))
    for text in axes.legend(drawn, [name for (name,) in curves], fontsize=8).get_texts():
        text.set_parse_math(False)
    axes.grid(alpha=0.3)


def gain_bars(rows: Sequence[Row], title: str) -> Any:
    """A figure of each student's gain, with a panel for each σ."""
    from ..plots import Figure

    panels = grouped([row for row in rows if row["gain"] is not None], "sigma")
    heights = [len(own) + 2 for own in panels.values()] or [1]
    figure = Figure((8, 0.5 + 0.24 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, ((sigma,), own) in zip(grid, panels.items(), strict=False):
        gains, margins = ([row[name] or 0 for row in own] for name in ("gain", "gain_margin"))
        axes.barh(range(len(own)), gains, xerr=margins, capsize=2)
        axes.set_yticks(range(len(own)), map(label, own), parse_math=False, fontsize=8)
        axes.set_title(f"sigma {sigma:g}, against {rows[0]['student']}", parse_math=False, size=10)
        axes.invert_yaxis()
        axes.grid(axis="x", alpha=0.3)
    grid[-1].set_xlabel(title)
    return figure
