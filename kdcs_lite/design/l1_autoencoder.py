"""ℓ1-AE (Wu et al., 2019), which learns the whole matrix. The design paper compares with it.

Its decoder unrolls projected subgradient descent on ‖x‖₁, with batch normalisation BN:

    x = AᵀA x₀;   for t = 1..T:   x ← BN_t(x − (β/t) (I − AᵀA) sign x);   x̂ = relu(x)

That decoder serves to train A. Its authors then recover signals by non-negative basis pursuit.
x is (batch, n) and A is (ℓ, n).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import autograd.numpy as anp
import numpy as np
from numpy.typing import ArrayLike

from .. import checks, unrolled
from ..errors import InputError
from ..files import migrations
from ..files.atomic import PathLike
from ..nn import Params, Schedule, batch_norm, constant, relu
from ..solvers.sparse import linear_system
from ..training.checkpoints import Checkpoint
from ..training.distillation import Stage, squared_norms
from ..unrolled.matrices import Signals
from .signals import as_rows, entry_variances
from .sparse import L1
from .trials import Task

STAGES = 10
BATCH = 128
STEPS = 2000
EPSILON = 1e-3  # under the root of batch normalisation

Normalise = Callable[[int, Any, Any, Any], Any]  # (t, x, scale, shift) → BN_t(x)


def decode(params: Params, y: Any, normalise: Normalise) -> Any:
    """x̂ (batch, n) from y = A x₀ (batch, ℓ), with `normalise` as each stage's BN."""
    A, beta = params["A"], anp.exp(params["log_beta"])
    x = y @ A
    for t in range(STAGES):
        step = anp.sign(constant(x)) / (t + 1)
        x = x - beta * (step - step @ A.T @ A)
        x = normalise(t, x, params[f"{t}.scale"], params[f"{t}.shift"])
    return relu(x)


def _over_the_batch(t: int, x: Any, scale: Any, shift: Any) -> Any:
    return batch_norm(x, scale, shift, epsilon=EPSILON)


@dataclass(frozen=True)
class Autoencoder(unrolled.Network, name="l1-ae"):
    """The encoder A and its decoder, in training. `unit` is the signals' root mean square norm."""

    unit: float
    separable = False

    def init(self, source: Any, rng: np.random.Generator) -> Params:
        """A Gaussian A, β = 0.3, and each BN at unit variance, or the last at unit norm."""
        n = source.x.shape[1]
        params = {
            "A": rng.standard_normal((source.measurements, n), np.float32) / n**0.5,
            "log_beta": np.array(np.log(0.3), "f4"),
            "unit": np.array(self.unit, np.float32),  # No gradient reaches it.
        }
        for t in range(STAGES):
            params[f"{t}.scale"] = np.full(n, n**-0.5 if t + 1 == STAGES else 1, "f4")
            params[f"{t}.shift"] = np.zeros(n, "f4")
        return params

    def __call__(
        self, params: Params, x_0: Any, noise: Any, normalise: Normalise = _over_the_batch
    ) -> list[Stage]:
        """x̂, as one stage. The noise grows with A, since A is later scaled to the budget."""
        A = params["A"]
        y = x_0 @ A.T + noise * anp.sqrt(anp.sum(A * A) / A.size)
        return [Stage(decode(params, y, normalise))]

    def loss(self, stages: list[Stage], x: Any) -> Any:
        """The mean of ‖x̂ − x‖²."""
        return anp.sum(squared_norms(stages[-1].x - x)) / len(x)


@dataclass(frozen=True)
class L1Autoencoder:
    """A trained ℓ1-AE. As `decoder(A, y, noise_var)` it runs the unrolled decoder.

    Attributes
    ----------
    matrix : ndarray, (ℓ, n)
        The learned A, at the power budget.
    params : dict of ndarray
    moments : ndarray, (stages, 2, n)
        Each BN's mean and variance over training signals.
    """

    matrix: np.ndarray
    params: Params
    moments: np.ndarray

    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        """Signals (count, n) from readings y (count, ℓ) through its own `matrix` A."""
        A, y = linear_system(A, y, self.matrix.shape[1], noise_var)
        if A.shape != self.matrix.shape or not np.allclose(A, self.matrix):
            raise InputError("the unrolled decoder of ℓ1-AE works with its own matrix only")

        def normalise(t: int, x: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
            mean, variance = self.moments[t]
            return (x - mean) / np.sqrt(variance + EPSILON) * scale + shift

        gain = np.linalg.norm(self.params["A"]) / np.linalg.norm(A) / self.params["unit"]
        return self.params["unit"] * decode(self.params, (gain * y).astype(np.float32), normalise)


def train_l1_autoencoder(
    signals: ArrayLike,
    validation: ArrayLike,
    measurements: int,
    noise_var: float = 0.0,
    power: float = 1.0,
    *,
    steps: int = STEPS,
    rate: float = 1.5e-3,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> L1Autoencoder:
    """Train on non-negative signals, and keep the A with which basis pursuit validates best.

    Parameters
    ----------
    signals : array_like, (count, ...)
    validation : array_like, (others, ...)
    measurements : int
        ℓ, the number of rows of A.
    noise_var : float, optional
        Of each reading.
    power : float, optional
        The mean square of A's entries.
    steps : int, optional
    rate : float, optional
        Adam's peak learning rate.
    seed : int, optional
    checkpoint : path, optional
        A file that is saved regularly and on any interruption, and resumed if it exists.
    show_progress : bool, optional

    Returns
    -------
    L1Autoencoder
    """
    x, held = as_rows(signals), as_rows(validation)
    task, n = Task(L1(nonnegative=True), measurements, noise_var), x.shape[1]
    entry_variances(x)
    checks.positive(power, "the power")
    checks.fits_memory(
        4 * n * (10 * measurements + 6 * STAGES * BATCH), "ℓ1-AE", "use shorter signals"
    )
    if x.min() < 0:
        raise InputError(f"ℓ1-AE needs non-negative signals, but these fall to {x.min():.3g}")
    unit = np.sqrt(np.vdot(x, x) / len(x))  # The network sees signals of unit mean length.
    x, rng = (x / unit).astype(np.float32), np.random.default_rng([seed, 0, 1])
    source = Signals(x, measurements, float(np.sqrt(noise_var / power) / unit), seed)
    network, identity = Autoencoder(float(unit)), (x, noise_var, power)
    if checkpoint is not None:
        version_1 = partial(migrations.l1_autoencoder_run, identity)
        checkpoint = Checkpoint(checkpoint, identity, version_1)

    def at_budget(A: np.ndarray) -> np.ndarray:
        return A.astype(np.float64) * np.sqrt(power * A.size) / np.linalg.norm(A.astype(np.float64))

    params = unrolled.fit(
        network,
        source,
        unrolled.Recipe(Schedule(rate, "cosine", 0.03), batch=BATCH, steps=steps, validations=20),
        start=network.init(source, rng),
        validation=lambda params: task.errors(at_budget(params["A"]), held, 1, seed)[0].mean(),
        seed=seed,
        checkpoint=checkpoint,
        show_progress=show_progress,
    ).params
    moments = np.empty((STAGES, 2, n), np.float32)

    def record(t: int, x: np.ndarray, *affine: np.ndarray) -> np.ndarray:
        moments[t] = x.mean(axis=0), x.var(axis=0)
        return _over_the_batch(t, x, *affine)

    network(params, **source.observe({"x": x[: (1 << 23) // n + 1]}, rng), normalise=record)
    return L1Autoencoder(at_budget(params["A"]), params, moments)
