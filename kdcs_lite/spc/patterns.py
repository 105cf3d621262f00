"""What the mirror device or projector shows, written a few patterns at a time."""

import errno
import os
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import checks
from ..errors import InputError, option
from ..files import atomic_write
from ..files.atomic import PathLike, temporary_beside
from ..images import Size, as_size
from ..operators import Family, Fourier
from ..progress import share_bar
from .camera import Camera
from .phase_steps import Phases, angles, fourier_patterns

KINDS = ("signed", "01", "pairs")
LEVELS = ("binary", "grey", "dithered")
PICTURES = ("png", "bmp", "tif")
LEAST_DITHERED = 2  # mirrors along a pixel's side: one alone cannot stand for a grey level


def frames(
    camera: Camera,
    kind: str | None = None,
    device: Size | None = None,
    *,
    phases: Phases | None = None,
    levels: str | None = None,
) -> Iterator[np.ndarray]:
    """Each frame in turn, as the device shows it.

    Parameters
    ----------
    camera : Camera
    kind : {"pairs", "01", "signed"}, optional
        + and then −; the + frame alone; or the pattern itself, as int8 or float32. The default is
        pairs, but 01 for an S-matrix, and 4 phase steps for Fourier patterns.
    device : (height, width), optional
        In mirrors. A pixel becomes the largest square block that fits. The pattern is centred,
        and the mirrors around it are 0.
    phases : int or sequence of float, optional
        Show each Fourier frequency at this many phases, or at these in degrees.
    levels : {"binary", "grey", "dithered"}, optional
        Frames are uint8. Binary ones are 0/1, and need patterns of −1, 0 and 1. Grey ones are 0 to
        255, and show (1 ± pattern)/2 once a matrix is divided by its largest entry. Dithered ones
        are the grey ones as 0/1, by Floyd and Steinberg's error diffusion. The default is grey
        for Fourier and cosine patterns, and else binary.

    Yields
    ------
    ndarray (height, width)

    Examples
    --------
    >>> camera = Camera.from_family("fourier", (1, 4), [[0, 1]])
    >>> np.concatenate(list(frames(camera, phases=3)))
    array([[255, 128,   0, 128],
           [ 64,  17, 191, 238],
           [ 64, 238, 191,  17]], dtype=uint8)
    """
    return _sequence(camera, kind, device, phases, levels).frames


class _Sequence(NamedTuple):
    length: int
    frames: Iterator[np.ndarray]
    binary: bool  # of 0 and 1


def _sequence(
    camera: Camera, kind: str | None, device: Size | None, phases: Phases | None, levels: str | None
) -> _Sequence:
    A, device = camera.patterns, None if device is None else as_size(device)
    block, margins = placement(camera.size, device)
    family = A if isinstance(A, Family) else None
    levels = levels or ("grey" if family and family.grey else "binary")
    checks.one_of(levels, LEVELS, "levels")
    if phases is not None and kind is not None:
        raise InputError(f"{option('phases')} and {option('kind')} do not go together")
    if levels == "dithered" and (block < LEAST_DITHERED or kind == "signed"):
        raise InputError(
            f"dithered frames are on/off, with {LEAST_DITHERED}x{LEAST_DITHERED} mirrors or more "
            f"for each pixel: pass a larger {option('device')}, and a kind other than signed"
        )
    if phases is not None or (kind is None and isinstance(A, Fourier)):
        count, shown = _phase_steps(fourier_patterns(A), angles(4 if phases is None else phases))
    else:
        kind = kind or ("01" if family and not family.signed else "pairs")
        checks.one_of(kind, KINDS, "kind of patterns")
        count, shown = _halves(camera, kind, levels == "binary")

    def on_device(frame: np.ndarray) -> np.ndarray:
        if levels != "binary" and kind != "signed":
            frame = np.floor(255 * frame + 0.5 + 1e-6).astype(np.uint8)
        elif frame.dtype.kind == "f" and levels == "binary":
            raise InputError(f"phase steps need {option('levels', 'grey')}, or dithered")
        frame = frame.repeat(block, 0).repeat(block, 1) if device else frame
        frame = _dithered(frame) if levels == "dithered" else frame
        return np.pad(frame, margins) if device else frame

    return _Sequence(count, map(on_device, shown), levels != "grey" and kind != "signed")


def _phase_steps(A: Fourier, phi: np.ndarray) -> tuple[int, Iterator[np.ndarray]]:
    """½ + ½ cos(θ + φ)."""
    listing, where = A.listing(), np.indices(A.size).transpose(1, 2, 0) / A.size
    thetas = (2 * np.pi * where @ frequency for frequency in listing)
    return len(listing) * len(phi), ((1 + np.cos(t + p)) / 2 for t in thetas for p in phi)


def _halves(camera: Camera, kind: str, binary: bool) -> tuple[int, Iterator[np.ndarray]]:
    """The + and − frames of each pattern, the + frames alone, or the patterns."""
    A = camera.patterns
    count, blocks = A.displayed()

    def shown() -> Iterator[np.ndarray]:
        unit = binary or isinstance(A, Family)
        largest = 1.0 if unit else max(abs(rows).max() for rows in A.displayed()[1]) or 1.0
        for rows in blocks:
            patterns = (rows / largest).reshape(-1, *camera.size)
            if binary:
                whole = patterns.round()
                if abs(whole).max() > 1 or abs(patterns - whole).max() > 1e-9:
                    raise InputError(
                        "a mirror device shows only patterns of −1, 0 and 1: for others, pass "
                        f"{option('levels', 'grey')} or {option('levels', 'dithered')}"
                    )
                patterns = whole.astype(np.int8)
                plus, minus = (patterns > 0).view(np.uint8), (patterns < 0).view(np.uint8)
            elif camera.noise.signed:
                plus, minus = (1 + patterns) / 2, (1 - patterns) / 2
            else:
                plus, minus = patterns, np.zeros_like(patterns)
            if kind == "signed":
                yield from patterns if binary else patterns.astype(np.float32)
            else:
                yield from plus if kind == "01" else chain(*zip(plus, minus, strict=True))

    return count * (2 if kind == "pairs" else 1), shown()


def _dithered(grey: np.ndarray) -> np.ndarray:
    from PIL import Image

    return np.asarray(Image.fromarray(grey).convert("1", dither=Image.Dither.FLOYDSTEINBERG), "u1")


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
    kind: str | None = None,
    device: Size | None = None,
    picture: str = "png",
    show_progress: bool = False,
    *,
    on: int = 1,
    phases: Phases | None = None,
    levels: str | None = None,
) -> int:
    """Write the frames to one `.npy`, or as 1-bit or 8-bit pictures in a new folder.

    Parameters
    ----------
    path : path
        A `.npy` file for an array (frames, height, width), or a new or empty folder.
    camera, kind, device, phases, levels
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
    path, (count, sequence, binary) = Path(path), _sequence(camera, kind, device, phases, levels)
    checks.whole(on, 1, "the value of a mirror that is on", most=255 if binary else 1)
    with share_bar("patterns", 0, show_progress) as show:

        def shown() -> Iterator[np.ndarray]:
            for i, frame in enumerate(sequence, 1):
                yield frame
                show(i / count)

        if path.suffix.lower() == ".npy":
            _write_array(path, (frame * int(on) for frame in shown()), count)
        elif kind == "signed":
            raise InputError("a picture cannot hold ±1: write pairs or 0/1 masks, or a .npy")
        else:
            checks.one_of(picture, PICTURES, "picture format")
            pictures = (frame.view(bool) if binary else frame for frame in shown())
            _write_folder(path, pictures, count, picture)
    return count


def _write_array(path: Path, items: Iterator[np.ndarray], count: int) -> None:
    first = next(items)
    header = {"descr": first.dtype.str, "fortran_order": False, "shape": (int(count), *first.shape)}
    with atomic_write(path) as file:
        size = float(count) * first.nbytes
        if size > shutil.disk_usage(Path(file.name).parent).free:
            raise OSError(
                errno.ENOSPC, f"the patterns need {size / 2**30:,.1f} GB, and less is free"
            )
        np.lib.format.write_array_header_1_0(file, header)
        for frame in chain([first], items):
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
            Image.fromarray(frame).save(temporary / f"{i:0{len(str(count))}}.{picture}")
        if folder.exists():  # Windows renames nothing onto a folder, even an empty one.
            folder.resolve().rmdir()
        os.replace(temporary, folder.resolve())
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
