"""`kdcs spc design`."""

from typing import Any

from . import spc_options as options
from .common import Args, add_command, check_output, count, size


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "design", design)
    add = parser.add_argument
    options.add_images(parser, "scenes like yours (default: natural ones)", required=False)
    add("--size", required=True, type=size, help="of the image: 32, or 32x64 for height x width")
    add("--count", required=True, type=count, metavar="M", help="the number of patterns")
    add(
        "--masks",
        choices=("signed", "01"),
        default="signed",
        help="+1/-1, shown in pairs (the default), or on/off masks that are shown once",
    )
    add("--out", required=True, help="the patterns (count, height, width): .npy or .mat")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="for the whole job (default 2)")
    budget.add_argument("--steps", type=int, help="of each training: a budget that repeats exactly")
    options.add_simulation(parser)


def design(args: Args) -> None:
    """Learn binary patterns for one kind of scene and noise, for use with --matrix.

    They are ordered so that an acquisition may stop early. If a Hadamard order does better on
    held-out images, that is written instead. --sigma is the error that no calibration removes,
    whether or not it drifts.
    """
    from .. import spc
    from ..errors import InputError
    from ..files import write_array

    check_output(args.out, (".npy", ".mat"), options.inputs(args))
    if args.drift and args.sigma is None:
        raise InputError("--drift needs --sigma, its size")
    images = options.images_from(args, args.size) if args.images else None
    names = ("masks", "noise", "photons", "minutes", "steps", "seed")
    given = {name: getattr(args, name) for name in names}
    made = spc.design(
        images, args.size, args.count, sigma=args.sigma or 0.0, show_progress=True, **given
    )
    write_array(args.out, made.patterns)
    for i, (name, psnr) in enumerate(made.scores.items()):
        print(f"{name:14} held-out PSNR {psnr:.2f} dB{' (kept)' * (i == 0)}")
    print(f"wrote {args.out}: {args.count} patterns of {args.size[0]}x{args.size[1]}")
