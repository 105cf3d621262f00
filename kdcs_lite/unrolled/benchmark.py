"""The time of a training step."""

from ..kernels.threads import blas_threads
from ..nn import Params
from ..timing import best_seconds
from ..training.checkpoints import Progress
from ..training.loop import take_step
from .objective import Objective


@blas_threads(1)
def step_seconds(objective: Objective, params: Params, budget: float) -> float:
    """The shortest of the consecutive steps from `params` that fill `budget` seconds."""
    progress, settings = Progress(params), objective.settings(steps=1 << 30)

    def step() -> None:
        nonlocal progress
        progress = take_step(objective.gradient, objective.draw, progress, settings)[1]

    return best_seconds(step, budget)
