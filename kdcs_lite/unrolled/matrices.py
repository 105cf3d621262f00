"""Learning the matrix A (m, n) itself, under a constraint on its entries.

A is a function of free weights W, and each step of descent is projected back onto a set:

    "real"          A = W / rms(W)
    "nonnegative"   A = W / rms(W),     W ≥ 0
    "binary"        A = W,              −1 ≤ W ≤ 1, pulled ever harder towards ±1
    "01"            A = (1 + W) / 2,    likewise

Since the entries reach ±1 a few at a time, those still free make up for the others' rounding.
`linear_design` descends on the linear MMSE error. A `Network` goes on from there if it has the
weight "W", takes `Signals` as its source, and trains under `recipe`.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from ..errors import InputError
from ..nn import Adam, Params, Schedule, Soap, constant, value_and_grad
from ..nn.optimisers import State
from ..programs import Replay
from ..recording import as_one_call
from ..training import Settings, shuffled
from ..training.checkpoints import Progress
from ..training.loop import minimise
from .recipe import Recipe
from .sources import Arrays, Source

ENTRIES = ("real", "nonnegative", "binary", "01")
TWO_LEVELS = ("binary", "01")
LEAST_NOISE = 1e-5  # of tr C. Without any, a design could rest on readings that nearly cancel.
LINEAR_STEPS = 500  # More gain nothing.
MOST_ROWS, MOST_ENTRIES = 2048, 1 << 24


def check_size(m: int, n: int, alternative: str) -> None:
    """Refuse a matrix whose descent, at m²n operations a step, would not end in minutes."""
    if m > MOST_ROWS or m * n > MOST_ENTRIES:
        raise InputError(
            f"a learned matrix has at most {MOST_ROWS:,} rows and {MOST_ENTRIES:,} entries, "
            f"not {m:,} x {n:,}: {alternative}"
        )


def projected(W: np.ndarray, entries: str) -> np.ndarray:
    """The nearest weights that the constraint allows."""
    if entries in TWO_LEVELS:
        return W.clip(-1, 1)
    if entries == "nonnegative":
        W = W.clip(min=0) if W.max() > 0 else np.ones_like(W)
    return W / np.sqrt(np.mean(W * W))


def relaxed(W: Any, entries: str) -> Any:
    """A while it is learned."""
    if entries in TWO_LEVELS:
        return W if entries == "binary" else (1 + W) / 2
    return W / anp.sqrt(anp.sum(W * W) / W.size)


def rounded(W: np.ndarray, entries: str) -> np.ndarray:
    """The weights whose A meets the constraint exactly."""
    return np.where(W < 0, -1, 1).astype(W.dtype) if entries in TWO_LEVELS else W


@dataclass(frozen=True)
class Projected(Soap):
    """SOAP, whose step for "W" is Adam's direction d with a pull to ±1 and a projection Π:

        W ← Π((1 + 3 pull · s² / T) W − step · (1 − s) d)

    Under a linear schedule from `peak`, s = 1 − rate / peak is the share of the budget that is
    spent, and T = t / s the number of steps in all. So whatever the budget, the pull alone would
    multiply W by about exp(pull).
    """

    entries: str = "real"
    peak: float = 1.0
    step: float = 0.5
    pull: float = 30.0

    def update(
        self, params: Params, gradients: Params, state: State, t: int, rate: float
    ) -> tuple[Params, State]:
        s, others = 1 - rate / self.peak, {k: p for k, p in params.items() if k != "W"}
        own = {k.removeprefix("W"): v for k, v in state.items() if k.startswith("W")}
        pulled = params["W"] * (1 + 3 * self.pull * s**3 / t * (self.entries in TWO_LEVELS))
        moved, own = Adam(beta2=self.beta2, epsilon=self.epsilon).update(
            {"W": pulled}, gradients, own, t, self.step * (1 - s)
        )
        others, state = super().update(others, gradients, state, t, rate)
        state |= {f"W{k}": v for k, v in own.items()}
        return others | {"W": projected(moved["W"], self.entries)}, state


def recipe(entries: str, batch: int, rate: float) -> Recipe:
    """How to train a network that has "W", and other weights at this `rate`.

    Its gradients are noisy, so W moves more gently than in `linear_design`.
    """
    optimiser = Projected(entries=entries, peak=rate, step=0.2, pull=4.0)
    return Recipe(Schedule(rate, "linear"), optimiser, batch, clip=1.0, validations=1)


def latest() -> Callable[[Params], float]:
    """A validation that keeps the last weights. The matrix is judged later, once it is rounded."""
    calls = itertools.count()
    return lambda params: -next(calls)


@as_one_call
def _inverse_cholesky(G: np.ndarray) -> np.ndarray:
    from scipy.linalg.lapack import dtrtri

    return dtrtri(np.linalg.cholesky(G.astype(float)), lower=True)[0].astype(G.dtype)


def whitening(A: Any, AC: Any, noise_variance: Any) -> Any:
    """M = L⁻¹ (m, m), for Cholesky's L Lᵀ = G = A C Aᵀ + diag(noise variance). So G⁻¹ = MᵀM.

    Autograd's rules for the factor and the inverse are slow. So M is written to first order about
    the constants G₀ = G and M₀ = L⁻¹, which has the same value and derivative:

        M = M₀ − Φ(M₀ (G − G₀) M₀ᵀ) M₀,    where Φ keeps the lower triangle and half the diagonal.
    """
    I = np.eye(len(A), dtype=AC.dtype)
    G = (AC @ A.T) * (1 + 100 * np.finfo(AC.dtype).eps * I) + noise_variance * I  # for rounding
    M = _inverse_cholesky(constant(G))
    return M - (M @ (G - constant(G)) @ M.T * (np.tri(len(A), dtype=AC.dtype) - I / 2)) @ M


@dataclass(frozen=True)
class LinearModel:
    """Signals of covariance C, and the noise in their readings.

    Attributes
    ----------
    times : callable
        From A (m, n) to A C, in `autograd.numpy`.
    variances : ndarray (n,)
        C's diagonal. All is computed in its precision.
    noise_variance : callable
        From A to the variance of each reading's noise: a number, or (m,).
    """

    times: Callable[[Any], Any]
    variances: np.ndarray
    noise_variance: Callable[[Any], Any]

    def gain(self, A: Any) -> tuple[Any, Any]:
        """M (m, m) and B = M A C (m, n). The linear MMSE estimate is μ + BᵀM (y − A μ)."""
        AC = self.times(A)
        M = whitening(A, AC, self.noise_variance(A) + LEAST_NOISE * self.variances.sum())
        return M, M @ AC

    def log_errors(self, B: Any) -> Any:
        """log e_k (m,) for A's first k rows. As M is triangular, e_k = tr C − Σ_{i≤k} ‖B_i‖²."""
        total = self.variances.sum() * (1 + 100 * np.finfo(B.dtype).eps)
        return anp.log(total - anp.cumsum(anp.sum(B * B, axis=1)))

    def loss(self, A: Any, order: float = 0.0) -> Any:
        """log e_m + order · mean_k log e_k."""
        log_e = self.log_errors(self.gain(A)[1])
        return log_e[-1] + order * anp.mean(log_e)


@dataclass(frozen=True)
class _Hurried(Settings):
    """A budget of steps that also ends after so many seconds."""

    seconds: float = np.inf

    def spent(self, progress: Progress) -> float:
        return max(super().spent(progress), progress.seconds / self.seconds)


def linear_design(
    model: LinearModel,
    starts: Sequence[np.ndarray],
    entries: str,
    order: float = 0.0,
    steps: int | None = None,
    seconds: float | None = None,
    show_progress: bool = False,
) -> np.ndarray:
    """The `rounded` W (m, n) that minimises `model.loss(A, order)`, from the best of `starts`.

    Descent ends after `steps`, LINEAR_STEPS or `seconds`, whichever comes first.
    """

    def loss(params: Params) -> Any:
        return model.loss(relaxed(params["W"], entries), order)

    replay = Replay(lambda params, _: value_and_grad(loss, params))

    def gradient(params: Params, *_: Any) -> tuple[float, Params]:
        value, gradients = replay.total(params, np.zeros(1), 1)  # There are no samples.
        return float(value), gradients

    choices = ({"W": projected(W.astype(model.variances.dtype), entries)} for W in starts)
    start = min(choices, key=lambda params: gradient(params)[0])
    settings = _Hurried(
        min(steps or LINEAR_STEPS, LINEAR_STEPS),
        schedule=Schedule(1.0, "linear"),
        optimiser=Projected(entries=entries),
        seconds=seconds or np.inf,
    )
    found = minimise(
        gradient,
        start,
        lambda step, rng: (),
        settings,
        validate=None,
        checkpoint=None,
        identity=None,
        show_progress=show_progress,
    )
    return rounded(found.params["W"], entries)


@dataclass(frozen=True)
class Signals(Source):
    """Signals x (count, n). Since A is learned, the network observes x₀ = x itself, and the
    `noise` (count, m) of deviation `sigma` for its readings."""

    x: np.ndarray
    measurements: int
    sigma: float
    seed: int

    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The signals "x" for one step."""
        return {"x": self.x[shuffled(len(self.x), count, step, self.seed)]}

    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """The signals as "x_0", and the "noise" in their readings."""
        noise = rng.standard_normal((len(truth["x"]), self.measurements), np.float32)
        return {"x_0": truth["x"], "noise": self.sigma * noise}
