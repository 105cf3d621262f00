"""The time of a training step."""

from ..kernels.threads import blas_threads
from ..nn import Params
from ..timing import best_seconds
from .checkpoints import Progress
from .loop import Draw, Loss, Settings, take_step


@blas_threads(1)
def step_seconds(
    loss: Loss, params: Params, draw: Draw, settings: Settings, budget: float
) -> float:
    """The shortest of the consecutive steps that fill `budget` seconds."""
    progress = Progress(params)

    def step() -> None:
        nonlocal progress
        progress = take_step(loss, draw, progress, settings)[1]

    return best_seconds(step, budget)
