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


def _column(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32).reshape(-1, 1, 1)


class Problem:
    """Readings as the network takes them: without their flat picture, and of unit spread.

    Parameters
    ----------
    inverse : DampedInverse
        Of the operator A (m, n).
    y : ndarray, (batch, m)
    size : (int, int)
    s : ndarray, (batch,)
        The deviation of a reading's noise.
    """

    def __init__(self, inverse: DampedInverse, y: np.ndarray, size: Size, s: np.ndarray) -> None:
        (m, n), power = inverse.A.shape, inverse.power
        self.level = inverse.flat_level(y.astype(float))[:, None]
        detail = y - self.level * inverse.white
        self.spread = np.sqrt(np.mean(detail**2, axis=1, keepdims=True) / power)
        unit = np.where(self.spread > 0, self.spread, 1)
        detail = (detail / unit).astype(np.float32)

        # Where the inverse is not exact, conjugate gradients need longer the squarer A is.
        toward = inverse.toward(detail, iterations=10 if 2 * m <= n else 20)

        def step(z: np.ndarray, damping: Any) -> np.ndarray:
            damping = np.float32(power) * _column(damping)[:, 0]
            return toward(z.reshape(len(z), n), damping).reshape(z.shape)

        noise = np.minimum(s[:, None] / power**0.5 / unit, MOST_NOISE)
        ratio = _column([min(m / n, 1)] * len(y))
        self.data = Fidelity(step, _column(noise), ratio, _column(self.level / unit))
        # The fewer the readings, the further each must spread.
        iterations = int(np.clip(3.8 * (n / m) ** 0.5, 12, 60))
        self.start = smoothest(self.data, np.zeros((len(y), *size), np.float32), iterations)

    def solve(self, model: GeneralModel, mirrored: bool = False) -> np.ndarray:
        """The network's signals (batch, n). If it sees them `mirrored`, its errors are others."""
        return self.signals(self._run(model, mirrored)[0])

    def signals(self, x: np.ndarray) -> np.ndarray:
        """The network's pictures as signals (batch, n), in the readings' units."""
        return self.level + self.spread * x.reshape(len(x), -1)

    def bound(self, model: GeneralModel) -> tuple[np.ndarray, np.ndarray]:
        """Those signals, and the `error_bound` (batch, n) of each pixel."""
        x, h = self._run(model)
        return self.signals(x), self.spread * error_bound(model.params, x, h).reshape(len(x), -1)

    def _run(self, model: GeneralModel, mirrored: bool = False) -> tuple[np.ndarray, np.ndarray]:
        # The network knows light, so it sees the negative of a scene that is below zero.
        sign = np.where(self.data.mean < 0, np.float32(-1), np.float32(1))

        def view(x: np.ndarray) -> np.ndarray:
            """From the scene's pictures to the network's, and back."""
            x = x[:, ::-1, ::-1].swapaxes(1, 2) if mirrored else x
            return np.multiply(sign, x, order="C") if mirrored or (sign < 0).any() else x

        start = view(self.start)
        data = self.data._replace(
            step=lambda z, damping: view(self.data.step(view(z), damping)),
            mean=np.where(self._has_both_signs(start), np.inf, abs(self.data.mean)),
        )
        x, h = model.architecture.solve(model.params, data, start, _replayed)
        if not np.isfinite(x).all():
            raise DivergenceError("the general network's picture is not finite")
        return view(x), h

    def _has_both_signs(self, x: np.ndarray) -> np.ndarray:
        """Whether a scene has no black, as a difference of two has not.

        Light whose mean is small beside its contrast must be a few bright places: it is skewed.
        """
        contrast, data = rms(x), self.data
        skew = np.mean(x * x * x, axis=(1, 2), keepdims=True) / contrast**3
        above_noise = data.noise * np.sqrt(data.ratio) < 0.5 * contrast
        return (abs(data.mean) < 0.5 * contrast) & (skew < 0.3) & above_noise
