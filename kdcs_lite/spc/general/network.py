"""The general network: convolutions that improve a picture, between steps toward the readings.

It meets the camera only through `Fidelity`, so one set of weights serves any patterns and size.
It has no biases, so scaling the readings and their noise scales the picture.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import autograd.numpy as anp
import numpy as np

from ... import checks, nn
from ...nn import Params

SEEN = 14  # channels that a stage reads besides its memory
LEAST_DAMPING = 1e-4


class Fidelity(NamedTuple):
    """The readings y = A x + σ w, for an A whose rows have unit length on average.

    The flat picture that fits them best has been taken from x and y.

    Attributes
    ----------
    step : callable
        From pictures z (batch, height, width) and a damping λ, to Aᵀ (A Aᵀ + λ I)⁻¹ (y − A z).
    noise : ndarray, (batch, 1, 1)
        σ.
    ratio : ndarray, (batch, 1, 1)
        Readings for each pixel.
    mean : ndarray, (batch, 1, 1)
        The level of that flat picture.
    """

    step: Callable[[Any, Any], Any]
    noise: Any
    ratio: Any
    mean: Any

    def damping(self, contrast: Any, a: Any, b: Any) -> Any:
        """λ = σ² / τ², for a picture whose error has the variance τ² = a · contrast² + b σ²."""
        return self.noise**2 / (a * contrast**2 + b * self.noise**2) + LEAST_DAMPING


class Context(NamedTuple):
    """What every stage knows of each picture. Each is (batch, 1, 1)."""

    black: Any  # how far black lies below the mean, up to three times the contrast
    noise: Any
    boost: Any  # makes up for the share of an error that the readings miss


def rms(x: Any) -> Any:
    """The root mean square (batch, 1, 1) of each picture. It is never zero."""
    return anp.sqrt(anp.mean(x * x, axis=(1, 2), keepdims=True) + 1e-16)


def laplacian(x: Any) -> Any:
    """∇ᵀ∇ x for pictures (batch, height, width)."""
    rows = anp.concatenate([x[:, :1], x, x[:, -1:]], 1)
    columns = anp.concatenate([x[:, :, :1], x, x[:, :, -1:]], 2)
    return 4 * x - rows[:, 2:] - rows[:, :-2] - columns[:, :, 2:] - columns[:, :, :-2]


def smoothest(data: Fidelity, zeros: Any, iterations: int = 12) -> Any:
    """Nearly the smoothest picture that fits the readings, by the heavy-ball method:

    z = x − α ∇ᵀ∇ x + β (x − x_before),   x ← z + step(z)
    """
    alpha, beta = 0.35, 0.55
    damping = data.damping(2 * rms(data.step(zeros, 1.0)), 0.3, 1.0)
    x = before = data.step(zeros, damping)
    for _ in range(iterations):
        z = x - alpha * laplacian(x) + beta * (x - before)
        x, before = z + data.step(z, damping), x
    return x


def folded(x: Any) -> Any:
    """Pictures (batch, 2h, 2w) as (batch, h, w, 4): each square of four pixels becomes channels.

    A side of odd length first repeats its last pixels.
    """
    x = anp.concatenate([x, x[:, -1:]], 1) if x.shape[1] % 2 else x
    x = anp.concatenate([x, x[:, :, -1:]], 2) if x.shape[2] % 2 else x
    return nn.space_to_depth(x)


def unfolded(x: Any, shape: tuple[int, ...]) -> Any:
    """The inverse of `folded`, for pictures of this shape."""
    x = nn.depth_to_space(x)[..., 0]
    return x if x.shape == shape else x[:, : shape[1], : shape[2]]


def convolved(x: Any, weights: list[Any]) -> Any:
    """`nn.conv_stack` without biases."""
    return nn.conv_stack(x, weights, [np.zeros(w.shape[-1], x.dtype) for w in weights])


def improve(weights: list[Any], x: Any, s: Any, h: Any, context: Context) -> tuple[Any, Any]:
    """One stage's convolutions f, at half resolution:   (z, h) = (x, h) + f(x, s, h, context)

    The picture x and the last step s are (batch, height, width), and the memory h is
    (batch, height / 2, width / 2, channels).
    """
    one = np.ones((*h.shape[:3], 1), x.dtype)
    seen = map(folded, (x, 0.5 * laplacian(x), context.boost * s))
    levels = [one * context.noise[..., None], 0.2 * one * context.black[..., None]]
    out = convolved(anp.concatenate([*seen, *levels, h], -1), weights)
    return x + unfolded(out[..., :4], x.shape), h + out[..., 4:]


@dataclass(frozen=True)
class Architecture:
    """The network's sizes, and the network itself as `solve`.

    Parameters
    ----------
    stages : int, optional
    layers : int, optional
        Convolutions in each stage.
    width : int, optional
        Their channels.
    shared : int, optional
        How many consecutive stages use the same convolutions.
    """

    stages: int = 12
    layers: int = 2
    width: int = 48
    shared: int = 1

    def __post_init__(self) -> None:
        checks.whole(self.stages, 1, "the number of stages", 1000)
        checks.whole(self.layers, 2, "the number of layers", 100)
        checks.whole(self.width, SEEN + 2, "the width", 1024)
        checks.whole(self.shared, 1, "the number of stages that share weights")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each weight's shape: the stages' log (a, b), their filters, and those of the bound."""
        C, shapes = self.width, dict[str, tuple[int, ...]](trust=(self.stages, 2))
        outputs = [C] * (self.layers - 1) + [4 + C - SEEN]
        for group in range(-(-self.stages // self.shared)):
            shapes |= {f"{group}.{l}": (3, 3, C, out) for l, out in enumerate(outputs)}
        return shapes | {"error.0": (3, 3, C - SEEN, 32), "error.1": (3, 3, 32, 4)}

    def init(self, rng: np.random.Generator) -> Params:
        """Weights with which each stage at first leaves the picture as it is."""
        params = {"trust": np.tile(np.log([0.05, 0.5], dtype=np.float32), (self.stages, 1))}
        for name, shape in list(self.shapes().items())[1:]:
            params[name] = w = nn.he_normal(shape, rng)
            if name == "error.1":
                params[name] = 0.03 * np.abs(w)
            elif name.endswith(f".{self.layers - 1}"):
                w *= 0.15
                w[..., :4] = 0
        return params

    def solve(
        self, params: Params, data: Fidelity, x: Any, improve: Callable[..., Any] = improve
    ) -> tuple[Any, Any]:
        """The picture and the last memory, from a start x (batch, height, width).

        (z, h) = improve_k(x, s, h),   s = Aᵀ (A Aᵀ + λ_k I)⁻¹ (y − A z),   x = z + s
        """
        contrast = rms(x)
        black = anp.clip(data.mean / contrast, 0, 3) * contrast
        context = Context(black, data.noise, 0.5 / anp.clip(data.ratio, 0.04, 1))
        halves = ((side + 1) // 2 for side in x.shape[1:])
        s, h = 0 * x, np.zeros((len(x), *halves, self.width - SEEN), x.dtype)
        trust = anp.exp(params["trust"])
        for k in range(self.stages):
            weights = [params[f"{k // self.shared}.{l}"] for l in range(self.layers)]
            z, h = improve(weights, x, s, h, context)
            s = data.step(z, data.damping(contrast, trust[k, 0], trust[k, 1]))
            x = z + s
        return x, h


def error_bound(params: Params, x: Any, h: Any) -> Any:
    """What nine in ten of the errors of x (batch, height, width) stay below, from the memory h."""
    return anp.abs(unfolded(convolved(h, [params["error.0"], params["error.1"]]), x.shape))
