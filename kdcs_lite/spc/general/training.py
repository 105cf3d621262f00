"""Training the general network on patches of photographs and generated scenes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import autograd.numpy as anp
import numpy as np
from PIL import Image

from ... import checks, nn, unrolled
from ...errors import InputError
from ...files.atomic import PathLike
from ...nn import Params
from ...unrolled.sources import Arrays
from .cameras import random_camera
from .network import Architecture, Fidelity, error_bound, rms, smoothest
from .scenes import SCENES, Rng, log_uniform
from .weights import GeneralModel

SHRINKINGS = (1, 1.4, 2, 2.8, 4)  # Each photograph is seen at these scales,
FILTERS = Image.Resampling.BOX, Image.Resampling.BICUBIC  # by whole mirrors and through a lens.
SCENE_SIDE = 160
SCENES_IN_ALL = 2000  # shared out as the patches are
HELD_OUT = 200  # patches
COVERAGE = 0.9
NEGLIGIBLE = 2e-4  # a mean squared error, of pictures from 0 to 1
RECIPE = unrolled.Recipe(
    nn.Schedule(5e-4, "linear", warmup=0.02), nn.Soap(refresh=40), batch=6, steps=20_000, clip=1.0
)


def _turned(x: np.ndarray, rng: Rng) -> np.ndarray:
    return np.rot90(x, int(rng.integers(4)))


@dataclass(frozen=True)
class Patches(unrolled.Source):
    """Square patches, each under its own random camera and noise."""

    photographs: Sequence[np.ndarray]
    side: int = 64

    @cached_property
    def _pictures(self) -> list[list[np.ndarray]]:
        """The photographs, and then each kind of generated scene."""
        rng, scaled = np.random.default_rng(0), []
        for picture in map(Image.fromarray, self.photographs):
            sizes = [(round(picture.width / k), round(picture.height / k)) for k in SHRINKINGS]
            sizes = [size for size in sizes if min(size) >= self.side]
            scaled += [np.asarray(picture.resize(s, way)) for s in sizes for way in FILTERS]
        return [scaled] + [
            [make(SCENE_SIDE, rng).astype(np.float32) for _ in range(round(share * SCENES_IN_ALL))]
            for make, share in SCENES.values()
        ]

    def _patch(self, rng: Rng) -> np.ndarray:
        shares = [share for _, share in SCENES.values()]
        kind = self._pictures[rng.choice(len(self._pictures), p=[1 - sum(shares), *shares])]
        picture = kind[rng.integers(len(kind))]
        top, left = (rng.integers(length - self.side + 1) for length in picture.shape)
        x = _turned(picture[top : top + self.side, left : left + self.side], rng)
        x = x[:: rng.choice([1, -1])].clip(0, 1)
        if rng.random() < 0.3:  # A detector is linear in light, and a photograph is not.
            x = x ** rng.uniform(1, 2.2)
        if rng.random() < 0.15:
            x = 1 - x
        if rng.random() < 0.1:  # The scene ends within the field of view.
            x = _turned(x * (np.arange(self.side) < rng.integers(self.side // 2, self.side)), rng)
        return x + rng.uniform(0, 0.5) * (rng.random() < 0.15)

    def draw(self, count: int, step: int, rng: Rng) -> Arrays:
        return {"x": np.array([self._patch(rng) for _ in range(count)], np.float32)}

    def observe(self, truth: Arrays, rng: Rng) -> Arrays:
        samples = []
        for X in truth["x"]:
            camera = random_camera(self.side, rng)
            U, V, S, D = camera.values()
            noise = log_uniform(rng, 0.003, 0.2 if rng.random() < 0.8 else 2) * (rng.random() < 0.4)
            Y = D * (U @ (S * X) @ V.T) + noise * (D > 0) * rng.standard_normal(X.shape)
            told = noise * np.exp(0.15 * rng.standard_normal())  # An estimate is a little off.
            samples.append(camera | {"Y": Y, "noise": np.full((1, 1), told)})
        return {name: np.array([s[name] for s in samples], np.float32) for name in samples[0]}

    def held_out(self, rng: Rng) -> Arrays:
        return self.draw(HELD_OUT, 0, rng)


@dataclass(frozen=True)
class Bounded(unrolled.Stage):
    """An estimate, with a bound on each pixel's error."""

    bound: Any = None


@dataclass(frozen=True)
class General(unrolled.Network, name="general"):
    """The general network under the cameras of `random_camera`."""

    architecture: Architecture = field(default_factory=Architecture)

    def init(self, source: unrolled.Source, rng: Rng) -> Params:
        return self.architecture.init(rng)

    def __call__(  # type: ignore[override]
        self, params: Params, U: Any, V: Any, S: Any, D: Any, Y: Any, noise: Any
    ) -> list[unrolled.Stage]:
        def between(left: Any, X: Any, right: Any) -> Any:
            return anp.concatenate([(left[i] @ X[i] @ right[i])[None] for i in range(len(X))])

        def average(X: Any) -> Any:
            return anp.mean(X, axis=(1, 2), keepdims=True)

        white = D * between(U, S, V.mT)
        mean = average(white * Y) / average(white * white)
        detail = Y - mean * white

        def step(Z: Any, damping: Any) -> Any:
            residual = detail - D * between(U, S * Z, V.mT)
            return S * between(U.mT, D / (D * D + damping) * residual, V)

        data = Fidelity(step, noise, average(anp.sign(D)), mean)
        x, h = self.architecture.solve(params, data, smoothest(data, 0 * Y))
        return [Bounded(mean + x, bound=error_bound(params, x, nn.constant(h)))]

    def loss(self, stages: list[Any], x: Any) -> Any:  # type: ignore[override]
        """log(MSE), as PSNR counts it, and the quantile loss of the bound on each |error|."""
        e = stages[-1].x - x
        excess = (anp.abs(nn.constant(e)) - stages[-1].bound) / (rms(nn.constant(e)) + 1e-3)
        quantile = anp.mean(nn.relu(excess) - (1 - COVERAGE) * excess)
        return anp.mean(anp.log(rms(e) ** 2 + NEGLIGIBLE)) + 0.1 * quantile

    def error(self, estimate: np.ndarray, x: np.ndarray) -> float:
        return float(np.mean(10 * np.log10(rms(estimate - x) ** 2 + NEGLIGIBLE)))

    def piece(self, observed: Arrays) -> int:
        return 1


def retrain(
    photographs: Sequence[np.ndarray],
    architecture: Architecture | None = None,
    *,
    start: GeneralModel | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> GeneralModel:
    """Train a general model on photographs and generated scenes.

    Parameters
    ----------
    photographs : list of ndarray, (height, width)
        Grey, from 0 to 1, and of any sizes from 64x64.
    architecture : Architecture, optional
        Of a model that starts from nothing.
    start : GeneralModel, optional
        A model to train further, such as `shipped()`.
    minutes, steps, seed, checkpoint, show_progress
        As in `unrolled.fit`. The default budget is 20,000 steps.

    Returns
    -------
    GeneralModel
    """
    source = Patches(
        [checks.finite_real(p, "a photograph").astype(np.float32) for p in photographs]
    )
    if not photographs or any(
        p.ndim != 2 or min(p.shape) < source.side for p in source.photographs
    ):
        raise InputError(f"give grey photographs of at least {source.side}x{source.side} pixels")
    if start and architecture not in (None, start.architecture):
        raise InputError("a model that is trained further keeps its architecture")
    network = General(start.architecture if start else architecture or Architecture())
    model = unrolled.fit(
        network,
        source,
        RECIPE,
        start=start.params if start else None,
        minutes=minutes,
        steps=steps,
        seed=seed,
        checkpoint=checkpoint,
        show_progress=show_progress,
    )
    return GeneralModel(network.architecture, model.params, model.training)
