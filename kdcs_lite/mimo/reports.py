"""Error rates as a table, CSV, JSON and a plot. Each names the link and the SNR convention."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from ..files import write_table
from ..files.atomic import PathLike
from .error_rates import BOUND, Point
from .link import CONVENTIONS, Link

SUFFIXES = (".csv", ".json", ".png")


def table(link: Link, points: Sequence[Point]) -> str:
    """The points as aligned text, under a line that describes the link."""
    lines = [f"{link}; {CONVENTIONS[link.convention]}"]
    lines.append(
        f"{'dB':>6}  {'detector':24}{'BER':>10}  {'95% interval':22}{'SER':>9}"
        f"{'information':>13}{'vectors':>10}"
    )
    lines += [
        f"{p.snr_db:6g}  {p.detector:24}{p.ber:10.3e}  [{p.low:.2e}, {p.high:.2e}]  "
        f"{p.ser:9.2e}{math.nan if p.information is None else p.information:13.4f}{p.vectors:10}"
        for p in points
    ]
    return "\n".join(lines)


def save_error_rates(stem: PathLike, link: Link, points: Sequence[Point]) -> list[Path]:
    """Write stem.csv, stem.json and stem.png, and return their paths.

    Parameters
    ----------
    stem : path
    link : Link
    points : sequence of Point
        As `error_rates` returns them.

    Returns
    -------
    list of Path
    """
    paths = [Path(f"{stem}{suffix}") for suffix in SUFFIXES]
    rows, convention = [asdict(point) for point in points], CONVENTIONS[link.convention]
    whole = {"link": link.describe(), "points": rows}
    write_table(stem, [row | {"convention": convention} for row in rows], whole)
    _plot(paths[2], link, points)
    return paths


def _plot(path: Path, link: Link, points: Sequence[Point]) -> None:
    from ..plots import Figure, save_figure

    figure = Figure((7, 5), layout="constrained")
    label = f"{CONVENTIONS[link.convention]} (dB)"
    axes = figure.add_subplot(
        yscale="log", xlabel=label, ylabel="bit error rate, with 95% intervals"
    )
    axes.set_title(str(link), fontsize=10)
    names, curves = [*dict.fromkeys(point.detector for point in points)], []
    for name in names:
        own = sorted((p for p in points if p.detector == name and p.ber), key=lambda p: p.snr_db)
        snr, style = [p.snr_db for p in own], "k--" if name == BOUND else "o-"
        curves += axes.plot(snr, [p.ber for p in own], style, markersize=3)
        if name != BOUND:
            axes.vlines(snr, [p.low for p in own], [p.high for p in own], curves[-1].get_color())
    axes.set_ylim(bottom=max(axes.get_ylim()[0], 1e-8))
    for text in axes.legend(curves, names).get_texts():
        text.set_parse_math(False)
    axes.grid(alpha=0.3)
    save_figure(figure, path)
