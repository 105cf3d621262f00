"""The unrolled ADMM network for  min_x ½‖A x − y‖² + g(z)  subject to  z = x.

x, z and the scaled dual u are (batch, channels, n); y is (batch, channels, m).
"""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .. import checks
from ..files.codec import register
from ..images import Size
from ..nn import Params, conv_stack, he_normal, unit_clip
from ..training import Stage
from .sensing import Sensing

STARTS = {"gradient": {"alpha": 0.5, "rho": 1.0}, "exact": {"alpha": 1.0, "beta": 0.5}}


@register("architecture")
@dataclass(frozen=True)
class Architecture:
    """`stages` stages, whose denoisers have `layers` convolutions of `width` channels.

    update: "gradient" is the paper's x-update, and "exact" solves for x instead.
    threshold_after: the convolution that a learned soft threshold follows, or 0 for none.
    """

    stages: int
    layers: int
    width: int
    update: str
    threshold_after: int = 0

    def __post_init__(self) -> None:
        for name, least, most in (("stages", 1, 100), ("layers", 2, 32), ("width", 1, 512)):
            checks.whole(getattr(self, name), least, name, most)
        checks.one_of(self.update, STARTS, "update")
        checks.whole(self.threshold_after, 0, "the thresholded layer", self.layers - 1)


def parameter_shapes(architecture: Architecture, channels: int) -> dict[str, tuple[int, ...]]:
    """The shape of each parameter, named "stage.symbol"."""
    widths = [channels, *[architecture.width] * (architecture.layers - 1), channels]
    stage: dict[str, tuple[int, ...]] = dict.fromkeys(STARTS[architecture.update], ())
    for l in range(1, architecture.layers + 1):
        stage |= {f"w{l}": (3, 3, widths[l - 1], widths[l]), f"b{l}": (widths[l],)}
    if architecture.threshold_after:
        stage["theta"] = (architecture.width,)
    return {f"{i}.{k}": shape for i in range(architecture.stages) for k, shape in stage.items()}


def initial_params(architecture: Architecture, channels: int, rng: np.random.Generator) -> Params:
    """Each denoiser starts as the identity, because its last layer is zero."""
    starts = {**STARTS[architecture.update], "theta": 0.01}
    params = {}
    for name, shape in parameter_shapes(architecture, channels).items():
        symbol = name.partition(".")[2]
        if len(shape) == 4 and symbol != f"w{architecture.layers}":
            params[name] = he_normal(shape, rng)
        else:
            params[name] = np.full(shape, starts.get(symbol, 0), np.float32)
    return params


def denoise(params: Params, i: int, v: Any, architecture: Architecture, size: Size) -> Any:
    """D(v) = v + cnn(v), with stage i's weights."""
    layers = range(1, architecture.layers + 1)
    w, b = ([params[f"{i}.{kind}{l}"] for l in layers] for kind in "wb")
    if architecture.threshold_after:
        # After ReLU a soft threshold is a shift: soft(relu(h), θ) = relu(h − |θ|).
        l = architecture.threshold_after - 1
        b[l] = b[l] - anp.abs(params[f"{i}.theta"])
    batch, channels, n = v.shape
    if channels == 1:
        return v + anp.reshape(conv_stack(anp.reshape(v, (batch, *size, 1)), w, b), v.shape)
    image = anp.reshape(anp.swapaxes(v, 1, 2), (batch, *size, channels))
    return v + anp.swapaxes(anp.reshape(conv_stack(image, w, b), (batch, n, channels)), 1, 2)


def admm(
    params: Params, y: np.ndarray, sensing: Sensing, architecture: Architecture, size: Size
) -> list[Stage]:
    """Every stage's estimate and fidelity gradient. `sensing` holds A, K ≈ A⁺ and the start."""
    A, K = sensing.A, sensing.K

    def fidelity(x: Any) -> Any:
        # g = A_kᵀ (A_k x − y) / ‖A_k‖², through the nominal operator whatever A is
        return sensing.K_k.forward(sensing.A_k.forward(x) - y)

    x = sensing.start(y)
    u = np.zeros(x.shape, x.dtype)
    stages = [Stage(x, fidelity)]
    for i in range(architecture.stages):
        alpha = params[f"{i}.alpha"]
        z = denoise(params, i, x + u, architecture, size)
        if architecture.update == "gradient":
            # x ← x − α (g + ρ (x − z + u)),   u ← u + x − z
            # Algorithm 1 prints a minus before ρ; its equation 2.5 needs the plus.
            x = x - alpha * (stages[-1].g + params[f"{i}.rho"] * (x - z + u))
            u = u + x - z
        else:
            # z is kept in [0, 1]. Then x = argmin ‖A x − y‖² + ρ ‖x − v‖² at v = z − u, which is
            # x ← v − α K (A v − y) with K = Aᵀ (A Aᵀ + ρ I)⁻¹ and α = 1,   u ← β (u + x − z)
            v = unit_clip(z) - u
            step = alpha * K.forward(y - A.forward(v))
            x, u = v + step, params[f"{i}.beta"] * step  # since u + x − z = x − v
        stages.append(Stage(x, fidelity))
    return stages[1:]
