"""`kdcs design fit`, `learn`, `matrix`, `recover` and `compare`."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from ..errors import InputError, naming
from .common import (
    Args,
    Parser,
    add_command,
    add_image_options,
    add_text_options,
    check_output,
    note,
    size,
    stem_for,
    take,
    take_images,
)
from .study_options import add_workers, run_jobs
from .training_options import resumable

UNTRAINED = ("nonneg-sparse", "sparse", "nonneg-lasso", "lasso")
PRIORS = (*UNTRAINED, "bayes-sparse", "gaussian", "vae", "conv-vae")
METHODS = ("auto", "uniform", "proportional", "iterative")
BASES = ("auto", "samples", "cosine", "wavelet", "hartley", "principal")
ENTRIES = ("real", "nonnegative", "binary", "01")
ARRAYS = (".npy", ".mat", ".csv", ".txt")


def add_commands(groups: Any) -> None:
    parser = groups.add_parser("design", help="measurement design")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    parser = add_command(commands, "fit", fit)
    add = parser.add_argument
    _add_task(parser)
    add("--method", type=str.lower, choices=METHODS, default="auto", help="default: auto")
    add(
        "--out",
        required=True,
        action="append",
        help="variances (.npy, .mat, .csv), design with decoder (.npz) or map (.png); may repeat",
    )
    _add_signals(parser)
    _add_allocation(parser)

    parser = add_command(commands, "learn", learn)
    add = parser.add_argument
    _add_task(parser)
    add(
        "--entries",
        type=str.lower,
        choices=ENTRIES,
        default="real",
        help="real (the default) or non-negative with a mean square of P; +-sqrt(P); 0 or sqrt(P)",
    )
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="of descent, in place of steps")
    budget.add_argument("--steps", type=int, help="of descent (default 2,000)")
    add(
        "--out",
        required=True,
        action="append",
        help="the matrix (.npy, .mat, .csv) or the design with its decoder (.npz); may repeat",
    )
    _add_signals(parser)

    parser = add_command(commands, "matrix", matrix)
    add = parser.add_argument
    add("design", metavar="DESIGN", help="a design, or a file of variances")
    add("--measurements", type=int, metavar="L", help="default: the design's")
    add("--seed", type=int, default=0, help="of the draws")
    add("--out", required=True, help="a .npy, .mat or .csv file")
    add_text_options(parser)

    parser = add_command(commands, "recover", recover)
    add = parser.add_argument
    add("readings", metavar="READINGS", help="(count, L)")
    add("--matrix", metavar="FILE", help="(L, n); default: that of a learned design")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--design", metavar="FILE", help="a .npz from `kdcs design fit` or `learn`")
    which.add_argument(
        "--prior", type=str.lower, choices=UNTRAINED, help="one that needs no training"
    )
    add("--basis", type=str.lower, choices=BASES[2:-1], help="for --prior; default: none")
    add("--size", type=size, help="for --prior: signals are images, as in 128 or 96x128")
    add("--noise-var", type=float, metavar="V", help="default: the design's")
    add("--out", required=True, help="a .npy, .mat or .csv file")
    add_text_options(parser)

    parser = add_command(commands, "compare", compare)
    add = parser.add_argument
    add(
        "--measurements", required=True, nargs="+", type=int, metavar="L", help="rows of the matrix"
    )
    add(
        "--noise-var", required=True, nargs="+", type=float, metavar="V", help="of each measurement"
    )
    add(
        "--prior",
        required=True,
        nargs="+",
        type=str.lower,
        choices=PRIORS,
        help="the first is designed for",
    )
    add(
        "--methods",
        nargs="+",
        type=str.lower,
        choices=(*METHODS, "l1-ae"),
        default=[*METHODS[1:], "auto"],
        help="default: all but l1-ae",
    )
    add("--test", metavar="FILE", help="default: a fifth of the signals, held out")
    add("--matrices", type=int, default=20, help="to draw for each point (default 20)")
    add("--l1-steps", type=int, help="the training budget of l1-ae")
    add(
        "--out",
        required=True,
        metavar="NAME",
        help="writes NAME.csv, .json, .png and NAME-maps.png",
    )
    add_workers(parser, "1")
    _add_signals(parser)
    _add_allocation(parser)


def _add_task(parser: Parser) -> None:
    add = parser.add_argument
    add("--measurements", required=True, type=int, metavar="L", help="rows of the matrix")
    add("--noise-var", required=True, type=float, metavar="V", help="of each measurement")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--prior", type=str.lower, choices=PRIORS, help="chooses the decoder")
    which.add_argument("--decoder-of", metavar="DESIGN", help="or reuse this design's decoder")
    add("--basis", type=str.lower, choices=BASES, default="auto", help="for sparse and lasso")


def _add_signals(parser: Parser) -> None:
    add = parser.add_argument
    add("signals", metavar="SIGNALS", help="an array (count, ...), or a folder of pictures")
    add("--validation", metavar="FILE", help="default: a fifth of the signals, held out")
    add("--size", type=size, help="resize images to this, as in 128 or 96x128")
    add("--colour", action="store_true", help="read pictures as RGB")
    add_image_options(parser)
    add_text_options(parser)
    add("--power", type=float, default=1.0, metavar="P", help="the mean variance (default 1)")
    add("--trials", type=int, help="held-out signals that each finalist decodes")
    add("--seed", type=int, default=0, help="of the draws")


def _add_allocation(parser: Parser) -> None:
    add = parser.add_argument
    add("--floor", type=float, help="the least variance, over P (default 0.02 for auto, else 0)")
    add = parser.add_argument_group("training a generative prior").add_argument
    add("--steps", type=int, help="default: 200 passes, from 500 to 5,000 steps")
    add("--latent", type=int, help="default: 20 for vae, 128 for conv-vae")


def _signals(source: str | None, args: Args) -> Any:
    from ..design.signals import as_signals, count_first
    from ..files.pictures import READABLE
    from ..images import as_images, image_axes

    if source is None:
        return None
    pictures = Path(source).is_dir() or Path(source).suffix.lower() in READABLE
    if pictures or args.size or args.white_level:
        return take_images(source, args, args.size, args.colour)
    with naming(source):
        signals = take(source, args, True)
        if signals.ndim in (3, 4) and signals.dtype.kind == "u" and signals.itemsize <= 2:
            return as_images(signals, axes=args.image_axes)
        axes = args.image_axes or (image_axes(signals, None) if signals.ndim == 3 else None)
        if (stack := count_first(signals, axes)) is not signals:
            note(f"{source}: took its axes as {axes}")
        return as_signals(stack)


def _options(args: Args) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of the allocation, and those of a generative prior's training."""
    names = ("power", "floor", "trials", "seed")
    options = {name: getattr(args, name) for name in names}
    training = {k: getattr(args, k) for k in ("steps", "latent") if getattr(args, k) is not None}
    return options | {"validation": _signals(args.validation, args)}, training


def fit(args: Args) -> None:
    """Share the power of a Gaussian matrix between the entries of signals like these.

    The n variances sum to nP. The default method tries the published ones and others with the
    decoder, and keeps the best on held-out signals.
    """
    from .. import design
    from ..files import write_array

    for out in args.out:
        check_output(
            out, (*ARRAYS, ".npz", ".png"), (args.signals, args.validation, args.decoder_of)
        )
    signals, (options, training) = _signals(args.signals, args), _options(args)
    prior = args.prior or design.Design.load(args.decoder_of).task.decoder
    saved = any(out.lower().endswith(".npz") for out in args.out)
    if args.method in ("uniform", "proportional") and not saved and prior not in UNTRAINED:
        prior, training = "sparse", {}  # No decoder is run or saved, so none is trained.
    with resumable(args.out[0]) as checkpoint:
        if prior in design.priors.GENERATIVE:
            training["checkpoint"] = checkpoint
        with naming(args.signals):
            options |= training | {"method": args.method, "show_progress": True}
            options |= {"basis": args.basis, "axes": "count"}
            made = design.fit(signals, args.measurements, args.noise_var, prior, **options)
        for out in args.out:
            if out.lower().endswith(".npz"):
                made.save(out)
            elif out.lower().endswith(".png"):
                from ..plots import save_figure, variance_maps

                save_figure(
                    variance_maps({"variance": {made.method: made.variances.reshape(made.shape)}}),
                    out,
                )
            else:
                write_array(out, made.variances)
    _report(made, args)
    v = made.variances
    print(f"wrote {', '.join(args.out)}: {len(v)} variances from {v.min():.3g} to {v.max():.3g}")


def learn(args: Args) -> None:
    """Learn every entry of the matrix, for signals like these and a decoder.

    It descends on the linear decoder's error and through an unrolled sparse solver, and keeps
    whichever matrix the decoder does best with on held-out signals.
    """
    from .. import design
    from ..files import write_array

    for out in args.out:
        check_output(out, (*ARRAYS, ".npz"), (args.signals, args.validation, args.decoder_of))
    signals, validation = _signals(args.signals, args), _signals(args.validation, args)
    prior = args.prior or design.Design.load(args.decoder_of).task.decoder
    names = ("entries", "basis", "power", "trials", "minutes", "steps", "seed")
    options = {name: getattr(args, name) for name in names}
    options |= {"validation": validation, "axes": "count", "show_progress": True}
    with naming(args.signals):
        made = design.learn(signals, args.measurements, args.noise_var, prior, **options)
    for out in args.out:
        if out.lower().endswith(".npz"):
            made.save(out)
        else:
            write_array(out, made.matrix())
    _report(made, args)
    print(f"wrote {', '.join(args.out)}: {args.measurements} x {len(made.variances)}")


def _report(made: Any, args: Args) -> None:
    for i, record in enumerate(made.history if made.method in ("auto", "learned") else ()):
        print(
            f"{record['candidate']:14} validation error {record['error']:.4g}{' (kept)' * (i == 0)}"
        )
    if (basis := getattr(made.task.decoder, "basis", None)) is not None and args.prior in UNTRAINED:
        print(f"the decoder works in the {basis if isinstance(basis, str) else 'principal'} basis")


def matrix(args: Args) -> None:
    """Draw a measurement matrix from a design. The same seed gives the same matrix.

    A learned design gives its own.
    """
    from .. import design
    from ..files import write_array

    check_output(args.out, ARRAYS, (args.design,))
    with naming(args.design):
        if args.design.lower().endswith(".npz"):
            A = design.Design.load(args.design).matrix(args.seed, args.measurements)
        elif args.measurements is None:
            raise InputError("variances alone need --measurements")
        else:
            A = design.draw_matrix(take(args.design, args, True), args.measurements, args.seed)
    write_array(args.out, A)
    print(f"wrote {args.out}: {A.shape[0]} x {A.shape[1]}")


def recover(args: Args) -> None:
    """Recover signals from their readings and the matrix that measured them."""
    import numpy as np

    from .. import design
    from ..files import write_array

    check_output(args.out, ARRAYS, (args.readings, args.matrix, args.design))
    made = design.Design.load(args.design) if args.design else None
    A = np.atleast_2d(take(args.matrix, args)) if args.matrix else getattr(made, "A", None)
    if A is None:
        raise InputError("give --matrix, the one that measured: only a learned design holds it")
    y = take(args.readings, args, True, width=len(A))
    y = y.reshape(-1, len(A)) if len(A) == 1 or y.shape == (len(A), 1) else y
    if made is None and args.prior.endswith("lasso") and args.noise_var is None:
        raise InputError("the Lasso needs --noise-var")
    if made and (args.basis or args.size):
        raise InputError("a design has its own basis and size: they go with --prior")
    with naming(f"{args.matrix or args.design}, {args.readings}"):
        if made is None:
            decoder = replace(
                design.priors.UNTRAINED[args.prior], basis=args.basis, shape=args.size
            )
            x = decoder(A, y, args.noise_var or 0.0).reshape(-1, *args.size or A.shape[1:])
        else:
            x = made.recover(A, y, args.noise_var)
    write_array(
        args.out, x.reshape(len(x), -1) if args.out.lower().endswith((".csv", ".txt")) else x
    )
    print(f"wrote {len(x)} signal(s) to {args.out}")


def compare(args: Args) -> None:
    """Measure each method's error against the number of measurements and the noise.

    Finished jobs stay in NAME-jobs, so a rerun does only what is new or was interrupted.
    """
    from ..experiments import design_study

    suffixes = (".csv", ".json", ".png", "-maps.png")
    stem = stem_for(args.out, suffixes, (args.signals, args.validation, args.test))
    signals, test = _signals(args.signals, args), _signals(args.test, args)
    options, training = _options(args)
    options |= {"test": test, "matrices": args.matrices, "l1_steps": args.l1_steps}
    settings = list(product(args.measurements, args.noise_var))
    with naming(args.signals):
        study = design_study(
            signals, settings, args.prior, args.methods, training=training, **options
        )
    print(study.report(run_jobs(list(study.jobs), Path(f"{stem}-jobs"), args, 1), stem))
    print(f"gain is the fall in error from {args.methods[0]}'s; margins are 95% intervals")
    print(f"wrote {', '.join(f'{stem}{suffix}' for suffix in suffixes)}")
