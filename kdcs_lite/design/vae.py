"""A generative prior x ≈ G(z) with z ~ N(0, I), trained as a variational autoencoder."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import autograd.numpy as anp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .. import checks, training
from ..errors import InputError
from ..files.atomic import PathLike
from ..nn import Params, Schedule, cross_entropy, frozen, he_normal, sigmoid
from .autoencoders import ConvNet, DenseNet
from .signals import as_signals, entry_variances, split

ENTRIES_AT_ONCE = 1 << 18
MOST_DEFAULT_STEPS = 5000


@dataclass(frozen=True)
class Vae:
    """G(z) = low + (high − low) sigmoid(decode(z)).

    Attributes
    ----------
    network : DenseNet or ConvNet
    params : dict of ndarray
    low, high : float
        The range of the training signals.
    residual : ndarray (n,)
        The mean of (x − G(z))² over held-out signals, at the encoder's z.
    """

    network: DenseNet | ConvNet
    params: Params
    low: float
    high: float
    residual: np.ndarray

    def __post_init__(self) -> None:
        shapes = {f"{k}.w": s for k, s in self.network.shapes().items()}
        shapes |= {f"{k[:-1]}b": s[-1:] for k, s in shapes.items()}
        if {k: p.shape for k, p in self.params.items()} != shapes:
            raise InputError("the prior's weights do not fit its network")
        if self.residual.shape != (math.prod(self.network.shape),) or not self.low < self.high:
            raise InputError("the prior's range or residual does not fit its network")

    @cached_property
    def frozen_params(self) -> Params:
        """The weights in single precision, packed for inference."""
        single = {name: p.astype(np.float32, copy=False) for name, p in self.params.items()}
        return {name: frozen(p) if p.ndim == 2 else p for name, p in single.items()}

    def unit(self, z: Any) -> Any:
        """G(z) on the scale where low is 0 and high is 1, for float32 z (batch, latent)."""
        return sigmoid(self.network.decode(self.frozen_params, z))

    def generate(self, z: ArrayLike) -> np.ndarray:
        """G(z).

        Parameters
        ----------
        z : array_like (batch, latent)

        Returns
        -------
        ndarray (batch, n)
        """
        return self.low + (self.high - self.low) * self.unit(np.asarray(z, np.float32))


def negative_bound(
    network: DenseNet | ConvNet,
    params: Params,
    x: np.ndarray,
    rng: np.random.Generator,
    weight: float,
) -> Any:
    """weight · cross-entropy(x, G(z)) + KL(N(μ, s²) ‖ N(0, I)) at z ~ N(μ, s²), for x in [0, 1].

    Parameters
    ----------
    network : DenseNet or ConvNet
    params : dict of ndarray
    x : ndarray (batch, n)
    rng : numpy.random.Generator
    weight : float

    Returns
    -------
    float
        The mean over the batch.
    """
    code = network.encode(params, x)
    mu, log_s2 = code[:, : network.latent], code[:, network.latent :]
    s = anp.exp(log_s2 / 2)
    z = mu + s * rng.standard_normal(mu.shape, x.dtype)  # type: ignore[call-overload]
    divergence = anp.sum(mu * mu + s * s - log_s2 - 1) / 2
    return (weight * cross_entropy(network.decode(params, z), x) + divergence) / len(x)


def train_vae(
    signals: ArrayLike,
    convolutional: bool = False,
    *,
    latent: int | None = None,
    width: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> Vae:
    """Train for `steps` or `minutes`, and keep the weights that do best on held-out signals.

    The default budget is 200 passes over the signals, from 500 to 5,000 steps. Pictures for the
    convolutional network are also mirrored and shifted, since they tend to be few.

    Parameters
    ----------
    signals : array_like (count, ...)
    convolutional : bool
        `ConvNet` in place of `DenseNet`.
    latent, width : int, optional
        The network's sizes.
    steps : int, optional
    minutes : float, optional
    seed : int
    checkpoint : path, optional
        Saved as training goes, and resumed if it exists.
    show_progress : bool

    Returns
    -------
    Vae
    """
    signals = as_signals(signals)
    sizes = {k: v for k, v in {"latent": latent, "width": width}.items() if v is not None}
    network = (ConvNet if convolutional else DenseNet)(signals.shape[1:], **sizes)
    size = sum(math.prod(shape) for shape in network.shapes().values())
    checks.fits_memory(40 * size, "this prior", "use the convolutional one, or smaller signals")
    most_held = min(ENTRIES_AT_ONCE * 8 // signals[0].size + 1, 1000)
    x, held = split(signals.reshape(len(signals), -1), most_held, seed)
    entry_variances(x)
    low, high = float(signals.min()), float(signals.max())
    x, held = (((part - low) / (high - low)).astype(np.float32, copy=False) for part in (x, held))
    batch, rate, weight = (16, 2e-3, 16.0) if convolutional else (100, 2e-3, 1.0)
    if steps is None and minutes is None:
        steps = min(max(200 * len(x) // batch, 500), MOST_DEFAULT_STEPS)
    piece = max(ENTRIES_AT_ONCE // x.shape[1], 1)
    settings = training.Settings(
        steps, minutes, Schedule(rate, "cosine", 0.03), piece=piece, seed=seed
    )
    pieces = [held[i : i + piece] for i in range(0, len(held), piece)]

    def draw(step: int, rng: np.random.Generator) -> tuple[np.ndarray]:
        chosen = x[training.shuffled(len(x), batch, step, seed)]
        return (_jittered(chosen, network.shape, rng) if convolutional else chosen,)

    def validate(params: Params) -> float:
        rng = np.random.default_rng(seed)
        total = sum(negative_bound(network, params, p, rng, weight) * len(p) for p in pieces)
        return total / len(held)

    result = training.train(
        lambda params, batch, rng: negative_bound(network, params, batch[0], rng, weight),
        _initial_params(network, x, np.random.default_rng([seed, 0, 1])),
        draw,
        settings,
        validate=validate,
        checkpoint=checkpoint,
        identity=(x, network),
        show_progress=show_progress,
    )
    vae = Vae(network, result.params, low, high, np.zeros(x.shape[1]))
    missed = (vae.unit(network.encode(vae.params, p)[:, : network.latent]) - p for p in pieces)
    residual = np.sum([np.sum(gap**2, axis=0) for gap in missed], axis=0, dtype=float) / len(held)
    return replace(vae, residual=(high - low) ** 2 * residual)


def _initial_params(network: DenseNet | ConvNet, x: np.ndarray, rng: np.random.Generator) -> Params:
    """Both networks' last layers start small, and the decoder at the signals' mean."""
    params = {}
    for name, shape in network.shapes().items():
        last = name in (("e", "d0") if isinstance(network, ConvNet) else ("e2", "d2"))
        params[f"{name}.w"] = he_normal(shape, rng) * (0.1 if last else 1)
        params[f"{name}.b"] = np.zeros(shape[-1], np.float32)
    if isinstance(network, DenseNet):
        params["d0.b"] -= 1.5  # Few units fire at once, and the latent search skips the rest.
        params["d2.b"][:] = special.logit(x.mean(axis=0).clip(1e-3, 1 - 1e-3))
    else:
        means = x.reshape(-1, network.channels[0]).mean(axis=0, dtype=np.float64)
        params["d0.b"][:] = np.tile(special.logit(means.clip(1e-3, 1 - 1e-3)), 4)
    return params


def _jittered(x: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Each picture mirrored at random, and shifted by up to a 32nd of its side."""
    pictures, moved = x.reshape(len(x), *shape), []
    for picture in pictures:
        rows, columns = (
            (np.arange(side) + rng.integers(-(side // 32), side // 32 + 1)).clip(0, side - 1)
            for side in shape[:2]
        )
        moved.append(picture[rows][:, columns[:: rng.choice((1, -1))]])
    return np.reshape(moved, x.shape)
