"""The general network, fitted further to one camera and one kind of scene."""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import numpy as np

from ...nn import Params
from ...unrolled import Source
from ...unrolled.sources import Arrays
from ..admm import ADMM
from .network import Architecture, Fidelity
from .weights import shipped

LEAST_NOISE = 1e-4
# The general weights are stored over this, so they learn at this share of the new stages' rate.
PACE = 0.06


@dataclass(frozen=True)
class Tuned(ADMM, name="tuned"):
    """ADMM that starts from the general network's picture. Both learn.

    The general network knows edges and textures, and ADMM's small stages soon learn what it cannot
    know, such as the scenes' own grey levels. The fields are `ADMM`'s.
    """

    def init(self, source: Source | None, rng: np.random.Generator) -> Params:
        """ADMM's weights, the package's, and the logarithm of a pixel's noise in the source."""
        assert source is not None
        A, truth = self.sensing.A, source.draw(16, 0, rng)
        misfit = source.observe(truth, rng)["y"] - A.forward(truth["x"])
        noise = np.std(misfit) / np.std(A.forward(rng.standard_normal((4, A.shape[1]))))
        general = shipped().params | {"noise": np.log(noise + LEAST_NOISE)}
        stored = {f"general.{k}": np.array(p / PACE, np.float32) for k, p in general.items()}
        return {name: stored.get(name, p) for name, p in super().init(source, rng).items()}

    def start(self, params: Params, y: Any) -> Any:
        """The general stages, from the camera's own start and with its step K, on each channel."""
        sensing, (m, n) = self.sensing, self.sensing.A.shape
        general = {k[8:]: PACE * p for k, p in params.items() if k.startswith("general.")}
        signals, pictures = (*y.shape[:2], n), (-1, *self.size)
        x = anp.reshape(sensing.start(y), pictures)
        mean = anp.mean(x, axis=(1, 2), keepdims=True)

        def step(z: Any, _: Any) -> Any:
            v = anp.clip(anp.reshape(mean + z, signals), 0, 1)
            return anp.reshape(v + sensing.K.forward(y - sensing.A.forward(v)), pictures) - mean - z

        one = np.ones(mean.shape, np.float32)
        data = Fidelity(step, anp.exp(general["noise"]) * one, min(m / n, 1) * one, mean)
        # A stored model keeps the sizes of the general model that it came from.
        stages, groups = len(general["trust"]), sum(k[0].isdigit() for k in general) // 2
        x, _ = Architecture(stages, shared=stages // groups).solve(general, data, x - mean)
        return anp.reshape(mean + x, signals)

    def piece(self, observed: Arrays) -> int:
        """A third as many images as ADMM alone would take."""
        return max(super().piece(observed) // 3, 1)
