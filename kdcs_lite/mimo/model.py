"""A trained detector, and its file."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any

from .. import checks, unrolled
from ..errors import InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of
from ..nn import Params
from ..programs import Replay
from ..unrolled import Model as Unrolled
from .constellations import Constellation
from .detector import Recordable
from .detnet import DetNet
from .ep import EP
from .link import Link
from .problem import Decision, Problem
from .radio import Radio


@dataclass(frozen=True)
class Model(Recordable):
    """A trained detector, which `mimo.detect` and `mimo.error_rates` take as one.

    Attributes
    ----------
    network : EP or DetNet
    params : dict of ndarray
        The weights.
    link : dict
        `Link.describe()` of the link that it trained on.
    training : dict
        The settings that its run really used, and the run's history.
    """

    network: EP | DetNet
    params: Params
    link: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def calibration(self) -> Radio | None:
        """That of the radio whose recording it trained on, which `detect` applies."""
        return self.training.get("calibration")

    @cached_property
    def unrolled(self) -> unrolled.Model:
        """The network and its weights. Its inputs are a Problem's fields, on the training link."""
        link = Link.described(self.link)
        m, variance = link.rx * (2 - link.real), unrolled.Input((), "float64")
        inputs = {"A": unrolled.Input((m, link.n), "float32"), "y": unrolled.Input((m,), "float32")}
        inputs |= {"noise": variance, "error": variance}
        network = replace(self.network, modulation=link.modulation)
        return unrolled.Model(network, self.params, inputs, self.training)

    def check_fits(self, n: int, constellation: Constellation) -> None:
        """Refuse symbols, or a number n of real entries, that the model cannot detect."""
        _check_fits(self.unrolled, n, constellation)

    def decide(self, problem: Problem, constellation: Constellation, prior: Any = None) -> Decision:
        """The network's decision, as plain `autograd.numpy`."""
        return _decide(self.unrolled, problem, constellation, prior)

    def replay_of(self, function: Callable[..., Any], constellation: Constellation) -> Replay:
        """As for any `Recordable`. The weights are the replay's constants."""
        return self.unrolled.replay_of(_with_network(function, constellation))

    def save(self, path: PathLike) -> None:
        """Write the model as one .npz.

        Parameters
        ----------
        path : path
            The file. It is replaced only once the new one is whole.
        """
        save_values(path, "detector", **fields_of(self))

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
        with open_archive(path, "detector") as archive:
            network, params, link, record = archive.values("network", "params", "link", "training")
            n = Link.described(link).n
            checks.whole(link["measured"] or 0, 0, "its number of measured channels")
            checks.finite_real(record.get("snr_db", 0), "its training SNR")
            if {k: p.shape for k, p in params.items()} != network.shapes(n):
                raise InputError("damaged: its weights do not fit its network")
            params = {name: p.astype(network.dtype, copy=False) for name, p in params.items()}
            return cls(network, params, link, record)


def _check_fits(model: Unrolled, n: int, constellation: Constellation) -> None:
    network: Any = model.network
    own, axes = model.inputs["A"].shape[1], constellation.axes
    if constellation.name != network.modulation:
        raise InputError(f"the model is for {network.modulation}, not {constellation.name}")
    if isinstance(network, DetNet) and n != own:
        raise InputError(f"the model is for {own // axes} transmitters, not {n // axes}")


def _decide(model: Unrolled, problem: Problem, constellation: Constellation, *prior: Any) -> Any:
    _check_fits(model, problem.A.shape[2], constellation)
    return model.network.decide(model.params, problem, *prior)  # type: ignore[attr-defined]


@lru_cache(64)
def _with_network(function: Callable[..., Any], constellation: Constellation) -> Callable[..., Any]:
    return lambda model, batch: function(partial(_decide, model), constellation, batch)
