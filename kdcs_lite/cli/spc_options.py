"""The options that camera commands share, and the objects that they name."""

from contextlib import nullcontext
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from ..errors import InputError, naming
from .common import (
    Args,
    Parser,
    add_image_options,
    add_text_options,
    count,
    note,
    numbers,
    select,
    size,
    take,
    take_images,
)

if TYPE_CHECKING:
    import numpy as np

    from ..spc import Camera, Layout, Readings

FAMILIES = ("hadamard", "fourier", "cosine", "s-matrix", "scrambled")
ORDERS = (
    "zigzag",
    "cake-cutting",
    "sequency",
    "natural",
    "circular",
    "square",
    "random",
    "reversed",
)
_FILES = (
    "images",
    "readings",
    "rows",
    "matrix",
    "permutation",
    "sequence",
    "calibration",
    "model",
    "teacher",
    "white",
    "estimates",
)


def inputs(args: Args) -> list[Any]:
    """Every file that the command reads."""
    return [getattr(args, name, None) for name in _FILES]


def add_patterns(parser: Parser) -> None:
    group = parser.add_argument_group("patterns")
    group.add_argument("--size", type=size, help="of the image: 32, or 32x64 for height x width")
    add = group.add_argument
    add("--family", type=str.lower, choices=FAMILIES, help="of patterns (default hadamard)")
    which = group.add_mutually_exclusive_group()
    which.add_argument(
        "--rows",
        metavar="FILE",
        help="row numbers from 0 (Hadamard: in natural order), or Fourier frequencies (count, 2)",
    )
    which.add_argument("--order", type=str.lower, choices=ORDERS, help="of the family's patterns")
    which.add_argument(
        "--matrix", metavar="FILE", help="your own: (m, pixels) or (m, height, width)"
    )
    add("--block", type=count, metavar="B", help="--matrix measures each block of BxB pixels")
    add("--count", type=int, metavar="M", help="only the first M patterns, or Fourier frequencies")
    add("--permutation", metavar="FILE", help="scrambled: each pixel's Hadamard column, from 0")
    add("--sequence", metavar="FILE", help="s-matrix: its first row")


def add_phases(parser: Any, what: str) -> None:
    parser.add_argument(
        "--phases", type=numbers, metavar="N", help=f"{what}: 3, 4, or degrees as in 0,180,90,270"
    )


def camera_from(args: Args, stored: Camera | None = None) -> Camera:
    """The camera that the options describe, or `stored` once any such options agree with it."""
    from ..spc import Camera

    if getattr(args, "calibration", None):
        stored = Camera.load(args.calibration)
    for name, needs in (("permutation", "scrambled"), ("sequence", "s-matrix")):
        if getattr(args, name) and args.family != needs:
            raise InputError(f"--{name} is for --family {needs}")
    if args.block and not args.matrix:
        raise InputError("--block needs --matrix, which measures each block")
    described = args.rows or args.order or args.matrix or args.family
    if stored is not None and args.size not in (None, stored.size):
        raise InputError(
            f"--size is {args.size}, but the model or calibration is for {stored.size}"
        )
    if stored is not None and not described and args.count is None:
        return stored
    image_size = stored.size if stored else args.size
    if not described or image_size is None:
        raise InputError("give the patterns: --size, with --family, --rows, --order or --matrix")
    camera = (_own_matrix if args.matrix else _of_family)(args, image_size)
    if stored is not None and not stored.has_patterns_of(camera):
        raise InputError(f"{described}: these are not the patterns of the model or calibration")
    return stored or camera


def _of_family(args: Args, image_size: tuple[int, int]) -> Camera:
    from ..spc import Camera

    family, files = args.family or "hadamard", (args.rows, args.permutation, args.sequence)
    with naming(", ".join(filter(None, files))) if any(files) else nullcontext():
        rows = take(args.rows, args, width=1 + (family == "fourier")) if args.rows else args.order
        own = {
            name: take(getattr(args, name), args, width=1)
            for name in ("permutation", "sequence")
            if getattr(args, name)
        }
        return Camera.from_family(family, image_size, rows, args.count, **own)


def _own_matrix(args: Args, image_size: tuple[int, int]) -> Camera:
    from ..spc import Camera

    if args.family or args.count is not None:
        raise InputError("--family and --count do not go with --matrix; for fewer rows, use --keep")
    shape = (args.block, args.block) if args.block else image_size
    with naming(args.matrix):
        array = take(args.matrix, args, width=shape[0] * shape[1])
        return Camera.of(image_size, array, block=args.block)


def add_images(parser: Parser, what: str, required: bool = True) -> None:
    parser.add_argument(
        "--images",
        required=required,
        metavar="SOURCE",
        help=f"{what}: an array, an IDX file, a folder of pictures, or mnist:train or mnist:test",
    )
    parser.add_argument("--colour", "--color", action="store_true", help="read pictures as RGB")
    parser.add_argument("--first", type=count, metavar="N", help="use only the first N images")
    add_image_options(parser)


def images_from(args: Args, image_size: tuple[int, int]) -> np.ndarray:
    from ..datasets import load_mnist
    from ..images import as_images

    if args.images in ("mnist:train", "mnist:test"):
        return as_images(load_mnist(args.images.partition(":")[2])[: args.first], image_size)
    return take_images(args.images, args, image_size, args.colour)[: args.first]


def add_simulation(parser: Parser, source: Any = None) -> None:
    group = parser.add_argument_group("a simulated camera")
    (source or group).add_argument(
        "--sigma", type=float, metavar="S", help="the error of each pattern entry"
    )
    group.add_argument("--drift", action="store_true", help="a new error for each image")
    group.add_argument(
        "--noise", type=float, default=0.0, help="Gaussian noise's standard deviation"
    )
    group.add_argument(
        "--photons", type=float, help="Poisson noise: the count from one white pixel"
    )
    group.add_argument("--seed", type=int, default=0, help="the same seed gives the same camera")


def simulated(camera: Camera, args: Args) -> Camera:
    if args.drift and args.sigma is None:
        raise InputError("--drift needs --sigma, its size")
    return camera.simulated(
        args.sigma or 0.0, drift=args.drift, noise=args.noise, photons=args.photons, seed=args.seed
    )


def add_layout(parser: Parser) -> None:
    group = parser.add_argument_group("the readings file")
    add = group.add_argument
    add("--pairs", choices=("interleaved", "columns"), help="each pattern was shown as + and -")
    add_phases(group, "each Fourier frequency was shown at several phases")
    add(
        "--spectrum",
        choices=("readings", "orthonormal"),
        help="a table of the transform's coefficients, on this scale; 0 or NaN if not measured",
    )
    add(
        "--spectrum-order",
        choices=("sequency", "natural", "corner", "centred"),
        help="of that table, where its values do not tell",
    )
    add("--minus-first", action="store_true", help="the - of each pair comes first")
    add(
        "--masks",
        choices=("signed", "01"),
        help="01: signed patterns shown once, as on/off masks",
    )
    add(
        "--table", choices=("rows", "columns", "channels"), help="what holds a table's acquisitions"
    )
    add("--column", metavar="K", help="the file's column, from 0, or its heading; or 1,3 or 1-3")
    add("--reading-axes", metavar="NAMES", help="of an array, such as patterns,channels,count")
    add_text_options(group)
    add("--dark", type=numbers, default=0.0, metavar="LEVEL", help="subtracted from every value")
    add("--samples", type=float, metavar="S", help="a raw trace: the samples in each exposure")
    add("--offset", type=int, default=0, metavar="N", help="samples before the first exposure")
    add(
        "--settle", type=int, default=0, metavar="N", help="samples ignored as each exposure begins"
    )
    add("--keep", type=int, metavar="M", help="use only the readings of the first M patterns")
    add(
        "--correct-drift",
        action="store_true",
        help="scale by the smoothed pair sums, even for linear",
    )
    add("--skip-dropouts", action="store_true", help="leave out dropouts and non-finite values")


def layout_from(args: Args) -> tuple[Layout, dict[str, Any]]:
    """The layout, and the other options of `prepare_readings`."""
    from ..spc import Layout

    names = [field.name for field in fields(Layout) if field.name != "column"]  # It is the file's.
    layout = Layout(**{name: getattr(args, name) for name in names})
    options = {
        name: getattr(args, name) for name in ("masks", "dark", "correct_drift", "skip_dropouts")
    }
    correct = getattr(args, "correct", True) and getattr(args, "method", None) != "linear"
    return layout, options | {"correct": correct, "force": getattr(args, "force", False)}


def readings_from(source: str, args: Args, camera: Camera, channels: int = 1) -> Readings:
    from ..spc import prepare_readings
    from ..spc.readings import positions

    layout, options = layout_from(args)
    with naming(source):
        width = camera.size[1] if layout.spectrum else layout.length(positions(camera, layout))
        gaps = args.skip_dropouts or bool(layout.spectrum)
        raw = select(source, args, True, column=args.column, gaps=gaps, width=width)
        readings = prepare_readings(raw.array, camera, layout, channels=channels, **options)
    for line in readings.notes:
        note(f"{source}: {line}")
    as_columns = readings.values.shape[2:] == raw.array.shape[1:] and not args.reading_axes
    return replace(readings, headings=raw.headings) if as_columns else readings


def whole_readings_from(source: str, args: Args, camera: Camera, channels: int) -> Readings:
    """As `readings_from`, for training, which needs every pattern."""
    readings, m = readings_from(source, args, camera, channels), camera.patterns.shape[0]
    if readings.taken < m:
        raise InputError(f"{source}: it has readings for {readings.taken} of {m} patterns")
    return readings


def pairs_from(args: Args, camera: Camera, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The images with their readings, leaving out pairs that have a skipped dropout."""
    readings = whole_readings_from(args.readings, args, camera, images[0, 0, 0].size)
    values, whole = readings.values[: args.first], readings.valid[: args.first].all(axis=1)
    if len(values) != len(images):
        raise InputError(
            f"{args.readings}: it has {len(values)} acquisitions, and {args.images} has "
            f"{len(images)} images"
        )
    return (images, values) if whole.all() else (images[whole], values[whole])
