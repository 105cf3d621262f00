"""Picture files, through Pillow, which matplotlib installs."""

import re
from pathlib import Path

import numpy as np

from .. import checks
from ..errors import InputError, naming
from ..images import Size, as_images
from .arrays import read_array, source_file
from .atomic import PathLike, atomic_write
from .numpy_formats import reading

READABLE = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".gif", ".webp")
WRITABLE = (".png", ".tif", ".tiff")


def read_images(source: PathLike, size: Size | None = None, colour: bool = False) -> np.ndarray:
    """A float32 stack in [0, 1] from an array file, a picture or a folder of pictures.

    With `size`, arrays are resized to it, and pictures are first cropped about their centre to its
    proportions. Pictures are read as grey, or as RGB if `colour`, in the natural order of their
    names: 2.png comes before 10.png.
    """
    path = source_file(source)
    if not (path.is_dir() or path.suffix.lower() in READABLE):
        with naming(path):
            return as_images(read_array(source), size)
    files = _pictures_in(path) if path.is_dir() else [path]
    first = _read_picture(files[0], size, colour)
    checks.fits_memory(first.nbytes * len(files), f"{path}: reading it", "use fewer pictures")
    stack = np.empty((len(files), *first.shape), np.float32)
    for i, file in enumerate(files):
        picture = _read_picture(file, size, colour) if i else first
        if picture.shape != first.shape:
            raise InputError(f"{file}: its shape {picture.shape} is not the others' {first.shape}")
        stack[i] = picture
    return stack


def _pictures_in(folder: Path) -> list[Path]:
    def natural(file: Path) -> list[str]:
        return [w.zfill(20) if w.isdigit() else w.lower() for w in re.split(r"(\d+)", str(file))]

    files = [
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in READABLE
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f"{folder}: it holds no pictures ({', '.join(READABLE)})")
    return sorted(files, key=natural)


def _read_picture(path: Path, size: Size | None, colour: bool) -> np.ndarray:
    from PIL import Image, ImageOps

    with reading(path, "a picture"), Image.open(path) as opened:
        picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith(("I", "F")):  # Converting these would clip them to 8 bits.
            pixels = np.asarray(picture) / (1 if picture.mode == "F" else 65535)
            pixels = np.dstack([pixels] * 3) if colour else pixels
        else:
            pixels = np.asarray(picture.convert("RGB" if colour else "L")) / np.float32(255)
        if size is not None:
            height, width = pixels.shape[:2]
            scale = min(height / size[0], width / size[1])
            top, left = int((height - scale * size[0]) / 2), int((width - scale * size[1]) / 2)
            pixels = pixels[top : height - top, left : width - left]
        return as_images(pixels[None], size)[0]


def _numbered(path: PathLike, count: int) -> list[Path]:
    """`path` for one picture; for several, its name with each one's number."""
    path, digits = Path(path), len(str(count - 1))
    if count == 1:
        return [path]
    return [path.with_stem(f"{path.stem}_{i:0{digits}}") for i in range(count)]


def write_pictures(path: PathLike, images: np.ndarray, white: float | None = 1.0) -> list[Path]:
    """Write each image of a stack, and return the files.

    TIFF keeps the values in float32, with a page for each channel. PNG has 8 bits from 0 to
    `white`; None stands for each image's brightest pixel.
    """
    from PIL import Image

    checks.one_of(Path(path).suffix.lower(), WRITABLE, "picture format")
    png, names = Path(path).suffix.lower() == ".png", _numbered(path, len(images))
    if png and images.shape[3:] not in ((), (1,), (3,)):
        raise InputError(f"{path}: PNG cannot hold {images.shape[3]} channels: use .tif or .npy")
    for name, image in zip(names, images, strict=True):
        planes = np.moveaxis(np.atleast_3d(image), 2, 0)
        with atomic_write(name) as file:
            if png:
                levels = np.clip(image / (white or max(image.max(), 1e-30)), 0, 1) * 255
                shape = image.shape if len(planes) == 3 else image.shape[:2]
                Image.fromarray(levels.round().astype(np.uint8).reshape(shape)).save(file, "PNG")
            else:
                first, *rest = (Image.fromarray(plane.astype(np.float32)) for plane in planes)
                first.save(file, "TIFF", save_all=True, append_images=rest)
    return names
