"""What an unrolled network provides: starting weights and its stages. The rest has defaults."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import autograd.numpy as anp
import numpy as np

from ..files.codec import register
from ..nn import Params
from ..training.distillation import Stage, squared_norms
from .sources import Arrays, Source

PIECE_ENTRIES = 1 << 17  # of the observed arrays that go through a network at once


class Network(ABC):
    """An unrolled network. Subclass it as a frozen dataclass, with `init` and `__call__`.

    Its fields hold all that is not learned, such as the operator and the number of stages. Files
    know it by its class's name, or by the one in `class Mine(Network, name="mine")`.

    `__call__`, `loss` and `estimate` are recorded once and replayed, so they must be pure: they
    draw no random numbers, and depend on nothing but their arguments and the fields.

    Attributes
    ----------
    separable : bool
        Whether each sample goes through by itself. Set it false under batch normalisation, and no
        batch is split.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from kdcs_lite import operators
    >>> @dataclass(frozen=True)
    ... class Landweber(Network):
    ...     A: operators.Operator
    ...
    ...     def init(self, source, rng):
    ...         return {"step": np.full(3, 0.5, np.float32)}
    ...
    ...     def __call__(self, params, y):
    ...         x, stages = self.A.adjoint(0 * y), []
    ...         for i in range(3):
    ...             x = x + params["step"][i] * self.A.adjoint(y - self.A.forward(x))
    ...             stages.append(Stage(x))
    ...         return stages
    >>> network = Landweber(operators.Dense(np.eye(2)))
    >>> network.estimate(network.init(None, None), y=np.array([[8.0, 16.0]]))
    array([[ 7., 14.]])
    """

    separable: ClassVar[bool] = True

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        register(name or cls.__name__)(cls)

    @abstractmethod
    def init(self, source: Source, rng: np.random.Generator) -> Params:
        """The weights that training starts from.

        Parameters
        ----------
        source : Source
            The examples that it will train on.
        rng : numpy.random.Generator

        Returns
        -------
        dict of ndarray
            Real arrays by name.
        """

    @abstractmethod
    def __call__(self, params: Params, *args: Any, **observed: Any) -> list[Stage]:
        """Run every stage.

        Parameters
        ----------
        params : dict of ndarray
            The weights.
        **observed : ndarray, (batch, ...)
            What the source's `observe` returns, such as `y`.

        Returns
        -------
        list of Stage
            Each stage's estimate x (batch, ...).
        """

    def labels(self, x: np.ndarray, observed: Arrays) -> Arrays:
        """Whatever else `loss` needs, computed once for a whole batch and never traced.

        Parameters
        ----------
        x : ndarray, (batch, ...)
            The true signals.
        observed : dict of ndarray, (batch, ...)

        Returns
        -------
        dict of ndarray, (batch, ...)
            Keyword arguments of `loss`. By default there are none.
        """
        return {}

    def loss(self, stages: list[Stage], x: Any, *args: Any, **labels: Any) -> Any:
        """What training minimises: by default the last stage's mean squared error.

        Parameters
        ----------
        stages : list of Stage
        x : ndarray, (batch, ...)
            The target: the true signals, or a teacher's soft targets.
        **labels : ndarray, (batch, ...)
            What `labels` returned.

        Returns
        -------
        scalar
            A mean over the samples.
        """
        return anp.sum(squared_norms(stages[-1].x - x)) / x.size

    def estimate(self, params: Params, **observed: Any) -> Any:
        """The network's result: by default the last stage's x. Arguments are as in `__call__`.

        Returns
        -------
        ndarray, (batch, ...)
        """
        return self(params, **observed)[-1].x

    def error(self, estimate: np.ndarray, x: np.ndarray) -> float:
        """The validation error, whose lowest picks the weights: by default the mean squared error.

        Parameters
        ----------
        estimate : ndarray, (count, ...)
            What `estimate` gives for the held-out samples.
        x : ndarray, (count, ...)
            Their true signals.

        Returns
        -------
        float
        """
        return float(np.mean(np.abs(estimate - x) ** 2, dtype=np.float64))

    def piece(self, observed: Arrays) -> int:
        """How many samples go through at once. It bounds memory, whatever the batch.

        Parameters
        ----------
        observed : dict of ndarray, (batch, ...)
            Only their shapes matter.

        Returns
        -------
        int
        """
        return max(PIECE_ENTRIES // sum(math.prod(a.shape[1:]) for a in observed.values()), 1)
