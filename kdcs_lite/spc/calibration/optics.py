"""The structured errors of real optics, which stay matrix-free:  y = γ g ⊙ A_k b(e ⊙ (k ⋆ W x)).

e is the illumination; k is a small kernel that blurs and shifts; b corrects that at the borders;
W rotates and magnifies; g is a gain for each reading.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...images import Size
from ...operators import Blur, Borders, Diagonal, Operator, Product, Warp

PARTS = ("gains", "illumination", "blur", "warp")


@dataclass(frozen=True)
class Optics:
    """The parts of the optics. A part that is None is ideal.

    Attributes
    ----------
    A_k : Operator (m, n)
        The nominal patterns.
    size : (height, width)
    e : ndarray (n,)
        The illumination.
    k : ndarray (2r + 1, 2r + 1)
        The kernel of blur and shift.
    b : ndarray (2, 2r, 2r)
        How the r outer rows and columns on each side mix.
    M : ndarray (2, 2)
        The matrix of the warp W.
    g : ndarray (m,)
        The gain of each reading.
    boundary : str
        What the blur takes to lie beyond the image: one of BOUNDARIES.
    gain : float
        γ.
    """

    A_k: Operator
    size: Size
    e: np.ndarray | None = None
    k: np.ndarray | None = None
    b: np.ndarray | None = None
    M: np.ndarray | None = None
    g: np.ndarray | None = None
    boundary: str = "edge"
    gain: float = 1.0

    @property
    def displacement(self) -> float:
        """How far the warp moves the middle of the image's edges at most, in pixels."""
        if self.M is None:
            return 0.0
        return float(np.linalg.norm((self.M - np.eye(2)) * self.size, axis=0).max() / 2)

    def operator(self) -> Operator:
        """The product of the parts, (m, n), without γ."""
        factors = [self.A_k]
        if self.g is not None:
            factors.insert(0, Diagonal(self.g))
        if self.b is not None:
            factors.append(Borders(self.size, self.b))
        if self.e is not None:
            factors.append(Diagonal(self.e))
        if self.k is not None:
            factors.append(Blur(self.size, self.k, self.boundary))
        if self.M is not None:
            factors.append(Warp(self.size, self.M))
        return Product(*factors) if len(factors) > 1 else self.A_k

    def summary(self, lit: np.ndarray) -> dict[str, Any]:
        """The parts in a few numbers. The illumination counts only where `lit` (n,) is true."""
        found: dict[str, Any] = {}
        if self.e is not None:
            found["dimmest_illumination"] = float(np.quantile(self.e[lit], 1e-3))
        if self.k is not None:
            r = len(self.k) // 2
            offsets = np.mgrid[-r : r + 1, -r : r + 1]
            centre = (offsets * self.k).sum(axis=(1, 2))
            spread = ((offsets - centre[:, None, None]) ** 2 * self.k).sum() / 2
            found |= {"shift": (-centre).tolist(), "blur": float(np.sqrt(max(spread, 0)))}
        if self.M is not None:
            turn = np.arctan2(self.M[0, 1] - self.M[1, 0], np.trace(self.M))
            found["rotation"] = float(np.degrees(turn))  # anticlockwise, with row 0 at the top
            found["magnification"] = float(abs(np.linalg.det(self.M)) ** -0.5)
        if self.g is not None:
            found["gain_spread"] = float(self.g.std())
        return found

    def normalised(self, lit: np.ndarray) -> Optics:
        """The same with all scale in γ: e's peak over `lit` (n,), k's sum and g's median are 1."""
        optics = self
        for name, scale_of in (("e", lambda e: e[lit].max()), ("k", np.sum), ("g", np.median)):
            part = getattr(optics, name)
            if part is not None and (scale := float(scale_of(part))) > 0.01:  # type: ignore[operator]
                optics = replace(optics, **{name: part / scale}, gain=optics.gain * scale)
        return optics
