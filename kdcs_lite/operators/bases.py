"""Orthonormal bases in which signals of any shape are sparse."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import checks
from ..files.codec import register
from ..kernels import wavelet
from ..recording import as_one_call
from .base import Operator
from .matrices import as_operator

BASES = ("cosine", "wavelet", "fourier", "hartley")
# Daubechies' least asymmetric filter with four vanishing moments, and its quadrature mirror
LOW = np.array([
    -0.07576571478950218, -0.029635527646002562, 0.4976186676327747, 0.8037387518051318,
    0.29785779560530634, -0.09921954357663323, -0.012603967262031328, 0.03222310060405141,
])  # fmt: skip
HIGH = LOW[::-1] * (-1) ** np.arange(len(LOW))


@register("basis", lambda A: {"name": A.name, "shape": A.sides})
class Basis(Operator):
    """Ψ (n, n), unitary: `forward` makes a flat signal of coefficients, and `adjoint` finds them.

    Parameters
    ----------
    name : {"cosine", "wavelet", "fourier", "hartley"}
        The DCT-II; periodic symlets with four vanishing moments, with the coarsest coefficients
        first along each axis; the complex DFT, in the order of `fftn`; or its real counterpart,
        with the atoms cos + sin.
    shape : int or sequence of int
        Of one signal: any number of axes, of any lengths.

    Examples
    --------
    >>> Basis("cosine", (2, 2)).adjoint([1, 1, 1, 1]).round(6)
    array([2., 0., 0., 0.])
    """

    thread_safe = True

    def __init__(self, name: str, shape: int | Sequence[int]) -> None:
        checks.one_of(name, BASES, "basis")
        self.name, self.sides = name, as_shape(shape)
        self.shape = (math.prod(self.sides),) * 2
        self.dtype = np.dtype(complex if name == "fourier" else float)

    @as_one_call
    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self._transform(x, True)

    @as_one_call
    def _adjoint(self, y: np.ndarray) -> np.ndarray:
        return self._transform(y, False)

    def _transform(self, rows: np.ndarray, inverse: bool) -> np.ndarray:
        from scipy import fft

        x = rows.reshape(-1, *self.sides)
        if x.dtype.kind == "c" and self.name in ("wavelet", "hartley"):
            return self._transform(rows.real, inverse) + 1j * self._transform(rows.imag, inverse)
        if self.name == "wavelet":
            return _wavelet_transform(x, inverse).reshape(rows.shape)
        pair = (fft.dctn, fft.idctn) if self.name == "cosine" else (fft.fftn, fft.ifftn)
        x = pair[inverse](x, axes=range(1, x.ndim), norm="ortho").reshape(rows.shape)
        if self.name == "hartley":
            return x.real + x.imag if inverse else x.real - x.imag
        return x


def as_basis(basis: Any, shape: int | Sequence[int]) -> Operator:
    """Ψ (n, k), from a name in BASES and the signal's shape, or from a matrix or an operator."""
    return Basis(basis, shape) if isinstance(basis, str) else as_operator(basis)


def as_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    """The checked sides of a signal, from those or from its length."""
    sides = np.ravel(shape).tolist()
    for side in sides or [0]:
        checks.whole(side, 1, "each side of the signal's shape")
    return tuple(sides)


def _wavelet_transform(x: np.ndarray, inverse: bool) -> np.ndarray:
    """Mallat's pyramid, of x (count, ...): each level splits the smooth corner of the last."""
    levels, sides, out = [], x.shape[1:], x.copy()
    filters = LOW.astype(x.dtype), HIGH.astype(x.dtype)
    while max(sides) > 1:
        levels.append(sides)
        sides = tuple(n - n // 2 for n in sides)
    for sides in levels[::-1] if inverse else levels:
        corner = out[:, *map(slice, sides)]
        block = np.ascontiguousarray(corner)
        for axis, n in enumerate(sides):
            if n > 1:
                block = block.reshape(-1, n, math.prod(sides[axis + 1 :]))
                block = (wavelet.merge if inverse else wavelet.split)(block, *filters)
        corner[...] = block.reshape(corner.shape)
    return out
