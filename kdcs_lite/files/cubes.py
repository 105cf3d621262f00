"""Spectral cubes: their wavelengths, ENVI files, and a picture to look at."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from .atomic import atomic_write

ENVI_DATA = ".img"
_HEADING = re.compile(
    r"(?:(?:wavelength|wave|wl|lambda|λ)[\s_=:]*)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)", re.I
)
_WITH_UNIT = re.compile(r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)[\s_]*(nm|[uµμ]m)(?![a-z])", re.I)
_PLAUSIBLE = (100, 30_000)  # nm. A bare number outside this range is no wavelength.
_VISIBLE = np.array([[600.0], [545.0], [455.0]])  # nm: red, green and blue


def wavelengths_in(headings: Sequence[str]) -> np.ndarray | None:
    """The wavelengths that a table's headings give.

    Parameters
    ----------
    headings : list of str
        Such as 450, 450.5 nm or I_1.55um.

    Returns
    -------
    ndarray (channels,) or None
        In nm. None unless every heading is a wavelength.
    """
    found = []
    for heading in headings:
        named, bare = _WITH_UNIT.search(heading), _HEADING.fullmatch(heading.strip())
        if not (match := named or bare):
            return None
        value = float(match[1].replace(",", "."))
        if not named and not _PLAUSIBLE[0] <= value <= _PLAUSIBLE[1]:
            return None
        found.append(value * (1000 if named and named[2].lower() != "nm" else 1))
    return np.array(found) if len(set(found)) == len(found) > 0 else None


def checked_wavelengths(wavelengths: ArrayLike | None, channels: int) -> np.ndarray | None:
    """One positive wavelength for each channel, as (channels,)."""
    if wavelengths is None:
        return None
    nm = checks.finite_real(wavelengths, "the wavelengths").astype(float).ravel()
    if len(nm) != channels:
        raise InputError(f"there are {len(nm)} wavelengths for {channels} channel(s)")
    checks.positive(nm.min(), "each wavelength")
    return nm


def colour_view(cubes: np.ndarray, wavelengths: ArrayLike | None = None) -> np.ndarray:
    """Cubes as RGB, to look at.

    Each colour is a weighted mean of channels. Where the wavelengths span the visible range, the
    weights peak at red, green and blue. Otherwise the last third of the range is red and the first
    blue.

    Parameters
    ----------
    cubes : ndarray, (..., channels)
    wavelengths : array_like, (channels,), optional
        In nm.

    Returns
    -------
    ndarray, (..., 3)

    Examples
    --------
    >>> colour_view(np.array([0.0, 0.0, 1.0]), [450, 540, 620]).round(1)
    array([0.8, 0.1, 0. ])
    """
    nm = checked_wavelengths(wavelengths, cubes.shape[-1])
    nm = np.arange(cubes.shape[-1]) if nm is None else nm
    if (abs(nm - _VISIBLE).min(axis=1) < 30).all():
        centres, width = _VISIBLE, 50.0
    else:
        centres, width = nm.min() + np.ptp(nm) * np.array([[5], [3], [1]]) / 6, np.ptp(nm) / 5 or 1
    weights = np.exp(-(((nm - centres) / width) ** 2)) + 1e-30
    return np.asarray(cubes) @ (weights / weights.sum(axis=1, keepdims=True)).T


def write_envi(header: Path, cube: np.ndarray, nm: np.ndarray | None, mark: str) -> None:
    """Write a cube (height, width[, channels]) as `header` and its data, in float32 bands."""
    bands = np.moveaxis(np.atleast_3d(cube), 2, 0)
    fields = {
        "description": f"{{{mark}}}",
        **dict(zip(("bands", "lines", "samples"), bands.shape, strict=True)),
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": 4,
        "interleave": "bsq",
        "byte order": 0,
    }
    if nm is not None:
        listed = ",\n ".join(f"{value:.10g}" for value in nm)
        fields |= {"wavelength units": "Nanometers", "wavelength": f"{{\n {listed}}}"}
    text = "ENVI\n" + "".join(f"{name} = {value}\n" for name, value in fields.items())
    # Neither file is replaced until both are written.
    with atomic_write(header) as described, atomic_write(header.with_suffix(ENVI_DATA)) as data:
        described.write(text.encode("ascii"))
        data.write(np.ascontiguousarray(bands, "<f4").data)


def envi_mark(header: Path) -> str | None:
    """The description in a header that `write_envi` may have written."""
    with open(header, "rb") as file:
        found = re.match(rb"ENVI\ndescription = \{(.*)\}\n", file.read(4096))
    return found[1].decode("latin_1") if found else None
