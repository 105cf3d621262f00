"""Binary patterns for one kind of scene and noise: the candidates, and the choice among them."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, unrolled
from ..errors import InputError, option
from ..images import Size, as_images, as_size, to_signals
from ..kernels.threads import blas_threads
from ..metrics import mean_psnr
from ..operators.orders import ORDERS
from ..training import Settings
from ..unrolled import matrices
from ..unrolled.matrices import linear_design, relaxed
from .camera import Camera
from .fit import train
from .model import Model
from .pattern_network import PatternNetwork, linear_model

MASKS = {"signed": "binary", "01": "01"}  # and the matrix's entries for each
LEAST_IMAGES = 10
MOST_SIDE = 512
HELD_PIXELS = 1 << 19
SCENE_PIXELS = 1 << 21  # of the generated scenes that stand for a user's images
SCENE_SIDE = 160
BATCH_PIXELS = 1 << 17
QUIET = 0.015  # of √(tr C): the least noise designed for, since no real camera has none
ORDER = 0.1  # the weight of the leading patterns' error, beside that of all patterns
LINEAR_SHARE = 0.6  # of the time, by which the linear descent ends, once it has had a sixth
TRIAL_SHARE = 0.05  # of the time, for the training that each candidate is judged by


@dataclass(frozen=True)
class PatternDesign:
    """What `design` returns.

    Attributes
    ----------
    patterns : ndarray of int8 (count, height, width)
        The best candidate's, which `Camera.of` takes.
    scores : dict of float
        Each candidate's mean PSNR on held-out images after a short, equal training, best first.
    """

    patterns: np.ndarray
    scores: dict[str, float]


@blas_threads(1)
def design(
    images: ArrayLike | None,
    size: int | Size,
    count: int,
    *,
    masks: str = "signed",
    noise: float = 0.0,
    photons: float | None = None,
    sigma: float = 0.0,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    show_progress: bool = False,
) -> PatternDesign:
    """Learn binary patterns for images like these, in an order whose leading parts are good too.

    The "linear" patterns minimise the linear MMSE error. The "network" patterns go on from those,
    through the unrolled network, if there are images. Both compete with the two best Hadamard
    orders, if the size has any.

    Parameters
    ----------
    images : array_like (images, height, width[, channels]), or None
        At least 10, which are resized to `size`. Each channel counts as a grey image. None stands
        for natural scenes.
    size : int or (height, width)
        At most 512.
    count : int
        Of patterns: at most 2,048, and at most 2²⁴ pixels in all.
    masks : {"signed", "01"}
        Patterns of ±1, or on/off masks of 0 and 1.
    noise, photons : float, optional
        As in `Camera.simulated`.
    sigma : float
        The error of each pattern entry that no calibration removes, such as drift.
    minutes : float, optional
        For the whole job. By default 2.
    steps : int, optional
        In place of `minutes`, for the network and for each trial. Only this repeats exactly.
    seed : int
    show_progress : bool

    Returns
    -------
    PatternDesign

    Examples
    --------
    >>> images = np.random.default_rng(0).random((40, 3, 3))
    >>> made = design(images, (6, 6), 4, noise=0.1, steps=5)
    >>> made.patterns.shape, np.unique(made.patterns).tolist()
    ((4, 6, 6), [-1, 1])
    """
    began, size = time.perf_counter(), as_size(size)
    n = size[0] * size[1]
    checks.one_of(masks, MASKS, "kind of masks")
    checks.whole(count, 1, "the number of patterns", n)
    checks.whole(max(size), 1, "the longer side", MOST_SIDE)
    matrices.check_size(count, n, f"use fewer, or design smaller ones for {option('block')}")
    minutes = 2.0 if minutes is None and steps is None else minutes
    Settings(steps, minutes, seed=seed)  # It checks all three.
    entries, rng = MASKS[masks], np.random.default_rng([seed, 0, 4])
    scores: dict[str, float] = {}

    def camera_with(W: np.ndarray) -> Camera:
        camera = Camera.of(size, relaxed(W, entries).astype(np.float32))
        return camera.simulated(sigma, drift=True, noise=noise, photons=photons)

    def trial(name: str, **budget: Any) -> Model:
        """Train for a candidate as a user would, and score it. All meet the same draws."""
        if count > 1 and not np.ptp(weights[name], axis=0).any():
            weights[name][-1, -1] *= -1  # Heavy noise can make all alike. `train` needs two.
        camera = camera_with(weights[name])
        trained = train(x.reshape(-1, *size), camera, preset="fast", seed=seed, **budget)
        y = camera.sense(held, np.random.default_rng(seed)).astype(np.float32)
        scores[name] = mean_psnr(held, trained.estimate(y))
        return trained

    errors = camera_with(-np.ones((1, n))).noise
    x, held = _split(natural_scenes(size, rng) if images is None else as_images(images, size), rng)
    errors = replace(errors, gaussian=max(noise, QUIET * np.sqrt(held.var(axis=0).sum())))
    model, rows = linear_model(x[:, 0], held[:, 0], size, count, errors)
    weights = _best_hadamard(held, size, count)

    before = time.perf_counter()
    limit = minutes and 60 * max(LINEAR_SHARE * minutes - (before - began) / 60, minutes / 6)
    weights["linear"] = linear_design(
        model, rows, entries, ORDER, steps=steps, seconds=limit, show_progress=show_progress
    )
    linear_seconds, before = time.perf_counter() - before, time.perf_counter()
    trained = trial("linear", steps=steps, minutes=minutes and TRIAL_SHARE * minutes)
    trial_seconds, length = time.perf_counter() - before, trained.training["steps"]
    for name in [name for name in weights if name != "linear"]:
        trial(name, steps=length)

    # The network needs hundreds of steps, each several times as slow as a linear one. What it
    # would learn from generated scenes does not carry over to photographs.
    left = minutes and began + 60 * minutes - 1.5 * trial_seconds - time.perf_counter()
    if images is not None and (left is None or left > 2 * linear_seconds):
        learned = unrolled.fit(
            PatternNetwork(trained, model, errors, entries, ORDER),
            matrices.Signals(x, count, 1.0, seed),
            matrices.recipe(entries, min(max(BATCH_PIXELS // n, 2), 64), rate=3e-3),
            steps=steps,
            minutes=left and left / 60,
            validation=matrices.latest(),
            seed=seed,
            show_progress=show_progress,
        )
        weights["network"] = matrices.rounded(learned.params["W"], entries)
        trial("network", steps=length)
    scores = dict(sorted(scores.items(), key=lambda item: -item[1]))
    best = relaxed(weights[next(iter(scores))], entries)
    return PatternDesign(best.astype(np.int8).reshape(count, *size), scores)


def natural_scenes(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Images (count, height, width) cut from generated scenes: dead leaves, and a few others."""
    from .general.scenes import SCENES

    side = max(SCENE_SIDE, *size)
    makers, shares = zip(*SCENES.values(), strict=True)
    shares = (1 - sum(shares[1:]), *shares[1:])  # Leaves also stand for photographs.
    patches = []
    for kind in rng.choice(len(makers), max(SCENE_PIXELS // side**2, LEAST_IMAGES), p=shares):
        scene = makers[kind](side, rng).astype(np.float32)
        for turns in range(min(4 * side**2 // (size[0] * size[1]), 100)):
            top, left = (rng.integers(side - length + 1) for length in size)
            patches.append(np.rot90(scene, turns)[top : top + size[0], left : left + size[1]])
    return np.clip(patches, 0, 1)


def _split(images: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Grey signals (count, 1, n) to learn from, and those of up to a fifth of the images."""
    if len(images) < LEAST_IMAGES or not np.ptp(images, axis=0).any():
        raise InputError(
            f"give at least {LEAST_IMAGES} different images, or none for natural scenes"
        )
    x = to_signals(images)[rng.permutation(len(images))]
    x, held = np.split(x, [-min(len(x) // 5, max(HELD_PIXELS // x[0].size, 8))])
    return x.reshape(-1, 1, x.shape[2]), held.reshape(-1, 1, x.shape[2])


def _best_hadamard(x: np.ndarray, size: Size, m: int) -> dict[str, np.ndarray]:
    """The ±1 rows (m, n) of the two orders that take in most of x's variance, if there are any."""
    if any(side & (side - 1) for side in size):
        return {}
    H = {order: Camera.hadamard(size, order, m).patterns for order in ORDERS}
    best = sorted(H, key=lambda order: -H[order].forward(x).var(axis=0).sum())
    return {order: H[order].matrix().astype(np.int8) for order in best[:2]}
