"""ℓ1-AE (Wu et al., 2019), which learns the whole matrix. The design paper compares with it.

Its decoder unrolls projected subgradient descent on ‖x‖₁, with batch normalisation BN:

    x = AᵀA x₀;   for t = 1..T:   x ← BN_t(x − (β/t) (I − AᵀA) sign x);   x̂ = relu(x)

That decoder serves to train A. Its authors then recover signals by non-negative basis pursuit.
"""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd.tracer import getval
from numpy.typing import ArrayLike

from .. import checks, training
from ..errors import InputError
from ..files.atomic import PathLike
from ..nn import Params, Schedule, batch_norm, dense, relu, squared_error, weighted_sum
from ..solvers.sparse import linear_system
from .signals import as_rows, entry_variances
from .sparse import L1
from .trials import Task

STAGES = 10
BATCH = 128
STEPS = 2000
EPSILON = 1e-3  # under the root of batch normalisation


def unrolled(params: Params, y: Any, normalise: Any) -> Any:
    """x̂ from y = A x₀. `normalise(t, x, scale, shift)` is stage t's BN."""
    A, At = params["A"], anp.transpose(params["A"])
    no_rows, no_entries = (np.zeros(size, np.float32) for size in A.shape)
    x = dense(y, A, no_entries)
    for t in range(STAGES):
        step = np.sign(getval(x)) / np.float32(t + 1)
        outside = weighted_sum([1, -1], step, dense(dense(step, At, no_rows), A, no_entries))
        x = weighted_sum([1, -1], x, anp.exp(params["log_beta"]) * outside)
        x = normalise(t, x, params[f"{t}.scale"], params[f"{t}.shift"])
    return relu(x)


@dataclass(frozen=True)
class L1Autoencoder:
    """`matrix` is the learned A at the power budget. Calling this runs the unrolled decoder.

    moments (stages, 2, n): each BN's mean and variance over training signals.
    """

    matrix: np.ndarray
    params: Params
    moments: np.ndarray

    def __call__(self, A: ArrayLike, y: ArrayLike, noise_var: float) -> np.ndarray:
        A, y = linear_system(A, y, self.matrix.shape[1], noise_var)
        if A.shape != self.matrix.shape or not np.allclose(A, self.matrix):
            raise InputError("the unrolled decoder of ℓ1-AE works with its own matrix only")

        def normalise(t: int, x: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
            mean, variance = self.moments[t]
            return (x - mean) / np.sqrt(variance + EPSILON) * scale + shift

        gain = np.linalg.norm(self.params["A"]) / np.linalg.norm(A) / self.params["unit"]
        return self.params["unit"] * unrolled(self.params, (gain * y).astype(np.float32), normalise)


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
    """Train on non-negative signals, and keep the A with which basis pursuit validates best."""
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
    start = {
        "A": rng.standard_normal((measurements, n), np.float32) / n**0.5,
        "log_beta": np.array(np.log(0.3), "f4"),
    }
    start["unit"] = np.array(unit, np.float32)  # No gradient reaches it.
    for t in range(STAGES):
        start |= {
            f"{t}.scale": np.full(n, n**-0.5 if t + 1 == STAGES else 1, "f4"),
            f"{t}.shift": np.zeros(n, "f4"),
        }

    def at_budget(A: np.ndarray) -> np.ndarray:
        return A.astype(np.float64) * np.sqrt(power * A.size) / np.linalg.norm(A.astype(np.float64))

    def measured(A: Any, x: np.ndarray, rng: np.random.Generator) -> Any:
        """With as much noise as a matrix at the budget would meet."""
        y = dense(x, anp.transpose(A), np.zeros(measurements, np.float32))
        noise = float(np.sqrt(noise_var / power) / unit) * rng.standard_normal(y.shape, np.float32)
        return y + noise * anp.sqrt(anp.sum(A * A) / A.size)

    def loss(params: Params, batch: tuple[np.ndarray, ...], rng: np.random.Generator) -> Any:
        y = measured(params["A"], batch[0], rng)
        estimate = unrolled(params, y, lambda _, *given: batch_norm(*given, epsilon=EPSILON))
        return squared_error(estimate, batch[0]) / BATCH

    params = training.train(
        loss,
        start,
        lambda step, _: (x[training.shuffled(len(x), BATCH, step, seed)],),
        training.Settings(
            steps, None, Schedule(rate, "cosine", 0.03), piece=BATCH, validations=20, seed=seed
        ),
        validate=lambda params: task.errors(at_budget(params["A"]), held, 1, seed)[0].mean(),
        checkpoint=checkpoint,
        identity=(x, noise_var, power),
        show_progress=show_progress,
    ).params
    moments = np.empty((STAGES, 2, n), np.float32)

    def record(t: int, x: np.ndarray, *affine: np.ndarray) -> np.ndarray:
        moments[t] = x.mean(axis=0), x.var(axis=0)
        return batch_norm(x, *affine, epsilon=EPSILON)

    unrolled(params, measured(params["A"], x[: (1 << 23) // n + 1], rng), record)
    return L1Autoencoder(at_budget(params["A"]), params, moments)
