"""DetNet (Samuel, Diskin and Wiesel), as the distillation paper's Algorithm 2 uses it.

    x = v = 0;   each layer:   z = relu(W₁ [Aᵀy; x; AᵀA x; v] + b₁)
                               x ← 0.9 x + 0.1 ψ_t(W₂ z + b₂),   v ← 0.9 v + 0.1 (W₃ z + b₃)

x is (batch, n), v is (batch, 2n) and z is (batch, 8n). W₂ and W₃ are stored side by side as W₂₃.
"""

import math
from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .. import checks
from ..errors import InputError
from ..nn import NormalEquations, Params, energy, relu
from ..training.distillation import Stage, squared_norms
from ..unrolled.sources import Arrays
from .detector import Detector
from .problem import Decision, Problem
from .soft_bits import cavity, exp, hedged, relative_residual, scaled, stand_in


def psi(s: Any, t: Any, levels: np.ndarray) -> Any:
    """ψ_t(s): a ramp of half-width |t| from each level to the next. For BPSK, clip(s / |t|, −1, 1).

    Parameters
    ----------
    s : ndarray, (batch, n)
    t : scalar
    levels : ndarray, (levels,)
        Evenly spaced, in any order.

    Returns
    -------
    ndarray, (batch, n)
    """
    if levels.tolist() in ([1, -1], [-1, 1]):
        return anp.clip(s / anp.abs(t), -1, 1)
    ladder = np.sort(levels).tolist()
    half = (ladder[1] - ladder[0]) / 2
    return half * sum(anp.clip((s - (low + half)) / anp.abs(t), -1, 1) for low in ladder[:-1])


@dataclass(frozen=True)
class DetNet(Detector, name="detnet"):
    """DetNet with so many layers. Its weights fit one size of system.

    Parameters
    ----------
    stages : int, optional
        The number of layers.
    modulation : str, optional
        `mimo.train` takes it from the link.
    """

    stages: int = 90
    dtype = np.float32

    def __post_init__(self) -> None:
        checks.whole(self.stages, 2, "stages", 1000)
        if self.modulation is not None and len(self.constellation.coordinates) > 1:
            raise InputError(f"DetNet is for BPSK, QPSK and QAM: train ep for {self.modulation}")

    def shapes(self, n: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight. `mse` is the last x's error, which the soft bits count."""
        z, heads = 8 * n, 3 * n
        layer = {"W1": (5 * n, z), "b1": (z,), "W23": (z, heads), "b23": (heads,), "t": ()}
        return {"mse": ()} | {f"{l}.{k}": s for l in range(self.stages) for k, s in layer.items()}

    def initial_params(self, n: int, rng: np.random.Generator) -> Params:
        """The published start: N(0, 0.01²) weights and t = 0.1."""
        checks.fits_memory(256 * n * n * self.stages, f"DetNet for {n} real entries", "use ep")
        params = {
            name: 0.01 * rng.standard_normal(shape, np.float32) if shape else np.array(0.1, "f4")
            for name, shape in self.shapes(n).items()
        }
        return params | {"mse": np.array(1, "f4")}

    def __call__(self, params: Params, A: Any, y: Any, **variances: Any) -> list[Stage]:
        """Every layer's x, from A (batch, m, n) and y (batch, m). It uses no variances."""
        # Channels of any strength are brought to the entries of unit power that the paper has.
        A = A.astype(params["0.t"].dtype, copy=False)
        scale = (energy(A)[:, None] / math.prod(A.shape[1:]) + 1e-30) ** -0.5
        system = NormalEquations(A * scale[:, None], y * scale)
        Aty, n = system.b, system.b.shape[1]
        x, AtAx, v = (np.zeros((len(Aty), width), Aty.dtype) for width in (n, n, 2 * n))
        stages = []
        for l in range(self.stages):
            W1, b1, W23, b23, t = (params[f"{l}.{k}"] for k in ("W1", "b1", "W23", "b23", "t"))
            z = relu(anp.concatenate([Aty, x, AtAx, v], axis=1) @ W1 + b1)
            heads = z @ W23 + b23
            x = 0.9 * x + 0.1 * psi(heads[:, :n], t, self.constellation.levels)
            v = 0.9 * v + 0.1 * heads[:, n:]
            AtAx = system.times(x)
            stages.append(Stage(x, lambda _, AtAx=AtAx: AtAx - Aty))  # type: ignore[misc]
        return stages

    def labels(self, x: np.ndarray, observed: Arrays) -> Arrays:
        """`baseline` (batch,): the batch's mean of ‖x − x_LS‖², the error of least squares."""
        system = NormalEquations(observed["A"], observed["y"])
        # The ridge only keeps x_LS finite where there are more transmitters than receivers.
        x_LS = system.solve(np.full_like(system.b, 1e-4 * observed["A"].shape[1]), system.b)[0]
        return {"baseline": np.full(len(x), np.mean(squared_norms(x - x_LS)), x.dtype)}

    def loss(self, stages: list[Stage], x: Any, baseline: Any) -> Any:
        """Σ_l log(l) ‖x − x^l‖² / ‖x − x_LS‖², with the denominator's mean over the batch."""
        errors = sum(math.log(l) * squared_norms(s.x - x) for l, s in enumerate(stages[1:], 2))
        return anp.sum(errors / baseline) / len(x)

    def error(self, estimate: np.ndarray, x: np.ndarray) -> float:
        """The share of wrong decisions, with ties broken by the squared error.

        The loss would not do: at the published settings it rises while the errors fall.
        """
        wrong = np.mean((self.sent(estimate) != self.sent(x)).any(axis=1))
        return float(wrong + 1e-6 * super().error(estimate, x))

    def decide(self, params: Params, problem: Problem, prior: Any = None) -> Decision:
        """The levels nearest to the last x. Soft bits come from cancelling the others' x.

        Each is taken to be off by a variance v: `mse`, or more if the residual shows more.
        """
        constellation, x = self.constellation, self.estimate(params, **problem._asdict())
        system, m = problem.whitened(constellation), problem.y.shape[1]
        gain = (energy(problem.A) / (m * problem.variance(constellation)))[:, None] + 1e-30
        v = anp.maximum((relative_residual(problem, x, constellation) - 1) / gain, params["mse"])

        def likelihood(lam: Any, gamma: Any) -> Any:
            posterior = system.solve(lam, system.b + gamma)
            return constellation.log_likelihood(*cavity(*posterior, lam, gamma))

        own = likelihood(np.broadcast_to(1 / v, x.shape), x / v)
        linear = likelihood(*stand_in(constellation, x.shape, prior))
        mean = constellation.moments(exp(scaled(own, prior)))[0]
        log_p = hedged(own, linear, relative_residual(problem, mean, constellation), m, prior)
        nearest = -((x - constellation.levels[:, None, None]) ** 2)
        return Decision(log_p, (nearest if prior is None else log_p).argmax(axis=0))
