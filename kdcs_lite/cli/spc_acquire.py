"""`kdcs spc patterns` and `simulate`: what goes to a camera, and what would come back."""

import os
from pathlib import Path
from typing import Any

from . import spc_options as options
from .common import Args, add_command, check_output, note, size


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "patterns", patterns)
    parser.add_argument("--out", required=True, help="a .npy file, or a new folder for pictures")
    parser.add_argument(
        "--kind",
        choices=("pairs", "01", "signed"),
        help="+ then - (the usual default), on/off masks, or +1/-1",
    )
    options.add_phases(parser, "Fourier patterns: the phases of each frequency (default 4)")
    parser.add_argument(
        "--levels",
        choices=("binary", "grey", "dithered"),
        help="1-bit, 8-bit (the default for Fourier and cosine), or grey dithered to 1 bit",
    )
    parser.add_argument("--device", type=size, metavar="HxW", help="enlarge to this many mirrors")
    parser.add_argument(
        "--format", choices=("png", "bmp", "tif"), default="png", help="of pictures"
    )
    parser.add_argument(
        "--on",
        type=int,
        default=1,
        metavar="BYTE",
        help="an array's value for a mirror that is on (default 1; 255 for Vialux's ALP)",
    )
    parser.add_argument(
        "--rows-out", metavar="FILE", help="default: the output's name with _rows.npy"
    )
    options.add_patterns(parser)

    parser = add_command(commands, "simulate", simulate)
    options.add_images(parser, "the scenes")
    parser.add_argument("--out", required=True, help="the readings: .npy, .mat, .csv or .txt")
    parser.add_argument("--calibration", metavar="FILE", help="simulate this calibrated camera")
    options.add_patterns(parser)
    options.add_phases(parser, "Fourier patterns: write the exposures at these phases")
    options.add_simulation(parser)


def patterns(args: Args) -> None:
    """Write the frames that a device shows, and the rows file that goes with them."""
    from ..files import write_array
    from ..files.arrays import WRITABLE
    from ..operators import Family
    from ..spc import write_patterns

    camera, out = options.camera_from(args), Path(args.out)
    named = Path(os.path.abspath(out)) if out.name in ("", "..") else out
    stem = named.stem if named.suffix.lower() == ".npy" else named.name
    rows_out = args.rows_out or named.parent / f"{stem}_rows.npy"
    check_output(
        args.out, (".npy",) if out.suffix.lower() in WRITABLE else (), options.inputs(args)
    )
    check_output(rows_out, WRITABLE, [*options.inputs(args), args.out])
    shown = {name: getattr(args, name) for name in ("on", "phases", "levels")}
    count = write_patterns(args.out, camera, args.kind, args.device, args.format, True, **shown)
    print(f"wrote {count} frames to {args.out}")
    if args.family == "s-matrix" and args.count and not (args.rows or args.order):
        note("a few shifts that follow each other give a poor picture: pass --order random")
    if isinstance(camera.patterns, Family):
        write_array(rows_out, camera.patterns.listing())
        print(f"wrote their rows to {rows_out}")


def simulate(args: Args) -> None:
    """Simulate a camera's readings of images."""
    from ..files import write_array
    from ..files.arrays import WRITABLE

    check_output(args.out, WRITABLE, options.inputs(args))
    camera = options.simulated(options.camera_from(args), args)
    readings = camera.read(options.images_from(args, camera.size), args.seed, phases=args.phases)
    write_array(args.out, readings)
    print(f"wrote readings {readings.shape} to {args.out}")
