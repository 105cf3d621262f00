"""Stacks of images from pictures, folders and arrays."""

import re
from pathlib import Path

import numpy as np

from .. import checks
from ..errors import InputError, naming
from ..images import Size, as_images, as_size, image_axes, resize, white_of_type
from .arrays import Selection, read, source_file
from .atomic import PathLike
from .numpy_formats import reading
from .picture_formats import TIFF, read_pages

READABLE = (".png", ".jpg", ".jpeg", *TIFF, ".bmp", ".pgm", ".ppm", ".gif", ".webp")


def read_scenes(
    source: PathLike,
    size: int | Size | None = None,
    colour: bool = False,
    *,
    axes: str | None = None,
    white_level: float | None = None,
    clip: bool = False,
) -> Selection:
    """Take a stack of images from an array file, a picture or a folder, and say what was taken.

    Parameters
    ----------
    source : path
        A folder is read with its subfolders, in natural order: 2.png before 10.png. Each page of
        a TIFF and each frame of an animation is an image.
    size : int or (height, width), optional
        Arrays are resized to it. Pictures are first cropped about their centre to its proportions.
    colour : bool
        Read pictures as RGB, not grey.
    axes, white_level, clip
        As for `images.as_images`.

    Returns
    -------
    Selection
        Its array is float32 (count, height, width[, channels]), in [0, 1].
    """
    path, size = source_file(source), None if size is None else as_size(size)
    with naming(path):
        if path.is_dir() or path.suffix.lower() in READABLE:
            files = _pictures_in(path) if path.is_dir() else [path]
            stack = _read_pictures(files, size, colour, white_level)
            images = as_images(
                stack, axes=image_axes(stack, stack.shape[1:3], look=False), clip=clip
            )
            where = f"{len(files)} picture file(s)"
        else:
            taken = read(source)
            axes = axes or image_axes(taken.array, size)
            images = as_images(taken.array, size, axes=axes, white_level=white_level, clip=clip)
            where = f"{taken.description}, as {axes}"
    return Selection(images, f"{len(images)} image(s) of {images.shape[1:]} from {where}")


def read_images(
    source: PathLike,
    size: int | Size | None = None,
    colour: bool = False,
    *,
    axes: str | None = None,
    white_level: float | None = None,
) -> np.ndarray:
    """A float32 stack in [0, 1] from an array file, a picture or a folder of pictures.

    Parameters
    ----------
    source, size, colour, axes, white_level
        As for `read_scenes`.

    Returns
    -------
    ndarray (count, height, width[, channels])
    """
    return read_scenes(source, size, colour, axes=axes, white_level=white_level).array


def read_each(source: PathLike) -> list[np.ndarray]:
    """The grey pictures in a folder or a file, each (height, width) at its own size."""
    path = Path(source)
    files = _pictures_in(path) if path.is_dir() else [path]
    return [image for file in files for image in read_images(file)]


def _pictures_in(folder: Path) -> list[Path]:
    def natural(file: Path) -> list[str]:
        return [w.zfill(20) if w.isdigit() else w.lower() for w in re.split(r"(\d+)", str(file))]

    files = [file for file in folder.rglob("*") if is_picture_in(file, folder)]
    if not files:
        raise InputError(f"it holds no pictures ({', '.join(READABLE)})")
    return sorted(files, key=natural)


def is_picture_in(file: Path, folder: Path) -> bool:
    """Whether reading the folder would take a file of this name."""
    return (
        file.suffix.lower() in READABLE
        and folder in file.parents
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )


def _read_pictures(
    files: list[Path], size: Size | None, colour: bool, white_level: float | None
) -> np.ndarray:
    if white_level is not None:
        checks.positive(white_level, "the white level")
    images: list[np.ndarray] = []
    brightest = 0.0  # among pages of 16 bits
    for index, file in enumerate(files):
        with reading(file, "a picture"):
            for page in read_pages(file, colour):
                if page.white is None:
                    brightest = max(brightest, page.pixels.max())
                image = _fitted(page.pixels, size) / np.float32(white_level or page.white or 65535)
                if images and image.shape != images[0].shape:
                    raise InputError(
                        f"its shape {image.shape} is not the others' {images[0].shape}"
                    )
                images.append(image)
                count = len(images) + len(files) - index - 1
                checks.fits_memory(image.nbytes * count, "reading them all", "use fewer pictures")
    if white_level is None:
        white_of_type(np.array([min(brightest, 65535)], np.uint16))
    return np.array(images)


def _fitted(pixels: np.ndarray, size: Size | None) -> np.ndarray:
    """The centre of a picture, in the proportions of `size`, resized to it."""
    if size is None:
        return pixels
    height, width = pixels.shape[:2]
    scale = min(height / size[0], width / size[1])
    top, left = int((height - scale * size[0]) / 2), int((width - scale * size[1]) / 2)
    return resize(pixels[None, top : height - top, left : width - left], size)[0]
