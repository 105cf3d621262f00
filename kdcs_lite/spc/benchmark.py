"""The paper's network, timed through the code that training runs."""

from dataclasses import replace

import numpy as np

from .. import checks
from ..nn import he_normal
from ..timing import best_seconds
from ..unrolled.benchmark import step_seconds
from ..unrolled.objective import Objective
from ..unrolled.sources import Split
from .admm import ADMM
from .camera import Camera
from .examples import Examples
from .model import Model
from .presets import PRESETS
from .sensing import paper_sensing


def admm_rates(batch: int, seconds: float = 3.0) -> dict[str, float]:
    """Images a second for inference, a training step and a distillation step.

    Ten stages, 256 readings of 32x32 images, in float32. A step includes drawing its readings.

    Parameters
    ----------
    batch : int
    seconds : float, optional
        How long each of the three is timed.

    Returns
    -------
    dict of float
        The rates "infer", "train" and "distill".
    """
    checks.whole(batch, 1, "the batch", 100_000)
    recipe, rng = replace(PRESETS["paper"], batch=batch), np.random.default_rng(0)
    camera = Camera.hadamard(32, count=256)
    network = ADMM(recipe.architecture, paper_sensing(camera.patterns), camera.size, 1, recipe.loss)
    params = network.init(None, rng)
    # The last layers start at zero, which would make the first step's gradients unusually sparse.
    params |= {k: p + 0.01 * he_normal(p.shape, rng) for k, p in params.items() if p.ndim == 4}
    model = Model(recipe.architecture, params, network.sensing, camera)
    x, split = rng.random((batch, 1, 1024), np.float32), Split(np.arange(batch), np.arange(1), 0)
    poor, good = (Examples(x, None, c, split) for c in (camera.simulated(0.3, drift=True), camera))
    readings = poor.camera.sense(x, rng)[:, 0]

    def time_step(teacher: Model | None) -> float:
        guide = teacher.unrolled if teacher else None
        objective = Objective(
            network, poor, recipe.for_images(1024), guide, good if teacher else None
        )
        return step_seconds(objective, params, seconds)

    times = {
        "infer": best_seconds(lambda: model.reconstruct(readings, force=True), seconds),
        "train": time_step(None),
        "distill": time_step(model),
    }
    return {name: round(batch / time, 1) for name, time in times.items()}
