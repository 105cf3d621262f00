"""The power allocations of Sun and Scarlett. Each gives n variances v with Σ v = nP."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..kernels.threads import blas_threads
from ..progress import share_bar
from .signals import as_rows, entry_variances
from .trials import Task, draw_matrix


@dataclass(frozen=True)
class Allocation:
    """The variances of the matrix's columns, and how they were found.

    Attributes
    ----------
    variances : ndarray (n,)
    history : list of dict
        A record for each iteration, or for each candidate that was tried.
    """

    variances: np.ndarray
    history: list[dict[str, Any]] = field(default_factory=list)


def check_budget(power: float, floor: float) -> None:
    """Refuse a power P that is not positive, or a floor outside [0, 1)."""
    checks.positive(power, "the power")
    if not 0 <= floor < 1:
        raise InputError(f"the floor must be from 0 to below 1, not {floor}")


def to_budget(weights: np.ndarray, power: float, floor: float = 0.0) -> np.ndarray:
    """Variances in proportion to `weights`, with Σ v = nP, but none below floor · P.

    Parameters
    ----------
    weights : ndarray (n,)
    power : float
        P, the mean variance.
    floor : float
        The least variance, over P.

    Returns
    -------
    ndarray (n,)
    """
    check_budget(power, floor)
    # With the k largest above the floor the scale is (n − floor (n − k)) / their sum. The right k
    # gives the smallest scale.
    n, sums = len(weights), np.cumsum(np.sort(weights)[::-1], dtype=np.float64)
    scale = np.min((n - floor * (n - np.arange(1, n + 1))) / sums)
    return power * np.maximum(scale * weights, floor)


def uniform(n: int, power: float = 1.0) -> np.ndarray:
    """v_i = P.

    Parameters
    ----------
    n : int
    power : float
        P, the mean variance.

    Returns
    -------
    ndarray (n,)
    """
    checks.whole(n, 1, "n")
    return to_budget(np.ones(n), power)


def proportional(signals: ArrayLike, power: float = 1.0, floor: float = 0.0) -> np.ndarray:
    """v_i = nP var_i / Σ var_j. A constant entry gets no power unless there is a floor.

    Parameters
    ----------
    signals : array_like (count, ...)
    power : float
        P, the mean variance.
    floor : float
        The least variance, over P.

    Returns
    -------
    ndarray (n,)

    Examples
    --------
    >>> proportional([[0.0, 0.0], [1.0, 3.0]])
    array([0.2, 1.8])
    """
    return to_budget(entry_variances(as_rows(signals)), power, floor)


@blas_threads(1)
def iterative(
    signals: ArrayLike,
    task: Task,
    power: float = 1.0,
    *,
    batch: int = 300,
    iterations: int = 20,
    alpha: float = 0.33,
    step: float = 0.1,
    decay: float = 0.95,
    seed: int = 0,
    show_progress: bool = False,
) -> Allocation:
    """The allocation that gives more power to the entries that the decoder recovers worst.

    From v = P, for t = 1..T: draw A, decode B signals, and with λ_t = step · decayᵗ,

        v_i ← v_i e^{λ_t} for the αn worst entries,   v_i ← v_i e^{−λ_t} for the αn best,

    then rescale to nP. Each record of the history has t, the batch's error and the new variances.

    Parameters
    ----------
    signals : array_like (count, ...)
    task : Task
    power : float
        P, the mean variance.
    batch, iterations : int
        B and T.
    alpha, step, decay : float
        As above.
    seed : int
    show_progress : bool

    Returns
    -------
    Allocation
    """
    x = as_rows(signals)
    checks.whole(batch, 1, "the batch")
    checks.whole(iterations, 1, "iterations")
    if not (0 < alpha < 0.5 and 0 < step <= 10 and 0 < decay <= 1):
        raise InputError("alpha must be in (0, 0.5), the step in (0, 10] and the decay in (0, 1]")
    n, rng = x.shape[1], np.random.default_rng(seed)
    v, moved, history = uniform(n, power), round(alpha * n), []
    with share_bar("iterative allocation", 0, show_progress) as show:
        for t in range(1, iterations + 1):
            A = draw_matrix(v, task.measurements, rng)
            chosen = x[rng.choice(len(x), batch, replace=batch > len(x))]
            errors = task.squared_errors(A, chosen, rng).mean(axis=0)
            order = np.lexsort((rng.random((n,)), errors))  # best first, and ties at random
            factors, lambda_t = np.ones(n), step * decay**t
            factors[order[n - moved :]] *= math.exp(lambda_t)
            factors[order[:moved]] *= math.exp(-lambda_t)
            v = to_budget(v * factors, power)
            history.append({"iteration": t, "error": float(errors.mean()), "variances": v})
            show(t / iterations, f"error {errors.mean():.3g}")
    return Allocation(v, history)
