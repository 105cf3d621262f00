"""A design: the variances or a learned matrix, the decoder that it is for, and their file."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of, register
from ..files.digests import added_field
from .autoencoders import ConvNet, DenseNet
from .bayes import SpikeSlab
from .gaussian import Gaussian
from .l1_autoencoder import L1Autoencoder
from .latent_search import LatentSearch
from .sparse import L1
from .trials import Task, as_variances, draw_matrix
from .vae import Vae

# The decoders, and the parts of them, that a design's file may hold
STORED = (L1, Gaussian, SpikeSlab, LatentSearch, Vae, DenseNet, ConvNet, L1Autoencoder)
for _kind in STORED:
    register(f"design.{_kind.__name__}")(_kind)


@dataclass(frozen=True)
class Design:
    """The variances (n,) for signals of `shape`, and the task that they were made for.

    Attributes
    ----------
    variances : ndarray (n,)
    shape : tuple of int
        Of one signal.
    task : Task
    method : str
    history : list of dict
        The iterations or the finalists of `method`.
    A : ndarray (ℓ, n) or None
        The matrix, if it was learned. The variances are then its columns' mean squares.
    """

    variances: np.ndarray
    shape: tuple[int, ...]
    task: Task
    method: str
    history: list[dict[str, Any]] = field(default_factory=list)
    A: np.ndarray | None = added_field(None)

    def matrix(self, seed: int = 0, measurements: int | None = None) -> np.ndarray:
        """Draw A (ℓ, n), or give the learned one's first rows, whatever the seed.

        Parameters
        ----------
        seed : int
        measurements : int, optional
            ℓ. By default the task's.

        Returns
        -------
        ndarray (ℓ, n)
        """
        rows = self.task.measurements if measurements is None else measurements
        if self.A is None:
            return draw_matrix(self.variances, rows, seed)
        checks.whole(rows, 1, "the number of rows of this learned matrix", len(self.A))
        return self.A[:rows].copy()

    def recover(self, A: ArrayLike, y: ArrayLike, noise_var: float | None = None) -> np.ndarray:
        """Signals (count, *shape) from readings y (count, ℓ).

        Parameters
        ----------
        A : array_like (ℓ, n)
        y : array_like (count, ℓ) or (ℓ,)
        noise_var : float, optional
            By default the task's.

        Returns
        -------
        ndarray (count, *shape)
        """
        noise_var = self.task.noise_var if noise_var is None else noise_var
        x = np.asarray(self.task.decoder(np.asarray(A), np.atleast_2d(y), noise_var))
        if x[0].size != len(self.variances):
            raise InputError(
                f"the matrix has {x[0].size} columns, but the design is for {len(self.variances)}"
            )
        return x.reshape(len(x), *self.shape)

    def save(self, path: PathLike) -> None:
        """Write the design as one .npz.

        Parameters
        ----------
        path : path
            A decoder of your own is code, and cannot be saved.
        """
        if type(self.task.decoder) not in STORED:
            raise InputError(
                "your own decoder is code, which no file holds: save the variances alone"
            )
        made = {name: getattr(self, name) for name in ("variances", "shape", "method", "history")}
        learned = {} if self.A is None else {"A": self.A}
        save_values(path, "design", **fields_of(self.task), **made, **learned)

    @classmethod
    def load(cls, path: PathLike) -> Design:
        """Read what `save` wrote.

        Parameters
        ----------
        path : path

        Returns
        -------
        Design
        """
        with open_archive(path, "design") as archive:
            variances, shape = as_variances(archive["variances"]), tuple(archive["shape"])
            task = Task(*archive.values("decoder", "measurements", "noise_var"))
            whole = callable(task.decoder) and (
                not isinstance(task.decoder, LatentSearch) or isinstance(task.decoder.prior, Vae)
            )
            if len(variances) != math.prod(shape) or not whole:
                raise InputError("damaged: its variances or its decoder do not fit its signals")
            A = archive["A"] if "A" in archive.header else None
            if A is not None and np.shape(A) != (task.measurements, len(variances)):
                raise InputError("damaged: its matrix does not fit its signals")
            return cls(variances, shape, task, archive["method"], archive["history"], A)
