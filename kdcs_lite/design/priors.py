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
# How each generative prior's search departs from LatentSearch's defaults.
SEARCHES: dict[str, dict[str, Any]] = {"vae": {}, "conv-vae": {"restarts": 2, "rate": 0.2}}
GENERATIVE = tuple(SEARCHES)
PRIORS = (*UNTRAINED, *FITTED, *GENERATIVE)
# How many signals a decoder can afford: the iterative B, which is the paper's for its three
# decoders, and the default method's trials.
EFFORTS = dict.fromkeys((*UNTRAINED, "gaussian"), (300, 4000))
EFFORTS |= {"bayes-sparse": (100, 500), "vae": (20, 400), "conv-vae": (1, 32)}


def make_decoder(prior: str, signals: ArrayLike | None = None, **training: Any) -> Decoder:
    """The decoder for a name in PRIORS. `training` goes to `train_vae`, for the generative ones."""
    checks.one_of(prior, PRIORS, "prior")
    if prior in UNTRAINED:
        return UNTRAINED[prior]
    if signals is None:
        raise InputError(f"the prior {prior} needs training signals")
    if prior in FITTED:
        return FITTED[prior](signals)
    return LatentSearch(train_vae(signals, prior == "conv-vae", **training), **SEARCHES[prior])


def effort(decoder: Decoder) -> tuple[int, int]:
    """Its entry in EFFORTS. A user's own decoder is taken to be as slow as the Bayesian one."""
    if isinstance(decoder, LatentSearch):
        return EFFORTS["conv-vae" if isinstance(decoder.prior.network, ConvNet) else "vae"]
    return EFFORTS["gaussian" if isinstance(decoder, L1 | Gaussian) else "bayes-sparse"]
