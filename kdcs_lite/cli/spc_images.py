"""`kdcs spc reconstruct` and `evaluate`."""

import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, naming
from . import spc_options as options
from .common import Args, Parser, add_command, check_output, note, numbers, take_images

if TYPE_CHECKING:
    import numpy as np

FIGURES = (".png", ".pdf", ".svg")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "reconstruct", reconstruct)
    parser.add_argument(
        "readings", help=".npy, .npz, .mat, CSV or text; FILE:NAME picks a variable"
    )
    parser.add_argument("--out", required=True, help="the images: .npy, .mat, .png or .tif")
    parser.add_argument(
        "--errors",
        metavar="FILE",
        help="each pixel's likely error: a figure (.png, .pdf or .svg), or values (.npy or .mat)",
    )
    _add_reconstruction(parser)

    parser = add_command(commands, "evaluate", evaluate)
    options.add_images(parser, "the true scenes")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--readings", metavar="FILE", help="their readings, to reconstruct")
    source.add_argument("--estimates", metavar="SOURCE", help="or images already reconstructed")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    _add_reconstruction(parser)


def _add_reconstruction(parser: Parser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", metavar="FILE", help="a trained network")
    source.add_argument("--calibration", metavar="FILE", help="a calibrated camera, for --method")
    add = parser.add_argument
    add(
        "--method",
        choices=(
            "auto",
            "general",
            "blend",
            "linear",
            "tv",
            "smooth-tv",
            "tikhonov",
            "anisotropic-tv",
        ),
        help="without --model (default auto: general, leaning on blend where that predicts better)",
    )
    add("--weight", type=float, help="of the penalty; by default the readings choose it")
    add("--noise", type=float, help="a reading's standard deviation; by default from pair sums")
    add("--partial", action="store_true", help="let a model take an acquisition that stopped early")
    add("--force", action="store_true", help="give the images even if they do not fit the readings")
    units = parser.add_mutually_exclusive_group()
    units.add_argument(
        "--gain", type=numbers, help="the readings' units; one, or one for each channel"
    )
    units.add_argument(
        "--white", metavar="FILE", help="readings of a white scene, which give the gain"
    )
    options.add_patterns(parser)
    options.add_layout(parser)


def _images(args: Args, first: int | None = None) -> tuple["np.ndarray", bool]:
    """The `first` acquisitions' images, and whether white is 1 in them."""
    from .. import spc
    from ..files import archive_kind, write_array

    method, model, errors = args.method or "auto", None, getattr(args, "errors", None)
    if args.model and archive_kind(args.model) == "general model" and not args.method:
        method = spc.GeneralModel.load(args.model)
    elif args.model and (args.method or args.weight or args.noise or errors):
        raise InputError("--method, --weight, --noise and --errors do not go with this --model")
    elif args.model:
        model = spc.Model.load(args.model)
    camera = options.camera_from(args, model.camera if model else None)
    channels, gain = model.channels if model else len(camera.gain), args.gain
    readings = options.readings_from(args.readings, args, camera, channels).first(first)
    if args.white:
        white = options.readings_from(args.white, args, camera, channels)
        with naming(args.white):
            gain = camera.gain_from_white(white.values, white.valid)
    with naming(args.readings), warnings.catch_warnings(record=True) as warned:
        if model is None:
            images = spc.reconstruct(
                readings,
                camera,
                method,
                weight=args.weight,
                noise=args.noise,
                gain=gain,
                errors=bool(errors),
                force=args.force,
                show_progress=True,
            )
        else:
            images = model.reconstruct(readings, gain=gain, partial=args.partial, force=args.force)
    cautions = dict.fromkeys(str(warning.message) for warning in warned)
    for line in dict.fromkeys(images.fit.notes if images.fit else ()) | cautions:
        note(f"{'warning' if line in cautions else args.readings}: {line}")
    if errors and Path(errors).suffix.lower() in FIGURES:
        from ..plots import save_figure

        save_figure(spc.trust_figure(images, readings, camera, gain), errors)
    elif errors and images.error is not None:
        write_array(errors, images.error)
    return images, bool(model or gain is not None or args.calibration)


def reconstruct(args: Args) -> None:
    """Turn readings into images, with a trained model or without."""
    from ..files import pictures, write_array, write_pictures

    check_output(args.out, (".npy", ".mat", *pictures.WRITABLE), options.inputs(args))
    if args.errors:
        check_output(args.errors, (*FIGURES, ".npy", ".mat"), [*options.inputs(args), args.out])
        if Path(args.errors).resolve() == Path(args.out).resolve():
            raise InputError("--errors and --out name the same file")
    images, white_is_one = _images(args)
    if Path(args.out).suffix.lower() in pictures.WRITABLE:
        first, *others = write_pictures(args.out, images, 1.0 if white_is_one else None)
        print(f"wrote {first}" + (f" to {others[-1]}" if others else ""))
    else:
        write_array(args.out, images)
        print(f"wrote images {images.shape} to {args.out}")
    if args.errors:
        print(f"wrote {args.errors}")


def evaluate(args: Args) -> None:
    """Print the mean PSNR and SSIM of reconstructions, clipped to [0, 1]."""
    from ..spc import score

    if args.estimates:
        estimates = take_images(args.estimates, args, None, args.colour, clip=True)[: args.first]
    else:
        estimates = _images(args, args.first)[0]
    truth = options.images_from(args, estimates.shape[1:3])
    with naming(args.images):
        result = score(truth, estimates)
    print(
        json.dumps({**asdict(result), "images": len(truth)})
        if args.json
        else f"{result}   over {len(truth)} images"
    )
