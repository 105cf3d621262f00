"""What the network is told about the camera: its operator, and how to go back from readings."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..files.codec import register
from ..images import Size
from ..operators import Dense, Diagonal, Operator, Product, ShrinkMean
from ..solvers.inverse import is_small
from ..solvers.lmmse import lmmse_gain, readings_covariance

LEAST_VARIANCE = 1e-3  # of any pixel, over the mean: none may become impossible to correct


@register("sensing")
@dataclass(frozen=True)
class Sensing:
    """The operators that ADMM runs on.

    Attributes
    ----------
    A : Operator, (m, n)
        What the network believes the camera to be.
    K : Operator, (n, m)
        Takes residuals back to images.
    K_0 : Operator, (n, m)
    mu : ndarray, (n,)
        The network starts from μ + K₀ (y − A μ).
    A_k : Operator, (m, n)
    K_k : Operator, (n, m)
        The nominal operator, and A_kᵀ / ‖A_k‖². Every fidelity gradient goes through these two.
    """

    A: Operator
    K: Operator
    K_0: Operator
    mu: np.ndarray
    A_k: Operator
    K_k: Operator

    def __post_init__(self) -> None:
        m, n = self.A_k.shape
        shapes = (self.A.shape, self.K.shape, self.K_0.shape, self.K_k.shape, self.mu.shape)
        if shapes != ((m, n), (n, m), (n, m), (n, m), (n,)):
            raise InputError(f"operators of shapes {shapes} do not fit patterns of {m} x {n}")

    def start(self, y: np.ndarray) -> np.ndarray:
        """μ + K₀ (y − A μ): (..., m) → (..., n)."""
        if not self.mu.any():
            return self.K_0.forward(y)
        return self.mu + self.K_0.forward(y - self.A.forward(self.mu))

    def gradient(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The fidelity gradient K_k (A_k x − y), (..., n)."""
        return self.K_k.forward(self.A_k.forward(x) - y)

    def without(self, missing: np.ndarray) -> Sensing:
        """The same, ignoring the readings where the boolean `missing` (m,) is true."""
        blind = {name: _ignoring(getattr(self, name), missing) for name in ("K", "K_0", "K_k")}
        return replace(self, **blind)  # type: ignore[arg-type]


def _ignoring(K: Operator, missing: np.ndarray) -> Operator:
    if not isinstance(K, Dense):
        return Product(K, Diagonal(~missing))
    # Give the missing residuals the values that make the step K r shortest.
    basis = np.linalg.qr(K.matrix()[:, missing])[0]
    return Dense(((K.entries - basis @ (basis.T @ K.entries)) * ~missing).astype(np.float32))


def _balanced(A: Operator) -> Operator:
    """W, which shrinks the readings' mean to the size of the rest: 0/1 masks need that."""
    m = A.shape[0]
    mean_part = np.linalg.norm(A.adjoint(np.ones(m))) / np.sqrt(m)
    rest = Product(ShrinkMean(m, 0), A).norm
    return ShrinkMean(m, rest / mean_part if mean_part > 2 * rest > 0 else 1)


def _has_orthogonal_rows(A: Operator) -> bool:
    gram = A.gram()
    return gram is not None and gram.U is None


def _damped_inverse(A: Operator, rho: float) -> Operator:
    """Aᵀ (A Aᵀ + ρ I)⁻¹ = Aᵀ U (Λ + ρ I)⁻¹ Uᵀ, for an operator that knows its U and Λ."""
    U, eigenvalues, _ = A.gram()  # type: ignore[misc]
    weights = 1 / (eigenvalues + rho)
    if U is not None:
        return Product(A.H, U, Diagonal(weights), U.H)
    return Product(A.H, Diagonal(weights)) if np.ptp(weights) else float(weights[0]) * A.H


def scaled_adjoint(A: Operator) -> Operator:
    """Aᵀ W² / ‖W A‖²: the adjoint, once A and y are divided by A's spectral norm."""
    if _has_orthogonal_rows(A):
        return A.norm**-2 * A.H
    W = _balanced(A)
    norm = Product(W, A).norm
    if norm == 0:
        raise InputError("the patterns are all zero")
    return norm**-2 * Product(A.H, W, W)


def paper_sensing(A_k: Operator) -> Sensing:
    """The paper's: the nominal operator throughout, starting from x = Aᵀ y."""
    K_k = scaled_adjoint(A_k)
    return Sensing(A_k, K_k, K_k, np.zeros(A_k.shape[1], np.float32), A_k, K_k)


def fitted_sensing(
    A: Operator,
    A_k: Operator,
    size: Size,
    x: np.ndarray,
    noise_variance: float,
    compact: bool = False,
) -> Sensing:
    """The sensing that suits images like x.

        K  = P Aᵀ (A P Aᵀ + ρ I)⁻¹      a damped projection onto the readings
        K₀ = C Aᵀ (A C Aᵀ + s² I)⁻¹     the linear MMSE gain, for the images' covariance C

    The diagonal P is C's over its mean, plus 1e-3: each pixel moves as far as it tends to vary.
    For orthogonal patterns P = I, so that K is a fast transform. ρ = s² / e, where e is the mean
    squared error of the linear MMSE estimate. Where dense matrices would be too large, K and K₀ are
    one operator: A's inverse if its structure gives that, and else `scaled_adjoint(A)`.

    Parameters
    ----------
    A, A_k : Operator, (m, n)
        The operator that the network is told, and the nominal one.
    size : tuple of int
        The images' height and width.
    x : ndarray, (count, n)
    noise_variance : float
        s², by which the readings differ from A x.
    compact : bool, optional
        Keep a dense K as its factors, and use it as K₀ too.

    Returns
    -------
    Sensing
    """
    from .prior import Prior, mean_image  # SciPy's transforms are slow to import.

    m, n = A.shape
    K_k = scaled_adjoint(A_k)
    if not is_small(A):
        if A.gram() is None:
            K = K_k if A is A_k else scaled_adjoint(A)
        else:  # Without P and C, the pixels are taken as independent.
            K = _damped_inverse(A, noise_variance / (float(x.var()) + 1e-12))
        return Sensing(A, K, K, mean_image(x), A_k, K_k)
    prior, matrix = Prior(x, size, m), A.matrix()
    gain = lmmse_gain(matrix, prior.times(matrix), noise_variance).astype(np.float32)
    K_0: Operator = Dense(gain)
    sample = prior.deviations[:256]
    error = np.mean((K_0.forward(A.forward(sample)) - sample) ** 2)
    rho = float(noise_variance / (error + noise_variance * np.sum(gain**2) / n + 1e-12))
    if _has_orthogonal_rows(A):  # The transform is far quicker than a matrix.
        K = _damped_inverse(A, rho)
    else:
        P = prior.variances() + LEAST_VARIANCE
        if compact:
            S = np.linalg.inv(readings_covariance(matrix, matrix * P, rho)).astype(np.float32)
            K = K_0 = Product(Diagonal(P.astype(np.float32)), A.H, Dense(S))
        else:
            K = Dense(lmmse_gain(matrix, matrix * P, rho).astype(np.float32))
    return Sensing(A, K, K_0, prior.mu, A_k, K_k)
