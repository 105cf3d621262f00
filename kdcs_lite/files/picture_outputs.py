"""Stacks of images as PNG, TIFF or ENVI files, which replace only what they wrote before."""

import glob
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from .atomic import PathLike, atomic_write
from .cubes import ENVI_DATA, checked_wavelengths, colour_view, envi_mark, write_envi
from .picture_formats import TIFF

WRITABLE = (".png", *TIFF, ".hdr")


def write_pictures(
    path: PathLike,
    images: np.ndarray,
    white: float | None = 1.0,
    wavelengths: ArrayLike | None = None,
) -> list[Path]:
    """Write each image of a stack, and return the files.

    Parameters
    ----------
    path : path
        A .png or .tif name, or .hdr for ENVI, whose data go beside it as .img. Several images get
        numbered names. They replace all that an earlier call wrote under this name.
    images : ndarray (count, height, width[, channels])
        TIFF and ENVI keep the values in float32, with a page or a band for each channel. PNG
        shows a spectrum by its `colour_view`.
    white : float or None
        PNG has 8 bits from 0 to this. None stands for the brightest pixel of all the images.
    wavelengths : array_like (channels,), optional
        In nm, for ENVI's header and the labels of TIFF's pages.

    Returns
    -------
    list of Path
    """
    path, digits = Path(path), len(str(len(images) - 1))
    checks.one_of(path.suffix.lower(), WRITABLE, "picture format")
    png, envi = (path.suffix.lower() == suffix for suffix in (".png", ".hdr"))
    nm = checked_wavelengths(wavelengths, images[0, 0, 0].size)
    if png and images.shape[3:] == (3,) and nm is not None:
        images = images[..., np.argsort(-nm)]
    elif png and images.shape[3:] not in ((), (1,), (3,)):
        images = colour_view(images, nm)
    numbered = [path.with_stem(f"{path.stem}_{i:0{digits}}") for i in range(len(images) + 1)]
    names = [path] if len(images) == 1 else numbered[:-1]
    mark = _mark(path)
    others = _family(path) - {*names}
    stale = [file for file in others if _software(file) == mark]
    if len(images) > 1 and numbered[-1] in others - {*stale}:
        raise InputError(
            f"{numbered[-1]}: it would pass for the next of these {len(images)} pictures: move it "
            "away, or choose another name"
        )
    for name in names if envi else ():
        data = name.with_suffix(ENVI_DATA)
        if data.exists() and not name.exists():
            raise InputError(f"{data}: it is not the data of {name.name}, and would be overwritten")
        if name.with_suffix("").is_file():
            raise InputError(f"{name.with_suffix('')}: it would pass for the data of {name.name}")
    stale += [file.with_suffix(ENVI_DATA) for file in stale if envi]
    white = white or max(images.max(), 1e-30)
    for name, image in zip(names, images, strict=True):
        if png:
            _write_png(name, image / white, mark)
        elif envi:
            write_envi(name, image, nm, mark)
        else:
            _write_tiff(name, image, nm, mark)
    for file in stale:
        file.unlink(missing_ok=True)
    return names


def _mark(path: Path) -> str:
    """What files written under this name carry. No others are ever removed."""
    mark = f"kdcs_lite {path.name!a}"
    return re.sub("[{}]", "_", mark) if path.suffix.lower() == ".hdr" else mark


def _family(path: Path) -> set[Path]:
    """`path`, and the files that are named like its numbered pictures."""
    return {path, *path.parent.glob(f"{glob.escape(path.stem)}_[0-9]*{path.suffix}")}


def is_free(path: Path) -> bool:
    """Whether `write_pictures` under this name would replace only its own earlier files."""
    return all(not file.exists() or _software(file) == _mark(path) for file in _family(path))


def _write_png(path: Path, image: np.ndarray, mark: str) -> None:
    from PIL import Image, PngImagePlugin

    levels, text = (np.clip(image, 0, 1) * 255).round().astype(np.uint8), PngImagePlugin.PngInfo()
    text.add_text("Software", mark)
    with atomic_write(path) as file:
        picture = Image.fromarray(levels[..., 0] if levels.shape[2:] == (1,) else levels)
        picture.save(file, "PNG", pnginfo=text)


def _write_tiff(path: Path, image: np.ndarray, nm: np.ndarray | None, mark: str) -> None:
    import tifffile

    planes = np.moveaxis(np.atleast_3d(image), 2, 0).astype(np.float32)
    labels = {} if nm is None else {"Labels": [f"{value:.10g} nm" for value in nm]}
    with atomic_write(path) as file:
        # ImageJ's form tells viewers, and `read_images`, that the pages are channels.
        tifffile.imwrite(
            file, planes, imagej=True, metadata={"axes": "CYX", **labels}, software=mark
        )


def _software(path: Path) -> str | None:
    """The program that a picture names as its maker."""
    from PIL import Image

    if path.suffix.lower() == ".hdr":
        return envi_mark(path) if path.is_file() else None
    with suppress(OSError), Image.open(path) as picture:
        return picture.info.get("Software") or getattr(picture, "tag_v2", {}).get(305)
    return None
