"""Stacks of images from pictures, folders and arrays, and back to pictures."""

import glob
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError, naming
from ..images import Size, as_images, as_size, image_axes, resize, white_of_type
from .arrays import Selection, read, source_file
from .atomic import PathLike, atomic_write
from .cubes import ENVI_DATA, checked_wavelengths, colour_view, envi_mark, write_envi
from .numpy_formats import reading
from .picture_formats import TIFF, read_pages

READABLE = (".png", ".jpg", ".jpeg", *TIFF, ".bmp", ".pgm", ".ppm", ".gif", ".webp")
WRITABLE = (".png", *TIFF, ".hdr")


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
