"""Choosing a penalty's weight λ from the readings themselves, for images of unit spread.

With the residual r = y − A x and T = tr ∂r/∂y, Stein's unbiased estimate of the error is
‖r‖² − 2 s² T plus a constant, for noise of deviation s. Where s is unknown, generalised
cross-validation supplies it: s² = ‖r‖² / T at the λ that minimises ‖r‖² / T².

Both criteria scatter, and in dim light a chance minimum fills the image with noise. So each is
raised by a multiple of its scatter, which grows as √f for f = T_flat − T degrees of freedom.
"""

from dataclasses import dataclass

import numpy as np

from .primal_dual import PrimalDual

PROBE = 0.03  # ε, for patterns of unit norm
STEIN_MARGIN = 2.0  # times s² (√f + 1), where the 1 is for leaving the flat image at all
VALIDATION_MARGIN = 4.5  # times √f / m, as a share of the criterion
LEAST_SHARE = 1e-4  # of the smallest weight that is tried: λ for readings without noise


@dataclass(frozen=True)
class Trials:
    """What `try_weights` found.

    Parameters
    ----------
    grid : ndarray (k,)
        The weights λ, from the largest down.
    rr, T : ndarray (k, batch)
        ‖r‖² and tr ∂r/∂y at each.
    m : int
        The number of readings.
    """

    grid: np.ndarray
    rr: np.ndarray
    T: np.ndarray
    m: int


def _grid(solver: PrimalDual, penalty: str) -> np.ndarray:
    """Weights from one that flattens the image to one that barely touches it."""
    # The slowest cosine has the eigenvalue d of Δ, and gives way at λ = 1/d², or at δ/d for TV.
    d = (np.pi / max(solver.size)) ** 2
    if penalty == "tikhonov":
        return solver.power * 10 ** np.arange(np.ceil(np.log10(10 / d**2)), -3.1, -0.5)
    strong = 10 ** np.arange(np.round(np.log10(1 / d)), 0.1, -0.5)
    return solver.power * np.concatenate([strong, np.geomspace(1.08, 5e-4, 11)])


def _probe(solver: PrimalDual) -> np.ndarray:
    """b (m,) with E b bᵀ = I. It has exactly unit length along the readings of each of the slowest
    cosines, which are all that a large λ fits."""
    A, m = solver.A, solver.A.shape[0]
    b = np.random.default_rng(0).choice([-1.0, 1.0], m)
    down, across = (
        np.cos(np.pi / side * np.outer(range(4), np.arange(side) + 0.5)) for side in solver.size
    )
    slow = [np.outer(down[i], across[k - i]).ravel() for k in range(4) for i in range(k + 1)]
    Q = np.linalg.qr(np.transpose([A.forward(cosine) for cosine in slow]))[0]
    return b + Q @ (np.copysign(1, b @ Q) - b @ Q)


def try_weights(solver: PrimalDual, penalty: str, y: np.ndarray, steps: int = 30) -> Trials:
    """Solve roughly at each weight, with T ≈ bᵀ (r(y + ε b) − r(y)) / ε for one probe b.

    Parameters
    ----------
    solver : PrimalDual
    penalty : str
    y : ndarray (batch, m)
    steps : int
        At each weight. Tikhonov's penalty takes a third as many.

    Returns
    -------
    Trials
    """
    b, epsilon = _probe(solver).astype(y.dtype), PROBE * solver.power**0.5
    grid, both = _grid(solver, penalty), np.concatenate([y, y + epsilon * b])
    state, rr, T = solver.start(both), [], []
    for lam in grid:
        iterations = steps // 3 if penalty == "tikhonov" else steps
        solver.run(penalty, both, np.full(len(both), lam), state, 0, iterations)
        r, probed = np.split(both - solver.A.forward(state[0]), 2)
        rr.append(np.vecdot(r, r))
        T.append(np.vecdot(probed - r, b) / epsilon)
    return Trials(grid, np.array(rr, float), np.maximum(np.array(T, float), 1e-100), len(b))


def cross_validated_noise(trials: Trials) -> np.ndarray:
    """The noise's deviation s (batch,): 0 where fitting the readings exactly predicts them best."""
    rr, T, m = trials.rr, trials.T, trials.m
    margin = VALIDATION_MARGIN * np.sqrt(np.maximum(1 - T / T[0], 0) / m)
    best = np.argmin(rr / T**2 * (1 + margin), axis=0)
    s = np.sqrt(np.take_along_axis(rr / T, best[None], 0)[0])
    return np.where((best == len(T) - 1) & (T[-1] < 0.05 * m), 0, s)


def choose_weights(trials: Trials, s: np.ndarray) -> np.ndarray:
    """The λ (batch,) of least estimated error, for noise of deviation s (batch,)."""
    grid, rr, T = trials.grid, trials.rr, trials.T
    f = np.maximum(T[0] - T, 0)
    margin = STEIN_MARGIN * (np.sqrt(f) + np.minimum(f, 1))
    best = np.argmin(rr + s**2 * (margin - 2 * T), axis=0)
    # Below the grid ‖r‖² ∝ λ² and T ∝ λ, so the minimum is at this share of its last weight.
    share = np.clip(s**2 * T[-1] / np.maximum(rr[-1], 1e-100), LEAST_SHARE, 1)
    return grid[best] * np.where(best == len(grid) - 1, share, 1)
