"""Which samples a step trains on: a function of the step alone, so that runs resume exactly."""

import functools

import numpy as np


@functools.lru_cache(maxsize=2)
def _permutation(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def shuffled(count: int, batch: int, step: int, seed: int) -> np.ndarray:
    """The indices for step 0, 1, ...: each of `count` samples once an epoch, in a new order."""
    epochs, places = np.divmod(np.arange(step * batch, (step + 1) * batch), count)
    return np.concatenate(
        [
            _permutation(count, seed, e)[places[epochs == e]]
            for e in range(epochs[0], epochs[-1] + 1)
        ]
    )
