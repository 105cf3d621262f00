"""Starting values for weights."""

import math

import numpy as np


def he_normal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """float32 N(0, 2 / fan-in), which keeps the scale through ReLU.

    Parameters
    ----------
    shape : tuple of int
        The last axis is the output, and the others multiply to the fan-in.
    rng : numpy.random.Generator

    Returns
    -------
    ndarray
    """
    return rng.standard_normal(shape, np.float32) * math.sqrt(2 / math.prod(shape[:-1]))
