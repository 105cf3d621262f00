"""Figures, drawn without a screen. Importing this module loads matplotlib."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .files import atomic_write
from .files.atomic import PathLike


def save_figure(figure: Figure, path: PathLike) -> None:
    """Write a figure, whole or not at all.

    Parameters
    ----------
    figure : Figure
    path : path
        Its suffix chooses the format.
    """
    with atomic_write(path) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=120)


def comparison(rows: Mapping[str, np.ndarray], title: str = "") -> Figure:
    """One labelled row of images in [0, 1] for each stack. Spectra are shown as their mean.

    Parameters
    ----------
    rows : mapping of str to ndarray, (count, height, width[, channels])
        Each stack by its label.
    title : str

    Returns
    -------
    Figure
    """
    count = max(len(images) for images in rows.values())
    figure = Figure((2.2 + count, 0.4 + len(rows)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.subplots(len(rows), count, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes_row, (label, images) in zip(grid, rows.items(), strict=True):
        axes_row[0].set_ylabel(label, rotation=0, ha="right", va="center", parse_math=False)
        for axes, image in zip(axes_row, images, strict=False):
            shown = image if image.shape[2:] in ((), (3,)) else image.mean(axis=2)
            axes.imshow(shown.clip(0, 1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    return figure


def variance_maps(rows: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """A labelled grid of variances: pictures as their mean over channels, vectors as a curve.

    Parameters
    ----------
    rows : mapping of str to mapping of str to ndarray, (n,) or (height, width[, channels])
        By the row's label, and then by the panel's title.

    Returns
    -------
    Figure
    """
    count = max(map(len, rows.values()))
    figure = Figure((1 + 2.7 * count, 0.2 + 2.2 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), count, squeeze=False)
    for axes_row, (label, maps) in zip(grid, rows.items(), strict=True):
        axes_row[0].set_ylabel(label, parse_math=False)
        for axes, (title, v) in zip(axes_row, maps.items(), strict=False):
            axes.set_title(title, parse_math=False)
            if v.ndim == 1:
                axes.loglog(np.arange(1, len(v) + 1), v, ".", markersize=3)
                axes.set_xlabel("entry")
            else:
                image = v.reshape(*v.shape[:2], -1).mean(axis=2)
                figure.colorbar(axes.imshow(image, vmin=0, interpolation="nearest"), shrink=0.8)
                axes.set(xticks=[], yticks=[])
    return figure
