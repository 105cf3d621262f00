"""Calibration from readings of unknown scenes.

The readings' moments come first (`moments`): they give the gain, the optics, the noise, and whether
there is a dense error at all. Only then do a network's rounds estimate it (`scoring`), for as long
as held-out readings fit better.
"""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...consistency import Fit
from ...errors import InputError
from ...images import as_images, to_signals
from ...kernels.threads import blas_threads
from ...operators import Dense, Noise
from ...progress import share_bar
from ...solvers.inverse import DampedInverse, is_small
from ...solvers.variational import estimate_noise
from .. import general
from ..camera import Camera
from ..check.setups import setup_findings
from ..check.verdict import judged
from .choice import ERRORS
from .coverage import dark_runs, lit_pixels
from .dense_error import DenseRegression
from .scene_priors import SAMPLE, GeneralPrior, ScenePrior, UnpairedImages
from .scoring import Round, directions, rounds

LEAST_ACQUISITIONS = 50
LEAST_IMAGES = 100  # A network would learn fewer by heart.
MOST_PIXELS = 1 << 25  # of the unknown scenes that are used
SAME_UNITS = 1.5  # Scenes and images may differ in brightness by this factor.
PATIENCE, PROGRESS = 6, 0.97  # The rounds end when so many have not lowered v to this share.
ROUGH_OPTICS = 0.5  # the share of their effect by which optics from moments may be wrong
WORTHWHILE = 0.8  # the share of v that a dense error may leave at most


@dataclass(frozen=True)
class Budget:
    """At most so many `minutes` from now, or so many `rounds`."""

    minutes: float | None
    rounds: int | None
    show_progress: bool
    began: float = field(default_factory=time.perf_counter)

    def __post_init__(self) -> None:
        if self.minutes is not None and self.rounds is not None:
            raise InputError("give the budget as either rounds or minutes")
        checks.positive(1 if self.minutes is None else self.minutes, "minutes")
        checks.whole(1 if self.rounds is None else self.rounds, 1, "rounds")

    def spent(self, done: int) -> float:
        """The share that is used after `done` rounds."""
        if self.rounds:
            return done / self.rounds
        return (time.perf_counter() - self.began) / (60 * (self.minutes or 1))


@blas_threads(1)
def from_unknown_scenes(
    camera: Camera,
    readings: ArrayLike,
    unpaired: ArrayLike | None,
    known: ArrayLike | None,
    kinds: Collection[str],
    radius: int,
    budget: Budget,
    force: bool,
    rng: np.random.Generator,
) -> Camera:
    """`camera`, nominal or calibrated from the `known` scenes, with what the `readings` add.

    The other arguments are those of `calibrate`.
    """
    A_k, (m, n) = camera.patterns, camera.patterns.shape
    y = camera.to_default_scale(readings)
    y = y[rng.permutation(len(y))[: max(MOST_PIXELS // (n * y.shape[1]), LEAST_ACQUISITIONS)]]
    x = None if unpaired is None else to_signals(as_images(unpaired, camera.size))
    if x is not None and x.shape[1] != y.shape[1]:
        raise InputError(f"the images have {x.shape[1]} channel(s), and the readings {y.shape[1]}")
    if not (y.any() and (x is None or x.any())):
        raise InputError("the readings or the images are all zero: nothing to calibrate")
    first = y[:16].mean(axis=1)
    unchecked = Fit(np.zeros(len(first)), np.ones(len(first), bool))
    judged(unchecked, setup_findings(first, A_k, camera.size, np.ones(m, bool)), force)

    found = {"errors": [], "pairs": 0, "held_out_rms": {}} | camera.findings
    enough = x is not None and len(x) >= LEAST_IMAGES
    prior = f"{len(x)} unpaired images" if x is not None and enough else "the general model"
    found |= {"unknown_scenes": len(y), "prior": prior}
    if known is None:
        gain = _gain(camera, y, x)
        camera, y = replace(camera, gain=tuple(gain.tolist())), y / gain[:, None]
        found["unidentified"] = "the overall gain, which only makes them about as bright as " + (
            "white" if x is None else "the images"
        )
    Y, camera = y.reshape(-1, m).astype(np.float32), replace(camera, findings=found)
    if len(y) < LEAST_ACQUISITIONS or not is_small(A_k):
        found["reason"] = (
            f"too few to learn from, which takes at least {LEAST_ACQUISITIONS}"
            if is_small(A_k)
            else f"{m} patterns of {n} pixels are too many to calibrate without known scenes"
        )
        return _with_noise_of_each(camera, Y)
    if x is not None and enough:
        signals = x[rng.permutation(len(x))].reshape(-1, n)
        return _by_images(camera, Y, signals, known, kinds, radius, budget, rng)
    return _by_general(camera, Y, known, kinds, budget, rng)


def white_level(pictures: np.ndarray) -> float:
    """The level of the brightest pixels, or 1 if they seem to be on the default scale."""
    bright, white = np.quantile(pictures, [0.99, 0.9999])
    if white <= 0:
        raise InputError("they show no light")
    return 1.0 if 0.5 < white < 2 and bright < 1.25 else float(white)  # Noise overshoots.


def _gain(camera: Camera, y: np.ndarray, x: np.ndarray | None) -> np.ndarray:
    """Each channel's gain, under which readings y are as bright as signals x, or else reach 1."""
    if x is None:
        some = y[: max((1 << 17) // camera.patterns.shape[1], 1)]
        pictures, _ = general.solve(DampedInverse(camera.patterns), some, camera.size, lean=False)
        return np.array([white_level(pictures)])
    expected = camera.patterns.forward(x.mean(axis=0, dtype=float))
    gain = np.vecdot(expected, y.mean(axis=0, dtype=float)) / (
        np.vecdot(expected, expected) + 1e-30
    )
    if (gain <= 0).any():
        raise InputError("they do not show light like the images': check their sign and patterns")
    return np.ones(1) if (abs(np.log(gain)) < np.log(SAME_UNITS)).all() else gain


def _with_noise_of_each(camera: Camera, Y: np.ndarray) -> Camera:
    """The camera with the typical noise of single acquisitions, unless its own is known."""
    if camera.findings["pairs"] or camera.noise != Noise(signed=camera.noise.signed):
        return camera
    s = estimate_noise(DampedInverse(camera.operator), Y[:16], camera.size)
    return camera.simulated(noise=float(np.median(s)))


def _by_images(
    camera: Camera,
    Y: np.ndarray,
    X: np.ndarray,
    known: ArrayLike | None,
    kinds: Collection[str],
    radius: int,
    budget: Budget,
    rng: np.random.Generator,
) -> Camera:
    """The camera under which signals X (count, n) would read as the scenes did."""
    from .moments import Moments  # SciPy's transforms are slow to import.

    moments, lit = Moments(X[:SAMPLE], Y, camera.size), lit_pixels(X[:SAMPLE], camera.size)
    if known is None:
        radius = min(radius, min(camera.size) // 4)
        parts = set(kinds) - {"gains", "dense"} - (set() if radius else {"blur"})
        found: dict[str, Any] = camera.findings | {"dark_runs": dark_runs(lit)}
        found["unidentified"] += ", nor optics that leave the scenes like the images"
        if optics := moments.optics(camera.patterns, parts, radius):
            found |= optics.summary(lit.ravel()) | {"errors": [k for k in ERRORS if k in parts]}
            camera = replace(camera, operator=optics.gain * optics.operator())
        camera = replace(camera, findings=found)
    b, offset = moments.fixed_error(camera.operator)
    if known is None and camera.operator is not camera.patterns:
        moved = camera.operator.forward(moments.X) - camera.patterns.forward(moments.X)
        b = max(b, ROUGH_OPTICS**2 * float(np.mean(moved**2)))
    if "dense" in kinds and (b or "sigma" in camera.findings):
        better = _with_dense(camera, Y, UnpairedImages(X), known, b, offset, budget, rng)
        if better is not None:
            return better
    if known is not None or camera.noise != Noise(signed=camera.noise.signed):
        return camera
    return replace(camera, noise=moments.noise(camera.operator, camera.noise))


def _by_general(
    camera: Camera,
    Y: np.ndarray,
    known: ArrayLike | None,
    kinds: Collection[str],
    budget: Budget,
    rng: np.random.Generator,
) -> Camera:
    """The camera under which the scenes look natural. What stays noisy in their mean is A_u μ."""
    inverse, y_bar = DampedInverse(camera.operator), Y.mean(axis=0, keepdims=True)
    s = estimate_noise(inverse, y_bar, camera.size)
    averaged_out = np.median(Y.var(axis=0)) / len(Y)
    if "dense" in kinds and (s[0] ** 2 > 10 * averaged_out or "sigma" in camera.findings):
        mu = general.solve(inverse, y_bar, camera.size, s, lean=False)[0]
        offset = (y_bar - camera.operator.forward(mu))[0]
        doubtful = replace(camera, uncertainty=float(s[0] / np.linalg.norm(mu)))
        prior = GeneralPrior(doubtful, Y)
        better = _with_dense(camera, Y, prior, known, s[0] ** 2, offset, budget, rng)
        if better is not None:
            return better
    return _with_noise_of_each(camera, Y)


def _with_dense(
    camera: Camera,
    Y: np.ndarray,
    prior: ScenePrior,
    known: ArrayLike | None,
    b: float,
    offset: np.ndarray,
    budget: Budget,
    rng: np.random.Generator,
) -> Camera | None:
    """The camera with a dense error, if that helps. A_u μ is near `offset`, of variance `b`."""
    X, found, mu = prior.X, camera.findings, prior.X.mean(axis=0)
    sigma, pairs = found.get("sigma", (b / (mu @ mu)) ** 0.5), None
    if known is not None and "sigma" in found:
        pairs = DenseRegression(to_signals(as_images(known, camera.size)).reshape(-1, len(mu)))
    V = directions(X, pairs, (camera.noise.gaussian / sigma) ** 2 + 1e-6)
    z, energy = X @ V, np.mean(np.vecdot(X, X))
    z_bar, sigma = z.mean(axis=0), float(sigma)
    offset = offset * (pairs is None)  # Known scenes have measured it better.
    Z = np.outer(offset, z_bar / (z_bar @ z_bar)).astype(np.float32)
    noise = Noise(camera.noise.gaussian, signed=camera.noise.signed)
    start = replace(
        camera, noise=noise, uncertainty=sigma * float(z.var(axis=0).sum() / energy) ** 0.5
    )
    held = int(np.clip(len(Y) // 20, 10, 300))
    history, stopped = _while_gaining(rounds(start, V, Z, sigma, Y, held, prior, rng), budget)

    before, least = history[0].variance + np.mean(offset**2), min(r.variance for r in history)
    if least > WORTHWHILE * before:
        return None
    # Each round has its own simulations' noise, which their mean has less of.
    best = [r.camera for r in history if r.variance <= 1.1 * least]
    operator = Dense(np.mean([c.operator.matrix() for c in best], axis=0, dtype=np.float32))
    errors = [kind for kind in ERRORS if kind in (*found["errors"], "dense")]
    scores = {"nominal": float(before**0.5)} | found["held_out_rms"]
    scores[" + ".join(errors)] = least**0.5
    found = found | {"errors": errors, "sigma": sigma, "held_out_rms": scores}
    found |= {"rounds": len(history), "stopped": stopped}
    return replace(best[-1], operator=operator, findings=found)


def _while_gaining(estimates: Iterator[Round], budget: Budget) -> tuple[list[Round], str]:
    """The estimates, until they stop improving or the budget ends, and which of those it was."""
    history: list[Round] = []
    with share_bar("calibrating", budget.spent(0), budget.show_progress) as show:
        while True:
            history.append(next(estimates))
            v = [r.variance for r in history]
            show(budget.spent(len(v)), f"round {len(v)}, error of a reading {min(v) ** 0.5:.3g}")
            if len(v) > PATIENCE and min(v[-PATIENCE:]) > PROGRESS * min(v[:-PATIENCE]):
                return history, "held-out readings fitted no better"
            if budget.spent(len(v)) >= 1:
                return history, "the budget ended: a larger one may gain more"
