"""Adam's running moments and its direction, in one pass over memory."""

import numpy as np

from . import buffers
from .compiler import kernel
from .threads import parallel_for

GRAIN = 1 << 17


@kernel
def _adam(
    start: int,
    stop: int,
    direction: np.ndarray,
    m: np.ndarray,
    v: np.ndarray,
    g: np.ndarray,
    old_m: np.ndarray,
    old_v: np.ndarray,
    constants: np.ndarray,
) -> None:
    beta1, rest1, beta2, rest2, unbias1, unbias2, epsilon = constants
    for i in range(np.uint64(start), np.uint64(stop)):  # Unsigned indices let the loop vectorise.
        m[i] = beta1 * old_m[i] + rest1 * g[i]
        v[i] = beta2 * old_v[i] + rest2 * (g[i] * g[i])
        direction[i] = unbias1 * m[i] / (np.sqrt(unbias2 * v[i]) + epsilon)


def adam(
    g: np.ndarray, m: np.ndarray, v: np.ndarray, betas: tuple[float, float], epsilon: float, t: int
) -> list[np.ndarray]:
    """m̂ / (√v̂ + ε) at step t and the new m and v, for real arrays of one shape."""
    b1, b2 = betas
    constants = np.array(
        [b1, 1 - b1, b2, 1 - b2, 1 / (1 - b1**t), 1 / (1 - b2**t), epsilon], g.dtype
    )
    results = [buffers.returnable((g.size,), g.dtype) for _ in range(3)]
    given = (buffers.native(array, g.dtype).reshape(g.size) for array in (g, m, v))
    parallel_for(_adam, g.size, *results, *given, constants, grain=GRAIN)
    return [result.reshape(g.shape) for result in results]
