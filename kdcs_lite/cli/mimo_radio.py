"""`kdcs mimo calibrate`, `estimate` and `simulate`."""

from typing import Any

from ..errors import naming
from .common import Args, add_command, add_text_options, check_output, take
from .mimo import (
    AXES_HELP,
    MODULATION_HELP,
    add_link,
    add_recording,
    number_or_file,
    recording_files,
    take_link,
    take_recording,
)

IMPAIRMENTS = {
    "gain_db": "the standard deviation of the antennas' gains (default 1)",
    "phase_deg": "of their phases (default 10)",
    "iq_db": "of the I branches' gains over the Q branches' (default 0.5)",
    "iq_deg": "of the angles between those branches (default 3)",
    "coupling_db": "between neighbours, such as -20 (default none)",
}
NOISE_HELP = "a number, or a file with one for each block (default: measured from spare pilots)"


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "calibrate", calibrate)
    add_text_options(parser)
    add = parser.add_argument
    add("--channels", required=True, metavar="FILE", help="(..., rx, tx), broadcast to the vectors")
    add_recording(parser, required=True)
    add("--modulation", required=True, metavar="NAME", help=MODULATION_HELP)
    add("--skip-non-finite", action="store_true", help="leave such vectors out")
    add("--axes", metavar="NAMES", help=AXES_HELP)
    add("--force", action="store_true", help="write a calibration that fails its checks")
    add("--out", required=True, help="the calibration, a .npz file")

    parser = add_command(commands, "estimate", estimate)
    add_text_options(parser)
    add = parser.add_argument
    add("--pilots", required=True, metavar="FILE", help="(pilots, tx), or (..., pilots, tx)")
    add("--received", required=True, metavar="FILE", help="(..., pilots, rx)")
    add("--noise-var", metavar="V", help=NOISE_HELP)
    add("--skip-non-finite", action="store_true", help="give such blocks a channel of NaN")
    add("--force", action="store_true", help="write an estimate that does not explain the pilots")
    add("--out", required=True, help="a .npz of channels, noise_var and channel_error_var")

    parser = add_command(commands, "simulate", simulate)
    add = parser.add_argument
    add("--count", type=int, default=1000, help="of vectors (default 1,000)")
    add("--snr", required=True, type=float, metavar="DB", help="through an ideal radio")
    add("--out", required=True, help="a .npz of channels, received, sent and both variances")
    add_link(parser)
    add = parser.add_argument_group("the radio").add_argument
    for name, text in IMPAIRMENTS.items():
        add("--" + name.replace("_", "-"), type=float, metavar="X", help=text)
    add("--noise-before", action="store_true", help="the noise passes through the receiver")
    add("--radio-seed", type=int, default=0, help="of the impairments")


def _save(path: str, **arrays: Any) -> None:
    import numpy as np

    from ..files import atomic_write

    with atomic_write(path) as file:
        np.savez(file, **arrays)
    print(f"wrote {', '.join(f'{name} {a.shape}' for name, a in arrays.items())} to {path}")


def calibrate(args: Args) -> None:
    """Find each antenna's gain, phase, IQ imbalance and coupling, for `detect --calibration`.

    About 100 vectors are enough if --sent gives their symbols, and 500 if not. An impairment is
    kept only if it helps on held-out vectors.
    """
    from ..mimo.calibration import calibrated

    check_output(args.out, (".npz",), recording_files(args))
    radio = calibrated(take_recording(args), args.force)
    radio.save(args.out)
    print(radio, f"wrote {args.out}", sep="\n")


def estimate(args: Args) -> None:
    """Estimate channels, and their error's variance, from known pilots."""
    from ..mimo import estimate_channel

    check_output(args.out, (".npz",), (args.pilots, args.received, args.noise_var))
    given = take(args.pilots, args), take(args.received, args), number_or_file(args.noise_var, args)
    with naming(f"{args.pilots}, {args.received}"):
        found = estimate_channel(*given, skip_non_finite=args.skip_non_finite, force=args.force)
    _save(args.out, **found._asdict())


def simulate(args: Args) -> None:
    """Record a simulated link through a radio with random, fixed impairments."""
    from .. import mimo

    check_output(args.out, (".npz",), (args.channels,))
    given = {name: vars(args)[name] for name in IMPAIRMENTS if vars(args)[name] is not None}
    link, given["noise_before"] = take_link(args), args.noise_before
    radio = mimo.Radio.random(link.tx, link.rx, real=link.real, seed=args.radio_seed, **given)
    r = mimo.simulate(link, args.count, args.snr, radio, args.seed)
    print(radio)
    variances = {"noise_var": r.noise_var, "channel_error_var": r.channel_error_var}
    _save(args.out, channels=r.H, received=r.y, sent=r.sent, **variances)
