"""A trained network, with everything that it needs to reconstruct."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import unrolled
from ..errors import InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of
from ..nn import Params
from ..training import Stage
from .admm import ADMM, Architecture
from .camera import Camera
from .check.network import Expectations
from .check.verdict import Pictures
from .general.tuned import Tuned
from .learned import expectations_of, reconstruct_with
from .readings import Readings
from .sensing import Sensing


def network_for(architecture: Architecture, *fields: Any) -> ADMM:
    """The network of an architecture, with the other fields of `ADMM`."""
    return (Tuned if architecture.update == "general" else ADMM)(architecture, *fields)


@dataclass(frozen=True)
class Model:
    """Unrolled ADMM for one camera. `camera` is the best knowledge of the one it trained on.

    Attributes
    ----------
    architecture : Architecture
    params : dict of ndarray
        The weights, named "stage.symbol".
    sensing : Sensing
        The operators that the network uses.
    camera : Camera
    channels : int
    levels : tuple of float
        The lowest and highest root mean square of its training readings, on the default scale.
    training : dict
        The settings that its run really used, and the run's history.
    """

    architecture: Architecture
    params: Params
    sensing: Sensing
    camera: Camera
    channels: int = 1
    levels: tuple[float, float] = (0.0, np.inf)
    training: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def unrolled(self) -> unrolled.Model:
        """The network and its weights, from readings "y" on the default scale to unclipped x."""
        network = network_for(self.architecture, self.sensing, self.camera.size, self.channels)
        y = unrolled.Input((self.channels, self.sensing.A.shape[0]), "float32")
        return unrolled.Model(network, self.params, {"y": y}, self.training)

    def stages(self, y: np.ndarray) -> list[Stage]:
        """Every stage's estimate and fidelity gradient.

        Parameters
        ----------
        y : ndarray, (batch, channels, m)
            Readings on the default scale.

        Returns
        -------
        list of Stage
            Each x and g is (batch, channels, n).
        """
        return self.unrolled.network(self.params, y=y)

    def estimate(self, y: np.ndarray) -> np.ndarray:
        """The last stage's x, clipped to [0, 1].

        Parameters
        ----------
        y : ndarray, (count, channels, m)
            Readings on the default scale.

        Returns
        -------
        ndarray of float32, (count, channels, n)
        """
        return self.unrolled.estimate(y).clip(0, 1).astype(np.float32, copy=False)

    @cached_property
    def expectations(self) -> Expectations:
        """What its readings and residuals are like when all is well."""
        return expectations_of(self)

    def reconstruct(
        self,
        readings: ArrayLike | Readings,
        *,
        gain: ArrayLike | None = None,
        valid: ArrayLike | None = None,
        partial: bool = False,
        correct: bool = True,
        force: bool = False,
    ) -> Pictures:
        """Images from readings, checked against them.

        Where a scene or its noise is unlike the model's training and `blend` fits better, the image
        is blend's, with a warning.

        Parameters
        ----------
        readings : array_like, (count, m[, channels]), or Readings
        gain : array_like, optional
            The readings' units, in place of the calibration's.
        valid : array_like of bool, (m,) or (count, m), optional
            False for readings to leave out.
        partial : bool
            Accept `Readings` of an acquisition that stopped early.
        correct : bool
            Remove the instrument's faults that an acquisition clearly shows.
        force : bool
            Return the network's own images, whatever the check finds.

        Returns
        -------
        Pictures, (count, height, width[, channels])
            An array in [0, 1]. Its `fit` holds the check.
        """
        return reconstruct_with(
            self, readings, gain=gain, valid=valid, partial=partial, correct=correct, force=force
        )

    def save(self, path: PathLike) -> None:
        """Write the model as one .npz.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        save_values(path, "camera model", **fields_of(self))

    @classmethod
    def load(cls, path: PathLike) -> Model:
        """Read what `save` wrote.

        Parameters
        ----------
        path : path
            The file.

        Returns
        -------
        Model
        """
        with open_archive(path, "camera model") as archive:
            names = [field.name for field in fields(cls)]
            model = cls(*archive.values(*names))
            shapes = {name: p.shape for name, p in model.params.items()}
            expected = model.architecture.shapes(model.channels)
            if shapes.get("general.trust") == (24, 2):  # The general model of 0.4 had 24 stages.
                expected["general.trust"] = (24, 2)
            if shapes != expected:
                raise InputError("damaged: its weights do not fit its architecture")
            if model.sensing.A.shape != model.camera.patterns.shape:
                raise InputError("damaged: its network does not fit its camera")
            low, high = map(float, model.levels)
            params = {name: p.astype(np.float32, copy=False) for name, p in model.params.items()}
            return replace(model, params=params, levels=(low, high))
