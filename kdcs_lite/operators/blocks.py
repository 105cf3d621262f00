"""One matrix applied to each block of an image, as in block compressed sensing."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from ..files.codec import register
from ..images import Size, as_size
from .base import Gram, Operator
from .composite import Product, Selection
from .matrices import MOST_FACTORED, Dense, as_operator, dense_gram, keep_rows

MOST_ENTRIES = 1 << 25  # in the eigenvectors of all the different blocks together


@register("blocks", lambda A: {"phi": A.phi, "size": A.size, "block": A.block, "kept": A.kept})
class Blocks(Operator):
    """y_b = Φ x_b for each B x B block x_b of an image, flattened row by row.

    The readings come block after block, and the blocks row by row. An image whose sides are not
    multiples of B is padded with zeros below and to the right.

    Parameters
    ----------
    phi : array_like or Operator, (m, B²)
    size : int or (height, width)
        Of the image, without the padding.
    block : int
        B.
    kept : array_like, optional
        The readings to keep, by number. By default all blocks · m of them.

    Attributes
    ----------
    grid : (int, int)
        The number of blocks down and across.

    Examples
    --------
    >>> Blocks([[1, 1, 1, 1]], (2, 3), 2).forward([1, 2, 3, 4, 5, 6])
    array([12.,  9.])
    """

    def __init__(
        self, phi: Any, size: int | Size, block: int, kept: ArrayLike | None = None
    ) -> None:
        checks.whole(block, 1, "the side of a block")
        self.phi, self.size, self.block = as_operator(phi), as_size(size), int(block)
        if self.phi.shape[1] != self.block**2:
            raise InputError(
                f"blocks of {block}x{block} need a matrix of {self.block**2} columns, not "
                f"{self.phi.shape[0]} x {self.phi.shape[1]}"
            )
        self.grid = (-(-self.size[0] // self.block), -(-self.size[1] // self.block))
        self.blocks = self.grid[0] * self.grid[1]
        total = self.blocks * self.phi.shape[0]
        self._selection = None if kept is None else Selection(total, kept)
        self.kept = None if self._selection is None else self._selection.kept
        self.shape = (total if self.kept is None else len(self.kept), self.size[0] * self.size[1])
        self.dtype, self.thread_safe = self.phi.dtype, self.phi.thread_safe
        self.detectors = self.blocks if kept is None else 1

    def _forward(self, x: np.ndarray) -> np.ndarray:
        (down, across), B, count = self.grid, self.block, len(x)
        images = x.reshape(count, *self.size)
        for axis, side in ((1, down * B), (2, across * B)):
            if missing := side - images.shape[axis]:
                shape = (*images.shape[:axis], missing, *images.shape[axis + 1 :])
                images = np.concatenate([images, np.zeros(shape, x.dtype)], axis)
        x_b = images.reshape(count, down, B, across, B).transpose(0, 1, 3, 2, 4)
        y = self.phi._forward(x_b.reshape(-1, B * B))
        y = y.reshape(count, self.blocks * self.phi.shape[0])
        return y if self._selection is None else self._selection._forward(y)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        (down, across), B, count = self.grid, self.block, len(y)
        y = y if self._selection is None else self._selection._adjoint(y)
        x_b = self.phi._adjoint(y.reshape(-1, self.phi.shape[0]))
        images = x_b.reshape(count, down, across, B, B).transpose(0, 1, 3, 2, 4)
        images = images.reshape(count, down * B, across * B)[:, : self.size[0], : self.size[1]]
        return images.reshape(count, self.shape[1])

    def _numbers(self) -> np.ndarray:
        return np.arange(self.shape[0]) if self.kept is None else self.kept

    def keep(self, kept: np.ndarray) -> Operator:
        numbers = self._numbers()[kept]
        block, row = np.divmod(numbers, self.phi.shape[0])
        if len(row) and len(row) % self.blocks == 0:
            block, row = block.reshape(self.blocks, -1), row.reshape(self.blocks, -1)
            if (np.arange(self.blocks) == block.T).all() and (row == row[0]).all():
                return Blocks(keep_rows(self.phi, row[0]), self.size, self.block)
        return Blocks(self.phi, self.size, self.block, numbers)

    def displayed(self) -> tuple[int, Iterator[np.ndarray]]:
        """All blocks show the same row of Φ at once, each to its own detector."""
        B, (height, width) = self.block, self.size
        tiles = (row.reshape(B, B) for rows in self.phi.row_blocks() for row in rows)
        patterns = (np.tile(tile, self.grid)[:height, :width].reshape(1, -1) for tile in tiles)
        return self.phi.shape[0], patterns

    def gram(self) -> Gram | None:
        return self._gram

    @cached_property
    def _gram(self) -> Gram | None:
        """A Aᴴ is block diagonal. Blocks that have the same pixels and readings share factors."""
        B, (block, row) = self.block, np.divmod(self._numbers(), self.phi.shape[0])
        in_order = np.argsort(block, kind="stable")
        ends = np.cumsum(np.bincount(block, minlength=self.blocks))
        alike: dict[tuple[int, int, bytes], list[np.ndarray]] = {}
        for b, places in enumerate(np.split(in_order, ends[:-1])):
            i, j = divmod(b, self.grid[1])
            height, width = min(B, self.size[0] - i * B), min(B, self.size[1] - j * B)
            if len(places):
                alike.setdefault((height, width, row[places].tobytes()), []).append(places)
        entries = sum(len(places[0]) ** 2 for places in alike.values())
        if min(self.phi.shape) > MOST_FACTORED or entries > MOST_ENTRIES:
            return None
        phi = self.phi.matrix().reshape(-1, B, B)
        grams = [
            dense_gram(phi[row[places[0]], :height, :width].reshape(-1, height * width))
            for (height, width, _), places in alike.items()
        ]
        repeats = [len(places) for places in alike.values()]
        U: Operator = BlockDiagonal([gram.U for gram in grams], repeats)  # type: ignore[misc]
        order = np.concatenate([p for places in alike.values() for p in places])
        if (np.diff(order) < 0).any():
            U = Product(Selection(len(order), np.argsort(order)), U)
        eigenvalues = [np.tile(g.eigenvalues, k) for g, k in zip(grams, repeats, strict=True)]
        rotated = None
        if repeats == [self.blocks] and self.kept is None:  # Uᴴ A then has blocks too.
            rotated = Blocks(grams[0].U.adjoint(phi.reshape(-1, B * B).T).T, self.size, B)  # type: ignore[union-attr]
        return Gram(U, np.concatenate(eigenvalues), rotated)


@register("block-diagonal", lambda A: {"parts": A.parts, "repeats": A.repeats})
class BlockDiagonal(Operator):
    """diag(A₁, …, A₁, A₂, …, A₂, …).

    Parameters
    ----------
    parts : sequence of Dense
    repeats : sequence of int
        How many times each one stands on the diagonal.
    """

    thread_safe = True

    def __init__(self, parts: Sequence[Dense], repeats: Sequence[int]) -> None:
        self.parts, self.repeats = tuple(parts), tuple(map(int, repeats))
        m, n = np.array(self.repeats) @ [A.shape for A in parts]
        self.shape, self.dtype = (int(m), int(n)), np.result_type(*(A.dtype for A in parts))

    def _each(self, x: np.ndarray, parts: Sequence[Operator]) -> np.ndarray:
        results, start = [], 0
        for A, k in zip(parts, self.repeats, strict=True):
            m, n = A.shape
            y = A._forward(x[:, start : start + k * n].reshape(-1, n))
            results.append(y.reshape(len(x), k * m))
            start += k * n
        return np.concatenate(results, axis=1)

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self._each(x, self.parts)

    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._each(y, [A.H for A in self.parts])
