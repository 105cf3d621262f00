"""The likeliest dense error, from readings of unknown scenes:  y = (B + A_u) x + w.

A network that knows the scenes gives x̂ ≈ E[x | y], and the residual e = y − A x̂. What is still
unknown of A_u counts as noise, of variance v. The gradient of the log posterior by A is then

    G = ω (Σ e x̂ᵀ − N · E[e x̂ᵀ]) / v − (A − B) / σ²

where Σ runs over the N real acquisitions, and E is the mean over simulated ones. That mean takes
away what any network gives on a camera that it knows, so G = 0 at the true camera however poor
the network is. The simulations rest on a finite number of images, and ω = 1 / (1 + N / images)
allows for that. Fisher's information is near ω N · J ⊗ M / v, with J = E[e eᵀ] / v and M = E[x xᵀ].
In their eigenvectors U and V, each round takes a damped Newton step entry by entry:

    Δ_ij = G_ij / (ω N max(J_i, J₀) (M_j + ε) / v + 1 / σ²)

Where J is small, a change of the camera looks like a change of the scenes, and J₀ keeps the scenes'
own differences from the images out of A. While x̂ is poor, its errors would explain e through pixels
that no scene lights, and ε, a share of its squared error, holds those back. After the step, v moves
until real and simulated residuals are equal.

A fits its own acquisitions too well. So each is given back the share c that it put into A, as in
approximate message passing, and y + c is like the reading of a new scene.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...operators import Dense, Noise
from ..camera import Camera
from .dense_error import DenseRegression
from .noise_fit import dim_and_bright, steady_and_growing
from .scene_priors import ScenePrior

STEP, MOMENTUM = 0.7, 0.5
HOLD_BACK = 0.03  # ε over the squared error of a whole picture
LEAST_J = 0.25  # J₀
MOST_DIRECTIONS = 1024  # of the scenes, along which A_u is estimated
LEAST_SIMULATED, MOST_SIMULATED = 1500, 6000  # acquisitions in a round


class Round(NamedTuple):
    """An estimate of the camera, with v as the held-out acquisitions show it."""

    camera: Camera
    variance: float


def directions(X: np.ndarray, pairs: DenseRegression | None, ridge: float) -> np.ndarray:
    """V (n, rank), such that A_u = Z Vᵀ has independent entries Z, and scenes uncorrelated Vᵀ x.

    Known scenes X_p have left each row of A_u the covariance σ² R², with R = (I + X_pᵀX_p /
    `ridge`)^(−1/2). So V is R times the principal directions of R x, for the scenes X (count, n).
    """

    def times_R(x: np.ndarray) -> np.ndarray:
        if pairs is None:
            return x
        return x - (x @ pairs.V * (1 - (1 + pairs.lam / ridge) ** -0.5)) @ pairs.V.T

    X = X if X.shape[1] <= 2 * MOST_DIRECTIONS else X[: 2 * MOST_DIRECTIONS]
    principal = DenseRegression(times_R(X)).V[:, ::-1][:, :MOST_DIRECTIONS]
    return times_R(principal.T).T.astype(np.float32)


def rounds(
    camera: Camera,
    V: np.ndarray,
    Z: np.ndarray,
    sigma: float,
    Y: np.ndarray,
    held: int,
    prior: ScenePrior,
    rng: np.random.Generator,
) -> Iterator[Round]:
    """Ever better estimates A = B + Z Vᵀ of the camera, without end.

    Parameters
    ----------
    camera : Camera
        Its operator is B, and its Gaussian noise and uncertainty make up the first v.
    V : ndarray (n, rank)
        From `directions`.
    Z : ndarray (m, rank)
        Where to start.
    sigma : float
    Y : ndarray (N + held, m)
        The readings. The last `held` only judge the fit.
    held : int
    prior : ScenePrior
    rng : Generator
    """
    B, N = camera.operator.matrix().astype(np.float32), len(Y) - held
    simulated = int(np.clip(max(N, 3 * len(B)), LEAST_SIMULATED, MOST_SIMULATED))
    energy, M = np.mean(np.vecdot(prior.X, prior.X)), np.mean((prior.X @ V) ** 2, axis=0)
    omega = 1 / (1 + N / prior.count)
    c, c_step, Z_step = np.zeros_like(Y), 0.0, 0.0
    while True:
        A, v = B + Z @ V.T, float(camera.noise.gaussian**2 + camera.uncertainty**2 * energy)
        camera = replace(camera, operator=Dense(A))
        estimate = prior.estimator(camera, rng)
        x_hat = estimate(Y + c)
        e = Y + c - x_hat @ A.T
        x_sim = prior.drawn(simulated, x_hat, rng)
        y_sim = camera.sense(x_sim[:, None], rng)[:, 0]
        x_hat_sim, w_sim = estimate(y_sim), y_sim - x_sim @ A.T
        e_sim = y_sim - x_hat_sim @ A.T
        yield Round(camera, v * float(np.mean(e[N:] ** 2) / np.mean(e_sim**2)))

        # w xᵀ has the mean 0. Taking away the part of e that follows w steadies E[e x̂ᵀ].
        following = w_sim * (np.vdot(e_sim, w_sim) / np.vdot(w_sim, w_sim))
        expected = (e_sim.T @ x_hat_sim - following.T @ x_sim) @ V / simulated
        z = x_hat[:N] @ V
        G = omega * (e[:N].T @ z - N * expected) / v - Z / sigma**2
        J, U = np.linalg.eigh(e_sim.T @ e_sim / (simulated * v))
        error = np.mean(np.sum((x_hat_sim - x_sim) ** 2, axis=1))
        curvature = np.maximum(M, np.mean(z**2, axis=0)) + HOLD_BACK * error * np.vecdot(V.T, V.T)
        variances = 1 / (
            omega * N / v * np.outer(J.clip(LEAST_J), curvature) + sigma**-2
        )  # (m, rank)
        own_share = omega * (z**2 @ variances.T * (e[:N] @ U / v)) @ U.T
        Z_step = MOMENTUM * Z_step + STEP * U @ (variances * (U.T @ G))
        c_step = MOMENTUM * c_step + STEP * (own_share - c[:N])
        Z, c[:N] = Z + Z_step, c[:N] + c_step
        camera = _matched(camera, (x_hat, e), (x_hat_sim, e_sim))


def _matched(camera: Camera, real: tuple[np.ndarray, ...], sim: tuple[np.ndarray, ...]) -> Camera:
    """The camera with v = s² + u² ‖x‖² moved toward equal residuals in two sets of (x̂, e)."""
    (energies, found), (_, expected) = (
        dim_and_bright(np.vecdot(x, x), np.mean(e**2, axis=1)) for x, e in (real, sim)
    )
    assumed = camera.noise.gaussian**2 + camera.uncertainty**2 * energies
    s, u = steady_and_growing(energies, assumed * np.clip(found / expected, 0.4, 1.5))
    return replace(camera, noise=Noise(s, signed=camera.noise.signed), uncertainty=u)
