"""Regularised images for any operator. `primal_dual` defines the penalties and solves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..images import Size, as_size
from ..kernels.threads import parallel_map
from ..operators import Dense, Hadamard, as_operator
from ..progress import share_bar
from .inverse import DampedInverse
from .primal_dual import PENALTIES, PrimalDual
from .weights import choose_weights

PIXELS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Solution:
    """The minimisers x (..., n), each one's weight λ (...), and the noise that λ was chosen for."""

    x: np.ndarray
    weight: np.ndarray
    noise: np.ndarray | None


def regularised(
    A: Any,
    y: ArrayLike,
    size: int | Size,
    penalty: str = "smooth-tv",
    weight: float | None = None,
    *,
    noise: ArrayLike | None = None,
    tolerance: float = 1e-4,
    iterations: int = 5000,
    show_progress: bool = False,
) -> Solution:
    """min ½‖A x − y‖² + λ φ(x) for each acquisition of y (..., m) by itself, in y's precision.

    Without a `weight`, each chooses its own λ: best with the standard deviation of its `noise`, a
    number or an array (...). Otherwise fine texture can be mistaken for noise, and smoothed.
    A solve ends once x moves by less than `tolerance` of its spread in a step.
    """
    inverse = A if isinstance(A, DampedInverse) else None  # Factors that several calls share.
    A = inverse.A if inverse else as_operator(A)
    size, readings = as_size(size), checks.finite_real(y, "readings")
    (m, n), batch = A.shape, readings.shape[:-1]
    checks.one_of(penalty, PENALTIES, "penalty")
    if A.dtype.kind == "c" or n != size[0] * size[1] or readings.shape[-1:] != (m,):
        raise InputError(
            f"readings {readings.shape} of {size} images need a real operator that fits them, not "
            f"{A.dtype} {A.shape}"
        )
    if weight is not None:
        checks.positive(weight, "the weight")
    deviations = None
    if noise is not None:
        deviations = np.broadcast_to(checks.finite_real(noise, "the noise"), batch).ravel()
    readings, solver = readings.reshape(-1, m), PrimalDual(inverse or DampedInverse(A), size)
    x = np.empty((len(readings), n), readings.dtype)
    weights, noises = np.empty((2, len(x)))

    def solve(part: slice) -> None:
        # Work on images of unit spread: λ then scales as x does, except for Tikhonov.
        x_0 = solver.inverse(readings[part], 1e-3 * solver.power, iterations=20)
        spread = x_0.std(axis=1, keepdims=True) + 1e-4 * abs(x_0).mean(axis=1, keepdims=True)
        spread[spread == 0] = 1
        unit = np.ones_like(spread) if penalty == "tikhonov" else spread
        y_unit, state = readings[part] / spread, solver.start(x_0 / spread)
        if weight:
            lam = weight / unit
        else:
            s = None if deviations is None else deviations[part] / spread[:, 0]
            chosen, s = choose_weights(solver, penalty, y_unit, state[0], s)
            lam, noises[part] = chosen[:, None], s * spread[:, 0]
        solver.run(penalty, y_unit, lam, state, tolerance, iterations)
        x[part], weights[part] = state[0] * spread, (lam * unit)[:, 0]
        show(part.stop / len(x))

    pieces = min(-(-x.size // PIXELS_AT_ONCE), len(x))
    parts = [slice(len(x) * i // pieces, len(x) * (i + 1) // pieces) for i in range(pieces)]
    with share_bar(penalty, 0, show_progress) as show:
        # Large images go in turn, to bound memory. A user's own code may not be safe in threads.
        if n <= PIXELS_AT_ONCE and isinstance(A, Hadamard | Dense):
            parallel_map(solve, parts)
        else:
            for part in parts:
                solve(part)
    return Solution(
        x.reshape(*batch, n), weights.reshape(batch), None if weight else noises.reshape(batch)
    )
