"""Whether a trained model explains its readings.

`Expectations` screens every acquisition in a few array operations. It is suspect if

    level     its readings are far brighter or dimmer than those that the model trained on,
    residual  y − A x̂ exceeds the camera's noise plus the model's own error on validation,
    scene     x̂ is lit where the training images were always dark,
    noise     its finest patterns read as much as coarser ones, and more than those errors allow, or
    order     its spectrum is likelier in another order.

Only suspects get the slower checks, and then `risks` compares the model with another method.
"""

from collections.abc import Callable

import numpy as np

from ... import unrolled
from ...consistency import chi_square_limit
from ...operators import Family, Operator, keep_rows
from ..camera import Camera
from .setups import MOST_READINGS, fineness, other_orders, spectra
from .verdict import LEAST_READINGS

SAMPLED = 48  # readings whose residual is formed, unless the fast transform gives them all
STRAY = 0.05  # the mean light, in pixels that were always dark, that marks another kind of scene
HELD_OUT = 8  # one reading in this many


class Expectations:
    """What a model's readings and residuals are like when all is well.

    Parameters
    ----------
    camera : Camera
    mu : ndarray (n,)
        The mean training image, or zeros if it is not known.
    mse : float
        The model's mean squared error for a pixel, on validation.
    slack : float
        How many times their expected power the residuals may have.
    """

    def __init__(self, camera: Camera, mu: np.ndarray, mse: float, slack: float) -> None:
        A, (m, n), self.noise = camera.operator, camera.operator.shape, camera.noise
        self.places = slice(None, None, 1 if isinstance(A, Family) else -(-m // SAMPLED))
        self.A: Operator = keep_rows(A, np.arange(m)[self.places]) if self.places.step > 1 else A
        # At worst all of the model's error lies in the part of the image that is measured.
        probes = np.random.default_rng(0).normal(size=(4, n))
        power = np.mean(A.forward(probes - probes.mean(axis=1, keepdims=True)) ** 2)
        self.steady = float(camera.noise.gaussian**2 + power * mse * max(n / m, 1))
        self.drift = camera.noise.drift**2 + camera.uncertainty**2
        self.photon = camera.noise.photon / A.detectors
        self.limit = float(slack * chi_square_limit(self.A.shape[0], 1e-3))
        dark = mu < 0.005 * mu.max()
        self.dark = (dark / dark.sum()).astype(np.float32) if dark.mean() > 0.1 else None
        self.corner = STRAY if dark[0] else np.inf  # the most light in the first pixel
        self.weights: np.ndarray | None = None
        A_k = camera.patterns
        self.nominal = None if A is A_k else A_k
        # If training left pixels dark, the residual shows noise and another order lights them.
        graded = isinstance(A_k, Family) and A_k.sign_changes(camera.size)
        if self.dark is None and graded and m >= 2 * LEAST_READINGS:
            self._expect_spectra(camera, A_k)  # type: ignore[arg-type]

    def _expect_spectra(self, camera: Camera, A: Family) -> None:
        """Columns of `weights`, for |y|: each setup's spectra, then the middle and finest bands."""
        n, places = A.shape[1], np.arange(min(A.shape[0], MOST_READINGS))
        # Half of the spectra are enough to screen, and the other setups get a head start of 3 nats.
        own, start = spectra(A.keep(places), camera.size)[:, ::2], np.exp(-3 / len(places))
        others = [
            spectra(setup.A, setup.size)[:, ::2] * start  # type: ignore[arg-type]
            for setup in other_orders(A, camera.size, places)
            if not setup.handicap
        ]
        rank = np.argsort(np.argsort(fineness(A.keep(places), camera.size)[0])) / len(places)
        middle, finest = (rank > 0.2) & (rank < 0.55), rank > 0.65
        bands = np.transpose([middle / middle.sum(), finest / finest.sum()])
        self.weights = np.hstack([own, *others, bands]).astype(np.float32)
        self.own_spectra, self.first = own.shape[1], len(places)
        # An error in the patterns' entries spreads every scene over the finest readings too.
        self.leak = float(np.mean(camera.operator.forward(np.ones(n))[places][finest] ** 2) / n)

    def _variance(self, x: np.ndarray, leak: float = 0.0) -> float | np.ndarray:
        """A residual's expected power (count,), for estimates x (count, channels, n)."""
        variance, channels = self.steady, x.shape[1]
        if self.drift or leak:
            flat = x.reshape(len(x), -1)
            variance = variance + (self.drift + leak) / channels * np.vecdot(flat, flat)
        if self.photon:
            variance = variance + self.photon / channels * x.sum(axis=(1, 2))
        return variance

    def too_noisy(self, s: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Booleans (count,): whether a measured noise s (count, channels) is more than expected."""
        return np.mean(s**2, axis=1) > self.limit * self._variance(x)

    def screen(
        self, y: np.ndarray, x: np.ndarray, kept: np.ndarray | None
    ) -> tuple[np.ndarray, ...]:
        """The residuals' power over what is expected, and which acquisitions are suspect.

        Parameters
        ----------
        y : ndarray (count, channels, m)
        x : ndarray (count, channels, n)
            The model's estimates.
        kept : ndarray of bool (m,), or None if all readings are valid

        Returns
        -------
        residual : ndarray (count,)
        misfit, noisy, disordered : ndarray of bool (count,)
            Suspects by their residual or scene, by their noise, and by their order.
        """
        r = self.A._forward(x.reshape(-1, x.shape[2])).reshape(*x.shape[:2], -1)
        r = r - y[..., self.places]
        if kept is not None:
            r = r * kept[self.places]
        if not self.noise.signed:  # On/off masks magnify a slight error in the mean.
            r = r - r.mean(axis=2, keepdims=True)
        r = r.reshape(len(r), -1)
        variance = self._variance(x)
        residual = np.vecdot(r, r) / (variance * r.shape[1])
        misfit = residual > self.limit
        if self.dark is not None:
            misfit = misfit | (np.vecdot(x[:, 0], self.dark) > STRAY)
        if self.weights is None or (kept is not None and kept.mean() < 0.9):
            return residual, misfit, misfit, misfit
        sums = abs(y[:, 0, : self.first]).dot(self.weights)
        clean = sums
        if self.nominal is not None:  # The patterns' own error would flatten the spectrum.
            clean = abs(self.nominal._forward(x[:, 0])[:, : self.first]).dot(self.weights)
        disordered = clean[:, : self.own_spectra].min(axis=1) > clean[:, :-2].min(axis=1)
        allowed = 3 * (self._variance(x, self.leak) if self.leak else variance)
        noisy = sums[:, -1] > np.maximum(0.73 * sums[:, -2], allowed**0.5)
        return residual, misfit, noisy, disordered

    def screened(self, model: unrolled.Model, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """The sum of each raw estimate, the estimates in [0, 1], and what `screen` makes of them.

        It is one function so that it is replayed as one.
        """
        raw = model.network.estimate(model.params, y=y)
        x = raw.clip(0, 1).astype(np.float32, copy=False)
        return raw.sum(axis=(1, 2)), x, *self.screen(y, x, None)


def risks(
    estimate: Callable[[np.ndarray], np.ndarray],
    y: np.ndarray,
    s: np.ndarray,
    A: Operator,
    used: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    """An estimate (count, m) of a method's squared error in each reading, up to a constant.

    On the readings that it `used`, this is Stein's ‖y − A x̂‖² + 2 s² tr ∂(A x̂)/∂y, by one probe b.
    Those that were `held` out stand for all that was never measured, so they weigh more.

    Parameters
    ----------
    estimate : callable
        Signals (count, channels, n) from readings (count, channels, m), ignoring those not used.
    y : ndarray (count, channels, m)
    s : ndarray (count, channels)
        The noise's deviation.
    A : Operator
    used, held : ndarray of bool (m,)
    """
    sb = s[..., None] * np.random.default_rng(0).choice([-1, 1], y.shape[2]) * used
    fitted, probed = (
        A.forward(estimate((y + epsilon * sb).astype(y.dtype))) for epsilon in (0, 0.3)
    )
    errors = (y - fitted) ** 2 * (used + HELD_OUT / 2 * held) + 2 * sb * (probed - fitted) / 0.3
    return errors.sum(axis=1)
