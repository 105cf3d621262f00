"""From images and a camera to a trained model."""

import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, unrolled
from ..errors import InputError, naming, option
from ..files import migrations
from ..files.atomic import PathLike
from ..images import as_images, to_signals
from ..kernels.threads import blas_threads
from ..operators.base import are_equal
from ..solvers.inverse import DampedInverse
from ..solvers.variational import estimate_noise
from ..training.checkpoints import Checkpoint
from ..unrolled.sources import Split
from .admm import ADMM
from .calibration import LEAST_PAIRS, calibrate
from .calibration.blind import LEAST_IMAGES, white_level
from .camera import Camera
from .classical import reconstruct
from .examples import Examples
from .learned import check_levels, reading_levels
from .model import Model, network_for
from .presets import PRESETS, Recipe, default_preset
from .sensing import Sensing, fitted_sensing, paper_sensing

VALIDATION_PIXELS = 1 << 17
SAMPLE_PIXELS = 1 << 21  # of the images whose readings give the noise and the levels
PRIOR_PIXELS = 1 << 24  # of the images that give the mean and the covariance
PLENTY = 20  # pairs for each pixel, from which the recorded readings beat simulated ones
CALIBRATING = 0.6  # the largest share of the minutes that unlabelled readings take
TAUGHT_PIXELS = 3 << 20  # of the general model's pictures, for each minute of the budget
STEPS_A_ROUND = 100  # of a budget in steps, for each round of calibration


@blas_threads(1)
def train(
    images: ArrayLike | None,
    camera: Camera,
    readings: ArrayLike | None = None,
    *,
    preset: str | Recipe | None = None,
    teacher: Model | None = None,
    unlabelled: ArrayLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> Model:
    """Learn to reconstruct images like these, which are resized to the camera's size.

    Parameters
    ----------
    images : array_like, (count, height, width[, channels]), or None
        In [0, 1], or unsigned integers. With `unlabelled` readings none are needed.
    camera : Camera
        Without `readings` it must be a calibrated or a simulated one, and makes its own. A
        simulated camera's fixed error stays hidden: it too is only estimated, from simulated pairs.
    readings : array_like, (count, m[, channels]), optional
        Of the images. The camera is then calibrated from those pairs alone.
    preset : {"deep", "fast", "general", "paper"} or Recipe, optional
        By default "deep" for a minute or more on images of up to 32x32, and otherwise "fast".
        "general" starts from the general model, and so needs only some twenty images.
    teacher : Model, optional
        For the same patterns. The recipe's `distillation` and `warm_start` say what it does.
    unlabelled : array_like, (others, m[, channels]), optional
        Readings of scenes that have no true image. A `camera` that is neither calibrated nor
        simulated is calibrated from them, within the budget. With few images or none, the network
        also learns the general model's pictures of them. If there is a `teacher`, they are its
        camera's readings, and the network learns its pictures.
    minutes : float, optional
    steps : int, optional
        The budget, in place of the recipe's. Only one in steps repeats exactly.
    seed : int, optional
    checkpoint : path, optional
        A file that is saved regularly and on any interruption, and resumed if it exists.
    show_progress : bool, optional

    Returns
    -------
    Model

    Examples
    --------
    >>> images, camera = np.random.default_rng(0).random((20, 8, 8)), Camera.hadamard(8, count=16)
    >>> model = train(images, camera, steps=2)
    >>> model.reconstruct(camera.read(images[:3])).shape
    (3, 8, 8)
    """
    if preset is None:
        taught_by = teacher.architecture if teacher else None
        preset = default_preset(camera.patterns.shape[1], steps, minutes, taught_by, checkpoint)
    recipe = checks.named(preset, PRESETS, "preset")
    checks.whole(seed, 0, "the seed")
    stated: tuple = ()
    if unlabelled is not None and teacher is None and _is_unknown(camera, checkpoint):
        if steps is None and minutes is None and not recipe.epochs:
            minutes = 1.0
        stated, run = (readings, camera), _Run(minutes, steps, seed, checkpoint, show_progress)
        images, camera, x = _scenes_after_calibration(images, unlabelled, *stated, recipe, run)
        left = minutes and max(minutes - camera.findings["seconds"] / 60, minutes / 4)
        readings, minutes = None, left
    elif readings is not None and teacher is None and unlabelled is not None:
        raise InputError("to add unlabelled readings to pairs, give the nominal camera")
    else:
        images, camera, x = _scenes(images, camera, unlabelled, teacher, recipe)
    (count, channels, n), rng = x.shape, np.random.default_rng([seed, 0, 2])
    split = Split.of(count, seed, VALIDATION_PIXELS // n, rng)
    known, examples = _calibrated(images, Examples(x, None, camera, split), readings, recipe, seed)
    sensing, levels = _sensing_and_levels(recipe, known, examples, rng)
    if (
        recipe.architecture.update == "general"
    ):  # So large a network would learn few images by heart.
        examples = replace(examples, shift=2)
    network = network_for(recipe.architecture, sensing, known.size, channels, recipe.loss)
    start, held = network.init(examples, rng), examples.held_out(rng)

    plan = _for_teacher(recipe.for_images(n), network, teacher)
    teacher_source = None
    if teacher is not None and plan.distillation.teacher_observes:
        teacher_source = replace(examples, y=None, camera=teacher.camera)
    if minutes is None and steps is None:
        if recipe.epochs:
            steps = -(-recipe.epochs * count // plan.batch)
            plan = replace(plan, validations=recipe.epochs)
        else:
            minutes = 1.0
    if checkpoint is not None:
        given = (images if unlabelled is None else x, readings, camera, recipe, teacher)
        taught = teacher and (teacher.params, teacher.architecture, teacher.camera)
        identity = (images, unlabelled, readings, camera, recipe, taught, *stated)
        checkpoint = Checkpoint(checkpoint, identity, partial(migrations.camera_run, *given))
    trained = unrolled.fit(
        network,
        examples,
        plan,
        teacher=teacher.unrolled if teacher else None,
        teacher_source=teacher_source,
        start=start,
        validation=(held["x"], examples.observe(held, rng)),
        steps=steps,
        minutes=minutes,
        seed=seed,
        checkpoint=checkpoint,
        show_progress=show_progress,
    )
    record = trained.training | {
        "recipe": asdict(recipe) | trained.training["recipe"],
        "images": len(images),
        "unlabelled": count - len(images),
        "validation_psnr": -min(entry["validation"] for entry in trained.training["history"]),
    }
    return Model(recipe.architecture, trained.params, sensing, known, channels, levels, record)


def calibration_beside(checkpoint: PathLike) -> Path:
    """Where a run keeps the camera that it calibrated from unlabelled readings."""
    return Path(checkpoint).with_suffix(".camera.npz")


def _is_unknown(camera: Camera, checkpoint: PathLike | None) -> bool:
    """Whether the camera is yet to be calibrated. A run that began without that goes on so."""
    if checkpoint and Path(checkpoint).exists() and not calibration_beside(checkpoint).exists():
        return False
    return camera.operator is camera.patterns and not (camera.findings or camera.noise.drift)


class _Run(NamedTuple):
    minutes: float | None
    steps: int | None
    seed: int
    checkpoint: PathLike | None
    show_progress: bool


def _scenes_after_calibration(
    images: ArrayLike | None,
    unlabelled: ArrayLike,
    readings: ArrayLike | None,
    camera: Camera,
    recipe: Recipe,
    run: _Run,
) -> tuple[np.ndarray, Camera, np.ndarray]:
    """`_scenes`, with the camera that the readings calibrate. A resumed run has it in a file."""
    began, kept = time.perf_counter(), run.checkpoint and calibration_beside(run.checkpoint)
    images = None if images is None else as_images(images, camera.size)
    few = images is None or len(images) < LEAST_IMAGES
    most = run.minutes and max(int(TAUGHT_PIXELS * run.minutes) // camera.patterns.shape[1], 100)
    to_teach = np.atleast_2d(unlabelled)[: most or None] if few else None
    if kept and run.checkpoint and Path(run.checkpoint).exists():
        return _scenes(images, Camera.load(kept), to_teach, None, recipe)
    with naming("the unlabelled readings"):
        camera = calibrate(
            None if readings is None else images,
            readings,
            camera,
            unlabelled=unlabelled,
            unpaired=images if readings is None else None,
            minutes=run.minutes and CALIBRATING * run.minutes,
            rounds=run.steps and max(run.steps // STEPS_A_ROUND, 3),
            seed=run.seed,
            show_progress=run.show_progress,
        )
    images, camera, x = _scenes(images, camera, to_teach, None, recipe)
    camera = replace(camera, findings=camera.findings | {"seconds": time.perf_counter() - began})
    if kept:
        camera.save(kept)
    return images, camera, x


def _scenes(
    images: ArrayLike | None,
    camera: Camera,
    unlabelled: ArrayLike | None,
    teacher: Model | None,
    recipe: Recipe,
) -> tuple[np.ndarray, Camera, np.ndarray]:
    """The true images, the camera, and the signals of those images and of the unlabelled scenes."""
    if images is None and unlabelled is None:
        raise InputError(f"give {option('images')}, or {option('unlabelled')} readings")
    parts = [] if images is None else [as_images(images, camera.size)]
    if teacher is not None:
        check_teacher(
            teacher, camera, parts[0][0, 0, 0].size if parts else teacher.channels, recipe
        )
    if unlabelled is not None:
        with naming("the unlabelled readings"):
            if teacher is None:
                camera, taught = _taught_by_general(unlabelled, camera)
            else:
                check_levels(teacher, teacher.camera.to_default_scale(unlabelled))
                taught = teacher.reconstruct(unlabelled, force=True)
            if parts and parts[0][0].size != taught[0].size:
                raise InputError("their number of channels is not the images'")
        parts.append(np.asarray(taught, np.float32))
    x = np.concatenate([to_signals(part) for part in parts])
    return parts[0][:0] if images is None else parts[0], camera, x


def _taught_by_general(readings: ArrayLike, camera: Camera) -> tuple[Camera, np.ndarray]:
    """The camera with the readings' own units and noise, and their default pictures in [0, 1]."""
    if "rounds" in camera.findings:  # They measured the noise, which spares a search for it.
        noise = min(camera.findings["held_out_rms"].values()) * np.abs(camera.gain)
        pictures = reconstruct(readings, camera, "general", noise=noise, force=True)
    else:
        pictures = reconstruct(readings, camera)
    white = 1.0 if camera.findings else white_level(pictures)
    camera = replace(camera, gain=tuple(white * gain for gain in camera.gain))
    if not (camera.findings or camera.noise.gaussian or camera.noise.photon):
        y = camera.to_default_scale(readings)[:: -(-len(pictures) // 16)]
        s = estimate_noise(DampedInverse(camera.operator), y.reshape(-1, y.shape[2]), camera.size)
        camera = camera.simulated(noise=float(np.median(s)))
    return camera, (pictures / white).clip(0, 1)


def check_teacher(teacher: Model, camera: Camera, channels: int, recipe: Recipe) -> None:
    """Refuse a teacher whose stages cannot be compared with those of this student."""
    for what, theirs, ours in (
        ("image size", teacher.camera.size, camera.size),
        ("number of patterns", teacher.camera.patterns.shape[0], camera.patterns.shape[0]),
        ("number of channels", teacher.channels, channels),
    ):
        if theirs != ours:
            raise InputError(f"the teacher's {what} is {theirs}, and the student's is {ours}")
    recipe.distillation.check_depths(recipe.architecture.stages, teacher.architecture.stages)
    if not teacher.camera.has_patterns_of(camera):
        raise InputError("the teacher's patterns are not the student's, or are in another order")


def _for_teacher(plan: unrolled.Recipe, network: ADMM, teacher: Model | None) -> unrolled.Recipe:
    """A warm start needs the teacher's architecture, and a lower rate also its operator."""
    if teacher is None or teacher.architecture != network.architecture:
        return replace(plan, warm_start=False)
    if are_equal(network.sensing.A, teacher.sensing.A):
        return plan
    return replace(plan, distillation=replace(plan.distillation, rate=1))


def _calibrated(
    images: np.ndarray, examples: Examples, readings: ArrayLike | None, recipe: Recipe, seed: int
) -> tuple[Camera, Examples]:
    """The camera as far as it may be known, and the examples with the readings to train on.

    The examples hold the images, and after them any that a teacher reconstructed.
    """
    camera, (count, _, n) = examples.camera, examples.x.shape
    if readings is None:
        hidden = camera.operator is not camera.patterns and not camera.findings
        if not (hidden and recipe.calibrated):
            return camera, examples
        nominal = Camera.of(camera.size, camera.patterns)
        if len(images) >= LEAST_PAIRS:
            nominal = calibrate(images, camera.read(images, seed), nominal)
        return nominal, examples
    known = calibrate(images, readings, camera)
    if count > len(images) or (recipe.calibrated and count < PLENTY * n):
        # The calibration fits its own pairs too well: simulate what new scenes will read.
        return known, replace(examples, camera=known)
    y = known.to_default_scale(readings).astype(np.float32)
    return known, replace(examples, y=y, camera=known)


def _sensing_and_levels(
    recipe: Recipe, known: Camera, examples: Examples, rng: np.random.Generator
) -> tuple[Sensing, tuple[float, float]]:
    """The operators for the network, and the range of the training readings' levels."""
    (_, channels, n), items = examples.x.shape, examples.split.training
    sample = examples.chosen(items[: max(SAMPLE_PIXELS // (channels * n), 4)])
    y = examples.observe(sample, rng)["y"]
    if recipe.architecture.update == "gradient":
        sensing = paper_sensing(known.patterns)
    else:
        A = known.operator if recipe.calibrated else known.patterns
        noise_variance = float(np.mean((y - A.forward(sample["x"])) ** 2))
        like = examples.x[items[: max(PRIOR_PIXELS // (channels * n), 1)]].reshape(-1, n)
        sensing = fitted_sensing(
            A, known.patterns, known.size, like, noise_variance, recipe.compact
        )
    levels = reading_levels(y)
    levels = levels[levels > 0] if levels.any() else levels
    return sensing, (float(levels.min()), float(levels.max()))
