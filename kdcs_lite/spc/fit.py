"""From images and a camera to a trained model."""

from dataclasses import asdict, replace

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, training
from ..errors import InputError, naming
from ..files import migrations
from ..files.atomic import PathLike
from ..images import as_images, to_signals
from ..kernels.threads import blas_threads
from ..metrics import mean_psnr
from ..nn import Params
from ..operators.base import are_equal
from ..training.checkpoints import Checkpoint
from .admm import initial_params
from .calibration import LEAST_PAIRS, calibrate
from .camera import Camera
from .learned import reading_levels
from .model import Model
from .objective import Examples, Objective, check_teacher
from .presets import PRESETS, Recipe
from .sensing import fitted_sensing, paper_sensing

VALIDATION_PIXELS = 1 << 17
SAMPLE_PIXELS = 1 << 21  # of the images whose readings give the noise and the levels
PRIOR_PIXELS = 1 << 24  # of the images that give the mean and the covariance
PLENTY = 20  # pairs for each pixel, from which the recorded readings beat simulated ones


@blas_threads(1)
def train(
    images: ArrayLike,
    camera: Camera,
    readings: ArrayLike | None = None,
    *,
    preset: str | Recipe = "fast",
    teacher: Model | None = None,
    unlabelled: ArrayLike | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> Model:
    """Learn to reconstruct images like these, which are resized to the camera's size.

    With `readings` of the images, the camera is calibrated from those pairs alone. Without them it
    must be a calibrated or a simulated one, and makes its own readings. A simulated camera's fixed
    error stays hidden: it too is only estimated, from simulated pairs.
    `unlabelled` are readings by the teacher's camera of scenes that have no true image: the student
    also learns to give the teacher's reconstructions of them, and validates on those too.
    The budget is `minutes` or `steps`. An existing `checkpoint` is resumed.
    """
    recipe = checks.named(preset, PRESETS, "preset")
    images = as_images(images, camera.size)
    x = to_signals(images)
    if teacher is not None:
        check_teacher(teacher, camera, x.shape[1], recipe)
    if unlabelled is not None:
        if teacher is None:
            raise InputError("unlabelled readings need a teacher to reconstruct them")
        with naming("the unlabelled readings"):
            x = np.concatenate([x, to_signals(teacher.reconstruct(unlabelled))])
    default_budget = minutes is None and steps is None
    settings = recipe.settings(
        steps=steps,
        minutes=1.0 if default_budget else minutes,
        validations=recipe.epochs if default_budget and recipe.epochs else 5,
        seed=seed,
    )
    rng = np.random.default_rng([seed, 0, 2])
    order = rng.permutation(len(x))
    held = max(1, min(len(x) // 10, VALIDATION_PIXELS // x.shape[2]))
    items = order[held:] if len(x) > 1 else order

    known, examples = _knowledge(images, x, camera, readings, recipe, seed)
    model = _untrained(recipe, known, examples, items, rng)
    if teacher is not None and recipe.warm_start and teacher.architecture == recipe.architecture:
        model = replace(model, params={name: teacher.params[name] for name in model.params})
        if are_equal(model.sensing.A, teacher.sensing.A):  # Another operator needs the full rate.
            settings = replace(settings, schedule=recipe.schedule.scaled(recipe.distillation.rate))
    objective = Objective(model, recipe, examples, items, seed, teacher)
    settings = replace(settings, piece=objective.piece)
    if default_budget and recipe.epochs:
        settings = replace(
            settings, minutes=None, steps=-(-recipe.epochs * len(x) // objective.batch)
        )
    x_held, y_held = examples.take(order[:held], rng)

    def validate(params: Params) -> float:
        """Minus the mean PSNR."""
        estimate = replace(model, params=params).estimate(y_held)
        return -mean_psnr(x_held, estimate)

    scenes = images if unlabelled is None else x
    used = recipe if teacher else replace(recipe, distillation=training.Distillation())
    identity = (scenes, readings, camera, used, teacher and teacher.params)
    if checkpoint is not None:
        given = (scenes, readings, camera, recipe, teacher)
        checkpoint = Checkpoint(checkpoint, lambda *run: migrations.camera_run(*run, *given))
    result = training.train(
        objective.loss,
        model.params,
        objective.draw,
        settings,
        validate=validate,
        checkpoint=checkpoint,
        identity=identity,
        show_progress=show_progress,
    )
    record = {
        "recipe": asdict(recipe) | {"optimiser": repr(recipe.optimiser), "batch": objective.batch},
        "distilled": teacher is not None,
        "seed": seed,
        "images": len(images),
        "unlabelled": len(x) - len(images),
        "steps": result.steps,
        "seconds": result.seconds,
        "validation_psnr": -min(entry["validation"] for entry in result.history),
        "history": result.history,
    }
    return replace(model, params=result.params, training=record)


def _knowledge(
    images: np.ndarray,
    x: np.ndarray,
    camera: Camera,
    readings: ArrayLike | None,
    recipe: Recipe,
    seed: int,
) -> tuple[Camera, Examples]:
    """The camera as far as it may be known, and where the readings of the signals x come from.

    x holds the images, and after them any that a teacher reconstructed.
    """
    if readings is None:
        hidden = camera.operator is not camera.patterns and not camera.findings
        if not (hidden and recipe.calibrated):
            return camera, Examples(x, None, camera)
        nominal = Camera.of(camera.size, camera.patterns)
        if len(images) >= LEAST_PAIRS:
            nominal = calibrate(images, camera.read(images, seed), nominal)
        return nominal, Examples(x, None, camera)
    known = calibrate(images, readings, camera)
    if len(x) > len(images) or (recipe.calibrated and len(x) < PLENTY * x.shape[2]):
        # The calibration fits its own pairs too well: simulate what new scenes will read.
        return known, Examples(x, None, known)
    return known, Examples(x, known.to_default_scale(readings).astype(np.float32), known)


def _untrained(
    recipe: Recipe, known: Camera, examples: Examples, items: np.ndarray, rng: np.random.Generator
) -> Model:
    _, channels, n = examples.x.shape
    x, y = examples.take(items[: max(SAMPLE_PIXELS // (channels * n), 4)], rng)
    if recipe.architecture.update == "gradient":
        sensing = paper_sensing(known.patterns)
    else:
        A = known.operator if recipe.calibrated else known.patterns
        noise_variance = float(np.mean((y - A.forward(x)) ** 2))
        like = examples.x[items[: max(PRIOR_PIXELS // (channels * n), 1)]].reshape(-1, n)
        sensing = fitted_sensing(
            A, known.patterns, known.size, like, noise_variance, recipe.compact
        )
    levels = reading_levels(y)
    levels = levels[levels > 0] if levels.any() else levels
    params = initial_params(recipe.architecture, channels, rng)
    span = (float(levels.min()), float(levels.max()))
    return Model(recipe.architecture, params, sensing, known, channels, span)
