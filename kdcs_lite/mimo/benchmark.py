"""The paper's DetNet, timed through the code that training runs."""

from dataclasses import replace

import numpy as np

from ..timing import best_seconds
from ..unrolled.benchmark import step_seconds
from ..unrolled.objective import Objective
from .detection import detect
from .fit import PRESETS, Transmissions
from .link import Link
from .model import Model


def detnet_rates(batch: int, seconds: float = 3.0) -> dict[str, float]:
    """Vectors a second for inference, a training step and a distillation step.

    Ninety layers, 30 symbols and 60 observations, in float32. A step includes drawing its batch.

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
    link, rng = Link(30, 60, "bpsk", "detnet", real=True), np.random.default_rng(0)
    recipe = replace(PRESETS["paper"], batch=batch)
    params = recipe.network.initial_params(link.n, rng)
    model = Model(recipe.network, params, link.describe())
    network, source = model.unrolled.network, Transmissions(link, (7, 13), np.float32)

    def inference(model: Model) -> float:
        observed = source.observe(source.draw(batch, 0, rng), rng)
        A, y, noise = (observed[name] for name in ("A", "y", "noise"))
        return best_seconds(lambda: detect(A, y, "bpsk", noise, detector=model), seconds)

    times = {"infer": inference(replace(model))}
    for name, teacher in (("train", None), ("distill", model.unrolled)):
        objective = Objective(
            network, source, recipe.for_teacher(None), teacher, source if teacher else None
        )
        times[name] = step_seconds(objective, params, seconds)
    return {name: round(batch / time, 1) for name, time in times.items()}
