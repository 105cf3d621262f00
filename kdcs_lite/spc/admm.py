"""The unrolled ADMM network for  min_x ½‖A x − y‖² + g(z)  subject to  z = x.

From x = μ + K₀ (y − A μ) and the scaled dual u = 0, stage i has its own denoiser D and scalars:

    z = D(x + u)

    the paper's "gradient" update:   x ← x − α (g + ρ (x − z + u)),   u ← u + x − z
    the "exact" update:              v = clip(z, 0, 1) − u
                                     x ← v + α K (y − A v),           u ← β (x − v)

g = K_k (A_k x − y) is the fidelity gradient through the nominal operator, with K_k = A_kᵀ / ‖A_k‖².
Algorithm 1 prints a minus before ρ; its equation 2.5 needs the plus.

K = P Aᵀ (A P Aᵀ + ρ I)⁻¹, where the diagonal P holds how far each pixel tends to vary. So at α = 1
the exact update is x = argmin ‖A x − y‖² + ρ (x − v)ᵀ P⁻¹ (x − v), and x − v is ADMM's u + x − z.
`sensing.fitted_sensing` builds K: with P = I for Hadamard patterns, and as the scaled adjoint where
a matrix would be too large.

x, z and u are (batch, channels, n); y is (batch, channels, m).
"""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from .. import checks
from ..files.codec import register
from ..images import Size
from ..metrics import mean_psnr
from ..nn import Params, conv_stack, he_normal
from ..training.distillation import Stage, squared_norms
from ..unrolled import Network, Source
from ..unrolled.sources import Arrays
from .general import network as general
from .sensing import Sensing

STARTS = {"gradient": {"alpha": 0.5, "rho": 1.0}, "exact": {"alpha": 1.0, "beta": 0.5}}
STARTS["general"] = STARTS["exact"]
LOSSES = ("mse", "log-mse")
LEAST_ERROR = 1e-6  # keeps the logarithm of a blank image's error finite
TAPE_BYTES = 20 << 20  # of activations that a thread keeps for its backward pass


@register("architecture")
@dataclass(frozen=True)
class Architecture:
    """`stages` stages, whose denoisers have `layers` convolutions of `width` channels.

    Parameters
    ----------
    stages, layers, width : int
    update : {"gradient", "exact", "general"}
        The paper's x-update, which is one gradient step, or one that solves for x. "general" is
        "exact" from the general network's picture, and that network learns too.
    threshold_after : int, optional
        The convolution that a learned soft threshold follows, or 0 for none.

    Examples
    --------
    >>> Architecture(8, 3, 16, "exact").shapes(channels=1)["0.w2"]
    (3, 3, 16, 16)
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

    def shapes(self, channels: int) -> dict[str, tuple[int, ...]]:
        """The shape of each weight, named "stage.symbol", for images with so many channels."""
        widths = [channels, *[self.width] * (self.layers - 1), channels]
        stage: dict[str, tuple[int, ...]] = dict.fromkeys(STARTS[self.update], ())
        for l in range(1, self.layers + 1):
            stage |= {f"w{l}": (3, 3, widths[l - 1], widths[l]), f"b{l}": (widths[l],)}
        if self.threshold_after:
            stage["theta"] = (self.width,)
        shapes = {f"{i}.{k}": shape for i in range(self.stages) for k, shape in stage.items()}
        if self.update == "general":
            first = general.Architecture().shapes() | {"noise": ()}
            shapes |= {f"general.{k}": shape for k, shape in first.items() if "error" not in k}
        return shapes


@dataclass(frozen=True)
class ADMM(Network, name="admm"):
    """Unrolled ADMM for one camera, as the module's equations have it.

    Parameters
    ----------
    architecture : Architecture
    sensing : Sensing
        A, K, K₀, μ, A_k and K_k.
    size : tuple of int
        The images' height and width.
    channels : int, optional
    criterion : {"log-mse", "mse"}, optional
        Each image's loss. The mean of log MSE maximises the mean PSNR.
    """

    architecture: Architecture
    sensing: Sensing
    size: Size
    channels: int = 1
    criterion: str = "log-mse"

    def init(self, source: Source | None, rng: np.random.Generator) -> Params:
        """The starting weights. Each denoiser is the identity, because its last layer is zero."""
        starts = {**STARTS[self.architecture.update], "theta": 0.01}
        params = {}
        for name, shape in self.architecture.shapes(self.channels).items():
            symbol = name.partition(".")[2]
            if len(shape) == 4 and symbol != f"w{self.architecture.layers}":
                params[name] = he_normal(shape, rng)
            else:
                params[name] = np.full(shape, starts.get(symbol, 0), np.float32)
        return params

    def __call__(self, params: Params, y: Any) -> list[Stage]:
        """Every stage's estimate and fidelity gradient, from readings y (batch, channels, m)."""
        sensing = self.sensing

        def fidelity(x: Any) -> Any:
            return sensing.gradient(x, y)

        x, u = self.start(params, y), 0.0
        stages = [Stage(x, fidelity)]
        for i in range(self.architecture.stages):
            alpha = params[f"{i}.alpha"]
            z = self.denoise(params, i, x + u)
            if self.architecture.update == "gradient":
                x = x - alpha * (stages[-1].g + params[f"{i}.rho"] * (x - z + u))
                u = u + x - z
            else:
                v = anp.clip(z, 0, 1) - u
                step = alpha * sensing.K.forward(y - sensing.A.forward(v))  # x − v
                x, u = v + step, params[f"{i}.beta"] * step
            stages.append(Stage(x, fidelity))
        return stages[1:]

    def start(self, params: Params, y: Any) -> Any:
        """The x that the first stage takes."""
        return self.sensing.start(y)

    def denoise(self, params: Params, i: int, v: Any) -> Any:
        """D(v) = v + cnn(v) with stage i's weights, for v (batch, channels, n)."""
        layers = range(1, self.architecture.layers + 1)
        w, b = ([params[f"{i}.{kind}{l}"] for l in layers] for kind in "wb")
        if self.architecture.threshold_after:
            # After ReLU a soft threshold is a shift: soft(relu(h), θ) = relu(h − |θ|).
            l = self.architecture.threshold_after - 1
            b[l] = b[l] - anp.abs(params[f"{i}.theta"])
        batch, channels, n = v.shape
        shape = (batch, *self.size, channels)
        if channels == 1:
            return v + anp.reshape(conv_stack(anp.reshape(v, shape), w, b), v.shape)
        image = anp.reshape(anp.swapaxes(v, 1, 2), shape)
        return v + anp.swapaxes(anp.reshape(conv_stack(image, w, b), (batch, n, channels)), 1, 2)

    def loss(self, stages: list[Stage], x: Any) -> Any:
        """The mean over the images of the last stage's MSE, or of log(MSE + 1e-6)."""
        mse = squared_norms(stages[-1].x - x) / (x.size // len(x))
        return anp.sum(anp.log(mse + LEAST_ERROR) if self.criterion == "log-mse" else mse) / len(x)

    def error(self, estimate: np.ndarray, x: np.ndarray) -> float:
        """Minus the mean PSNR, once the estimates are clipped to [0, 1]."""
        return -mean_psnr(x, estimate.clip(0, 1))

    def piece(self, observed: Arrays) -> int:
        """As many images, up to 16, as keep their activations within TAPE_BYTES."""
        net = self.architecture
        each = 4 * self.size[0] * self.size[1] * net.stages * (net.layers - 1) * net.width
        return min(max(TAPE_BYTES // each, 1), 16)
