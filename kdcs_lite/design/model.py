"""A design: the variances, the decoder that they were made for, and their file."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..files import open_archive, save_archive
from ..files.atomic import PathLike
from .storage import describe, rebuild
from .trials import Task, as_variances, draw_matrix


@dataclass(frozen=True)
class Design:
    """The variances (n,) for signals of `shape`, and the task that they were made for.

    history: the iterations or the finalists of `method`.
    """

    variances: np.ndarray
    shape: tuple[int, ...]
    task: Task
    method: str
    history: list[dict[str, Any]] = field(default_factory=list)

    def matrix(self, seed: int = 0, measurements: int | None = None) -> np.ndarray:
        """Draw A (ℓ, n)."""
        rows = self.task.measurements if measurements is None else measurements
        return draw_matrix(self.variances, rows, seed)

    def recover(self, A: ArrayLike, y: ArrayLike, noise_var: float | None = None) -> np.ndarray:
        """Signals (count, *shape) from readings y (count, ℓ)."""
        noise_var = self.task.noise_var if noise_var is None else noise_var
        x = np.asarray(self.task.decoder(np.asarray(A), np.atleast_2d(y), noise_var))
        if x[0].size != len(self.variances):
            raise InputError(
                f"the matrix has {x[0].size} columns, but the design is for {len(self.variances)}"
            )
        return x.reshape(len(x), *self.shape)

    def save(self, path: PathLike) -> None:
        """Write the design as one .npz."""
        arrays = {"variances": self.variances}
        header = vars(self.task) | {"decoder": describe(self.task.decoder, arrays)}
        history = [
            describe(record, arrays, f"history/{i}") for i, record in enumerate(self.history)
        ]
        header |= {"shape": self.shape, "method": self.method, "history": history}
        save_archive(path, "design", header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Design":
        """Read what `save` wrote."""
        with open_archive(path, "design") as archive:
            header, arrays = archive.header, archive.arrays
            variances, shape = as_variances(arrays["variances"]), tuple(header["shape"])
            decoder = rebuild(header["decoder"], arrays)
            if len(variances) != math.prod(shape) or not callable(decoder):
                raise InputError("damaged: its variances or its decoder do not fit its signals")
            task = Task(decoder, header["measurements"], header["noise_var"])
            history = [rebuild(record, arrays) for record in header["history"]]
            return cls(variances, shape, task, header["method"], history)
