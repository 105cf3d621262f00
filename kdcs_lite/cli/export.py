"""`kdcs export`."""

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


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "export", export)
    add = parser.add_argument
    add("model", metavar="MODEL", help="a camera model or a trained detector")
    add("--to", type=str.lower, choices=("c",), default="c", help="the language")
    add("--out", required=True, type=Path, metavar="DIR", help="gets four files")
    add("--bits", type=int, choices=(8, 16, 32), default=32, help="of the weights (default 32)")
    add("--name", default="kdcs", help="begins every public C name (default kdcs)")
    add("--force", action="store_true", help="replace edited files, or another name's model")
    add_image_options(parser)
    add_text_options(parser)
    add = parser.add_argument_group("a camera's test of fewer bits").add_argument
    add("--images", metavar="FILE", help="true scenes, to measure the loss on")
    add("--readings", metavar="FILE", help="their readings (default: simulated)")
    add = parser.add_argument_group("a detector's antennas (default: as trained)").add_argument
    add("--rx", type=int, help="receive antennas")
    add("--tx", type=int, help="transmit antennas")
    add = parser.add_argument_group("a detector's test of fewer bits").add_argument
    add("--channels", metavar="FILE", help="measured ones (..., rx, tx), if it trained on such")


def export(args: Args) -> None:
    """Write a model as C99 with no heap: a header, the source, an example and a report."""
    from .. import export, mimo, spc
    from ..files import archive_kind

    inputs = args.model, args.images, args.readings, args.channels
    for name in export.sources.FILES:
        check_output(args.out / name, (Path(name).suffix,), inputs)
    kind = archive_kind(args.model)
    if kind == "model":
        raise InputError(
            f"{args.model}: your own network's file holds no code. In Python, where its class is "
            "defined, call export.to_c(unrolled.Model.load(path)).save(folder)"
        )
    model = (mimo.Model if kind == "detector" else spc.Model).load(args.model)
    loss = None
    if isinstance(model, mimo.Model):
        if args.images or args.readings:
            raise InputError(f"{args.model}: --images and --readings are for a camera model")
        if args.bits < 32 or args.channels:
            channels = args.channels and take(args.channels, args)
            with naming(args.channels or args.model):
                loss = export.detector_loss(model, args.bits, channels, rx=args.rx, tx=args.tx)
    elif args.channels:
        raise InputError(f"{args.model}: --channels is for a detector")
    elif args.images:
        images = take_images(args.images, args, model.camera.size, model.channels == 3)
        with naming(args.readings or args.images):
            loss = export.camera_loss(
                model, args.bits, images, args.readings and take(args.readings, args)
            )
    elif args.bits < 32 or args.readings:
        raise InputError("give --images, on which the loss from fewer bits is measured")
    with naming(args.model):
        made = export.to_c(model, args.bits, args.name, rx=args.rx, tx=args.tx)
    if loss:
        made.texts["report.txt"] += f"{loss}\n"
    written = made.save(args.out, force=args.force)
    print(f"{made.texts['report.txt']}wrote {', '.join(written)} in {args.out}")
