"""Where training examples come from: true signals, and what a sensor observes of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..operators import Noise, Operator, as_operator, with_fixed_error
from ..training import shuffled

Arrays = dict[str, Any]  # arrays by name, each with the sample axis first

MOST_HELD = 1000  # samples for validation


class Source(ABC):
    """Examples for `fit`. All of training's randomness is drawn here, from the given generator."""

    @abstractmethod
    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The truth behind one batch.

        Parameters
        ----------
        count : int
            The number of samples.
        step : int
            0, 1, ... The batch may depend on this and on `rng` alone, so that runs resume exactly.
        rng : numpy.random.Generator

        Returns
        -------
        dict of ndarray, (count, ...)
            The true signals "x", and whatever else `observe` needs.
        """

    @abstractmethod
    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """What the network is given.

        Parameters
        ----------
        truth : dict of ndarray, (count, ...)
            What `draw` returned.
        rng : numpy.random.Generator

        Returns
        -------
        dict of ndarray, (count, ...)
            Named as the network's arguments are.
        """

    def held_out(self, rng: np.random.Generator) -> Arrays:
        """The truth for validation, as `draw` returns it: by default 1,000 new samples."""
        return self.draw(MOST_HELD, 0, rng)


@dataclass(frozen=True)
class Simulated(Source):
    """Readings y = (A + A_u) x + w through any operator, as "y" (count, ..., m).

    Parameters
    ----------
    A : Operator, array, sparse matrix or LinearOperator, (m, n)
        The known operator, real or complex.
    signals : array_like, (count, ..., n), or callable
        Examples, of which a tenth (at most 1,000) are held out for validation. Or
        `signals(count, rng)`, which draws new ones. Either is used in single precision.
    sigma : float, optional
        The standard deviation of each entry of the operator's error A_u.
    drift : bool, optional
        Whether each signal meets a new A_u. Otherwise one is fixed by `seed`.
    noise : float or Noise, optional
        The standard deviation of Gaussian noise w, or any `operators.Noise`.
    seed : int, optional
        Of the fixed error, and of the examples' order.

    Examples
    --------
    >>> source = Simulated(np.ones((3, 8)), lambda count, rng: rng.random((count, 8)), sigma=0.1)
    >>> rng = np.random.default_rng(0)
    >>> source.observe(source.draw(5, 0, rng), rng)["y"].shape
    (5, 3)
    """

    A: Any
    signals: ArrayLike | Callable[[int, np.random.Generator], ArrayLike]
    _: KW_ONLY
    sigma: float = 0.0
    drift: bool = False
    noise: float | Noise = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        checks.at_least(self.sigma, 0, "sigma")
        checks.flag(self.drift, "drift")
        checks.whole(self.seed, 0, "the seed")
        object.__setattr__(self, "A", as_operator(self.A))
        if not isinstance(self.noise, Noise):
            object.__setattr__(self, "noise", Noise(self.noise))
        if not callable(self.signals):
            object.__setattr__(self, "signals", self._checked(self.signals))

    def _checked(self, signals: ArrayLike) -> np.ndarray:
        x, n = _single(signals, "the signals"), self.A.shape[1]
        if x.ndim < 2 or x.shape[-1] != n or not x.size:
            raise InputError(f"this operator's signals must be (count, {n}), not {x.shape}")
        return x

    @cached_property
    def _sensor(self) -> tuple[Operator, Noise]:
        noise: Any = self.noise
        if self.drift:
            return self.A, replace(noise, drift=float(np.hypot(noise.drift, self.sigma)))
        return with_fixed_error(self.A, self.sigma, np.random.default_rng([self.seed, 0, 3])), noise

    @cached_property
    def _split(self) -> Split:
        return Split.of(len(np.asarray(self.signals)), self.seed)

    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The signals "x" (count, ..., n) for one step."""
        if not callable(self.signals):
            return {"x": np.asarray(self.signals)[self._split.batch(count, step)]}
        x = self._checked(self.signals(count, rng))
        if len(x) != count:
            raise InputError(f"asked for {count} signals, the function returned {len(x)}")
        return {"x": x}

    def held_out(self, rng: np.random.Generator) -> Arrays:
        """Signals that `draw` never gives."""
        if callable(self.signals):
            return super().held_out(rng)
        return {"x": np.asarray(self.signals)[self._split.held]}

    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """The readings "y" of the signals `truth["x"]`."""
        A, noise = self._sensor
        return {"y": noise.read(A, truth["x"], rng)}


@dataclass(frozen=True)
class Recorded(Source):
    """Signals with the readings that a real sensor made of them, as "y".

    Parameters
    ----------
    x : array_like, (count, ...)
        The true signals. A tenth (at most 1,000) are held out for validation.
    y : array_like, (count, ...)
        Their readings. Both are used in single precision.
    seed : int, optional
        Of the examples' order.
    """

    x: Any
    y: Any
    seed: int = 0

    def __post_init__(self) -> None:
        x, y = _single(self.x, "the signals"), _single(self.y, "the readings")
        if min(x.ndim, y.ndim) < 2 or len(x) != len(y) or not (x.size and y.size):
            raise InputError(f"signals {x.shape} and readings {y.shape} are not rows of pairs")
        checks.whole(self.seed, 0, "the seed")
        vars(self).update(x=x, y=y)

    @cached_property
    def _split(self) -> Split:
        return Split.of(len(self.x), self.seed)

    def draw(self, count: int, step: int, rng: np.random.Generator) -> Arrays:
        """The pairs "x" and "y" for one step."""
        items = self._split.batch(count, step)
        return {"x": self.x[items], "y": self.y[items]}

    def held_out(self, rng: np.random.Generator) -> Arrays:
        """Pairs that `draw` never gives."""
        return {"x": self.x[self._split.held], "y": self.y[self._split.held]}

    def observe(self, truth: Arrays, rng: np.random.Generator) -> Arrays:
        """The recorded readings "y"."""
        return {"y": truth["y"]}


@dataclass(frozen=True)
class Split:
    """The indices of the examples for training, and of those held out. `seed` orders batches."""

    training: np.ndarray
    held: np.ndarray
    seed: int

    @classmethod
    def of(
        cls, count: int, seed: int, most: int = MOST_HELD, rng: np.random.Generator | None = None
    ) -> Split:
        """Hold out a random tenth of `count` examples: at least one, and at most `most`."""
        order = (rng or np.random.default_rng([seed, 0, 2])).permutation(count)
        held = max(1, min(count // 10, most))
        return cls(order[held:] if count > 1 else order, order[:held], seed)

    def batch(self, count: int, step: int) -> np.ndarray:
        """The `count` indices for a step: each example once an epoch."""
        return self.training[shuffled(len(self.training), count, step, self.seed)]


def _single(values: ArrayLike, name: str) -> np.ndarray:
    array = checks.floating(values, name)
    with np.errstate(over="ignore"):
        array = array.astype(np.complex64 if array.dtype.kind == "c" else np.float32, copy=False)
    return checks.finite(array, name)
