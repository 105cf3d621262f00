"""What the mean and covariance of many readings show, beside those of unpaired images.

Through an operator A, images of mean μ and covariance C give readings of mean A μ and covariance
S = A C Aᵀ. The real readings have ȳ and Ŝ. Two sets of scenes always differ somewhat, but they do
so as scenes vary, like S. A camera's errors leave other marks.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ...images import Size
from ...operators import Dense, Noise, Operator, Product
from ..prior import Prior
from .noise_fit import dim_and_bright, steady_and_growing
from .optics import Optics
from .optics_fit import fit_optics

CLEAR = 6  # nats by which a fixed error must be likelier than none
UNSEEN = 0.1  # how far other scenes may vary where the images do not, over the median of S
SCENES = 32  # that the optics are fitted to
OPTICS_ROUNDS = 3
SPREAD = 0.3  # The covariance cannot show a shift, so it counts for less than the mean.
NOISE_SAMPLE = 1024


class Moments:
    """The moments of the signals X (images, n), and of other scenes' readings Y (count, m)."""

    def __init__(self, X: np.ndarray, Y: np.ndarray, size: Size) -> None:
        self.X, self.Y, self.size, self.images = X, Y, size, Prior(X, size, Y.shape[1])
        self.mu, self.y_bar = X.mean(axis=0, dtype=float), Y.mean(axis=0, dtype=float)
        self.S_hat = np.cov(Y.T).reshape(Y.shape[1], -1)
        self.chance = 1 / len(X) + 1 / len(Y)  # the least share of S by which the means differ

    def S(self, A: Operator) -> np.ndarray:
        """A C Aᵀ, (m, m)."""
        return self.images.times(A.matrix()) @ A.matrix().T

    def fixed_error(self, A: Operator) -> tuple[float, np.ndarray]:
        """The variance b of each entry of A_u μ, and that vector's posterior mean (m,).

        ȳ − A μ ~ N(0, τ S + Ŝ / count + b I), at the likeliest τ and b. Drift and noise average
        out of ȳ, and other scenes only raise τ. Without clear evidence, b is 0.
        """
        s, U = np.linalg.eigh(self.S(A))
        s, d = s.clip(0) + UNSEEN * np.median(s), (self.y_bar - A.forward(self.mu)) @ U
        sampling = np.vecdot(U.T @ self.S_hat, U.T) / len(self.Y)
        taus, bs = np.geomspace(self.chance, 10, 30), np.mean(d**2) * np.geomspace(1e-6, 2, 150)
        variance = taus[:, None, None] * s + sampling + np.append(0, bs)[:, None] + 1e-30
        cost = np.sum(np.log(variance) + d**2 / variance, axis=2) / 2
        cost[:, 1:] += CLEAR
        i, j = np.unravel_index(cost.argmin(), cost.shape)
        b = float(bs[j - 1]) if j else 0.0
        return b, U @ (b / variance[i, j] * d)

    def optics(self, A_k: Operator, parts: Collection[str], radius: int) -> Optics | None:
        """Optics under which the images would read as the scenes did, or None.

        They are fitted to a few images, with readings that were moved to the mean ȳ and the
        covariance Ŝ by the least change T. First half of the whitened readings are fitted: optics
        that are real explain half of the mean's misfit in the others too.
        """
        spread, U = np.linalg.eigh(self.S(A_k) + self.S_hat)
        W = (spread.clip(0) + UNSEEN * np.median(spread) + 1e-9 * spread[-1])[:, None] ** -0.5 * U.T
        x = (self.mu + SPREAD * (self.X[:SCENES] - self.mu)).astype(np.float32)

        def refitted(A: Operator, rows: np.ndarray) -> Optics:
            S = W @ self.S(A) @ W.T
            root, inverse_root = _power(S, 0.5), _power(S, -0.5)
            T = inverse_root @ _power(root @ W @ self.S_hat @ W.T @ root, 0.5) @ inverse_root
            y = (W @ self.y_bar + A.forward(x - self.mu) @ W.T @ T)[:, rows].astype(np.float32)
            whitened = Product(Dense(W[rows].astype(np.float32)), A_k)
            return replace(fit_optics(whitened, self.size, x, y, parts, radius), A_k=A_k)

        def misfit(A: Operator) -> np.ndarray:
            return (W @ (self.y_bar - A.forward(self.mu))) ** 2

        even = np.arange(len(W)) % 2 == 0
        if not parts or misfit(A_k).mean() < 2 * self.chance:
            return None
        optics = refitted(A_k, even)
        if misfit(optics.gain * optics.operator())[~even].sum() > misfit(A_k)[~even].sum() / 2:
            return None
        for _ in range(OPTICS_ROUNDS):
            optics = refitted(optics.gain * optics.operator(), even | ~even)
        # Optics that only imitate a dense error leave it as it was, or spoil the strong readings.
        before, after = (
            np.array([self.fixed_error(A)[0], np.sum((self.y_bar - A.forward(self.mu)) ** 2)])
            for A in (A_k, optics.gain * optics.operator())
        )
        return None if ((before > 0) & (after > before / 2)).any() else optics

    def noise(self, A: Operator, kind: Noise) -> Noise:
        """The noise of a camera whose operator is A, from  y ~ N(ȳ, c S + v I).

        Each acquisition has its own contrast c and variance v, by multiplicative steps on the
        likelihood. Noise is in all of them, whereas only some scenes are finer than S expects.
        """
        Y, S = self.Y[:NOISE_SAMPLE], self.S(A)
        s, U = np.linalg.eigh(S)
        terms, P = np.array([s.clip(1e-9 * s[-1]), np.ones(len(s))]), ((Y - self.y_bar) @ U) ** 2
        amounts = np.tile([1, np.median(s)], (len(Y), 1))
        for _ in range(60):
            variance = amounts @ terms + 1e-30
            amounts *= (P / variance**2) @ terms.T / (1 / variance @ terms.T)
        v = amounts[:, 1]
        if np.quantile(v, 0.25) < np.mean(v) / 8:
            return Noise(signed=kind.signed)
        # E‖x‖² is that of the linear estimate, plus the variance that it leaves.
        AC = self.images.times(A.matrix())
        K = np.linalg.solve(S + v.mean() * np.eye(len(S)), AC)
        x = self.mu + (Y - A.forward(self.mu)) @ K
        energies = np.vecdot(x, x) + self.X.var(axis=0).sum() - np.vdot(K, AC)
        gaussian, drift = steady_and_growing(*dim_and_bright(energies, v))
        return Noise(gaussian, drift, signed=kind.signed)


def _power(S: np.ndarray, exponent: float) -> np.ndarray:
    """U Λ^exponent Uᵀ for the covariance S = U Λ Uᵀ."""
    lam, U = np.linalg.eigh(S)
    return U * lam.clip(1e-9 * lam[-1]) ** exponent @ U.T
