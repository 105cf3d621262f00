"""The variational autoencoder's networks: dense for any signal, convolutional for pictures.

An encoder maps x (batch, n) to (batch, 2 latent): the mean and the log variance of z. A decoder
maps z (batch, latent) to n logits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import autograd.numpy as anp

from .. import checks
from ..errors import InputError
from ..nn import Params, conv3x3, dense, dense_stack, depth_to_space, relu, space_to_depth

Shapes = dict[str, tuple[int, ...]]  # of the weights, by layer. Each also has a bias.


def _chain(prefix: str, widths: Sequence[int]) -> Shapes:
    return {f"{prefix}{l}": shape for l, shape in enumerate(pairwise(widths))}


@dataclass(frozen=True)
class DenseNet:
    """n-500-500-20 and back, as Bora et al. use for MNIST.

    Parameters
    ----------
    shape : tuple of int
        Of one signal.
    latent, width : int
        The sizes of z and of the hidden layers.
    """

    shape: tuple[int, ...]
    latent: int = 20
    width: int = 500

    def __post_init__(self) -> None:
        checks.whole(self.latent, 1, "the latent size", 4096)
        checks.whole(self.width, 1, "the width", 4096)

    def shapes(self) -> Shapes:
        """The shape of each layer's weights, by its name."""
        n, hidden = math.prod(self.shape), [self.width] * 2
        return _chain("e", [n, *hidden, 2 * self.latent]) | _chain("d", [self.latent, *hidden, n])

    def encode(self, params: Params, x: Any) -> Any:
        """The mean and the log variance of z, (batch, 2 latent), for x (batch, n)."""
        return dense_stack(x, *([params[f"e{l}.{kind}"] for l in range(3)] for kind in "wb"))

    def decode(self, params: Params, z: Any) -> Any:
        """Logits (batch, n) for z (batch, latent)."""
        return dense_stack(z, *([params[f"d{l}.{kind}"] for l in range(3)] for kind in "wb"))


@dataclass(frozen=True)
class ConvNet:
    """3x3 convolutions between pictures and a grid of at most 8x8, halving the sides at each.

    The grid has `width` channels, and each finer level half as many, down to 16.

    Parameters
    ----------
    shape : (height, width[, channels])
        Of one picture.
    latent, width : int
        The size of z, and the grid's channels.
    """

    shape: tuple[int, ...]
    latent: int = 128
    width: int = 64

    def __post_init__(self) -> None:
        checks.whole(self.latent, 1, "the latent size", 4096)
        checks.whole(self.width, 16, "the width", 128)
        if len(self.shape) not in (2, 3) or math.prod(self.shape[2:]) > 64:
            raise InputError(
                f"a convolutional prior needs pictures (count, height, width[, channels]) of up to "
                f"64 channels, but each signal is {self.shape}"
            )

    @property
    def channels(self) -> list[int]:
        """At each level, from the picture to the grid."""
        levels = max(math.ceil(math.log2(max(self.shape[:2]) / 8)), 1)
        return [math.prod(self.shape[2:]), *(max(self.width >> l, 16) for l in range(levels)[::-1])]

    @property
    def grid(self) -> tuple[int, int, int]:
        """The height, width and channels of the coarsest level."""
        factor = 1 << len(self.channels) - 1
        return -(-self.shape[0] // factor), -(-self.shape[1] // factor), self.width

    def shapes(self) -> Shapes:
        """The shape of each layer's weights, by its name."""
        cells = math.prod(self.grid)
        shapes: Shapes = {"e": (cells, 2 * self.latent), "d": (self.latent, cells)}
        for l, (fine, coarse) in enumerate(pairwise(self.channels)):
            shapes |= {f"e{l}": (3, 3, 4 * fine, coarse), f"d{l}": (3, 3, coarse, 4 * fine)}
        return shapes

    def encode(self, params: Params, x: Any) -> Any:
        """The mean and the log variance of z, (batch, 2 latent), for x (batch, n)."""
        levels, (height, width) = len(self.channels) - 1, self.shape[:2]
        spare = ((0, 0), (0, -height % 2**levels), (0, -width % 2**levels), (0, 0))
        h = anp.pad(anp.reshape(x, (len(x), height, width, -1)), spare, "constant")
        for l in range(levels):
            h = relu(conv3x3(space_to_depth(h), params[f"e{l}.w"], params[f"e{l}.b"]))
        return dense(anp.reshape(h, (len(x), -1)), params["e.w"], params["e.b"])

    def decode(self, params: Params, z: Any) -> Any:
        """Logits (batch, n) for z (batch, latent)."""
        h = anp.reshape(dense(z, params["d.w"], params["d.b"]), (len(z), *self.grid))
        for l in range(len(self.channels) - 1)[::-1]:
            h = depth_to_space(conv3x3(relu(h), params[f"d{l}.w"], params[f"d{l}.b"]))
        if h.shape[1:3] != self.shape[:2]:
            h = h[:, : self.shape[0], : self.shape[1]]
        return anp.reshape(h, (len(z), -1))
