"""DetNet (Samuel, Diskin and Wiesel), as the distillation paper's Algorithm 2 uses it.

    x = v = 0;   each layer:   z = relu(W₁ [Aᵀy; x; AᵀA x; v] + b₁)
                               x ← 0.9 x + 0.1 ψ_t(W₂ z + b₂),   v ← 0.9 v + 0.1 (W₃ z + b₃)

x is (batch, n), v is (batch, 2n) and z is (batch, 8n). W₂ and W₃ are stored side by side as W₂₃.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import checks
from ..files.codec import register
from ..nn import (
    NormalEquations,
    Params,
    columns,
    dense,
    energy,
    lerp,
    soft_sign,
    squared_error,
    weighted_sum,
)
from ..training import Stage
from .constellations import Constellation
from .problem import Decision, Problem

BLEND = 0.1


def psi(s: Any, t: Any, levels: np.ndarray) -> Any:
    """A ramp of half-width |t| from each level to the next: clip(s / |t|, −1, 1) for BPSK."""
    if levels.tolist() in ([1, -1], [-1, 1]):
        return soft_sign(s, t)
    ladder = np.sort(levels).tolist()
    half = (ladder[1] - ladder[0]) / 2
    return weighted_sum(
        [half] * (len(ladder) - 1), *(soft_sign(s - (low + half), t) for low in ladder[:-1])
    )


@register("detnet")
@dataclass(frozen=True)
class DetNet:
    """DetNet with so many layers. Its weights fit one size of system."""

    stages: int = 90
    dtype = np.float32  # of the parameters

    def __post_init__(self) -> None:
        checks.whole(self.stages, 2, "stages", 1000)

    def shapes(self, n: int) -> dict[str, tuple[int, ...]]:
        """Of each parameter. `mse` is the last x's error, which scales the soft bits."""
        z, heads = 8 * n, 3 * n
        layer = {"W1": (5 * n, z), "b1": (z,), "W23": (z, heads), "b23": (heads,), "t": ()}
        return {"mse": ()} | {f"{l}.{k}": s for l in range(self.stages) for k, s in layer.items()}

    def initial_params(self, n: int, rng: np.random.Generator) -> Params:
        checks.fits_memory(256 * n * n * self.stages, f"DetNet for {n} real entries", "use ep")
        params = {
            name: 0.01 * rng.standard_normal(shape, np.float32) if shape else np.array(0.1, "f4")
            for name, shape in self.shapes(n).items()
        }
        return params | {"mse": np.array(1, "f4")}

    def run(
        self, params: Params, problem: Problem, constellation: Constellation
    ) -> tuple[list[Stage], Any]:
        """Every layer's x, and nothing more."""
        # Channels of any strength are brought to the entries of unit power that the paper has.
        A = problem.A.astype(params["0.t"].dtype, copy=False)
        scale = (energy(A)[:, None] / math.prod(A.shape[1:]) + 1e-30) ** -0.5
        system = NormalEquations(A * scale[:, None], problem.y * scale)
        Aty, n = system.b, system.b.shape[1]
        x, AtAx, v = (np.zeros((len(Aty), width), Aty.dtype) for width in (n, n, 2 * n))
        stages = []
        for l in range(self.stages):
            W1, b1, W23, b23, t = (params[f"{l}.{k}"] for k in ("W1", "b1", "W23", "b23", "t"))
            z = dense((Aty, x, AtAx, v), W1, b1, relu=True)
            heads = dense(z, W23, b23)
            x = lerp(x, psi(columns(heads, 0, n), t, constellation.levels), BLEND)
            v = lerp(v, columns(heads, n, 3 * n), BLEND)
            AtAx = system.times(x)
            stages.append(Stage(x, lambda _, AtAx=AtAx: AtAx - Aty))  # type: ignore[misc]
        return stages, None

    def loss(
        self, stages: list[Stage], _: None, digits: np.ndarray, x: np.ndarray, scale: float
    ) -> Any:
        """Σ_l log(l) ‖x − x^l‖² / ‖x − x_LS‖², where `scale` is the batch's mean denominator."""
        weights = [math.log(l) / (len(x) * scale) for l in range(2, len(stages) + 1)]
        return weighted_sum(weights, *(squared_error(s.x, x) for s in stages[1:]))

    def validation_error(
        self, stages: list[Stage], _: None, digits: np.ndarray, levels: np.ndarray
    ) -> float:
        """The share of wrong decisions, with ties broken by the squared error.

        The loss would not do: at the published settings it rises while the errors fall.
        """
        gaps = np.abs(stages[-1].x - levels[:, None, None])
        wrong = np.mean(gaps.argmin(axis=0) != digits)
        return float(wrong + 1e-6 * np.mean((stages[-1].x - levels[digits]) ** 2))

    def loss_scale(self, problem: Problem, x: np.ndarray) -> float:
        """The mean of ‖x − x_LS‖²."""
        system = NormalEquations(problem.A, problem.y)
        # The ridge only keeps x_LS finite where there are more transmitters than receivers.
        x_LS = system.solve(np.full_like(system.b, 1e-4 * problem.A.shape[1]), system.b)[0]
        return float(np.sum((x - x_LS) ** 2)) / len(x)

    def finish(
        self, params: Params, problem: Problem, x: np.ndarray, constellation: Constellation
    ) -> Params:
        """The trained weights, with the error on held-out vectors x that scales the soft bits."""
        mse = np.mean((self.run(params, problem, constellation)[0][-1].x - x) ** 2)
        return params | {"mse": np.array(max(mse, 1e-4), np.float32)}

    def decide(self, params: Params, problem: Problem, constellation: Constellation) -> Decision:
        """The level nearest to x. Soft bits take x's error as Gaussian, so they are rough."""
        x = self.run(params, problem, constellation)[0][-1].x
        return Decision.of(-((x - constellation.levels[:, None, None]) ** 2) / (2 * params["mse"]))
