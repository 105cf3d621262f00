"""How likely a sound instrument is to record the exposures e. They leave three residuals:

    scene  r of `Scenes`, or for graded patterns the slopes of its picture
    sums   each pair's sum, or that of a frequency's phase steps, less the mean of all
    dark   that mean, less what the all-on pattern's reading implies: the ambient light

All are linear in e, and their scales are taken from themselves.
"""

import numpy as np

from ...operators import Family
from ..camera import Camera
from ..exposures import Exposures
from .edges import slope_variances, slopes_of
from .scenes import Scenes, is_timed

FREEDOM = 12  # ν of Student's t, which keeps a few stray values from deciding
POINT_LIKE = 15  # times the mean brightness: a slope that marks a scene of stars
OUTSHINES = 5  # times the brightest star
ROUNDING = 1e-5  # of the exposures' level: the least scale of a residual


def _student(r: np.ndarray, least: float) -> np.ndarray:
    """Weights w (..., k) with which Σ w r² / 2 has the slope of Student's cost at r (..., k)."""
    s = 1.2 * abs(r).mean(axis=-1, keepdims=True) + least
    return (FREEDOM + 1) / (FREEDOM * s**2 + r**2)


def _repeats(r: np.ndarray) -> float:
    """How many of the blocks' residuals r (blocks, M) are alike, as a regular pattern's are."""
    u = r / (np.linalg.norm(r, axis=1, keepdims=True) + 1e-200)
    blocks, M = r.shape
    gram = u @ u.T if blocks < M else u.T @ u
    return max(np.sum(gram**2) / blocks - (blocks - 1) / M, 1)


class Likelihood:
    """For one acquisition, whose exposures are (..., detectors, K) in the sequence of time.

    Parameters
    ----------
    shown : Exposures
    camera : Camera
    scenes : Scenes
        Of the readings to use.
    """

    def __init__(self, shown: Exposures, camera: Camera, scenes: Scenes) -> None:
        self.shown, self.camera, self.scenes, A = shown, camera, scenes, camera.patterns
        self.N, self.steady = len(shown.W), shown.steady and not is_timed(camera)
        self.patterns = shown.patterns()[scenes.rows]
        self.summed = np.unique(self.patterns)[1:]  # The first has the start of any lag in it.
        on = A.all_on()[scenes.rows] if isinstance(A, Family) else np.zeros(len(scenes.rows), bool)
        self.all_on = self.patterns[on][:1]

    def _by_pattern(self, e: np.ndarray) -> np.ndarray:
        return e.reshape(*e.shape[:-1], -1, self.N)

    def unsteadiness(self, e: np.ndarray) -> np.ndarray:
        """Each pattern's sum less the mean (..., detectors, patterns); 0 if they need not agree."""
        sums = self._by_pattern(e) @ np.full(self.N, float(self.steady))
        return sums - sums[..., self.summed].mean(axis=-1, keepdims=True)

    def may_be_the_scene(self, e: np.ndarray, d: np.ndarray) -> bool:
        """Whether what was taken from d (detectors, K), to leave e, may belong to the scene.

        An offset looks like a star in one pixel. Among stars it must far outshine all the others,
        and leave most of the light. Stripes may look like lag, but undoing it then makes the second
        reading stand out, for want of the first one's leak.
        """
        A, y = self.camera.patterns, self.shown.readings(self._by_pattern(np.array([e, d - e])))
        left, taken = abs(slopes_of(self.scenes.residual(y), self.scenes, self.camera))
        light, lost = abs(np.sum(y[..., self.scenes.rows] @ self.scenes.B[:, 0], axis=1))
        energy = np.median(A.energies()) if isinstance(A, Family) else A.shape[1]
        starry = left.max() >= POINT_LIKE * light * energy / A.shape[1] ** 2
        structured = self.scenes.graded or isinstance(A, Family)
        doubtful = taken.max() < OUTSHINES * left.max() or lost > light
        second, recorded = abs(y[0, 0, 1]), abs(y[:, 0, 1].sum())
        striped = self.scenes.graded and second > 3 * max(recorded, abs(y[0, 0, 2:16]).max())
        return striped or (structured and (starry or lost > 100 * light) and doubtful)

    def _parts(self, e: np.ndarray, for_sums: np.ndarray) -> list[np.ndarray]:
        r = self.scenes.residual(self.shown.readings(self._by_pattern(e)))
        scene = slopes_of(r, self.scenes, self.camera) if self.scenes.graded else r
        if not self.steady:
            return [scene]
        uneven, on = self.unsteadiness(for_sums), self._by_pattern(for_sums)[..., self.all_on, :]
        on[..., 0] -= uneven[..., self.all_on]  # A lagging detector may start anywhere.
        return [scene, uneven[..., self.summed], on @ (1 - self.N / 2 * self.shown.W[:, 0])]

    def residuals(self, e: np.ndarray, for_sums: np.ndarray | None = None) -> np.ndarray:
        """Scene, sums and dark (..., R), in turn. The last two may have exposures of their own."""
        parts = self._parts(e, e if for_sums is None else for_sums)
        return np.concatenate([part.reshape(*e.shape[:-2], -1) for part in parts], axis=-1)

    def weights(self, e: np.ndarray, first: bool, sums_only: bool) -> np.ndarray:
        """One over the variance (R,) of each residual of e (detectors, K)."""
        (scene, *others), least = self._parts(e, e), ROUNDING * np.sqrt(np.mean(e**2)) + 1e-100
        if self.scenes.graded:
            M = self.scenes.detectors * len(self.scenes.rows)
            w = [1 / slope_variances(scene, M, first, M * least**2)]
        else:
            least += 0.02 * np.median(abs(scene))  # A block may be quite flat.
            w = [_student(scene, least) / _repeats(scene)]
        w[0] *= not (sums_only or self.scenes.scanning)
        if others:
            w += [of_sums := _student(others[0], least), np.full(others[1].shape, of_sums.mean())]
        return np.concatenate(w, axis=None)

    def expected(self, e: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """e (detectors, K) without its residuals; and with those of the scene that stand out from
        the sums' noise, as the rest would make any lag or weak arm seem smaller."""
        uneven, y = self.unsteadiness(e), self.shown.readings(self._by_pattern(e))
        r = np.zeros_like(y)
        r[:, self.scenes.rows] = self.scenes.residual(y)
        faint = r * (abs(r) < 4 * abs(uneven[:, self.summed]).mean())
        changes = self.shown.spread(np.array([r, faint]), e.shape[1] // self.N)
        return tuple(e - (changes + uneven[..., None] / self.N).reshape(2, *e.shape))
