"""Choosing among the kinds of error, on pairs that none of them was fitted to."""

import functools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...errors import InputError
from ...images import as_images, to_signals
from ...kernels.threads import blas_threads
from ...operators import Operator
from ..camera import Camera
from .coverage import dark_runs, lit_pixels
from .dense_error import DenseError, DenseRegression, memory_needed
from .noise_fit import fit_noise
from .optics import PARTS, Optics
from .optics_fit import fit_optics

ERRORS = (*PARTS, "dense")
LEAST_PAIRS = 8
MOST_HELD_PIXELS = 1 << 20
ROUTINE_DENSE = 1 << 24  # entries up to which a dense error is always tried
SAMPLE = 2048  # signals that are enough to see where the light falls
SLIGHT = 0.9  # a dense error that is nowhere learnt to this share hardly shows above the noise
LEAST_DISPLACEMENT = 0.1  # pixels: a smaller warp is only how blur and uneven light interact
UNIT_GAIN = 0.01  # a gain this close to 1 means that the readings are on the default scale


@dataclass(frozen=True)
class _Candidate:
    kinds: frozenset[str]
    optics: Optics
    dense: DenseError | None

    @functools.cached_property
    def operator(self) -> Operator:
        return self.dense.operator if self.dense else self.optics.operator()

    @property
    def gain(self) -> float:
        return self.optics.gain * (self.dense.gain if self.dense else 1)


class _Fitter:
    """Fits any set of kinds to the signals X (count, n) and readings Y (count, m), once."""

    def __init__(self, camera: Camera, X: np.ndarray, Y: np.ndarray, radius: int) -> None:
        self.X, self.Y = X, Y
        self.optics = functools.partial(fit_optics, camera.patterns, camera.size, radius=radius)
        self.regression = functools.cache(lambda: DenseRegression(X))
        self.fitted: dict[frozenset[str], _Candidate] = {}
        self.whitened: tuple[np.ndarray, np.ndarray] | None = None

    def fit(self, kinds: frozenset[str]) -> _Candidate:
        if kinds not in self.fitted:
            self.fitted[kinds] = self._with_dense(kinds) if "dense" in kinds else self._plain(kinds)
        return self.fitted[kinds]

    def _plain(self, kinds: frozenset[str]) -> _Candidate:
        return _Candidate(kinds, self.optics(self.X, self.Y, kinds), None)

    def _with_dense(self, kinds: frozenset[str]) -> _Candidate:
        """Optics that are fitted to the pairs as they are absorb part of a dense error, and carry
        it to scenes where it does not belong. So they are fitted to whitened pairs."""
        regression, parts = self.regression(), kinds - {"dense"}

        def on_top_of(optics: Optics) -> DenseError:
            return regression.fit(optics.operator(), self.Y / optics.gain)

        if not (parts and self.whitened):
            optics = self.fit(parts).optics
            dense = on_top_of(optics)
            if not parts or dense.learnt.max() < SLIGHT:
                return _Candidate(kinds, optics, dense)
            self.whitened = regression.whitened(self.Y, dense)
        optics = self.optics(*self.whitened, parts)
        return _Candidate(kinds, optics, on_top_of(optics))


@blas_threads(1)
def from_pairs(
    images: ArrayLike,
    readings: ArrayLike,
    camera: Camera,
    errors: Collection[str] | None,
    radius: int,
) -> Camera:
    """The camera that made these readings of known images.

    A kind of error is kept only if it clearly lowers the error on held-out pairs. The arguments
    are those of `calibrate`.
    """
    A_k, (m, n) = camera.patterns, camera.patterns.shape
    x, y = to_signals(as_images(images, camera.size)), camera.to_default_scale(readings, 1.0)
    if x.shape[:2] != y.shape[:2]:
        raise InputError(
            f"there are {len(x)} images of {x.shape[1]} channel(s), but readings for {len(y)} of "
            f"{y.shape[1]}"
        )
    if not x.any():
        raise InputError("the images are all black: nothing to calibrate")
    if len(x) < LEAST_PAIRS:
        raise InputError(f"calibration needs at least {LEAST_PAIRS} pairs, not {len(x)}")
    kinds = _kinds_to_try(errors, x.shape[0] * x.shape[1], m, n)
    radius = min(radius, min(camera.size) // 4)
    kinds = kinds if radius else kinds - {"blur"}
    order = np.random.default_rng(0).permutation(len(x))
    held, rest = np.split(order, [max(3, min(len(x) // 5, max(MOST_HELD_PIXELS // n, 16)))])

    def channel_gains(A: Operator, items: np.ndarray) -> np.ndarray:
        p = A.forward(x[items]).astype(np.float64)
        gains = np.sum(p * y[items], axis=(0, 2)) / np.maximum(np.sum(p * p, axis=(0, 2)), 1e-300)
        if not gains.all():
            raise InputError("a channel's images or readings are all zero: nothing to calibrate")
        return gains

    def pairs(items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return x[items].reshape(-1, n), (y[items] / gains[:, None]).reshape(-1, m)

    gains = channel_gains(A_k, rest[: 4 * len(held)])
    X_held, Y_held = pairs(held)
    fitter = _Fitter(camera, *pairs(rest), radius)
    chosen, scores = _choose(fitter, kinds, X_held, Y_held)
    _check_related(chosen.operator.forward(X_held), Y_held)

    gains = channel_gains(chosen.operator, held) if len(gains) > 1 else gains * chosen.gain
    X_held, Y_held = pairs(held)
    unknown = chosen.dense.variance(X_held) if chosen.dense else np.zeros(len(X_held))
    predicted, detectors = chosen.operator.forward(X_held), chosen.operator.detectors
    noise = fit_noise(camera.noise, X_held, Y_held, predicted, unknown, detectors)
    if len(held) > len(x) // 20 or len(gains) > 1:  # Few pairs are worth fitting again, with all.
        chosen = _Fitter(camera, *pairs(order), radius).fit(chosen.kinds)
        gains = gains * chosen.gain
    uncertainty = np.sqrt(unknown.sum() / (np.vdot(X_held, X_held) or 1))

    operator = chosen.operator
    if abs(gains - 1).max() < UNIT_GAIN and np.ptp(gains) < 1e-3:
        operator = operator if operator is A_k else float(gains.mean()) * operator
        gains = np.ones(1)
    lit = lit_pixels(fitter.X[:SAMPLE], camera.size)
    findings = {
        "errors": [kind for kind in ERRORS if kind in chosen.kinds],
        "pairs": len(x),
        "held_out_rms": scores,
        "dark_runs": dark_runs(lit),
        **chosen.optics.summary(lit.ravel()),
        **({"sigma": chosen.dense.sigma} if chosen.dense else {}),
    }
    gain = tuple(gains.tolist())
    return Camera(camera.size, A_k, operator, noise, gain, float(uncertainty), findings)


def _kinds_to_try(errors: Collection[str] | None, count: int, m: int, n: int) -> frozenset[str]:
    size = memory_needed(count, m, n)
    if errors is None:
        worthwhile = m * n <= ROUTINE_DENSE or 4 * count >= n
        return frozenset(ERRORS if worthwhile and size <= checks.MEMORY_LIMIT else PARTS)
    if "dense" in errors:
        alternative = (
            f"fit the matrix-free errors instead ({', '.join(PARTS)}), as the default does"
        )
        checks.fits_memory(size, f"a dense calibration of {m} x {n} entries", alternative)
    return frozenset(errors)


def _choose(
    fitter: _Fitter, kinds: frozenset[str], X: np.ndarray, Y: np.ndarray
) -> tuple[_Candidate, dict[str, float]]:
    """The simplest candidate that no other clearly beats on (X, Y), and every one's score."""
    tried: dict[frozenset[str], tuple[_Candidate, np.ndarray]] = {}
    rounding = 1e-12 * np.mean(fitter.Y**2, dtype=np.float64)

    def errors(kinds: frozenset[str]) -> np.ndarray:
        if kinds not in tried:
            candidate = fitter.fit(kinds)
            residuals = Y - candidate.gain * candidate.operator.forward(X)
            tried[kinds] = candidate, np.mean(residuals**2, axis=1) + rounding
        return tried[kinds][1]

    def clearly_better(new: frozenset[str], old: frozenset[str]) -> bool:
        """By 1% or more, and by two standard errors over the held-out pairs."""
        gain = np.log(errors(old) / errors(new))
        lower = errors(new).mean() < 0.99 * errors(old).mean()
        return bool(lower and gain.mean() > 2 * gain.std(ddof=1) / np.sqrt(len(gain)))

    nominal: frozenset[str] = frozenset()
    best, optical, dense = nominal, kinds - {"dense"}, kinds & {"dense"}
    for rival in (optical, dense, kinds):
        # Optics and a dense error are tried together only if the optics help alone.
        if rival == kinds and rival != dense and not clearly_better(optical, nominal):
            continue
        best = rival if clearly_better(rival, best) else best
    if "warp" in best and tried[best][0].optics.displacement < LEAST_DISPLACEMENT:
        best = best - {"warp"} if clearly_better(best - {"warp"}, nominal) else best
    for part in 2 * PARTS:  # twice, as one part may have served only to undo another
        simpler = best - {part}
        if part in best and not clearly_better(best, simpler) and clearly_better(simpler, nominal):
            best = simpler
    scores = {
        " + ".join(kind for kind in ERRORS if kind in key) or "nominal": float(e.mean() ** 0.5)
        for key, (_, e) in tried.items()
    }
    return tried[best][0], scores


def _check_related(predicted: np.ndarray, Y: np.ndarray) -> None:
    """Refuse readings whose changes from scene to scene have nothing to do with the images'."""
    p, r = predicted - predicted.mean(axis=0), Y - Y.mean(axis=0)
    changes = np.linalg.norm(p, axis=0)
    varies = changes > 1e-5 * np.linalg.norm(predicted, axis=0).max()  # by more than rounding
    if not varies.any():
        return
    # Every reading counts the same, or the brightest alone would decide.
    p, r = p[:, varies], r[:, varies]
    correlation = np.sum(p * r, axis=0) / (changes[varies] * np.linalg.norm(r, axis=0) + 1e-30)
    if correlation.mean() < min(2 / np.sqrt(p.size) + 0.02, 0.9):
        raise InputError(
            "the readings do not follow the images: check that both are in the same order, and "
            "that the patterns are the ones that were shown"
        )
