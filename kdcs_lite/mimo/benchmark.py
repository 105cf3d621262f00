"""The paper's DetNet, timed through the code that training runs."""

from dataclasses import replace

import numpy as np

from ..timing import best_seconds
from ..training.benchmark import step_seconds
from .detection import detect
from .fit import PRESETS, Objective
from .link import Link
from .model import Model


def detnet_rates(batch: int, seconds: float = 3.0) -> dict[str, float]:
    """Vectors a second for inference, a training step and a distillation step.

    Ninety layers, 30 symbols and 60 observations, in float32. A step includes drawing its batch.
    """
    link, rng = Link(30, 60, "bpsk", "detnet", real=True), np.random.default_rng(0)
    recipe = replace(PRESETS["paper"], batch=batch)
    params = recipe.network.initial_params(link.n, rng)
    model = Model(recipe.network, params, link.describe())
    alone, taught = (Objective(link, (7, 13), recipe, teacher) for teacher in (None, model))

    def inference(A: np.ndarray, y: np.ndarray, noise: np.ndarray) -> float:
        return best_seconds(lambda: detect(A, y, "bpsk", noise, detector=model), seconds)

    times = {"infer": inference(*alone.draw(0, rng)[2:5])}
    for name, objective in (("train", alone), ("distill", taught)):
        settings = objective.settings(1 << 30, None, 0)
        times[name] = step_seconds(objective.loss, params, objective.draw, settings, seconds)
    return {name: round(batch / time, 1) for name, time in times.items()}
