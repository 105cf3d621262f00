"""The camera as a differentiable function of its patterns: a linear model, and unrolled ADMM."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import autograd.numpy as anp
import numpy as np

from ..images import Size
from ..nn import Params, constant
from ..operators import Noise
from ..solvers.components import principal_components
from ..solvers.lmmse import lmmse_gain
from ..unrolled import Network, Source, Stage
from ..unrolled.matrices import LEAST_NOISE, LinearModel, relaxed, whitening
from ..unrolled.sources import Arrays
from .model import Model
from .sensing import LEAST_VARIANCE

SHRINKAGES = (0.0, 0.03, 0.1, 0.3, 0.5, 0.7, 1.0)
RANK = 1024  # of the sample covariance, at most
SAMPLE_PIXELS = 1 << 24  # of the images that give it


def noise_variance(noise: Noise, energy: Any, total: Any, Ax: Any) -> Any:
    """The variance of readings A x, from ‖x‖² and Σ x, as `Noise.read` draws them."""
    light = total if noise.signed else Ax
    return noise.gaussian**2 + noise.drift**2 * energy + noise.photon * light


def linear_model(
    x: np.ndarray, held: np.ndarray, size: Size, m: int, noise: Noise
) -> tuple[LinearModel, list[np.ndarray]]:
    """The images' covariance C = (1 − s) FᵀF + Dᵀ diag(ψ) D, and rows that suit it.

    F holds principal components, and D is the cosine transform. The spectrum ψ is s times the
    images', plus 1 − s times what F leaves of it. The shrinkage s is that under which the
    strongest cosines best predict the held-out images.

    Parameters
    ----------
    x, held : ndarray (count, n)
    size : (int, int)
    m : int
    noise : Noise

    Returns
    -------
    model : LinearModel
    rows : list of ndarray (m, n)
        The strongest cosines, and the principal components if there are m. Their mean square is 1.
    """
    from scipy.fft import dct

    n, mu = x.shape[1], x.mean(axis=0)
    kind = np.float32 if noise.signed else np.float64  # Under 0/1 the mean swamps the rest.
    U, V = (dct(np.eye(side, dtype=kind), axis=0, norm="ortho") for side in size)

    def between(U: np.ndarray, X: Any, V: np.ndarray) -> Any:
        """U X Vᵀ, transposed, for each row of X as an image."""
        X = anp.reshape(anp.reshape(X, (-1, len(V))) @ V.T, (-1, len(U), len(V)))
        return anp.reshape(anp.reshape(anp.swapaxes(X, 1, 2), (-1, len(U))) @ U.T, (-1, n))

    Z = x[:: -(-x.size // SAMPLE_PIXELS)] - mu
    deviations, directions = principal_components(Z, RANK)
    F = (deviations[:, None] * directions).astype(kind)
    spectrum = np.mean(between(U, Z, V) ** 2, axis=0)
    left = np.maximum(spectrum - np.sum(between(U, F, V) ** 2, axis=0), 0)

    def covariance(s: float) -> Callable[[Any], Any]:
        def times(A: Any) -> Any:
            AC = between(V.T, between(U, A, V) * (s * spectrum + (1 - s) * left), U.T)
            return AC if s == 1 else AC + ((1 - s) * (A @ F.T)) @ F

        return times

    picks = np.argsort(-spectrum, kind="stable")[:m, None] == np.arange(n)
    cosines = between(V.T, picks * kind(n**0.5), U.T)
    A, Z = cosines[:256], held - mu
    energy, total = float(np.mean(np.vecdot(x, x))), float(mu.sum())
    variance = noise_variance(noise, energy, total, total / 2)
    sample, stationary = (covariance(s)(A).astype(float) for s in (0, 1))

    def error(s: float) -> float:
        K = lmmse_gain(A, (1 - s) * sample + s * stationary, variance)
        mse = np.sum((Z - Z @ A.T @ K.T) ** 2, axis=1) + variance * np.sum(K * K)
        return np.mean(np.log(mse + 1e-6 * n))

    s = min(SHRINKAGES, key=error)
    times, own = covariance(s), np.sum(F * F, axis=0) + left.mean()
    if n <= RANK:  # One product with C itself is quicker.
        C = times(np.eye(n, dtype=kind))
        times = lambda A: A @ C  # noqa: E731
    variances = (1 - s) * own + s * spectrum.mean()
    model = LinearModel(times, variances, lambda A: noise_variance(noise, energy, total, mu @ A.T))
    return model, [cosines] + [n**0.5 * directions[:m]] * (len(directions) >= m)


@dataclass(frozen=True)
class Ordered(Stage):
    """An estimate, with the mean of log e_k: the linear errors of the first k patterns."""

    leading: Any = 0.0


@dataclass(frozen=True)
class PatternNetwork(Network, name="patterns"):
    """A `trained` ADMM network that now takes its own readings, through patterns that it learns.

    Its K and K₀ are those of `sensing.fitted_sensing`, made anew from A at every step. `order`
    weighs the leading patterns' linear error in the loss.
    """

    trained: Model
    model: LinearModel
    noise: Noise
    entries: str
    order: float

    def init(self, source: Source, rng: np.random.Generator) -> Params:
        """The trained weights, and its patterns as W, a little inside their bounds."""
        A = self.trained.camera.patterns.matrix().astype(np.float32)
        return self.trained.params | {"W": np.where(A > 0, 0.8, -0.8).astype(np.float32)}

    def __call__(self, params: Params, x_0: Any, noise: Any) -> list[Stage]:  # type: ignore[override]
        """The last stage, for images x₀ (batch, 1, n) and noise (batch, m) of unit variance."""
        model, mu = self.model, self.trained.sensing.mu
        A = relaxed(params["W"], self.entries).astype(model.variances.dtype)
        M_0, B = model.gain(A)
        log_e = model.log_errors(B)
        rho = constant(anp.mean(model.noise_variance(A)) * len(mu) / anp.exp(log_e[-1]))
        AP = A * (model.variances / model.variances.mean() + LEAST_VARIANCE)
        M = whitening(A, AP, rho + LEAST_NOISE * len(mu))

        def operator(product: Callable[[Any], Any]) -> Any:
            return SimpleNamespace(forward=lambda v: product(v[:, 0]).astype(np.float32)[:, None])

        sensing = SimpleNamespace(
            A=operator(lambda x: x @ A.T),
            K=operator(lambda r: r @ M.T @ M @ AP),
            start=operator(lambda y: mu + (y - mu[None] @ A.T) @ M_0.T @ B).forward,
        )
        Ax = sensing.A.forward(x_0)
        energy, total = (anp.sum(v, axis=2, keepdims=True) for v in (x_0 * x_0, x_0))
        y = Ax + (noise_variance(self.noise, energy, total, Ax) + 1e-12) ** 0.5 * noise[:, None]
        x = replace(self._admm, sensing=sensing)(params, y)[-1].x
        return [Ordered(x, leading=anp.mean(log_e))]

    @property
    def _admm(self) -> Any:
        return self.trained.unrolled.network

    def loss(self, stages: list[Any], x: Any) -> Any:
        """ADMM's loss, plus `order` times that of the leading patterns."""
        return self._admm.loss(stages, x) + self.order * stages[-1].leading

    def piece(self, observed: Arrays) -> int:
        """Half the batch, since each piece makes K and K₀ again."""
        return min(-(-len(observed["x_0"]) // 2), 32)
