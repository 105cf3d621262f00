"""Bayesian linear regression for a dense error:  y = (γ B + A_u) x + w.

B is the operator so far. Entries of A_u are N(0, σ²) and those of w are N(0, s²). In the
eigenvectors V of XᵀX = V diag(λ) Vᵀ the problem separates, so γ and s²/σ² can be chosen by their
marginal likelihood at almost no cost.
"""

from dataclasses import dataclass

import numpy as np

from ...kernels.threads import blas_threads, thread_count
from ...operators import Dense, Operator

LARGE = 2048  # the rank from which BLAS's own threads pay
CHUNK = 4096  # pairs converted to double precision at once


@dataclass(frozen=True)
class DenseError:
    """The posterior mean of B + A_u / γ, with σ on the same scale."""

    operator: Dense
    gain: float
    sigma: float
    V: np.ndarray
    learnt: np.ndarray  # λ / (λ + s²/σ²): the share of A_u that is known along each eigenvector

    def variance(self, x: np.ndarray) -> np.ndarray:
        """The posterior variance of each reading of the signals x (count, n)."""
        x = x.astype(np.float64)
        return self.sigma**2 * np.maximum(np.vecdot(x, x) - (x @ self.V) ** 2 @ self.learnt, 0)


def memory_needed(count: int, m: int, n: int) -> int:
    rank = min(count, n)
    return 8 * (4 * m * n + 2 * rank * n + 3 * rank**2)


class DenseRegression:
    """The part of the regression that depends only on the signals X (count, n)."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = X
        with blas_threads(thread_count() if min(X.shape) > LARGE else 1):
            if len(X) >= X.shape[1]:
                blocks = (X[i : i + CHUNK].astype(np.float64) for i in range(0, len(X), CHUNK))
                lam, V = np.linalg.eigh(sum(block.T @ block for block in blocks))
            else:
                wide = X.astype(np.float64)
                lam, U = np.linalg.eigh(wide @ wide.T)
                V = wide.T @ (U / np.sqrt(np.maximum(lam, 1e-300)))
        seen = lam > 1e-12 * lam[-1]
        self.lam, self.V = lam[seen], V[:, seen]

    def whitened(self, Y: np.ndarray, error: DenseError) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of the pairs whose misfit A_u x + w is independent and of one variance.

        Parameters
        ----------
        Y : ndarray (count, m)
        error : DenseError
            It gives the ratio of A_u to the noise.

        Returns
        -------
        ndarray (rank, n), ndarray (rank, m)
            Signals and their readings, those that the pairs measured best first.
        """
        scale = np.sqrt(error.learnt)[:, None]  # 1 / √(σ² + s²/λ), up to a factor
        along_V = self.V.T @ (self.X.T @ Y) / self.lam[:, None]
        return (scale * self.V.T)[::-1].astype(self.X.dtype), (scale * along_V)[::-1]

    def fit(self, B: Operator, Y: np.ndarray) -> DenseError:
        """The posterior of A_u, from the operator so far, B (m, n), and readings Y (count, m)."""
        lam, V, (count, m) = self.lam, self.V, Y.shape
        XtR, energy = np.zeros(B.shape[::-1]), 0.0
        for i in range(0, count, CHUNK):
            X = self.X[i : i + CHUNK].astype(np.float64)
            R = Y[i : i + CHUNK] - B.forward(X)
            XtR += X.T @ R
            energy += float(np.vdot(R, R))
        # Along eigenvector i, the residuals r_i − (γ − 1) p_i are N(0, σ² λ_i + s²); the rest of
        # their energy is noise alone.
        root = np.sqrt(lam)[:, None]
        r, p = V.T @ XtR / root, B.forward(V.T) * root
        rr, rp, pp = np.vecdot(r, r), np.vecdot(r, p), np.vecdot(p, p)
        outside = max(energy - rr.sum(), 1e-14 * pp.sum() * (1 - len(lam) / count), 0)

        ratio = lam[-1] * np.logspace(-14, 4, 145)[:, None]  # candidates for s²/σ²
        weight = ratio / (lam + ratio)  # s² over each variance

        def likeliest(delta: np.ndarray) -> tuple[int, float]:
            """The best candidate's number and its s², given γ − 1 for each or for all."""
            misfit = weight @ rr - 2 * delta * (weight @ rp) + delta**2 * (weight @ pp)
            s2 = np.maximum(misfit + outside, 1e-300) / (count * m)
            best = int(np.argmin(count * np.log(s2) - np.log(weight).sum(axis=1)))
            return best, s2[best]

        deltas = (weight @ rp) / np.maximum(weight @ pp, 1e-300)
        best, s2 = likeliest(deltas)
        # Blur, misalignment or other patterns altogether weaken fine detail. That lowers γ, but
        # says nothing about the units, and must not dim scenes that the pairs did not span. Then
        # γ lies further from the plain least-squares gain than the model of A_u allows.
        delta, plain = deltas[best], rp.sum() / pp.sum()
        if (
            delta < -0.5
            or abs(delta - plain) > 4 * np.sqrt(s2 * pp @ (1 / weight[best])) / pp.sum()
        ):
            delta = plain if plain > -0.5 else 0.0
            best, _ = likeliest(np.array(delta))
        learnt, gamma = 1 - weight[best], 1 + float(delta)
        # E[A_u] = Rᵀ X (XᵀX + s²/σ² I)⁻¹
        along_V = (r - delta * p) * learnt[:, None] / (root * gamma)
        operator = Dense((B.matrix() + along_V.T @ V.T).astype(np.float32))
        # σ² = ‖E[A_u]‖² over the number of entries that the pairs determine
        sigma = np.sqrt(np.sum(along_V**2) / (m * learnt.sum()))
        return DenseError(operator, gamma, float(sigma), V, learnt)
