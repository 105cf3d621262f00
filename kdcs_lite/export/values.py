"""Arrays in the generated program: strided views of buffers, as NumPy's are."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided


@dataclass(eq=False)
class Buffer:
    """`place` is its address in C. Working buffers get theirs once all lifetimes are known."""

    size: int
    ctype: str
    place: str | None = None


@dataclass(frozen=True)
class Value:
    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in entries
    offset: int = 0

    @classmethod
    def whole(cls, buffer: Buffer, shape: tuple[int, ...]) -> "Value":
        return cls(buffer, shape, tuple(math.prod(shape[i + 1 :]) for i in range(len(shape))))

    @property
    def contiguous(self) -> bool:
        packed = Value.whole(self.buffer, self.shape).strides
        return all(
            a == b or n == 1 for a, b, n in zip(self.strides, packed, self.shape, strict=True)
        )

    def viewed(self, view: Callable[[np.ndarray], np.ndarray]) -> "Value":
        """What a NumPy function that returns a view does to this value. No entry is read."""
        model = as_strided(np.zeros(1, np.uint8), self.shape, self.strides)
        seen = view(model)
        moved = seen.__array_interface__["data"][0] - model.__array_interface__["data"][0]
        return replace(self, shape=seen.shape, strides=seen.strides, offset=self.offset + moved)

    def __getitem__(self, index: object) -> "Value":
        """Basic indexing only: slices, numbers and new axes."""
        parts = index if isinstance(index, tuple) else (index,)
        assert all(p is None or p is ... or isinstance(p, slice | int | np.integer) for p in parts)
        return self.viewed(lambda model: model[parts if ... in parts else (*parts, ...)])

    def broadcast(self, shape: tuple[int, ...]) -> "Value":
        return self.viewed(lambda model: np.broadcast_to(model, shape))
