"""The general network's trained weights, and their file."""

import functools
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...files import open_archive, save_values
from ...files.atomic import PathLike
from ...nn import Params
from .network import Architecture

SHIPPED = Path(__file__).parents[2] / "data" / "general.npz"


@dataclass(frozen=True, eq=False)
class GeneralModel:
    """A network for any camera. `shipped` gives the package's own, and `retrain` makes another.

    Attributes
    ----------
    architecture : Architecture
    params : dict of ndarray
    training : dict
        The settings of its run, and the run's history.
    """

    architecture: Architecture
    params: Params
    training: dict[str, Any] = field(default_factory=dict)

    def save(self, path: PathLike) -> None:
        """Write the model as one .npz, in half precision.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        halves = {name: p.astype(np.float16) for name, p in self.params.items()}
        sizes = asdict(self.architecture)
        save_values(path, "general model", sizes=sizes, params=halves, training=self.training)

    @classmethod
    def load(cls, path: PathLike) -> GeneralModel:
        """Read what `save` wrote.

        Parameters
        ----------
        path : path
            The file.

        Returns
        -------
        GeneralModel
        """
        with open_archive(path, "general model") as archive:
            sizes, halves, training = archive.values("sizes", "params", "training")
            architecture = Architecture(**sizes)
            if {name: p.shape for name, p in halves.items()} != architecture.shapes():
                raise InputError("damaged: its weights do not fit its architecture")
            return cls(architecture, {k: p.astype(np.float32) for k, p in halves.items()}, training)


@functools.cache
def shipped() -> GeneralModel:
    """The model in the package.

    Returns
    -------
    GeneralModel
    """
    return GeneralModel.load(SHIPPED)
