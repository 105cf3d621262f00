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
USUAL_ENTRIES = 1024
FULL_EFFORT_STEPS = 5e6
LEAST_SHARE = 0.015


def make_decoder(
    prior: str, signals: ArrayLike | None = None, *, basis: str = "auto", **training: Any
) -> Decoder:
    """The decoder for a name in PRIORS.

    Parameters
    ----------
    prior : str
    signals : array_like (count, ...), optional
        Needed by the priors that learn. From them, `sparse` and `lasso` choose their basis.
    basis : str
        For those two, as in `L1.in_basis`.
    **training
        Options of `train_vae`, for the generative priors.

    Returns
    -------
    callable
        decoder(A, y, noise_var), which returns estimates (count, n).
    """
    checks.one_of(prior, PRIORS, "prior")
    if prior in UNTRAINED and signals is None and basis == "auto":
        return UNTRAINED[prior]
    if signals is None:
        raise InputError(f"the prior {prior} needs training signals")
    if prior in UNTRAINED:
        return UNTRAINED[prior].in_basis(basis, signals, training.get("seed", 0))
    if prior in FITTED:
        return FITTED[prior](signals)
    return LatentSearch(train_vae(signals, prior == "conv-vae", **training), **SEARCHES[prior])


def effort(decoder: Decoder, measurements: int, n: int) -> tuple[int, int]:
    """How many signals a decoder can afford to decode.

    A user's own decoder is taken to be as slow as the Bayesian one. Decoding takes about ℓ² n
    steps, so past USUAL_ENTRIES the numbers in EFFORTS fall as that grows.

    Parameters
    ----------
    decoder : callable
    measurements, n : int
        The matrix's shape.

    Returns
    -------
    batch, trials : int
        For `iterative` and `best_allocation`.
    """
    if isinstance(decoder, LatentSearch):
        return EFFORTS["conv-vae" if isinstance(decoder.prior.network, ConvNet) else "vae"]
    batch, trials = EFFORTS["gaussian" if isinstance(decoder, L1 | Gaussian) else "bayes-sparse"]
    if n <= USUAL_ENTRIES:
        return batch, trials
    share = min(max(FULL_EFFORT_STEPS / (measurements**2 * n), LEAST_SHARE), 1)
    return round(share * batch), round(share * trials)
