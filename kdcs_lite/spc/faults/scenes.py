"""What the readings y of an unknown scene are like: y = B c + r.

B holds the readings of the slowest cosines, whose amplitudes c are free. The rest r is independent
from reading to reading, and as often positive as negative. Simulated scenes with a 1/f spectrum
tell three kinds of patterns apart:

    alike     All are equally fine, as random ones are. B has many cosines, and r one variance.
    graded    Coarse ones read more, as Walsh patterns do. B is the flat picture alone, and r is
              judged by its picture, in `edges`.
    scanning  Each is narrow, or much like the one before. Whatever changes slowly may then belong
              to the scene, so the readings say nothing of the instrument.
"""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ...images import Size
from ...operators import Blocks, Family, Operator
from ...solvers.primal_dual import laplacian_spectrum
from ..camera import Camera

LEAST_READINGS = 32
PROBES = 16
MOST_COSINES = 8  # along each side
MOST_ENTRIES = 1 << 23  # of all those cosines together
MOST_DEGREE = 32
UNEVEN = 0.8  # the spread of the readings' leverages, over their mean, that marks graded patterns
SIMILAR = 0.3  # the correlation of successive readings that marks a scan

_latest: WeakKeyDictionary[Operator, tuple[object, Scenes | None]] = WeakKeyDictionary()


def curves(count: int, degree: int) -> np.ndarray:
    """Chebyshev polynomials (degree + 1, count) along a sequence."""
    return np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, count), degree).T


def is_timed(camera: Camera) -> bool:
    """Whether a calibration has learned reading by reading, and with that the usual faults."""
    return bool({"gains", "dense"} & set(camera.findings.get("errors", ())))


def scenes_of(camera: Camera, kept: np.ndarray) -> Scenes | None:
    """The `Scenes` of the camera's `kept` (m,) readings, or None if they are too few."""
    A, key = camera.operator if is_timed(camera) else camera.patterns, (camera.size, kept.tobytes())
    latest = _latest.get(A)
    if latest is None or latest[0] != key:
        nominal, size, detectors = camera.patterns, camera.size, 1
        if isinstance(A, Blocks) and A.kept is None:
            nominal, size, detectors = A.phi, (A.block, A.block), A.blocks
        rows = np.flatnonzero(kept.reshape(detectors, -1).all(axis=0))
        own = A if nominal is camera.patterns else nominal
        enough = len(rows) * detectors >= LEAST_READINGS and len(rows) >= LEAST_READINGS / 2
        latest = _latest[A] = key, Scenes(own, nominal, size, rows, detectors) if enough else None
    return latest[1]


class Scenes:
    """The model above, for each of several `detectors` that see a scene of their own.

    Parameters
    ----------
    A, nominal : Operator (m, n)
        What one detector measures, and the patterns that it is meant to.
    size : (int, int)
    rows : ndarray of int (M,)
        The readings to use.
    detectors : int
    """

    def __init__(
        self, A: Operator, nominal: Operator, size: Size, rows: np.ndarray, detectors: int
    ) -> None:
        from scipy.fft import idctn

        self.rows, self.detectors, M, n = rows, detectors, len(rows), A.shape[1]
        self.degree = min(M // 8, MOST_DEGREE)  # of the curves that so many readings can show
        d = laplacian_spectrum(size)
        amplitudes = np.divide(1, np.sqrt(d), where=d > 0, out=np.zeros_like(d)).astype(np.float32)
        signs = np.random.default_rng(0).integers(2, size=(PROBES, *size), dtype=np.int8) * 2 - 1
        y = A.forward(idctn(signs * amplitudes, axes=(1, 2)).reshape(-1, n))[:, self.rows]
        self.variance = np.mean(np.square(y, dtype=float), axis=0)
        self.variance += 1e-9 * self.variance.mean() + 1e-300
        z = y / np.sqrt(self.variance)
        self.scanning = not nominal.is_broad() or np.mean(z[:, 1:] * z[:, :-1]) > SIMILAR

        self.graded = isinstance(nominal, Family) and nominal.sign_changes(size) is not None
        if not (self.graded or self.scanning):
            k = int(min(MOST_COSINES, (M / 6) ** 0.5, (MOST_ENTRIES / n) ** 0.5, *size))
            self._fit_cosines(A, size, max(k, 1), np.ones(M))
            leverage = np.sort(np.vecdot(self.B, self.dual))[:-1]  # An all-on pattern has 1.
            self.graded = leverage.std() > UNEVEN * leverage.mean()
        if self.graded or self.scanning:
            self.graded = not self.scanning
            self._fit_cosines(A, size, 1, self.variance)

    def _fit_cosines(self, A: Operator, size: Size, k: int, variance: np.ndarray) -> None:
        """Set B (M, k²), and `dual` such that c = y @ dual is the weighted least-squares fit."""
        down, across = (np.cos(np.pi / s * np.outer(range(k), np.arange(s) + 0.5)) for s in size)
        cosines = np.einsum("ui,vj->uvij", down, across).reshape(k * k, -1)
        self.B, self.variance = A.forward(cosines)[:, self.rows].T, variance
        weighted = self.B / variance[:, None]
        self.dual = weighted @ np.linalg.pinv(self.B.T @ weighted, 1e-10, hermitian=True)

    def residual(self, y: np.ndarray) -> np.ndarray:
        """r (..., M) for readings y (..., m)."""
        flat = y.reshape(-1, y.shape[-1]).take(self.rows, axis=1)
        return (flat - flat.dot(self.dual).dot(self.B.T)).reshape(*y.shape[:-1], -1)

    @cached_property
    def offsets(self) -> np.ndarray:
        """Orthonormal columns (M, degree + 1): what ever rougher offsets add to r over its size."""
        r = self.residual(curves(self.rows[-1] + 1, self.degree))
        return np.linalg.qr((r / np.sqrt(self.variance)).T)[0]
