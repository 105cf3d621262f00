"""What the mirror device shows, written a few patterns at a time."""

import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .. import checks
from ..errors import InputError
from ..files import atomic_write
from ..files.atomic import PathLike, temporary_beside
from ..images import Size, as_size
from ..progress import share_bar
from .camera import Camera

KINDS = ("signed", "01", "pairs")
PICTURES = ("png", "bmp", "tif")


def frames(camera: Camera, kind: str = "pairs", device: Size | None = None) -> Iterator[np.ndarray]:
    """Each frame in turn, as the mirror device shows it.

    Parameters
    ----------
    camera : Camera
    kind : {"pairs", "01", "signed"}
        + and then − as uint8 0/1; the + mask alone; or int8 ±1.
    device : (height, width), optional
        In mirrors. A pixel becomes the largest square block that fits. The pattern is centred,
        and the mirrors around it are 0.

    Yields
    ------
    ndarray (height, width)
    """
    checks.one_of(kind, KINDS, "kind of patterns")
    device = None if device is None else as_size(device)
    block, margins = placement(camera.size, device)
    for rows in camera.patterns.row_blocks():
        if not np.isin(rows, (-1, 0, 1)).all():
            raise InputError("a mirror device shows only patterns of −1, 0 and 1")
        for pattern in rows.reshape(-1, *camera.size).astype(np.int8):
            halves = [(pattern > 0).view(np.uint8), (pattern < 0).view(np.uint8)]
            shown: dict[str, list] = {"signed": [pattern], "01": halves[:1], "pairs": halves}
            for frame in shown[kind]:
                yield np.pad(frame.repeat(block, 0).repeat(block, 1), margins) if device else frame


def placement(size: Size, device: Size | None) -> tuple[int, list[tuple[int, int]]]:
    """The side of a pixel in mirrors, and the margins before and after along each axis."""
    device = as_size(device or size)
    block = min(device[0] // size[0], device[1] // size[1])
    if not block:
        raise InputError(f"patterns of {size} do not fit a device of {device} (height, width)")
    spare = [mirrors - block * pixels for mirrors, pixels in zip(device, size, strict=True)]
    return block, [(s // 2, s - s // 2) for s in spare]


def write_patterns(
    path: PathLike,
    camera: Camera,
    kind: str = "pairs",
    device: Size | None = None,
    picture: str = "png",
    show_progress: bool = False,
    *,
    on: int = 1,
) -> int:
    """Write the frames to one `.npy`, or as 1-bit pictures in a new folder.

    Parameters
    ----------
    path : path
        A `.npy` file for an array (frames, height, width), or a new or empty folder.
    camera, kind, device
        As for `frames`.
    picture : {"png", "bmp", "tif"}
    show_progress : bool
    on : int
        The byte for a mirror that is on, in a `.npy`: 255 for drivers that read the highest bit.

    Returns
    -------
    int
        The number of frames.
    """
    checks.whole(on, 1, "the value of a mirror that is on", most=1 if kind == "signed" else 255)
    device = None if device is None else as_size(device)
    path, count = Path(path), camera.patterns.shape[0] * (2 if kind == "pairs" else 1)
    with share_bar("patterns", 0, show_progress) as show:

        def shown() -> Iterator[np.ndarray]:
            for i, frame in enumerate(frames(camera, kind, device), 1):
                yield frame
                show(i / count)

        if path.suffix.lower() == ".npy":
            shape = (int(count), *as_size(device or camera.size))
            _write_array(path, (frame * int(on) for frame in shown()), shape, kind == "signed")
        elif kind == "signed":
            raise InputError("a 1-bit picture cannot hold ±1: write pairs or 0/1 masks, or a .npy")
        else:
            checks.one_of(picture, PICTURES, "picture format")
            _write_folder(path, shown(), count, picture)
    return count


def _write_array(
    path: Path, items: Iterator[np.ndarray], shape: tuple[int, ...], signed: bool
) -> None:
    header = {"descr": "|i1" if signed else "|u1", "fortran_order": False, "shape": shape}
    with atomic_write(path) as file:
        size = np.prod(shape, dtype=float)
        if size > shutil.disk_usage(Path(file.name).parent).free:
            raise OSError(
                errno.ENOSPC, f"the patterns need {size / 2**30:,.1f} GB, and less is free"
            )
        np.lib.format.write_array_header_1_0(file, header)
        for frame in items:
            file.write(frame.tobytes())


def _write_folder(folder: Path, items: Iterator[np.ndarray], count: int, picture: str) -> None:
    """The folder appears only once it is whole: a device must never load part of a set, or two."""
    from PIL import Image

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder}: it is not an empty folder; name a new one, or a .npy file")
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder}: it is the working folder; name a new one, such as frames")
    temporary = temporary_beside(folder.resolve())
    temporary.mkdir(parents=True)
    try:
        for i, frame in enumerate(items):
            Image.fromarray(frame.view(bool)).save(temporary / f"{i:0{len(str(count))}}.{picture}")
        if folder.exists():  # Windows renames nothing onto a folder, even an empty one.
            folder.resolve().rmdir()
        os.replace(temporary, folder.resolve())
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
