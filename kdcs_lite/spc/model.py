"""A trained network, with everything that it needs to reconstruct."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import DivergenceError, InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of
from ..nn import Params
from ..training import Stage
from .admm import Architecture, admm, parameter_shapes
from .camera import Camera
from .learned import reconstruct_with
from .sensing import Sensing

PIXELS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Model:
    """Unrolled ADMM for one camera. `camera` is the best knowledge of the one it trained on.

    levels: the lowest and highest root mean square of its training readings, on the default scale.
    training: the settings and history of its run.
    """

    architecture: Architecture
    params: Params
    sensing: Sensing
    camera: Camera
    channels: int = 1
    levels: tuple[float, float] = (0.0, np.inf)
    training: dict[str, Any] = field(default_factory=dict)

    def stages(self, y: np.ndarray, params: Params | None = None) -> list[Stage]:
        """Every stage for float32 readings (batch, channels, m) on the default scale."""
        return admm(params or self.params, y, self.sensing, self.architecture, self.camera.size)

    def estimate(self, y: np.ndarray) -> np.ndarray:
        """The last stage's x (count, channels, n), clipped to [0, 1], in bounded memory."""
        n = self.sensing.A.shape[1]
        x, step = np.empty((*y.shape[:2], n), np.float32), max(2, PIXELS_AT_ONCE // n)
        for start in range(0, len(y), step):
            with np.errstate(over="ignore", invalid="ignore"):
                stages = self.stages(y[start : start + step])
            if not np.isfinite(stages[-1].x).all():
                first = next(i for i, s in enumerate(stages, 1) if not np.isfinite(s.x).all())
                raise DivergenceError(f"the estimate is not finite after stage {first}")
            np.clip(stages[-1].x, 0, 1, out=x[start : start + step])
        return x

    def reconstruct(self, readings: ArrayLike, **options: Any) -> np.ndarray:
        """Images (count, height, width[, channels]) in [0, 1] from readings (count, m[, channels]).

        gain: the readings' units, in place of the calibration's.
        valid: booleans (m,) or (count, m), false for readings to leave out.
        """
        return reconstruct_with(self, readings, **options)

    def save(self, path: PathLike) -> None:
        """Write the model as one .npz."""
        save_values(path, "camera model", **fields_of(self))

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Read what `save` wrote."""
        with open_archive(path, "camera model") as archive:
            names = [field.name for field in fields(cls)]
            model = cls(*archive.values(*names))
            shapes = {name: p.shape for name, p in model.params.items()}
            if shapes != parameter_shapes(model.architecture, model.channels):
                raise InputError("damaged: its weights do not fit its architecture")
            if model.sensing.A.shape != model.camera.patterns.shape:
                raise InputError("damaged: its network does not fit its camera")
            low, high = map(float, model.levels)
            params = {name: p.astype(np.float32, copy=False) for name, p in model.params.items()}
            return replace(model, params=params, levels=(low, high))
