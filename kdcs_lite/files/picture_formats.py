"""The pages of a picture file as a viewer shows them: TIFF by tifffile, the rest by Pillow."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .numpy_formats import check_claim

TIFF = (".tif", ".tiff")
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as in Pillow
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE = range(4)
# For each of Pillow's raw modes that drops a PNG's low bytes, those that together give all bytes
_PNG_BYTES = {
    "RGB;16B": ("RGB;16B", "RGB;16L"),
    "RGBA;16B": ("RGBA;16B", "RGBA;16L"),
    "LA;16B": ("RGBA",),
}


@dataclass(frozen=True)
class Page:
    """Float pixels (height, width[, channels]), of which `white` stands for white.

    `white` is None for 16 bits, of which a camera may fill only some.
    """

    pixels: np.ndarray
    white: float | None


def read_pages(path: Path, colour: bool) -> Iterator[Page]:
    """Each page or frame, as RGB if `colour` and otherwise grey. Other channels are kept."""
    if path.suffix.lower() in TIFF:
        yield from _tiff_pages(path, colour)
        return
    from PIL import Image

    with Image.open(path) as opened:
        stored: Any = opened.tile[0].args if opened.tile else None  # as "RGB;16B" or ("RGB", 4095)
        if opened.format == "PNG" and stored in _PNG_BYTES:
            yield _deep_png_page(path, opened, colour)
        elif opened.format == "PPM" and stored[0] == "RGB" and stored[1] > 255:
            raise InputError("a colour PPM of over 8 bits would be cut: save it as PNG or TIFF")
        else:
            for index in range(1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)):
                yield _pillow_page(opened, index, colour)


def _shown(pixels: np.ndarray, white: float | None, alpha: Any, colour: bool) -> Page:
    """Grey or RGB pixels, over paper where `alpha` in [0, 1] lets it show."""
    pixels = np.atleast_3d(pixels).astype(np.float32)
    if alpha is not None:
        paper, alpha = white or 65535, alpha[..., None].astype(np.float32)
        white_ink = (pixels[alpha[..., 0] > 0] > 0.98 * paper).all() and alpha.any()
        pixels = alpha * pixels + (1 - alpha) * (0 if white_ink else paper)
    if colour:
        return Page(np.broadcast_to(pixels, (*pixels.shape[:2], 3)), white)
    return Page(pixels @ LUMA if pixels.shape[2] == 3 else pixels[..., 0], white)


def _pillow_page(opened: Any, index: int, colour: bool) -> Page:
    from PIL import ImageOps

    opened.seek(index)
    picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith(("I", "F")):  # Converting these would clip them to 8 bits.
        return _shown(np.asarray(picture), 1 if picture.mode == "F" else None, None, colour)
    if picture.has_transparency_data:
        pixels = np.asarray(picture.convert("RGBA"))
        return _shown(pixels[..., :3], 255, pixels[..., 3] / 255, colour)
    return Page(np.asarray(picture.convert("RGB" if colour else "L"), np.float32), 255)


def _deep_png_page(path: Path, opened: Any, colour: bool) -> Page:
    """A PNG with several samples of 16 bits, of which Pillow would keep only the high bytes."""
    from PIL import Image, ImageOps

    def decoded(rawmode: str) -> np.ndarray:
        with Image.open(path) as again:
            again.tile = [tile._replace(args=rawmode) for tile in again.tile]
            return np.asarray(ImageOps.exif_transpose(again))

    if opened.n_frames > 1:
        raise InputError("an animation of 16-bit colour would be cut to 8 bits: save it as TIFF")
    both = np.stack([*map(decoded, _PNG_BYTES[opened.tile[0].args])], axis=-1)
    pixels = both.reshape(*both.shape[:2], -1).view(">u2")
    if pixels.shape[2] != 3:
        return _shown(pixels[..., :-1], None, pixels[..., -1] / 65535, colour)
    key = opened.info.get("transparency")
    return _shown(pixels, None, None if key is None else (pixels != key).any(axis=2), colour)


def _tiff_pages(path: Path, colour: bool) -> Iterator[Page]:
    import tifffile

    # tifffile only logs that a file is cut short, and would go on with the pages before the cut.
    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            raise InputError(f"damaged ({record.getMessage()})")
        return False

    tifffile.logger().addFilter(refuse)
    try:
        with tifffile.TiffFile(path) as file:
            pages = [page.aspage() for page in file.pages]
            pages = [page for page in pages if not page.is_reduced] or pages[:1]
            series, first = file.series[0], pages[0]
            channels = series.shape[-3] if series.axes.endswith("CYX") else 1
            if colour and len(pages) == 3 and first.dtype == np.float32 and first.ndim == 2:
                channels = 3  # One page for each colour, as `write_pictures` writes them.
            if channels == 1 or first.ndim > 2:
                yield from (_tiff_page(path, page, colour) for page in pages)
                return
            for start in range(0, len(pages), channels):
                planes = [_tiff_page(path, page, False) for page in pages[start : start + channels]]
                yield Page(np.dstack([plane.pixels for plane in planes]), planes[0].white)
    finally:
        tifffile.logger().removeFilter(refuse)


def _tiff_page(path: Path, page: Any, colour: bool) -> Page:
    from PIL import Image

    check_claim(page.nbytes)
    bits, kind = np.max(page.bitspersample), page.dtype.kind
    white = 1 if kind in "fb" else 2**bits - 1 if bits < 16 else None
    if white is None and 255 < page.tags.valueof("MaxSampleValue", 0) in range(65535):
        white = page.tags.valueof("MaxSampleValue")
    try:
        if page.photometric > _PALETTE:
            raise NotImplementedError
        pixels = page.asarray()
    except (ValueError, NotImplementedError, ImportError) as error:
        # Without imagecodecs, tifffile lacks LZW, JPEG and packed bits. Pillow has the usual ones.
        if bits > 8 and page.samplesperpixel > 1:
            raise InputError(
                f"{error}: save it uncompressed, or pip install imagecodecs"
            ) from error
        with Image.open(path) as opened:
            decoded = _pillow_page(opened, page.index, colour)
        if bits > 8 and page.photometric == _MIN_IS_WHITE and kind != "f":
            return Page((white or 65535) - decoded.pixels, white)
        return Page(decoded.pixels, white if bits > 8 else decoded.white)
    if "S" in page.axes:
        pixels = np.moveaxis(pixels, page.axes.index("S"), -1)
    turn = page.tags.valueof("Orientation", 1) - 1
    pixels = pixels.swapaxes(0, 1) if turn >= 4 else pixels
    pixels = pixels[:: -1 if turn % 4 >= 2 else 1, :: -1 if turn % 4 in (1, 2) else 1]
    if page.photometric == _PALETTE:
        return _shown(page.colormap.T[pixels.astype(int)], 65535, None, colour)
    pixels, alpha = np.atleast_3d(pixels).astype(np.float32), None
    samples = 3 if page.photometric == _RGB else 1
    if any(page.extrasamples[:1]):
        alpha, pixels = pixels[..., samples] / (white or 65535), pixels[..., :samples]
        if page.extrasamples[0] == 1:  # The colours are already multiplied by it.
            pixels = pixels / np.maximum(alpha[..., None], 1e-6)
    if page.photometric == _MIN_IS_WHITE:
        pixels = (white or 65535) - pixels
    return (
        _shown(pixels, white, alpha, colour) if pixels.shape[2] == samples else Page(pixels, white)
    )
