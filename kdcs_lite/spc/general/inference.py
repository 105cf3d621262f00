"""The general network on any operator and size."""

from typing import Any

import numpy as np

from ...errors import DivergenceError
from ...images import Size
from ...kernels.threads import parallel_map
from ...programs import Replay
from ...solvers.inverse import DampedInverse
from .network import Context, Fidelity, error_bound, improve, rms, smoothest
from .weights import GeneralModel

PIECE_PIXELS = 4096  # of small pictures that share each pass through the convolutions
BAND_PIXELS = 1 << 15  # Each thread takes its own bands of a large picture, in its own cache.
MOST_NOISE = 1e3  # over the readings' own spread

# The operator acts between the stages, so one recording serves every stage and every camera.
_stage = Replay(lambda weights, batch: improve(weights, *batch))


def _replayed(weights: list[Any], x: Any, s: Any, h: Any, context: Context) -> Any:
    """`improve`, as machine code."""
    (_, height, width), reach = x.shape, 2 * len(weights) + 2  # the rows that a pixel depends on
    bands = min(round(height * width / BAND_PIXELS / 2), height // (16 * reach)) * 2
    if not bands:
        return _stage.rows(weights, (x, s, h, context), max(PIECE_PIXELS // x[0].size, 1))
    own = -(-height // (2 * bands)) * 2
    z, memory, band = np.empty_like(x), np.empty_like(h), own + 2 * reach

    def improve_band(top: int) -> None:
        a = min(max(top - reach, 0), (height - band + 1) // 2 * 2)
        rows, halves = np.s_[:, a : a + band], np.s_[:, a // 2 : (a + band) // 2]
        z_band, h_band = _stage.rows(weights, (x[rows], s[rows], h[halves], context), 1)
        z[:, top : top + own] = z_band[:, top - a :][:, :own]
        memory[:, top // 2 : (top + own) // 2] = h_band[:, (top - a) // 2 :][:, : own // 2]

    parallel_map(improve_band, range(0, height, own))
    return z, memory


class Problem:
    """Readings as the network takes them: without their flat picture, and of unit spread.

    Posing it branches on no value, so that an export can record it.

    Parameters
    ----------
    inverse : DampedInverse
        Of the operator A (m, n).
    y : ndarray, (batch, m)
    size : (int, int)
    s : ndarray, (batch,)
        The deviation of a reading's noise.

    Attributes
    ----------
    data : Fidelity
    start : ndarray, (batch, height, width)
        Nearly the smoothest picture that fits.
    """

    def __init__(self, inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray) -> None:
        (m, n), power = inverse.A.shape, inverse.power
        self.level = inverse.flat_level(y)[:, None]
        detail = y - self.level * inverse.white.astype(y.dtype)
        spread = np.sqrt(np.mean(detail**2, axis=1, keepdims=True) / power)
        # The network knows light, so it sees the negative of a scene that is below zero.
        self.scale = np.where(self.level < 0, -spread, spread)
        unit = np.where(spread > 0, self.scale, 1)

        # Where the inverse is not exact, conjugate gradients need longer the squarer A is.
        steps = 10 if 2 * m <= n else 20
        toward = inverse.toward((detail / unit).astype(np.float32), iterations=steps)

        def step(z: np.ndarray, damping: Any) -> np.ndarray:
            damping = power * np.reshape(damping, (-1, 1)).astype(np.float32)
            return toward(z.reshape(len(z), n), damping).reshape(z.shape)

        noise = np.minimum(s[:, None] / power**0.5 / abs(unit), MOST_NOISE)
        noise, mean = (v.astype(np.float32)[..., None] for v in (noise, self.level / unit))
        data = Fidelity(step, noise, np.full(mean.shape, min(m / n, 1), np.float32), abs(mean))
        # The fewer the readings, the further each must spread.
        iterations = int(np.clip(3.8 * (n / m) ** 0.5, 12, 60))
        self.start = smoothest(data, np.zeros((len(y), *size), np.float32), iterations)
        self.data = data._replace(mean=np.where(_has_black(data, self.start), data.mean, np.inf))

    def signals(self, x: np.ndarray) -> np.ndarray:
        """The network's pictures as signals (batch, n), in the readings' units."""
        return self.level + self.scale * x.reshape(len(x), -1)

    def solve(self, model: GeneralModel, mirrored: bool = False) -> np.ndarray:
        """The network's signals (batch, n). If it sees them `mirrored`, its errors are others."""
        return self.signals(self._run(model, mirrored)[0])

    def bound(self, model: GeneralModel) -> tuple[np.ndarray, np.ndarray]:
        """Those signals, and the `error_bound` (batch, n) of each pixel."""
        x, h = self._run(model)
        bound = error_bound(model.params, x, h).reshape(len(x), -1)
        return self.signals(x), abs(self.scale) * bound

    def _run(self, model: GeneralModel, mirrored: bool = False) -> tuple[np.ndarray, np.ndarray]:
        def view(x: np.ndarray) -> np.ndarray:
            """From the scene's pictures to the network's, and back."""
            return np.ascontiguousarray(x[:, ::-1, ::-1].swapaxes(1, 2)) if mirrored else x

        data = self.data._replace(step=lambda z, damping: view(self.data.step(view(z), damping)))
        x, h = model.architecture.solve(model.params, data, view(self.start), _replayed)
        if not np.isfinite(x).all():
            raise DivergenceError("the general network's picture is not finite")
        return view(x), h


def _has_black(data: Fidelity, x: np.ndarray) -> np.ndarray:
    """Whether a scene x is of light, and not of both signs as a difference of two is.

    Light whose mean is small beside its contrast must be a few bright places, which make it skewed,
    unless that contrast is only noise.
    """
    contrast = rms(x)
    skew = np.mean(x * x * x, axis=(1, 2), keepdims=True) / contrast**3
    return (np.maximum(data.mean, data.noise * np.sqrt(data.ratio)) >= contrast / 2) | (skew >= 0.3)
