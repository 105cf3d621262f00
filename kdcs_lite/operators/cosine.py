"""Cosine patterns: the basis of the two-dimensional DCT-II."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..files.codec import register
from ..images import Size, as_size
from ..recording import as_one_call
from .family import Family, scatter
from .orders import zigzag


@register("cosine", lambda A: {"size": A.size, "rows": A.rows})
class Cosine(Family):
    """Row u W + v is the H x W pattern cos(π u (i + ½) / H) cos(π v (j + ½) / W).

    Parameters
    ----------
    size : int or (height, width)
        Any.
    rows : array_like, (m,)
        Row numbers from 0. They may repeat.

    Examples
    --------
    >>> Cosine((1, 3), [0, 2]).matrix().round(3)
    array([[ 1. ,  1. ,  1. ],
           [ 0.5, -1. ,  0.5]])
    """

    name, orders = "cosine", ("zigzag", "circular", "natural")
    grey = has_sides = True

    def __init__(self, size: int | Size, rows: ArrayLike) -> None:
        self.size = as_size(size)
        self._set_rows(rows, self.size[0] * self.size[1])

    @classmethod
    def of_rows(cls, size: Size, listing: ArrayLike, **own: Any) -> Self:
        return cls(size, listing, **own)

    @classmethod
    def ordered_rows(cls, order: str, size: Size) -> np.ndarray:
        """JPEG's path over (u, v); by (u/H)² + (v/W)², ties by row number; or by row number."""
        u, v = np.divmod(np.arange(size[0] * size[1]), size[1])
        if order == "circular":
            return np.argsort((u * size[1]) ** 2 + (v * size[0]) ** 2, kind="stable")
        return zigzag(u, v) if order == "zigzag" else np.arange(len(u))

    def energies(self) -> np.ndarray:
        u, v = self.sign_changes(self.size)
        return self.shape[1] / ((1 + (u > 0)) * (1 + (v > 0)))

    @cached_property
    def _scale(self) -> np.ndarray:
        return self.orthonormal_scale()

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        from scipy.fft import dctn

        c = dctn(x.reshape(-1, *self.size), axes=(1, 2), norm="ortho").reshape(x.shape)
        return c.take(self._rows, axis=1) * self._scale.astype(x.real.dtype)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        from scipy.fft import idctn

        c = scatter(y * self._scale.astype(y.real.dtype), self._rows, self.shape[1])
        return idctn(c.reshape(-1, *self.size), axes=(1, 2), norm="ortho").reshape(c.shape)

    def sign_changes(self, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(self._rows, size[1])

    def from_table(self, table: np.ndarray, size: Size) -> dict[str, np.ndarray]:
        return {"natural": table[..., *self.sign_changes(size)]}
