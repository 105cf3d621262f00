"""The decoders that come with the library, by the name of their prior."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from .autoencoders import ConvNet
from .bayes import SpikeSlab
from .gaussian import Gaussian
from .latent_search import LatentSearch
from .sparse import L1
from .trials import Decoder
from .vae import train_vae

UNTRAINED = {
    "nonneg-sparse": L1(nonnegative=True),
    "sparse": L1(),
    "nonneg-lasso": L1(nonnegative=True, threshold=1.0),
    "lasso": L1(threshold=1.0),
}
FITTED: dict[str, Callable[[ArrayLike], Decoder]] = {
    "bayes-sparse": SpikeSlab.fit,
    "gaussian": Gaussian.fit,
}
GENERATIVE = ("vae", "conv-vae")
PRIORS = (*UNTRAINED, *FITTED, *GENERATIVE)


def make_decoder(prior: str, signals: ArrayLike | None = None, **training: Any) -> Decoder:
    """The decoder for a name in PRIORS. `training` goes to `train_vae`, for the generative ones."""
    checks.one_of(prior, PRIORS, "prior")
    if prior in UNTRAINED:
        return UNTRAINED[prior]
    if signals is None:
        raise InputError(f"the prior {prior} needs training signals")
    if prior in FITTED:
        return FITTED[prior](signals)
    if prior == "vae":
        return LatentSearch(train_vae(signals, **training))
    return LatentSearch(train_vae(signals, True, **training), restarts=2, rate=0.2)


def effort(decoder: Decoder) -> tuple[int, int]:
    """How many signals it can afford to decode: the iterative B, and the default method's trials.

    B is the paper's for its three decoders.
    """
    if isinstance(decoder, L1 | Gaussian):
        return 300, 4000
    if isinstance(decoder, LatentSearch):
        return (1, 32) if isinstance(decoder.prior.network, ConvNet) else (20, 400)
    return 100, 500
