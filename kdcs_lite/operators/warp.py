"""Rotation, magnification and shear of an image about its centre."""

import itertools

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..recording import as_one_call
from .base import Operator


@register("warp", lambda A: {"size": A.size, "M": A.M})
class Warp(Operator):
    """(W x)[p] = x(c + M (p − c)) on flattened images with centre c, by bilinear interpolation.

    Beyond the image, its edge goes on.

    Parameters
    ----------
    size : (height, width)
    M : array_like (2, 2)
        It acts on (row, column).

    Attributes
    ----------
    sources, weights : ndarray (4, n)
        The pixels that each pixel mixes, and their shares.
    """

    def __init__(self, size: tuple[int, int], M: ArrayLike) -> None:
        from scipy import sparse

        self.size, self.M = (int(size[0]), int(size[1])), checks.finite_real(M, "M")
        if self.M.shape != (2, 2):
            raise InputError(f"a warp needs a matrix (2, 2), not {self.M.shape}")
        n, last = self.size[0] * self.size[1], np.array(self.size)[:, None] - 1
        p = np.indices(self.size).reshape(2, n)
        q = np.clip(last / 2 + self.M @ (p - last / 2), 0, last)
        corners = np.floor(q) + np.array([*itertools.product((0, 1), repeat=2)])[..., None]
        self.shape, self.weights = (n, n), np.prod(1 - abs(q - corners), axis=1)
        rows, columns = np.minimum(corners, last).astype(int).swapaxes(0, 1)
        self.sources = rows * self.size[1] + columns
        places = np.tile(np.arange(n), 4), self.sources.ravel()
        self._matrix = sparse.csr_array((self.weights.ravel(), places), self.shape)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._matrix @ x.T).T, x.dtype)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self._matrix.T @ y.T).T, y.dtype)
