"""`kdcs export`."""

import runpy
import sys
from pathlib import Path
from typing import Any

from ..errors import InputError, naming
from .common import (
    Args,
    add_command,
    add_image_options,
    add_text_options,
    check_output,
    take,
    take_images,
)
from .mimo import DETECTORS, MODULATIONS
from .spc_options import add_patterns, camera_from, inputs

_CAMERA = "size family rows order matrix block count permutation sequence colour images readings"
# What is exported, by the kind of its file or by its name → the options that describe it
KINDS = {
    "camera model": "images readings",
    "detector": "rx tx channels",
    "design": "matrix seed noise_var readings",
    "model": "code readings",
    "calibration": "colour images readings",
    "general model": f"{_CAMERA} calibration noise",
    "general": f"{_CAMERA} calibration noise",
    "linear": f"{_CAMERA} calibration",
    "lmmse": "rx tx modulation real",
    "ep": "rx tx modulation real",
}
METHODS = ("general", "linear", "lmmse", "ep")


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "export", export)
    add = parser.add_argument
    add("model", metavar="MODEL", help=f"a model, calibration or design; or {', '.join(METHODS)}")
    add(
        "--to", type=str.lower, choices=("c", "onnx"), help="default: c, unless --out ends in .onnx"
    )
    add("--out", required=True, type=Path, help="a folder for four files of C, or a .onnx file")
    add("--bits", type=int, choices=(8, 16, 32), default=32, help="of the weights (default 32)")
    add("--code", metavar="FILE", help="a Python file to run first, which defines your network")
    add = parser.add_argument_group("C").add_argument
    add("--name", help="begins every public name (default kdcs)")
    add("--precision", choices=("single", "double"), help="of the arithmetic (default single)")
    add("--force", action="store_true", help="replace edited files, or another name's model")
    add_patterns(parser)
    add = parser.add_argument_group("the camera of general and linear").add_argument
    add("--calibration", metavar="FILE", help="in place of the patterns")
    add("--noise", type=float, help="for general: a reading's standard deviation")
    add("--colour", "--color", action="store_true", default=None, help="three channels")
    add = parser.add_argument_group("a detector (default: as trained)").add_argument
    add("--rx", type=int, help="receive antennas")
    add("--tx", type=int, help="transmit antennas")
    add("--modulation", type=str.lower, choices=MODULATIONS, help="for lmmse and ep")
    add("--real", action="store_true", default=None, help="for those too: real channels, for BPSK")
    add = parser.add_argument_group("a design's decoder").add_argument
    add("--seed", type=int, help="of `design matrix` (default 0), unless --matrix gives the matrix")
    add("--noise-var", type=float, metavar="V", help="of a reading (default: as designed)")
    group = parser.add_argument_group("the test of fewer bits")
    add = group.add_argument
    add("--images", metavar="FILE", help="a camera's true scenes")
    add(
        "--readings", metavar="FILE", help="theirs (default: simulated), or any other model's input"
    )
    add("--channels", metavar="FILE", help="measured (..., rx, tx), if a detector trained on such")
    add_image_options(group)
    add_text_options(group)


def export(args: Args) -> None:
    """Write a model or a method as C99 with no heap, or as ONNX."""
    from .. import export

    to_onnx = args.to == "onnx" or (not args.to and args.out.suffix.lower() == ".onnx")
    for path in [args.out] if to_onnx else [args.out / name for name in export.sources.FILES]:
        suffix = ".onnx" if to_onnx else path.suffix
        check_output(path, (suffix,), [*inputs(args), args.channels, args.code])
    if to_onnx and (args.name or args.precision):
        raise InputError("--name and --precision are for C")
    model = _model(args)
    loss = _loss(model, args)
    antennas = {} if args.model in METHODS else {"rx": args.rx, "tx": args.tx}
    if to_onnx:
        with naming(args.model):
            onnx = export.to_onnx(model, args.bits, **antennas)
        onnx.save(args.out)
        print(f"{onnx.report}{loss}wrote {args.out}")
        return
    with naming(args.model):
        name = "kdcs" if args.name is None else args.name
        made = export.to_c(model, args.bits, name, precision=args.precision, **antennas)
    made.texts["report.txt"] += loss
    written = made.save(args.out, force=args.force)
    print(f"{made.texts['report.txt']}wrote {', '.join(written)} in {args.out}")


def _model(args: Args) -> Any:
    from .. import design, export, mimo, spc, unrolled
    from ..files import archive_kind

    if args.model in DETECTORS and args.model not in METHODS:
        raise InputError(f"{args.model} cannot be exported: of the detectors, lmmse and ep can")
    kind = args.model if args.model in METHODS else archive_kind(args.model)
    if kind not in KINDS:
        raise InputError(f"{args.model}: it holds a {kind}, which computes nothing to export")
    for name in sorted(set(" ".join(KINDS.values()).split()) - set(KINDS[kind].split())):
        if getattr(args, name) is not None:
            takers = ", ".join(k for k, names in KINDS.items() if name in names.split())
            raise InputError(
                f"--{name.replace('_', '-')} is not for this {kind}, but for: {takers}"
            )
    if kind in ("camera model", "detector"):
        return (mimo.Model if kind == "detector" else spc.Model).load(args.model)
    if kind in ("lmmse", "ep"):
        if None in (args.modulation, args.rx, args.tx):
            raise InputError(f"{kind} needs --modulation, --rx and --tx")
        return export.detector(kind, args.modulation, rx=args.rx, tx=args.tx, real=bool(args.real))
    if kind == "model":
        if not args.code:
            raise InputError(
                f"{args.model}: your own network's file holds no code. Give --code, the Python "
                "file that defines its class, or call export.to_c(unrolled.Model.load(path)) there"
            )
        sys.path.append(str(Path(args.code).resolve().parent))  # for the modules beside it
        runpy.run_path(args.code)
        return unrolled.Model.load(args.model)
    if kind == "design":
        designed = design.Design.load(args.model)
        if args.matrix and args.seed is not None:
            raise InputError("give --seed or --matrix, not both")
        A = take(args.matrix, args, width=len(designed.variances)) if args.matrix else None
        with naming(args.model):
            A = designed.matrix(args.seed or 0) if A is None else A
            return export.decoder(designed, A, args.noise_var)
    camera = spc.Camera.load(args.model) if kind == "calibration" else camera_from(args)
    channels = 3 if args.colour else len(camera.gain)
    if kind in ("linear", "calibration"):
        return export.linear(camera, channels=channels)
    network = None if kind == "general" else spc.general.GeneralModel.load(args.model)
    return export.general(camera, args.noise, channels=channels, model=network)


def _loss(model: Any, args: Args) -> str:
    """The report's line on what fewer bits cost, if they are asked for."""
    from .. import export, mimo

    if args.bits == 32 and not (args.images or args.readings or args.channels):
        return ""
    if not export.rounding.has_weights(model):
        return export.losses.NO_WEIGHTS + "\n"
    if isinstance(model, mimo.Model):
        channels = args.channels and take(args.channels, args)
        with naming(args.channels or args.model):
            return export.detector_loss(model, args.bits, channels, rx=args.rx, tx=args.tx) + "\n"
    function = export.functions.function_of(model)
    needed = "images" if function.camera else "readings"
    if not getattr(args, needed):
        raise InputError(f"give --{needed}, on which the loss from fewer bits is measured")
    readings = args.readings and take(args.readings, args)
    with naming(args.readings or args.images):
        if not function.camera:
            return export.output_loss(model, args.bits, readings) + "\n"
        colour = function.inputs["readings"].shape[1:] == (3,)
        images = take_images(args.images, args, function.camera.size, colour)
        return export.camera_loss(model, args.bits, images, readings) + "\n"
