"""`kdcs spc calibrate`, `train` and `train-general`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, naming
from . import spc_options as options
from .common import Args, add_command, check_output
from .training_options import add_budget, changed_recipe, checkpoint_beside, resumable

if TYPE_CHECKING:
    import numpy as np

    from ..spc import Camera, Recipe


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "calibrate", calibrate)
    add = parser.add_argument
    options.add_images(parser, "the known scenes, if there are any", required=False)
    add(
        "--readings",
        metavar="FILE",
        help="one acquisition for each image; without --images, many of unknown scenes",
    )
    add("--unlabelled", metavar="FILE", help="readings of unknown scenes, beside the known ones")
    add(
        "--unpaired",
        metavar="SOURCE",
        help="images like the unknown scenes; default: the general model stands in",
    )
    limit = parser.add_mutually_exclusive_group().add_argument
    limit("--minutes", type=float, help="the most to spend on unknown scenes (default 1)")
    limit("--rounds", type=int, help="a budget that repeats exactly, in place of --minutes")
    add("--seed", type=int, default=0, help="of the simulations that unknown scenes need")
    add("--force", action="store_true", help="go on even if other patterns fit the readings better")
    add("--out", required=True, help="the calibration, a .npz file")
    add("--picture", metavar="FILE", help="what was found; default: the output's name with .png")
    kinds = ("gains", "illumination", "blur", "warp", "dense")
    add("--errors", nargs="+", choices=kinds, help="the kinds to try; default: all that fit memory")
    add("--radius", type=int, default=4, help="how far blur and shift reach, in pixels (default 4)")
    options.add_patterns(parser)
    options.add_layout(parser)

    parser = add_command(commands, "train", train)
    add = parser.add_argument
    options.add_images(parser, "the training images", required=False)
    add("--out", required=True, help="the model, a .npz file")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--readings", metavar="FILE", help="one acquisition for each image")
    source.add_argument("--calibration", metavar="FILE", help="from `kdcs spc calibrate`")
    options.add_simulation(parser, source)
    add(
        "--preset",
        choices=("deep", "fast", "general", "paper"),
        help="default: deep for a minute or more on small images, else fast; "
        "general starts from the general model, and needs few images",
    )
    add("--teacher", metavar="MODEL", help="distil from this model")
    add(
        "--unlabelled",
        metavar="FILE",
        help="readings of other scenes: they calibrate the camera, or a teacher reconstructs them",
    )
    add = add_budget(parser, "1, or 50 epochs for paper").add_argument
    add("--layers", type=int, help="convolutions in each denoiser")
    add("--width", type=int, help="their channels")
    add("--compact", action="store_true", help="store one large matrix, not three, for export")
    add("--uncalibrated", action="store_true", help="tell the network only the nominal operator")
    options.add_patterns(parser)
    options.add_layout(parser)

    parser = add_command(commands, "train-general", train_general)
    add = parser.add_argument
    add("pictures", help="a folder of photographs, of any sizes from 64x64")
    add("--out", required=True, help="the model, a .npz file for `reconstruct --model`")
    add("--start", metavar="MODEL", help="a general model to train further; default: from nothing")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help="a budget of time, in place of steps")
    budget.add_argument("--steps", type=int, help="default: 20,000")
    add("--seed", type=int, default=0, help="of the starting weights and the patches")


def calibrate(args: Args) -> None:
    """Estimate the real camera from readings of known scenes, of many unknown ones, or of both."""
    from .. import plots, spc
    from ..files.pictures import is_picture_in

    if not args.readings and (args.images or not args.unlabelled):
        raise InputError("give --readings, of the --images or else of unknown scenes")
    picture, more = (
        args.picture or Path(args.out).with_suffix(".png"),
        (args.unpaired, args.unlabelled),
    )
    folders = [Path(source).resolve() for source in (args.images, args.unpaired) if source]
    if not args.picture and any(is_picture_in(picture.resolve(), f) for f in folders):
        picture = picture.with_suffix(".pdf")  # A PNG would be read as one more scene next time.
    check_output(args.out, (".npz",), (*options.inputs(args), *more))
    check_output(picture, (".png", ".pdf", ".svg"), (*options.inputs(args), *more))
    camera, channels = options.camera_from(args), 3 if args.colour else 1
    images = readings = unpaired = None
    if args.unpaired:
        unpaired = options.images_from(Args(**vars(args) | {"images": args.unpaired}), camera.size)
        channels = unpaired[0, 0, 0].size
    if args.images:
        images, readings = options.pairs_from(args, camera, options.images_from(args, camera.size))
        channels = images[0, 0, 0].size
    elif args.readings:
        readings = _unlabelled(args.readings, args, camera, channels)
    unlabelled = _unlabelled(args.unlabelled, args, camera, channels) if args.unlabelled else None
    names = ("errors", "radius", "minutes", "rounds", "seed", "force")
    with naming(args.readings or args.unlabelled):
        camera = spc.calibrate(
            images,
            readings,
            camera,
            unlabelled=unlabelled,
            unpaired=unpaired,
            show_progress=True,
            **{name: getattr(args, name) for name in names},
        )
    camera.save(args.out)
    plots.save_figure(spc.calibration_figure(camera), picture)
    print(*spc.calibration_report(camera), f"wrote {args.out} and {picture}", sep="\n")


def _unlabelled(source: str, args: Args, camera: Camera, channels: int) -> np.ndarray:
    """The acquisitions in a file, but for those with a skipped dropout."""
    readings = options.whole_readings_from(source, args, camera, channels)
    return readings.values[readings.valid.all(axis=1)]


def train(args: Args) -> None:
    """Train a network for one camera and one kind of scene.

    After an interruption, the same command goes on from its checkpoint.
    """
    from .. import spc
    from ..spc.fit import calibration_beside, check_teacher

    check_output(args.out, (".npz",), (*options.inputs(args), args.unlabelled))
    if not args.images and (args.readings or not args.unlabelled):
        raise InputError("give --images, or only --unlabelled readings")
    if not (args.readings or args.calibration or args.unlabelled) and args.sigma is None:
        raise InputError("say what the camera reads: give --readings, --calibration or --sigma")
    if args.readings and (args.noise or args.photons):
        raise InputError("the noise is estimated from --readings: leave out --noise and --photons")
    camera = options.simulated(options.camera_from(args), args)
    teacher = spc.Model.load(args.teacher) if args.teacher else None
    recipe = _recipe(args, camera.patterns.shape[1], teacher)
    images = options.images_from(args, camera.size) if args.images else None
    reader, readings, unlabelled = teacher.camera if teacher else camera, None, None
    channels = teacher.channels if teacher else 3 if args.colour else len(camera.gain)
    channels = channels if images is None else images[0, 0, 0].size
    if teacher:
        with naming(args.teacher):
            check_teacher(teacher, camera, channels, recipe)
    if args.readings and images is not None:
        images, readings = options.pairs_from(args, camera, images)
    if args.unlabelled:
        unlabelled = _unlabelled(args.unlabelled, args, reader, channels)
    with resumable(args.out) as checkpoint:
        model = spc.train(
            images,
            camera,
            readings,
            preset=recipe,
            teacher=teacher,
            unlabelled=unlabelled,
            minutes=args.minutes,
            steps=args.steps,
            seed=args.seed,
            checkpoint=checkpoint,
            show_progress=True,
        )
        model.save(args.out)
    calibration_beside(checkpoint).unlink(missing_ok=True)
    if model.camera.findings and not args.calibration:
        print(*spc.calibration_report(model.camera), sep="\n")
    run = model.training
    print(
        f"wrote {args.out}: {run['steps']} steps in {run['seconds']:.0f} s, "
        f"validation PSNR {run['validation_psnr']:.2f} dB"
    )


def train_general(args: Args) -> None:
    """Train a general model on photographs and generated scenes.

    After an interruption, the same command goes on from its checkpoint.
    """
    from ..files.pictures import read_each
    from ..spc.general.training import retrain
    from ..spc.general.weights import GeneralModel

    check_output(args.out, (".npz",), [args.pictures, args.start])
    photographs = read_each(args.pictures)
    with resumable(args.out) as checkpoint:
        model = retrain(
            photographs,
            start=GeneralModel.load(args.start) if args.start else None,
            minutes=args.minutes,
            steps=args.steps,
            seed=args.seed,
            checkpoint=checkpoint,
            show_progress=True,
        )
        model.save(args.out)
    print(f"wrote {args.out}: {model.training['steps']} steps in {model.training['seconds']:.0f} s")


def _recipe(args: Args, pixels: int, teacher: Any) -> Recipe:
    from ..spc.presets import PRESETS, default_preset

    shaped = args.stages or args.layers or args.width or args.compact
    name = args.preset or ("fast" if shaped else None)
    taught, checkpoint = teacher and teacher.architecture, checkpoint_beside(args.out)
    preset = PRESETS[name or default_preset(pixels, args.steps, args.minutes, taught, checkpoint)]
    calibrated = preset.calibrated and not args.uncalibrated
    return changed_recipe(
        preset,
        PRESETS["paper"].distillation,
        "architecture",
        args,
        layers=args.layers,
        width=args.width,
        calibrated=calibrated,
        compact=args.compact,
    )
