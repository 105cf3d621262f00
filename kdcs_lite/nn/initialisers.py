"""Starting values for weights."""

import math

import numpy as np


def he_normal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """float32 N(0, 2 / fan-in), which keeps the scale through ReLU. The last axis is the output."""
    return rng.standard_normal(shape, np.float32) * math.sqrt(2 / math.prod(shape[:-1]))
