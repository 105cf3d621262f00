"""The training loop. It knows only `loss(params, batch, rng)` and where batches come from."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import checks
from ..errors import DivergenceError, InputError
from ..files import digest, migrations
from ..files.atomic import PathLike
from ..kernels.threads import blas_threads
from ..nn import Adam, Params, Schedule
from ..progress import share_bar
from .checkpoints import Checkpoint, Progress, load_checkpoint, save_checkpoint
from .pieces import Batch, Loss, batch_gradient

CHECKPOINT_SECONDS = 10.0

Draw = Callable[[int, np.random.Generator], Batch]  # the batch for step 0, 1, ...
Gradient = Callable[[Params, Batch, np.random.Generator], tuple[float, Params]]  # with the loss


@dataclass(frozen=True)
class Settings:
    """How to train. Give the budget as `steps` or as `minutes`; only steps repeat exactly.

    Parameters
    ----------
    steps : int, optional
    minutes : float, optional
    schedule : Schedule, optional
        The learning rate.
    optimiser : Adam or Soap, optional
    clip : float, optional
        The largest norm of the whole gradient.
    piece : int, optional
        Samples differentiated at once, which bounds memory whatever the batch.
    validations : int, optional
        How many times, evenly spread, the weights are validated after the start.
    seed : int, optional
    together : int, optional
        How many pieces may run at once. It suits networks of many small operations. Autograd
        cannot nest gradients in several threads, so the loss must take none itself.
    """

    steps: int | None = None
    minutes: float | None = None
    schedule: Schedule = field(default_factory=Schedule)
    optimiser: Adam = field(default_factory=Adam)
    clip: float | None = None
    piece: int = 32
    validations: int = 10
    seed: int = 0
    together: int = 1

    def __post_init__(self) -> None:
        if (self.steps is None) == (self.minutes is None):
            raise InputError("give the budget as either steps or minutes")
        if self.steps is not None:
            checks.whole(self.steps, 1, "steps")
        for name in ("minutes", "clip"):
            if getattr(self, name) is not None:
                checks.positive(getattr(self, name), name)
        checks.whole(self.piece, 1, "piece")
        checks.whole(self.together, 1, "together")
        checks.whole(self.validations, 1, "validations")
        checks.whole(self.seed, 0, "the seed")

    def spent(self, progress: Progress) -> float:
        """The share of the budget that is used."""
        if self.minutes is not None:
            return progress.seconds / (60 * self.minutes)
        return progress.step / (self.steps or 1)


@dataclass(frozen=True)
class Result:
    """The best validated weights, or the last without validation, and how the run went.

    Attributes
    ----------
    params : dict of ndarray
    steps : int
    seconds : float
    history : list of dict
        For each validation: its "step", "seconds", the recent "loss" and the "validation" error.
    """

    params: Params
    steps: int
    seconds: float
    history: list[dict[str, Any]]


def take_step(
    gradient: Gradient, draw: Draw, progress: Progress, settings: Settings
) -> tuple[float, Progress]:
    """One update, and the loss before it. Its randomness depends on the seed and the step alone."""
    step = progress.step
    rng = np.random.default_rng([settings.seed, step])
    value, gradients = gradient(progress.params, draw(step, rng), rng)
    norm = math.sqrt(sum(float(np.vdot(g, g)) for g in gradients.values()))
    if not math.isfinite(value + norm):
        what = "gradient" if math.isfinite(value) else "loss"
        raise DivergenceError(f"the {what} is not finite at step {step + 1}: try a lower rate")
    if settings.clip is not None and norm > settings.clip:
        gradients = {name: g * (settings.clip / norm) for name, g in gradients.items()}
    rate = settings.schedule(step, settings.spent(progress))
    params, state = settings.optimiser.update(
        progress.params, gradients, progress.optimiser, step + 1, rate
    )
    return value, replace(progress, params=params, optimiser=state, step=step + 1)


def _validated(
    progress: Progress, loss: float | None, validate: Callable[[Params], float] | None
) -> Progress:
    error = float(validate(progress.params)) if validate else None
    if error is not None and not math.isfinite(error):
        raise DivergenceError(f"the validation error is not finite at step {progress.step}")
    improved = error is None or all(error < record["validation"] for record in progress.history)
    record = {"step": progress.step, "seconds": progress.seconds, "loss": loss, "validation": error}
    best = progress.params if improved else progress.best
    return replace(progress, best=best, history=[*progress.history, record])


def train(
    loss: Loss,
    params: Params,
    draw: Draw,
    settings: Settings,
    *,
    validate: Callable[[Params], float] | None = None,
    checkpoint: PathLike | None = None,
    identity: Any = None,
    show_progress: bool = False,
) -> Result:
    """Minimise `loss` from `params`, on the batches `draw(step, rng)`.

    Parameters
    ----------
    loss : callable
        `loss(params, batch, rng)`, a mean over the batch's samples, in `autograd.numpy`.
    params : dict of ndarray
        The starting weights.
    draw : callable
        From the step and a generator to a tuple of arrays (batch, ...).
    settings : Settings
    validate : callable, optional
        From the weights to an error on held-out data. Those with the lowest are returned.
    checkpoint : path, optional
        A file that is saved regularly and on any interruption, and resumed if it exists.
    identity : object, optional
        The data and options behind `loss` and `draw`. A checkpoint is refused if they, the
        settings or the starting weights differ from its own.
    show_progress : bool, optional

    Returns
    -------
    Result

    Examples
    --------
    >>> result = train(
    ...     lambda params, batch, rng: ((params["mean"] - batch[0]) ** 2).mean(),
    ...     {"mean": np.zeros(())},
    ...     lambda step, rng: (rng.normal(3, 0.1, 32),),
    ...     Settings(steps=200, schedule=Schedule(0.2)),
    ... )
    >>> print(result.params["mean"].round(1))
    3.0
    """
    return minimise(
        partial(batch_gradient, loss, piece=settings.piece, together=settings.together),
        params,
        draw,
        settings,
        validate=validate,
        checkpoint=checkpoint,
        identity=identity,
        show_progress=show_progress,
    )


def minimise(
    gradient: Gradient,
    params: Params,
    draw: Draw,
    settings: Settings,
    *,
    validate: Callable[[Params], float] | None,
    checkpoint: PathLike | None,
    identity: Any,
    show_progress: bool,
) -> Result:
    """`train`, with `gradient(params, batch, rng)` giving a whole batch's loss and gradient."""
    path = None if checkpoint is None else Path(checkpoint)
    # How the work is split is no part of a run's identity.
    run = digest(params, replace(settings, piece=1, together=1), identity) if path else ""

    def version_1() -> str:
        if isinstance(checkpoint, Checkpoint):
            return checkpoint.version_1(params, settings)
        return migrations.fingerprint(params, settings, identity)

    # Overflow is reported once, as a DivergenceError.
    with blas_threads(1), np.errstate(over="ignore", invalid="ignore"):
        if path and path.exists():
            progress = load_checkpoint(path, run, version_1)
        else:
            progress = _validated(Progress(params), None, validate)
        saved_at, began, recent = progress.seconds, None, None
        try:
            with share_bar("training", settings.spent(progress), show_progress) as show:
                while settings.spent(progress) < 1:
                    value, moved = take_step(gradient, draw, progress, settings)
                    if began is None:  # The first step may compile kernels: it is not counted.
                        began = time.perf_counter() - progress.seconds
                    moved = replace(moved, seconds=time.perf_counter() - began)
                    recent = value if recent is None else 0.95 * recent + 0.05 * value
                    before, after = (
                        int(min(settings.spent(p), 1) * settings.validations)
                        for p in (progress, moved)
                    )
                    progress = _validated(moved, recent, validate) if after > before else moved
                    show(settings.spent(progress), f"step {progress.step}, loss {recent:.4g}")
                    if path and progress.seconds - saved_at >= CHECKPOINT_SECONDS:
                        save_checkpoint(path, run, progress)
                        saved_at = progress.seconds
        finally:
            if path and progress.step:
                save_checkpoint(path, run, progress)
    return Result(progress.best, progress.step, progress.seconds, progress.history)
