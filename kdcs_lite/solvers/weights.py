"""Choosing a penalty's weight λ from the readings themselves, for images of unit spread.

With the residual r = y − A x and T = tr ∂r/∂y, Stein's unbiased estimate of the error is
‖r‖² − 2 s² T plus a constant, for noise of deviation s. Where s is unknown, generalised
cross-validation supplies it: s² = ‖r‖² / T at the λ that minimises ‖r‖² / T².
"""

import numpy as np

from .primal_dual import PrimalDual

# The weights that are tried, for patterns of unit norm.
TV_WEIGHTS = np.geomspace(0.5, 5e-4, 10)
TIKHONOV_WEIGHTS = np.geomspace(30, 1e-3, 10)
PROBE = 0.03  # ε, on the same scale
TRIAL_ITERATIONS = 30


def _trials(
    solver: PrimalDual, penalty: str, y: np.ndarray, x_0: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each λ from the largest down, with its ‖r‖² and T (weights, batch).

    T ≈ bᵀ (r(y + ε b) − r(y)) / ε for one vector b of random signs.
    """
    grid = solver.power * (TIKHONOV_WEIGHTS if penalty == "tikhonov" else TV_WEIGHTS)
    b = np.random.default_rng(0).choice([-1, 1], y.shape[1]).astype(y.dtype)
    epsilon = PROBE * solver.power**0.5
    both = np.concatenate([y, y + epsilon * b])
    state, rr, T = solver.start(np.concatenate([x_0, x_0])), [], []
    for lam in grid:
        solver.run(penalty, both, np.full((len(both), 1), lam), state, 0, TRIAL_ITERATIONS)
        r, probed = np.split(both - solver.A.forward(state[0]), 2)
        rr.append(np.vecdot(r, r))
        T.append(np.vecdot(probed - r, b) / epsilon)
    return grid, np.array(rr, float), np.maximum(np.array(T, float), 1e-100)


def choose_weights(
    solver: PrimalDual, penalty: str, y: np.ndarray, x_0: np.ndarray, s: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """λ and s, both (batch,), for readings y (batch, m) and their linear images x_0."""
    grid, rr, T = _trials(solver, penalty, y, x_0)
    if s is not None:
        return grid[np.argmin(rr - 2 * s**2 * T, axis=0)], s
    # Under Tikhonov's penalty edges look like noise, so s always comes from an edge-keeping one.
    _, rr_tv, T_tv = _trials(solver, "smooth-tv", y, x_0) if penalty == "tikhonov" else (0, rr, T)
    s2 = (rr_tv / T_tv)[np.argmin(rr_tv / T_tv**2, axis=0), np.arange(len(y))]
    return grid[np.argmin(rr - 2 * s2 * T, axis=0)], np.sqrt(s2)
