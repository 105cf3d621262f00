"""`kdcs spc reconstruct` and `evaluate`."""

import argparse
import json
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, naming
from . import spc_options as options
from .common import Args, Parser, add_command, check_output, note, numbers, take_images
from .spc_follow import add_follow, follow
from .spc_outputs import add_outputs, check_outputs, wavelengths_from, write_images

if TYPE_CHECKING:
    from ..spc import Camera, Model, Pictures, Readings

FIGURES = (".png", ".pdf", ".svg")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "reconstruct", reconstruct)
    parser.add_argument(
        "readings", help=".npy, .npz, .mat, CSV or text; FILE:NAME picks a variable"
    )
    add_outputs(parser)
    parser.add_argument(
        "--errors",
        metavar="FILE",
        help="each pixel's likely error: a figure (.png, .pdf or .svg), or values (.npy or .mat)",
    )
    _add_reconstruction(parser)
    add_follow(parser)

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
    switch = argparse.BooleanOptionalAction
    add("--joint", action=switch, help="solve the channels together, as auto does by default")
    add(
        "--neighbours",
        action=switch,
        help="the acquisitions are frames in time; auto assumes so if most are nearly alike",
    )
    add(
        "--no-correct",
        dest="correct",
        action="store_false",
        help="leave in ambient light, drift, lag, unequal arms and lost triggers, as linear does",
    )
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


def _setup(args: Args) -> tuple[Camera | Model, dict[str, Any]]:
    """What reconstructs, a camera or a trained model, and the settings that it takes."""
    from .. import spc
    from ..files import archive_kind

    method, model, errors = args.method or "auto", None, getattr(args, "errors", None)
    together = {"joint": args.joint, "neighbours": args.neighbours}
    if args.model and archive_kind(args.model) == "general model" and not args.method:
        method = spc.GeneralModel.load(args.model)
    elif args.model and (args.method or args.weight or args.noise or errors):
        raise InputError("--method, --weight, --noise and --errors do not go with this --model")
    elif args.model and (args.joint is not None or args.neighbours):
        raise InputError("--joint and --neighbours do not go with this --model")
    elif args.model:
        model = spc.Model.load(args.model)
    camera = options.camera_from(args, model.camera if model else None)
    settings = {"gain": args.gain, "correct": args.correct, "force": args.force}
    if args.white:
        white = options.readings_from(args.white, args, camera, _channels(model or camera))
        with naming(args.white):
            if args.correct and method != "linear":
                white = spc.correct_faults(white, camera)
            settings["gain"] = camera.gain_from_white(white.values, white.valid)
    if model:
        return model, settings
    own = {"method": method, "weight": args.weight, "noise": args.noise, "errors": bool(errors)}
    return camera, settings | own | together


def _channels(source: Camera | Model) -> int:
    """How many channels it expects."""
    from ..spc import Model

    return source.channels if isinstance(source, Model) else len(source.gain)


def _images(
    args: Args, source: Camera | Model, settings: dict[str, Any], readings: Readings
) -> Pictures:
    """The images of a `_setup`, after what there is to say of them."""
    from .. import spc

    with naming(args.readings), warnings.catch_warnings(record=True) as warned:
        if isinstance(source, spc.Model):
            images = source.reconstruct(readings, partial=args.partial, **settings)
        else:
            images = spc.reconstruct(readings, source, show_progress=True, **settings)
    cautions = dict.fromkeys(str(warning.message) for warning in warned)
    for line in dict.fromkeys(images.fit.notes if images.fit else ()) | cautions:
        if line not in readings.notes:
            note(f"{'warning' if line in cautions else args.readings}: {line}")
    return images


def _readings(args: Args, source: Camera | Model) -> Readings:
    camera: Any = getattr(source, "camera", source)
    return options.readings_from(args.readings, args, camera, _channels(source))


def reconstruct(args: Args) -> None:
    """Turn readings into images, with a trained model or without."""
    from .. import spc
    from ..files import write_array

    check_outputs(args)
    if args.errors:
        check_output(args.errors, (*FIGURES, ".npy", ".mat"), [*options.inputs(args), args.out])
        if Path(args.errors).resolve() == Path(args.out).resolve():
            raise InputError("--errors and --out name the same file")
    source, settings = _setup(args)
    white_is_one = bool(
        isinstance(source, spc.Model) or settings["gain"] is not None or args.calibration
    )
    if args.follow:
        return follow(args, source, settings, _channels(source), white_is_one)
    if args.idle is not None or args.readings == "-":
        raise InputError("--idle and standard input (-) need --follow")
    readings = _readings(args, source)
    nm = wavelengths_from(args, readings.headings, readings.values[0, 0].size)
    images = _images(args, source, settings, readings)
    print(write_images(args, images, white_is_one, nm))
    if images.error is None or not isinstance(source, spc.Camera):
        return
    if Path(args.errors).suffix.lower() in FIGURES:
        from ..plots import save_figure

        save_figure(spc.trust_figure(images, readings, source, settings["gain"]), args.errors)
    else:
        write_array(args.errors, images.error)
    print(f"wrote {args.errors}")


def evaluate(args: Args) -> None:
    """Print the mean PSNR and SSIM of reconstructions, clipped to [0, 1]."""
    from ..spc import score

    if args.estimates:
        estimates = take_images(args.estimates, args, None, args.colour, clip=True)[: args.first]
    else:
        source, settings = _setup(args)
        estimates = _images(args, source, settings, _readings(args, source).first(args.first))
    truth = options.images_from(args, estimates.shape[1:3])
    with naming(args.images):
        result = score(truth, estimates)
    print(
        json.dumps({**asdict(result), "images": len(truth)})
        if args.json
        else f"{result}   over {len(truth)} images"
    )
