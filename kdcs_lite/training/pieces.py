"""A batch's gradient, taken a piece at a time so that memory does not grow with the batch."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.threads import parallel_map, thread_count
from ..nn import Params, value_and_grad
from ..recording import collector_paused, leaves, mapped

Batch = Any  # arrays that share their first axis, in tuples, named tuples and dictionaries
Loss = Callable[[Params, Batch, np.random.Generator], Any]  # a mean over the batch's samples


@collector_paused()
def batch_gradient(
    loss: Loss,
    params: Params,
    batch: Batch,
    rng: np.random.Generator,
    piece: int,
    together: int = 1,
) -> tuple[float, Params]:
    """The batch's loss and gradient. Pieces add up in a fixed order, whatever the thread count.

    Parameters
    ----------
    loss : callable
        `loss(params, batch, rng)`, a mean over the samples.
    params : dict of ndarray
    batch : tuple or dict of ndarray, (count, ...)
    rng : numpy.random.Generator
    piece : int
        The most samples that are differentiated at once.
    together : int, optional
        How many pieces may run at once, each on its own threads and with its own generator.

    Returns
    -------
    value : float
    gradients : dict of ndarray
        Shaped as `params`.
    """
    count = len(leaves(batch)[0])
    if count <= piece:
        return value_and_grad(loss, params, batch, rng)
    piece = piece if together == 1 else even_piece(count, piece)
    starts, errors = range(0, count, piece), np.geterr()
    generators = [rng] * len(starts) if together == 1 else rng.spawn(len(starts))

    def differentiate(start: int) -> tuple[float, Params]:
        part = mapped(lambda array: array[start : start + piece], batch)
        share, own_rng = min(piece, count - start) / count, generators[start // piece]
        with np.errstate(**errors):  # Each thread has its own.
            return value_and_grad(lambda p: share * loss(p, part, own_rng), params)

    total: Params = {}
    value, width = 0.0, min(together, thread_count())
    for first in range(0, len(starts), width):
        for part_value, gradients in parallel_map(differentiate, starts[first : first + width]):
            value += part_value
            while gradients:
                name, g = gradients.popitem()
                total[name] = np.add(total[name], g, out=total[name]) if name in total else g.copy()
    return value, {name: total[name] for name in params}


def even_piece(count: int, most: int) -> int:
    """A size for pieces, up to `most`. An even number of equal ones leaves no thread waiting."""
    fewest = 2 * math.ceil(count / (2 * most))
    exact = (pieces for pieces in range(fewest, 3 * fewest // 2 + 1, 2) if count % pieces == 0)
    return math.ceil(count / next(exact, fewest))
