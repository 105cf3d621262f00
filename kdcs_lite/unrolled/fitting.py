"""From a network and a source of examples to a trained model."""

import math
from collections.abc import Callable
from dataclasses import asdict, is_dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError, naming
from ..files.atomic import PathLike
from ..kernels.threads import blas_threads
from ..nn import Params
from ..training import Settings
from ..training.checkpoints import Checkpoint
from ..training.loop import Result, minimise
from .model import Input, Model
from .network import Network
from .objective import Objective
from .recipe import Recipe
from .sources import Arrays, Source

Validation = tuple[np.ndarray, Arrays] | Callable[[Params], float]


@blas_threads(1)
def fit(
    network: Network,
    source: Source,
    recipe: Recipe | None = None,
    *,
    teacher: Model | None = None,
    teacher_source: Source | None = None,
    start: Params | None = None,
    validation: Validation | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> Model:
    """Train a network, alone or from a teacher, and keep the weights that validate best.

    Parameters
    ----------
    network : Network
    source : Source
        The examples.
    recipe : Recipe, optional
    teacher : Model, optional
        It stays frozen. The recipe's `distillation` and `warm_start` say what it does.
    teacher_source : Source, optional
        The teacher's own sensor, which observes the student's signals. Give it if the
        distillation's `readings` are "own" or "part".
    start : dict of ndarray, optional
        Weights in place of those of `network.init`.
    validation : tuple or callable, optional
        In place of the source's held-out examples: `(x, observed)`, such as `(x, {"y": y})`, or a
        function from the weights to their error.
    steps : int, optional
    minutes : float, optional
        The budget, in place of the recipe's steps. Only one in steps repeats exactly.
    seed : int, optional
    checkpoint : path, optional
        A file that is saved regularly and on any interruption, and resumed if it exists. One that
        was made with other code, data or settings is refused.
    show_progress : bool, optional

    Returns
    -------
    Model

    Examples
    --------
    A network of one weight learns to undo a gain of 2.

    >>> from dataclasses import dataclass
    >>> from kdcs_lite import nn, unrolled
    >>> @dataclass(frozen=True)
    ... class Gain(unrolled.Network):
    ...     def init(self, source, rng):
    ...         return {"w": np.ones((), np.float32)}
    ...
    ...     def __call__(self, params, y):
    ...         return [unrolled.Stage(params["w"] * y)]
    >>> source = unrolled.Simulated(2 * np.eye(3), lambda count, rng: rng.random((count, 3)))
    >>> model = fit(Gain(), source, unrolled.Recipe(nn.Schedule(0.05)), steps=200)
    >>> model.estimate([2, 4, 6]).round(2)
    array([[1., 2., 3.]], dtype=float32)
    """
    if not (isinstance(network, Network) and is_dataclass(type(network))):
        raise InputError("the network must be an instance of a dataclass that subclasses Network")
    checks.whole(seed, 0, "the seed")
    recipe, rng = recipe or Recipe(), np.random.default_rng([seed, 0, 1])
    params = _checked(network.init(source, rng) if start is None else start)
    warm = teacher is not None and recipe.warm_start and _are_alike(network, params, teacher)
    recipe = replace(recipe, warm_start=warm)
    objective = Objective(network, source, recipe, teacher, teacher_source)
    settings = objective.settings(steps, minutes, seed)
    if teacher is not None and warm:
        params = {name: teacher.params[name] for name in params}
        settings = replace(settings, schedule=recipe.schedule.scaled(recipe.distillation.rate))
    model = Model(network, params, _inputs(objective, params))
    pairs = None if callable(validation) else validation
    if validation is None:
        held = source.held_out(rng)
        validation = held["x"], source.observe(held, rng)

    # A teacher counts by what it computes, not by the record of its run.
    taught = teacher and (teacher.network, teacher.params, recipe.distillation, teacher_source)
    given = checkpoint.identity if isinstance(checkpoint, Checkpoint) else None
    result = minimise(
        objective.gradient,
        params,
        objective.draw,
        settings,
        validate=validation if callable(validation) else _validator(model, *validation),
        checkpoint=checkpoint,
        identity=(recipe.batch, given or (network, source, pairs, taught)),
        show_progress=show_progress,
    )
    return replace(model, params=result.params, training=_record(objective, settings, result))


def _checked(params: Params) -> Params:
    if not isinstance(params, dict) or not params:
        raise InputError("a network's weights must be a dictionary of arrays, with at least one")
    return {name: checks.finite_real(p, f"the weight {name}") for name, p in params.items()}


def _are_alike(network: Network, params: Params, teacher: Model) -> bool:
    ours, theirs = ({name: p.shape for name, p in w.items()} for w in (params, teacher.params))
    return type(network) is type(teacher.network) and ours == theirs


def _inputs(objective: Objective, params: Params) -> dict[str, Input]:
    """Each observed array's shape and type, from a trial that also shows whether all parts fit."""
    trial = replace(objective, recipe=replace(objective.recipe, batch=2))
    batch, teacher = trial.draw(0, np.random.default_rng(0)), objective.teacher
    for name, array in {"x": batch.x, **batch.labels, **batch.observed}.items():
        if not isinstance(array, np.ndarray) or array.shape[:1] != (2,):
            raise InputError(f"for 2 samples, {name} must be an array (2, ...)")
    use = objective.recipe.distillation
    with np.errstate(all="ignore"):
        stages = objective.network(params, **batch.observed)
        _check_stages(stages, batch.x, "the network")
        if teacher is not None and use.runs_teacher:
            observed = batch.observed_by_teacher or batch.observed
            try:
                taught = teacher.network(teacher.params, **observed)
            except (TypeError, ValueError) as error:
                raise InputError(f"the teacher cannot take these readings: {error}") from error
            _check_stages(taught, batch.x, "the teacher")
            use.check_depths(len(stages), len(taught))
    return {name: Input(a.shape[1:], a.dtype.name) for name, a in batch.observed.items()}


def _check_stages(stages: Any, x: np.ndarray, who: str) -> None:
    if not (isinstance(stages, list | tuple) and stages and hasattr(stages[-1], "x")):
        raise InputError(f"{who} must return a list with a Stage for each stage")
    if stages[-1].x.shape != x.shape:
        raise InputError(f"{who} gives estimates of {stages[-1].x.shape} for signals of {x.shape}")


def _validator(model: Model, x: np.ndarray, observed: Arrays) -> Callable[[Params], float]:
    with naming("the validation pairs"):
        x, observed = checks.finite(x, "x"), model.observed(**observed)
        if any(x.shape[:1] != array.shape[:1] for array in observed.values()):
            raise InputError(f"x is {x.shape}, which is not one signal for each observed sample")

    def validate(params: Params) -> float:
        estimate = model.run(observed, params)
        return model.network.error(estimate, x) if np.isfinite(estimate).all() else math.nan

    return validate


def _record(objective: Objective, settings: Settings, result: Result) -> dict[str, Any]:
    """The settings that were really used, and how the run went."""
    recipe, distilled = objective.recipe, objective.teacher is not None
    used = {
        "steps": settings.steps,
        "optimiser": {"name": type(recipe.optimiser).__name__} | asdict(recipe.optimiser),
        "distillation": asdict(recipe.distillation) if distilled else None,
    }
    return {
        "recipe": asdict(recipe) | used,
        "rate": settings.schedule.rate,
        "distilled": distilled,
        "seed": settings.seed,
        "steps": result.steps,
        "seconds": result.seconds,
        "history": result.history,
    }
