"""Learning every entry of the matrix, for any signals and decoder."""

from dataclasses import dataclass, replace
from typing import Any

import autograd.numpy as anp
import numpy as np
from numpy.typing import ArrayLike

from .. import checks, unrolled
from ..kernels.threads import blas_threads
from ..nn import Params, relu
from ..operators import Diagonal, Operator, Product
from ..operators.bases import as_basis
from ..training import Settings
from ..unrolled import matrices
from ..unrolled.matrices import LinearModel, linear_design, relaxed, whitening
from .fitting import MOST_HELD, fit
from .gaussian import Gaussian
from .latent_search import LatentSearch
from .model import Design
from .priors import effort
from .search import EXACT
from .signals import as_held, as_rows, as_signals, count_first, entry_variances, split
from .sparse import L1
from .trials import Decoder, check_setting

STAGES = 20
BATCH = 128
STEPS = 2000


@dataclass(frozen=True)
class SparseNetwork(unrolled.Network, name="sparse-admm"):
    """Unrolled ADMM for  min_c ½‖B c − y‖² + λ‖c‖₁,  with B = A Ψ and x = Ψ c. From z = u = 0,

        c = v + Bᵀ(B Bᵀ + ρ I)⁻¹ (y − B v)  at  v = z − u,    z = soft(c + u, θ_i),    u ← u + c − z

    It stands in for a sparse decoder while A is learned from `start`, and so are ρ and each θ_i.
    Signals have a mean square of 1. If `nonnegative`, soft keeps only the positive part.
    """

    start: np.ndarray
    entries: str
    Psi: Operator
    nonnegative: bool

    def init(self, source: Any, rng: np.random.Generator) -> Params:
        """Falling thresholds, and the ρ of coefficients with unit variance."""
        rho = source.sigma**2 + matrices.LEAST_NOISE * self.start.shape[1]
        params = {"log_theta": np.linspace(0, -1, STAGES), "log_rho": np.log(rho), "W": self.start}
        return {name: np.array(p, np.float32) for name, p in params.items()}

    def __call__(self, params: Params, x_0: Any, noise: Any) -> list[unrolled.Stage]:
        """The last stage, for signals x₀ (batch, n) and the noise (batch, ℓ) in their readings."""
        A, theta = relaxed(params["W"], self.entries), anp.exp(params["log_theta"])
        B = self.Psi.adjoint(A)
        M = whitening(B, B, anp.exp(params["log_rho"]))
        B, y = M @ B, (x_0 @ A.T + noise) @ M.T  # Now Bᵀ(B Bᵀ + ρ I)⁻¹ is Bᵀ.
        z = u = np.zeros((len(y), B.shape[1]), np.float32)
        for i in range(STAGES):
            c_plus_u = z + (y - (z - u) @ B.T) @ B
            z = relu(c_plus_u - theta[i]) - (0 if self.nonnegative else relu(-c_plus_u - theta[i]))
            u = c_plus_u - z
        return [unrolled.Stage(self.Psi.forward(z))]

    def loss(self, stages: list[unrolled.Stage], x: Any) -> Any:
        """The mean squared error."""
        return anp.mean((stages[-1].x - x) ** 2)


@blas_threads(1)
def learn(
    signals: ArrayLike,
    measurements: int,
    noise_var: float = 0.0,
    prior: str | Decoder = "gaussian",
    entries: str = "real",
    *,
    basis: str = "auto",
    power: float = 1.0,
    validation: ArrayLike | None = None,
    axes: str | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    show_progress: bool = False,
) -> Design:
    """Learn the whole matrix for signals like these and for a decoder.

    Of three candidates, the one that the decoder does best with on held-out signals is kept.
    "drawn" is a random matrix of `fit`, under the constraint. "linear" minimises the linear MMSE
    error. "network" goes on from the better of those through an unrolled sparse solver, unless the
    prior is Gaussian or generative, or its basis is complex.

    Parameters
    ----------
    signals : array_like (count, ...)
    measurements : int
        ℓ: at most 2,048 rows, and at most 2²⁴ entries in all.
    noise_var, prior, basis, validation, axes, trials
        As in `fit`.
    entries : {"real", "nonnegative", "binary", "01"}
        The first two have a mean square of P. "binary" entries are ±√P, and "01" ones 0 or √P.
    power : float
        P.
    minutes : float, optional
    steps : int, optional
        The budget for descent, by default 2,000 steps. Only one in steps repeats exactly.
    seed : int
    show_progress : bool

    Returns
    -------
    Design
        Its `matrix()` is the learned one, and its history lists the candidates, the best first.

    Examples
    --------
    >>> signals = np.random.default_rng(0).normal(size=(200, 1)) * [1, -2, 3, -4]
    >>> A = learn(signals, 1, noise_var=1.0, entries="binary", steps=20).matrix()
    >>> A * A[0, 0]
    array([[ 1., -1.,  1., -1.]])
    """
    checks.one_of(entries, matrices.ENTRIES, "kind of entries")
    steps = STEPS if steps is None and minutes is None else steps
    Settings(steps, minutes, seed=seed)  # It checks all three.
    check_setting(measurements, noise_var)
    signals = as_signals(count_first(signals, axes))
    matrices.check_size(measurements, signals[0].size, "use fewer, or fit only variances")
    if validation is None:
        signals, validation = split(signals, MOST_HELD, seed)
    else:
        validation = count_first(validation, axes)
    x, held = as_rows(signals), as_held(validation, signals[0].size)
    # An allocation is worth its time only if it survives the constraint and might win.
    method = "uniform" if entries in matrices.TWO_LEVELS or prior == "gaussian" else "auto"
    options: dict[str, Any] = {"seed": seed, "show_progress": show_progress}
    given: Any = {"basis": basis, "power": power, "trials": trials, "validation": held}
    made = fit(signals, measurements, noise_var, prior, method, axes="count", **given, **options)
    decoder, (m, n) = made.task.decoder, (measurements, x.shape[1])
    trials = effort(decoder, m, n)[1] if trials is None else trials
    checks.whole(trials, 1, "trials", 10**6)
    held, exact = held[np.arange(trials) % len(held)], EXACT * entry_variances(x).mean()
    weights: dict[str, np.ndarray] = {}
    errors: dict[str, float] = {}

    def matrix(name: str) -> np.ndarray:
        return power**0.5 * relaxed(weights[name].astype(float), entries)

    def enter(name: str, W: np.ndarray) -> list[str]:
        """Score a candidate, and rank all so far. Among exact ones the latest wins."""
        weights[name] = matrices.rounded(matrices.projected(W, entries), entries)
        errors[name] = float(made.task.errors(matrix(name), held, 1, seed)[0].mean())
        return sorted(errors, key=lambda name: max(errors[name], exact), reverse=True)[::-1]

    enter("drawn", drawn := made.matrix(seed) / power**0.5)
    gaussian = decoder if isinstance(decoder, Gaussian) else Gaussian.fit(x)
    starts = [np.concatenate([_unit_rows(gaussian.F[:m]), drawn])[:m], drawn]
    model = _linear_model(gaussian, noise_var / power)
    Psi, nonnegative = _sparsity(decoder, x)
    sparse = not isinstance(decoder, Gaussian | LatentSearch) and Psi.dtype.kind != "c"
    seconds = minutes and 60 * minutes / (1 + sparse)
    W = linear_design(model, starts, entries, 0, steps, seconds, show_progress)
    ranked = enter("linear", W)
    if sparse:
        unit = np.sqrt(np.mean(x * x, dtype=float))
        sigma = float(np.sqrt(noise_var / power) / unit)
        learned = unrolled.fit(
            SparseNetwork(0.8 * weights[ranked[0]], entries, Psi, nonnegative),
            matrices.Signals((x / unit).astype(np.float32), m, sigma, seed),
            matrices.recipe(entries, BATCH, rate=0.02),
            steps=steps,
            minutes=minutes and minutes / 2,
            validation=matrices.latest(),
            **options,
        )
        ranked = enter("network", learned.params["W"])
    A, history = matrix(ranked[0]), [{"candidate": k, "error": errors[k]} for k in ranked]
    return replace(made, variances=np.mean(A * A, axis=0), method="learned", history=history, A=A)


def _unit_rows(F: np.ndarray) -> np.ndarray:
    """F's rows with a mean square of 1, each with the sign that makes its sum positive."""
    return F / np.copysign(np.sqrt(np.mean(F * F, axis=1)), F.sum(axis=1))[:, None]


def _linear_model(gaussian: Gaussian, noise_variance: float) -> LinearModel:
    """C = FᵀF + diag ψ and the noise, in units of the mean variance."""
    variances = gaussian.psi + np.sum(gaussian.F**2, axis=0, dtype=float)
    unit = variances.mean()
    F, psi = gaussian.F / np.sqrt(unit), gaussian.psi / unit
    return LinearModel(
        lambda A: A @ F.T @ F + A * psi, variances / unit, lambda A: noise_variance / unit
    )


def _sparsity(decoder: Decoder, x: np.ndarray) -> tuple[Operator, bool]:
    """Ψ, and whether c ≥ 0. They are an ℓ1 decoder's own, and else those of the signals."""
    if not isinstance(decoder, L1):
        decoder = L1(nonnegative=bool(x.min() >= 0))
    n, scales = x.shape[1], decoder.scales
    Psi = as_basis(
        Diagonal(np.ones(n)) if decoder.basis is None else decoder.basis, decoder.shape or n
    )
    return Psi if scales is None else Product(Psi, Diagonal(scales)), decoder.nonnegative
