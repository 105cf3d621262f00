"""Which samples a step trains on: a function of the step alone, so that runs resume exactly."""

import functools

import numpy as np


@functools.lru_cache(maxsize=2)
def _permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def shuffled(count: int, batch: int, step: int, seed: int) -> np.ndarray:
    """The indices for step 0, 1, ...: each of `count` samples once an epoch, in a new order.

    Parameters
    ----------
    count : int
        The number of samples.
    batch : int
        How many of them each step takes.
    step, seed : int

    Returns
    -------
    ndarray of int, (batch,)

    Examples
    --------
    >>> np.sort([shuffled(4, 2, step, seed=0) for step in (0, 1)], axis=None)
    array([0, 1, 2, 3])
    """
    epochs, places = np.divmod(np.arange(step * batch, (step + 1) * batch), count)
    return np.concatenate(
        [
            _permutation(count, seed, e)[places[epochs == e]]
            for e in range(epochs[0], epochs[-1] + 1)
        ]
    )
