"""A batch's gradient, taken a piece at a time so that memory does not grow with the batch."""

from collections.abc import Callable
from itertools import pairwise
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
    if together == 1:
        edges = [*range(0, count, piece), count]
        generators = [rng] * (len(edges) - 1)
    else:  # Equal pieces, and an even number of them, leave no thread waiting.
        pieces = min(-(-count // (2 * piece)) * 2, count)
        edges, generators = [count * i // pieces for i in range(pieces + 1)], rng.spawn(pieces)
    jobs, errors = list(zip(pairwise(edges), generators, strict=True)), np.geterr()

    def differentiate(job: Any) -> tuple[float, Params]:
        (start, stop), own_rng = job
        part, share = mapped(lambda array: array[start:stop], batch), (stop - start) / count
        with np.errstate(**errors):  # Each thread has its own.
            return value_and_grad(lambda p: share * loss(p, part, own_rng), params)

    total: Params = {}
    value, width = 0.0, min(together, thread_count())
    for first in range(0, len(jobs), width):
        for part_value, gradients in parallel_map(differentiate, jobs[first : first + width]):
            value += part_value
            while gradients:
                name, g = gradients.popitem()
                total[name] = np.add(total[name], g, out=total[name]) if name in total else g.copy()
    return value, {name: total[name] for name in params}
