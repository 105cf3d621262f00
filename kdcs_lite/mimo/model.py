"""A trained detector, and its file."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import checks
from ..errors import InputError
from ..files import open_archive, save_values
from ..files.atomic import PathLike
from ..files.codec import fields_of
from ..nn import Params, frozen
from .constellations import Constellation
from .detnet import DetNet
from .ep import EP
from .link import Link
from .problem import Decision, Problem


@dataclass(frozen=True)
class Model:
    """A trained detector. `link` describes the link that it trained on, and `training` the run."""

    network: EP | DetNet
    params: Params
    link: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def frozen_params(self) -> Params:
        return {name: frozen(p) if ".W" in name else p for name, p in self.params.items()}

    def check_fits(self, n: int, constellation: Constellation) -> None:
        modulation, tx = self.link["modulation"], self.link["tx"]
        if constellation.name != modulation:
            raise InputError(f"the model is for {modulation}, not {constellation.name}")
        if isinstance(self.network, DetNet) and n != tx * constellation.axes:
            raise InputError(f"the model is for {tx} transmitters, not {n // constellation.axes}")

    def __call__(self, problem: Problem, constellation: Constellation) -> Decision:
        self.check_fits(problem.A.shape[2], constellation)
        return self.network.decide(self.frozen_params, problem, constellation)

    def save(self, path: PathLike) -> None:
        """Write the model as one .npz."""
        save_values(path, "detector", **fields_of(self))

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Read what `save` wrote."""
        with open_archive(path, "detector") as archive:
            network, params, link, record = archive.values("network", "params", "link", "training")
            n = Link.described(link).n
            checks.whole(link["measured"] or 0, 0, "its number of measured channels")
            checks.finite_real(record.get("snr_db", 0), "its training SNR")
            if {k: p.shape for k, p in params.items()} != network.shapes(n):
                raise InputError("damaged: its weights do not fit its network")
            params = {name: p.astype(network.dtype, copy=False) for name, p in params.items()}
            return cls(network, params, link, record)
