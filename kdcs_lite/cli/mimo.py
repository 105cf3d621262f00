"""`kdcs mimo detect`, `train` and `ber`."""

from typing import TYPE_CHECKING, Any

from ..errors import InputError, naming
from .common import Args, Parser, add_command, add_text_options, check_output, note, stem_for, take
from .training_options import add_budget, changed_recipe, resumable

if TYPE_CHECKING:
    from ..mimo import Constellation, Link, Recording

MODULATIONS = ("bpsk", "qpsk", "8psk", "16psk", "16qam", "64qam", "256qam")
DETECTORS = ("auto", "zf", "lmmse", "ep", "kbest", "ml")
AXES_HELP = "of the channels, where their shape does not tell: such as tx,rx,subcarrier"
MODULATION_HELP = f"{', '.join(MODULATIONS)}, or a file of your own points in their labels' order"
K_HELP = "the branches that kbest and auto keep (default 128)"


def add_commands(groups: Any) -> Any:
    """Returns the group's commands, for others to join."""
    parser = groups.add_parser("mimo", help="MIMO detection")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    parser = add_command(commands, "detect", detect)
    add_text_options(parser)
    add = parser.add_argument
    add("--channels", required=True, metavar="FILE", help="(..., rx, tx), broadcast to the vectors")
    add("--received", required=True, metavar="FILE", help="(..., rx)")
    add("--modulation", required=True, metavar="NAME", help=MODULATION_HELP)
    add("--noise-var", metavar="V", help="a number, or a file with one for each vector")
    add("--channel-error-var", default="0", metavar="E", help="likewise, for the channel's entries")
    add("--noise-cov", metavar="FILE", help="(..., rx, rx), of noise and interference; replaces V")
    add("--prior", metavar="FILE", help="soft bits (..., tx, bits); llr is then extrinsic")
    add("--calibration", metavar="FILE", help="the radio's, from `kdcs mimo calibrate`")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--detector",
        type=str.lower,
        choices=DETECTORS,
        default="auto",
        help="default: auto, the best for the size",
    )
    which.add_argument("--model", metavar="FILE", help="a trained detector")
    add("--k", type=int, help=K_HELP)
    add("--skip-non-finite", action="store_true", help="leave such vectors undetected")
    add("--axes", metavar="NAMES", help=AXES_HELP)
    add("--force", action="store_true", help="write detections that do not explain the readings")
    add("--out", required=True, help="a .npz of symbols, bits, llr, detected, residual and passed")

    parser = add_command(commands, "modulate", modulate)
    add_text_options(parser)
    add = parser.add_argument
    add("--bits", required=True, metavar="FILE", help="0 and 1, symbol by symbol on the last axis")
    add("--modulation", required=True, metavar="NAME", help=MODULATION_HELP)
    add("--out", required=True, help="the symbols, a .npy file")

    parser = add_command(commands, "train", train)
    add = parser.add_argument
    add(
        "--preset",
        choices=("ep", "detnet", "paper"),
        default="ep",
        help="default ep; paper is DetNet with the paper's distillation losses",
    )
    add("--snr", nargs=2, type=float, metavar=("LOW", "HIGH"), help="in dB")
    add("--teacher", metavar="MODEL", help="distil from this model")
    add("--out", required=True, help="the model, a .npz file")
    add_budget(parser, "400 steps for ep, 1,000 for detnet")
    add_link(parser, simulated=False)
    group = parser.add_argument_group("a recording through --channels, in place of an SNR")
    add_recording(group, required=False)
    group.add_argument("--calibration", metavar="FILE", help="default: found from the recording")

    parser = add_command(commands, "ber", ber)
    add = parser.add_argument
    add("--snr", required=True, nargs="+", type=float, metavar="DB", help="one for each point")
    add(
        "--detectors",
        nargs="*",
        type=str.lower,
        choices=DETECTORS,
        default=["auto"],
        help="default: auto",
    )
    add("--k", type=int, help=K_HELP)
    add("--models", nargs="+", default=[], metavar="FILE", help="trained detectors")
    add("--errors", type=int, default=200, help="vectors in error that end a point (default 200)")
    add("--max-vectors", type=int, default=100_000, help="or this many in all (default 100,000)")
    add("--out", required=True, metavar="NAME", help="writes NAME.csv, NAME.json and NAME.png")
    add_link(parser)
    return commands


def add_recording(parser: Any, required: bool) -> None:
    """What a recording holds beside its channels and modulation."""
    add = parser.add_argument
    add("--received", required=required, metavar="FILE", help="the recorded vectors (..., rx)")
    add("--sent", metavar="FILE", help="their symbols (..., tx) or bits, if they are known")
    add("--noise-var", required=required, metavar="V", help="a number, or a file, as for detect")
    add("--channel-error-var", default="0", metavar="E", help="likewise, for the channel's entries")


def add_link(parser: Parser, simulated: bool = True) -> None:
    add_text_options(parser)
    add = parser.add_argument_group("the link").add_argument
    add("--tx", type=int, help="transmit antennas")
    add("--rx", type=int, help="receive antennas")
    add("--modulation", required=True, type=str.lower, choices=MODULATIONS, help="with Gray labels")
    add(
        "--convention", required=simulated, choices=("receive", "ebn0", "detnet"), help="of the SNR"
    )
    add("--real", action="store_true", help="real channels and noise, for BPSK")
    add("--correlation", type=float, default=0.0, help="of neighbouring antennas")
    add("--channels", metavar="FILE", help="measured ones (..., rx, tx), in place of Rayleigh's")
    add("--axes", metavar="NAMES", help=AXES_HELP)
    add("--skip-non-finite", action="store_true", help="leave such channels out")
    add("--sigma", type=float, default=0.0, help="channel error, as drift")
    add("--pilots", type=int, help="channel error, from an estimate with this many pilots")
    add("--seed", type=int, default=0, help="of the draws")


def take_link(args: Args) -> Link:
    from ..mimo import Link, measured_channels

    measured, rx, tx = None, args.rx, args.tx
    if args.channels:
        with naming(args.channels):
            H = take(args.channels, args)
            measured = measured_channels(H, args.skip_non_finite, axes=args.axes, rx=rx, tx=tx)
        note(f"{len(measured)} channel(s) of {measured.shape[1]} rx and {measured.shape[2]} tx")
        rx, tx = rx or measured.shape[1], tx or measured.shape[2]
    if rx is None or tx is None:
        raise InputError("give the antennas with --tx and --rx, or measured --channels")
    options = (args.real, args.correlation, measured, args.sigma, args.pilots)
    return Link(tx, rx, args.modulation, args.convention, *options)


def _constellation(args: Args) -> Constellation:
    from ..mimo import Constellation

    text = args.modulation
    if text.lower() in MODULATIONS or "." not in text:
        return Constellation(text.lower())
    with naming(text):
        return Constellation.of(take(text, args))


def number_or_file(text: str | None, args: Args) -> Any:
    try:
        return text and float(text)
    except ValueError:
        return take(str(text), args)


def recording_files(args: Args) -> tuple[str | None, ...]:
    variances = args.noise_var, args.channel_error_var
    return args.channels, args.received, args.sent, args.modulation, *variances


def take_recording(args: Args) -> Recording:
    from ..mimo import Recording

    if None in (args.channels, args.received, args.noise_var):
        raise InputError("a recording needs --channels, --received and --noise-var")
    files = recording_files(args)[:3]
    H, y, sent = (path and take(path, args) for path in files)
    V, E = (number_or_file(text, args) for text in (args.noise_var, args.channel_error_var))
    settings = _constellation(args), V, E, sent
    with naming(", ".join(filter(None, files))):
        return Recording(H, y, *settings, skip_non_finite=args.skip_non_finite, axes=args.axes)


def modulate(args: Args) -> None:
    """Map bits to the symbols that carry them."""
    import numpy as np

    from ..files import atomic_write

    check_output(args.out, (".npy",), (args.bits, args.modulation))
    constellation, bits = _constellation(args), take(args.bits, args)
    with naming(args.bits):
        symbols = constellation.modulate(bits[:, 0] if bits.shape[1:] == (1,) else bits)
    symbols = symbols[..., 0] if bits.ndim > 2 and symbols.shape[-1] == 1 else symbols
    with atomic_write(args.out) as file:
        np.save(file, symbols)
    print(f"wrote symbols {symbols.shape} to {args.out}")


def detect(args: Args) -> None:
    """Detect symbols, bits and soft bits from channels and received vectors.

    Variances are for one entry, real and imaginary parts together. Named symbols have unit
    energy. Soft bits are log P(1)/P(0).
    Readings that no symbols explain are refused, with the likely mistake.
    """
    import numpy as np

    from .. import mimo
    from ..files import atomic_write

    variances = (args.noise_var, args.channel_error_var)
    files = (args.channels, args.received, args.noise_cov, args.prior)
    check_output(
        args.out, (".npz",), (*files, args.model, args.calibration, args.modulation, *variances)
    )
    H, y, S, prior = (path and take(path, args) for path in files)
    constellation, (V, E) = _constellation(args), (number_or_file(t, args) for t in variances)
    detector = mimo.Model.load(args.model) if args.model else args.detector
    options = {"noise_cov": S, "prior": prior, "k": args.k, "axes": args.axes, "force": args.force}
    options["calibration"] = mimo.Radio.load(args.calibration) if args.calibration else None
    with naming(", ".join(filter(None, (*files, args.model, args.calibration)))):
        result = mimo.detect(H, y, constellation, V, E, detector, args.skip_non_finite, **options)
    for text in result.fit.notes:
        note(text)
    arrays = {name: getattr(result, name) for name in ("symbols", "bits", "llr", "detected")}
    with atomic_write(args.out) as file:
        np.savez(file, **arrays, residual=result.fit.residual, passed=result.fit.passed)
    print(f"wrote {result.detected.sum()} detected vectors to {args.out}")


def train(args: Args) -> None:
    """Train unrolled EP or DetNet on a simulated link, or on a recording.

    A model trained on a recording holds the radio's calibration, and `detect` applies it.
    After an interruption, the same command goes on from its checkpoint.
    """
    from .. import mimo

    check_output(args.out, (".npz",), (*recording_files(args), args.teacher, args.calibration))
    recipe = changed_recipe(
        mimo.PRESETS[args.preset], mimo.PRESETS["paper"].distillation, "network", args
    )
    recorded = args.received or args.sent or args.noise_var
    if not (recorded or (args.snr and args.convention)):
        raise InputError("give --snr and --convention, or a recording with --received")
    if recorded and (args.sigma or args.pilots or args.correlation):
        raise InputError("a recording takes no --sigma, --pilots or --correlation")
    link = take_recording(args) if recorded else take_link(args)
    teacher = mimo.Model.load(args.teacher) if args.teacher else None
    with resumable(args.out) as checkpoint:
        model = mimo.train(
            link,
            args.snr and tuple(args.snr),
            calibration=mimo.Radio.load(args.calibration) if args.calibration else None,
            preset=recipe,
            teacher=teacher,
            steps=args.steps,
            minutes=args.minutes,
            seed=args.seed,
            checkpoint=checkpoint,
            show_progress=True,
        )
        model.save(args.out)
    errors = [record["validation"] for record in model.training["history"]]
    print(
        f"wrote {args.out}: {model.training['steps']} steps in {model.training['seconds']:.0f} s, "
        f"validation error from {errors[0]:.4g} to {min(errors):.4g}"
    )


def ber(args: Args) -> None:
    """Measure several detectors' error rates, and their soft bits' information, on the same draws.

    After an interruption, the same command goes on from its checkpoint.
    """
    from .. import mimo
    from ..mimo.reports import SUFFIXES, table

    stem = stem_for(args.out, SUFFIXES, (args.channels, *args.models))
    link, detectors = take_link(args), {name: name for name in args.detectors}
    for path in args.models:
        detectors[path] = model = mimo.Model.load(path)
        with naming(path):
            model.check_fits(link.n, link.constellation)
    with resumable(f"{stem}.json") as checkpoint:
        limits = {"errors": args.errors, "most_vectors": args.max_vectors, "seed": args.seed}
        points = mimo.error_rates(
            link, detectors, args.snr, k=args.k, **limits, checkpoint=checkpoint, show_progress=True
        )
        paths = mimo.save_error_rates(stem, link, points)
    print(table(link, points), f"wrote {', '.join(map(str, paths))}", sep="\n")
