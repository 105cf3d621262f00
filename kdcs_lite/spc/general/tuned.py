"""The general network, fitted further to one camera and one kind of scene."""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from ...nn import Params
from ...training import Stage
from ...unrolled import Source
from ..admm import ADMM
from .network import Fidelity
from .weights import shipped

LEAST_NOISE = 1e-4


@dataclass(frozen=True)
class Tuned(ADMM, name="tuned"):
    """The general stages, from the camera's own start μ + K₀ (y − A μ) and with its step K.

    The fields are `ADMM`'s. As there, each estimate is clipped to [0, 1] before its step.
    Each channel goes through by itself.
    """

    def init(self, source: Source | None, rng: np.random.Generator) -> Params:
        """The package's weights, and the logarithm of a pixel's noise in the source's readings."""
        assert source is not None
        A, truth = self.sensing.A, source.draw(16, 0, rng)
        misfit = source.observe(truth, rng)["y"] - A.forward(truth["x"])
        noise = np.std(misfit) / np.std(A.forward(rng.standard_normal((4, A.shape[1]))))
        params = shipped().params | {"noise": np.log(noise + LEAST_NOISE)}
        return {name: np.array(params[name], np.float32) for name in self.architecture.shapes(1)}

    def __call__(self, params: Params, y: Any) -> list[Stage]:
        """The last stage's estimate and fidelity gradient, from readings y (batch, channels, m)."""
        sensing, (m, n) = self.sensing, self.sensing.A.shape
        signals, pictures = (*y.shape[:2], n), (-1, *self.size)
        start = anp.reshape(sensing.start(y), pictures)
        mean = anp.mean(start, axis=(1, 2), keepdims=True)

        def step(z: Any, _: Any) -> Any:
            v = anp.clip(anp.reshape(mean + z, signals), 0, 1)
            x = v + sensing.K.forward(y - sensing.A.forward(v))
            return anp.reshape(x, pictures) - mean - z

        one = np.ones(mean.shape, np.float32)
        data = Fidelity(step, anp.exp(params["noise"]) * one, min(m / n, 1) * one, mean)
        x, _ = shipped().architecture.solve(params, data, start - mean)
        return [Stage(anp.reshape(mean + x, signals), lambda x: sensing.gradient(x, y))]
