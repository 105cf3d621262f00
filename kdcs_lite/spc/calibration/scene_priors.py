"""What stands in for known scenes: unpaired images like them, or else the general model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from ... import unrolled
from ...nn import Params
from ...solvers.inverse import DampedInverse
from .. import general
from ..admm import ADMM
from ..camera import Camera
from ..examples import Examples
from ..presets import PRESETS
from ..sensing import fitted_sensing

STAGES = 5  # Quick rounds gain more than a deep network would.
FIRST_STEPS, LATER_STEPS = 250, 100  # of training, in a round
SAMPLE = 4096  # signals that give the second moments

Estimator = Callable[[np.ndarray], np.ndarray]  # from y (count, m) to x̂ (count, n)


class ScenePrior(Protocol):
    """What the rounds need to know of the scenes. X (count, n) is a sample of signals like them."""

    X: np.ndarray
    count: int  # how many scenes its knowledge rests on

    def estimator(self, camera: Camera, rng: np.random.Generator) -> Estimator:
        """E[x | y], if `camera` were the real one."""

    def drawn(self, count: int, x_hat: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Signals (count, n) to simulate, given the latest estimates of the real ones."""


class UnpairedImages:
    """A small network learns the signals (count, n), and goes on learning in every round."""

    def __init__(self, signals: np.ndarray) -> None:
        self.signals, self.X, self.count = signals, signals[:SAMPLE], len(signals)
        self.params: Params | None = None

    def estimator(self, camera: Camera, rng: np.random.Generator) -> Estimator:
        fast, X, seed = PRESETS["fast"], self.X[: SAMPLE // 2], int(rng.integers(1 << 31))
        v = camera.noise.gaussian**2 + camera.uncertainty**2 * float(np.mean(np.vecdot(X, X)))
        sensing = fitted_sensing(camera.operator, camera.patterns, camera.size, X, v)
        split = unrolled.sources.Split.of(len(self.signals), seed, 8)
        model = unrolled.fit(
            ADMM(replace(fast.architecture, stages=STAGES), sensing, camera.size),
            Examples(self.signals[:, None], None, camera, split),
            replace(
                fast.for_images(X.shape[1]),
                schedule=fast.schedule.scaled(0.5 if self.params else 1),
                validations=1,
            ),
            start=self.params,
            steps=LATER_STEPS if self.params else FIRST_STEPS,
            seed=seed,
        )
        self.params = model.params
        return lambda y: model.estimate(y[:, None])[:, 0].clip(0, 1)

    def drawn(self, count: int, x_hat: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.signals[np.resize(rng.permutation(len(self.signals)), count)]


class GeneralPrior:
    """The general model, whose own pictures of the readings Y are the scenes to simulate."""

    def __init__(self, camera: Camera, Y: np.ndarray) -> None:
        self.X, self.count = self.estimator(camera)(Y[: SAMPLE // 4]), len(Y)

    def estimator(self, camera: Camera, rng: np.random.Generator | None = None) -> Estimator:
        inverse = DampedInverse(camera.operator)

        def estimate(y: np.ndarray) -> np.ndarray:
            lengths = np.linalg.norm(inverse(y, 0.1 * inverse.power), axis=1)  # near ‖x‖
            s = np.hypot(camera.noise.gaussian, camera.uncertainty * lengths)
            return general.solve(inverse, y, camera.size, s, lean=False)[0].clip(0)

        return estimate

    def drawn(self, count: int, x_hat: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return x_hat[np.resize(rng.permutation(len(x_hat)), count)]
