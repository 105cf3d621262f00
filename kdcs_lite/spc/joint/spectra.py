"""The channels of an acquisition, solved in a basis of their own spectra.

With readings Y (channels, m), noise S = diag(s) and the orthonormal basis V (channels, r) of
`subspace`, the r rows of Vᵀ S⁻¹ Y hold the whole scene, with noise of deviation 1. For any
invertible B (r, r), they are solved as

    X = S V B⁻¹ solve(B Vᵀ S⁻¹ Y)

Two choices of B compete, and `Validation` mixes them for each channel:

    principal    gathers the scene into few strong pictures, which suits noise and photographs
    pure         r rows of V: denoised channels, as sparse as the scene's own. At full rank this is
                 each channel alone.
"""

from functools import partial

import numpy as np

from ...solvers.inverse import DampedInverse
from .subspace import are_unrelated, low_rank, noise_floor
from .validation import LEAST_READINGS, Solver, Validation


def in_basis(
    solver: Solver,
    V: np.ndarray,
    B: np.ndarray,
    inverse: DampedInverse,
    y: np.ndarray,
    s: np.ndarray,
) -> np.ndarray:
    """The signals X (channels, n) above. Outside the subspace, each channel keeps its flat level.

    `inverse` may be that of the trial's readings; V, B, y and s are as in the module's text.
    """
    s = np.maximum(s, noise_floor(y))[:, None]
    unmix, mix = B @ (V / s).T, s * V @ np.linalg.inv(B)
    parts = solver(inverse, (unmix @ y).astype(y.dtype), np.linalg.norm(B, axis=1))[0]
    level = inverse.flat_level(y.astype(float))[:, None]
    return mix.astype(y.dtype) @ parts + (level - mix @ (unmix @ level)).astype(y.dtype)


def principal_mixing(trials: Validation, V: np.ndarray, y: np.ndarray, s: np.ndarray) -> np.ndarray:
    """The rotation B (r, r) that makes the rows of B Vᵀ S⁻¹ Y uncorrelated in their detail."""
    U = V.T @ (trials.detail(y) / np.maximum(s, noise_floor(y))[:, None])
    B = np.linalg.eigh(U @ U.T)[1].T
    return B * np.where(B @ V.sum(axis=0) < 0, -1, 1)[:, None]  # so that light stays positive


def solve_channels(
    solver: Solver, trials: Validation, y: np.ndarray, s: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the channels of one acquisition together.

    Parameters
    ----------
    solver : Solver
        Of single channels, which may have both signs and any scale.
    trials : Validation
        For the operator A (m, n).
    y : ndarray, (channels, m)
    s : ndarray, (channels,), optional
        The deviation of each channel's noise. By default it is estimated.

    Returns
    -------
    x : ndarray, (channels, n)
    s : ndarray, (channels,)
        The noise that was assumed.
    """
    from scipy.linalg import qr

    inverse, live = trials.inverse, y.any(axis=1)
    if live.sum() < 2 or y.shape[1] < LEAST_READINGS:
        return solver(inverse, y, s)
    if not live.all():
        x, noise = np.zeros((len(y), trials.A.shape[1]), y.dtype), np.zeros(len(y))
        x[live], noise[live] = solve_channels(solver, trials, y[live], s if s is None else s[live])
        return x, noise

    V, y, s = low_rank(solver, trials, y, s) or (np.eye(len(y)), y, s)
    way, r = partial(in_basis, solver, V), V.shape[1]
    if r == len(y):
        x, s = solver(inverse, y, s)
        pure = lambda *problem: solver(*problem)[0]  # noqa: E731
    else:
        assert s is not None
        pure = partial(way, V[qr(V.T, mode="r", pivoting=True)[1][:r]])
        x = pure(inverse, y, s)
    if r == 1 or (r == len(y) and are_unrelated(trials.detail(y))):
        return x, s
    principal = partial(way, principal_mixing(trials, V, y, s))
    w = trials.shares((pure, principal), y, s, prior=0.5)
    return (trials.mixed(x, principal(inverse, y, s), w) if w.any() else x), s
