"""What `kdcs spc reconstruct` writes: pictures, arrays and spectral cubes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import naming
from . import spc_options as options
from .common import Args, Parser, check_output, note, numbers, take

if TYPE_CHECKING:
    import numpy as np

ARRAYS = (".npy", ".mat")
_NUMBER = r"\d+\.?\d*"


def add_outputs(parser: Parser) -> None:
    add = parser.add_argument
    add("--out", required=True, help="the images: .npy, .mat, .png, .tif, or .hdr for ENVI")
    add(
        "--wavelengths",
        metavar="NM",
        help="of the channels: FIRST:LAST, a list or a file; by default a table's headings",
    )


def check_outputs(args: Args) -> None:
    """Before any work, refuse outputs that cannot be written or that are inputs."""
    from ..files import cubes, picture_outputs

    out, inputs = Path(args.out), [*options.inputs(args), args.wavelengths]
    check_output(out, (*ARRAYS, *picture_outputs.WRITABLE), inputs)
    if out.suffix.lower() == ".hdr":
        check_output(out.with_suffix(cubes.ENVI_DATA), (cubes.ENVI_DATA,), inputs)


def wavelengths_from(args: Args, headings: Sequence[str], channels: int) -> np.ndarray | None:
    """The channels' wavelengths in nm, from the option or else from the table's `headings`."""
    import numpy as np

    from ..files.cubes import checked_wavelengths, wavelengths_in

    given = args.wavelengths
    if given is None:
        nm = wavelengths_in(headings) if len(headings) == channels > 1 else None
        if nm is not None:
            note(f"{args.readings}: its headings give wavelengths from {nm[0]:g} to {nm[-1]:g} nm")
        return nm
    with naming(f"--wavelengths {given}"):
        if span := re.fullmatch(f"({_NUMBER}):({_NUMBER})", given):
            return checked_wavelengths(
                np.linspace(float(span[1]), float(span[2]), channels), channels
            )
        listed = re.fullmatch(f"{_NUMBER}(?:,{_NUMBER})*", given)
        return checked_wavelengths(numbers(given) if listed else take(given, args), channels)


def write_images(args: Args, images: np.ndarray, white_is_one: bool, nm: np.ndarray | None) -> str:
    """Write --out and, for spectra, a picture to look at beside it. Returns what to say of that."""
    from ..files import write_array, write_pictures
    from ..files.picture_outputs import is_free

    out, white = Path(args.out), 1.0 if white_is_one else None
    suffix, channels = out.suffix.lower(), images[0, 0, 0].size
    if suffix in ARRAYS:
        write_array(out, images, **({} if nm is None else {"wavelengths": nm}))
        said = f"wrote images {images.shape} to {args.out}"
        if nm is not None and suffix == ".npy":
            said += ", without the wavelengths: .hdr, .tif and .mat keep them"
        return said
    said = "wrote " + _range(write_pictures(out, images, white, nm))
    preview = out.with_name(f"{out.stem}_preview.png")
    if suffix == ".png":
        return said + f", a colour view of the {channels} channels" * (channels not in (1, 3))
    if channels == 1 or (channels <= 3 and nm is None and suffix != ".hdr"):
        return said
    if not is_free(preview):
        return f"{said}, but no colour view, as {preview} is taken"
    return f"{said}, and a colour view in {_range(write_pictures(preview, images, None, nm))}"


def _range(files: list[Path]) -> str:
    return f"{files[0]}" + f" to {files[-1]}" * (len(files) > 1)
