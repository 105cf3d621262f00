"""A network with its trained weights, and its file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import DivergenceError, InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of, register
from ..nn import Params
from ..programs import Replay
from ..training import Stage
from .network import Network
from .sources import Arrays


@register("input")
@dataclass(frozen=True)
class Input:
    """The shape and type of one sample of an observed array.

    Parameters
    ----------
    shape : tuple of int
    dtype : str
        Such as "float32".
    """

    shape: tuple[int, ...]
    dtype: str

    def checked(self, values: ArrayLike, name: str) -> np.ndarray:
        """Finite samples (count, *shape) of this type. The first axis may be left out of one."""
        array, kind = np.asarray(values), np.dtype(self.dtype).kind
        if kind in "fc":
            array = (checks.floating if kind == "c" else checks.real)(array, name)
        elif not np.can_cast(array.dtype, self.dtype, "same_kind"):
            raise InputError(f"{name} must be of type {self.dtype}, not {array.dtype}")
        array = array[None] if array.shape == self.shape else array
        if array.shape[1:] != self.shape or not array.size:
            wanted = ", ".join(map(str, ("count", *self.shape)))
            raise InputError(f"{name} must have shape ({wanted}), not {np.shape(values)}")
        with np.errstate(over="ignore"):
            array = array.astype(self.dtype, copy=False)
        return checks.finite(array, name) if kind in "fc" else array


@dataclass(frozen=True)
class Model:
    """A trained network. `fit` makes one.

    Attributes
    ----------
    network : Network
        `network.estimate(params, **observed)` is the pure function that the model computes.
    params : dict of ndarray
        The weights.
    inputs : dict of Input
        Each observed array's name, and the shape and type of one sample of it.
    training : dict
        The settings that its run really used, and the run's history.
    """

    network: Network
    params: Params
    inputs: dict[str, Input]
    training: dict[str, Any] = field(default_factory=dict)

    def run(self, observed: Arrays, params: Params | None = None) -> np.ndarray:
        """The network's estimate, in bounded memory and with no checks. All inference goes here.

        Parameters
        ----------
        observed : dict of ndarray, (count, ...)
        params : dict of ndarray, optional
            Weights in place of the model's own.

        Returns
        -------
        ndarray, (count, ...)
        """
        piece = self.network.piece(observed) if self.network.separable else None
        if params is None:
            return self.replay_of(Model._estimate).rows((), observed, piece)
        return self._replay.rows(params, observed, piece)

    @cached_property
    def _replay(self) -> Replay:
        network = self.network
        return Replay(lambda params, observed: network.estimate(params, **observed))

    def replay_of(self, function: Callable[[Model, Any], Any]) -> Replay:
        """A replay of `function(model, batch)`, kept for the next call with the same function.

        The weights are its constants, laid out once. From then on they are read-only.
        """
        model, replays = vars(self).get("_frozen", (None, {}))
        if model is None or [*map(id, model.params.values())] != [*map(id, self.params.values())]:
            model, replays = vars(self)["_frozen"] = replace(self, params=dict(self.params)), {}
            for weights in model.params.values():
                np.asarray(weights).flags.writeable = False
        if function not in replays:
            replays[function] = Replay(lambda _, batch: function(model, batch))
        return replays[function]

    def never_record(self, reason: str) -> None:
        """From now on, `estimate` runs as plain NumPy."""
        self.replay_of(Model._estimate).refusal = reason

    def _estimate(self, observed: Arrays) -> Any:
        return self.network.estimate(self.params, **observed)

    def __getstate__(self) -> dict[str, Any]:
        return fields_of(self)  # Replays belong to one process.

    def estimate(self, *arrays: ArrayLike, **named: ArrayLike) -> np.ndarray:
        """The estimate for each sample, as in `model.estimate(y)`.

        Parameters
        ----------
        *arrays, **named : array_like, (count, ...)
            The arrays in `inputs`, in that order or by name. One sample may lack the first axis.

        Returns
        -------
        ndarray, (count, ...)

        Raises
        ------
        DivergenceError
            If the estimate is not finite. The message names the first such stage.
        """
        observed = self.observed(*arrays, **named)
        with np.errstate(over="ignore", invalid="ignore"):
            estimate = self.run(observed)
            finite = np.isfinite(estimate).reshape(len(estimate), -1).all(axis=1)
            if finite.all():
                return estimate
            stages = self.stages(**{name: a[finite.argmin()] for name, a in observed.items()})
        faulty = (i for i, stage in enumerate(stages, 1) if not np.isfinite(stage.x).all())
        raise DivergenceError(f"the estimate is not finite after stage {next(faulty, len(stages))}")

    def stages(self, *arrays: ArrayLike, **named: ArrayLike) -> list[Stage]:
        """Every stage's estimate.

        Parameters
        ----------
        *arrays, **named : array_like, (count, ...)
            As for `estimate`.

        Returns
        -------
        list of Stage
        """
        return self.network(self.params, **self.observed(*arrays, **named))

    def observed(self, *arrays: ArrayLike, **named: ArrayLike) -> Arrays:
        """The arguments of `estimate`, checked against `inputs`, as `run` takes them."""
        given = dict(zip(self.inputs, arrays, strict=False)) | named
        if given.keys() != self.inputs.keys() or len(given) != len(arrays) + len(named):
            raise InputError(f"this model takes the arrays {', '.join(self.inputs)}, once each")
        observed = {name: kind.checked(given[name], name) for name, kind in self.inputs.items()}
        if len(counts := {len(array) for array in observed.values()}) > 1:
            raise InputError(f"the arrays differ in their numbers of samples: {sorted(counts)}")
        return observed

    def save(self, path: PathLike) -> None:
        """Write the model as one .npz, with the network's name and fields but none of its code.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        save_values(path, "model", **fields_of(self))

    @classmethod
    def load(cls, path: PathLike) -> Model:
        """Read what `save` wrote. Your own network's class must be defined or imported first.

        Parameters
        ----------
        path : path
            The file.

        Returns
        -------
        Model
        """
        with open_archive(path, "model") as archive:
            model = cls(*archive.values("network", "params", "inputs", "training"))
            size = sum(math.prod(kind.shape) for kind in model.inputs.values())
            checks.fits_memory(16 * size, "one sample", "the file is damaged")
            sample = {name: np.ones((1, *k.shape), k.dtype) for name, k in model.inputs.items()}
            try:
                with np.errstate(all="ignore"):
                    model.network.estimate(model.params, **sample)
            except (LookupError, ValueError) as error:
                raise InputError(
                    f"its weights do not fit {type(model.network).__name__} as that is now "
                    f"defined ({type(error).__name__}: {error})"
                ) from error
            return model
