"""The structured errors of real optics, which stay matrix-free:  y = γ g ⊙ A_k (e ⊙ (k ⋆ x)).

e is the illumination, a polynomial; k is a small kernel that blurs and shifts; g is a gain for each
reading. Gauss-Newton steps fit e and k together, and g has a closed form between them.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...images import Size
from ...operators import Blur, Diagonal, Operator, Product
from ...operators.blur import BOUNDARIES, pad

PARTS = ("gains", "illumination", "blur")
DEGREE = 7  # of the illumination, along each axis
FIT_PIXELS = 1 << 18  # of the scenes that e and k are fitted to; they have few unknowns
ITERATIONS = 12
PRIOR_DEVIATION = 0.5  # of a tap of k, and of e's lowest coefficients, about the ideal camera's


@dataclass(frozen=True)
class Optics:
    """A part that is None is ideal."""

    A_k: Operator
    size: Size
    e: np.ndarray | None = None
    k: np.ndarray | None = None
    g: np.ndarray | None = None
    boundary: str = "edge"
    gain: float = 1.0

    def operator(self) -> Operator:
        factors = [self.A_k]
        if self.g is not None:
            factors.insert(0, Diagonal(self.g))
        if self.e is not None:
            factors.append(Diagonal(self.e))
        if self.k is not None:
            factors.append(Blur(self.size, self.k, self.boundary))
        return Product(*factors) if len(factors) > 1 else self.A_k

    def summary(self, lit: np.ndarray) -> dict[str, Any]:
        """The parts in a few numbers. `lit` marks the pixels that the scenes showed."""
        found: dict[str, Any] = {}
        if self.e is not None:
            found["dimmest_illumination"] = float(self.e[lit].min())
        if self.k is not None:
            r = len(self.k) // 2
            offsets = np.mgrid[-r : r + 1, -r : r + 1]
            core = np.where(self.k > 0.02 * self.k.max(), self.k, 0)  # without the taps' noise
            centre = (offsets * self.k).sum(axis=(1, 2))
            spread = ((offsets - centre[:, None, None]) ** 2 * core).sum() / (2 * core.sum())
            found |= {"shift": (-centre).tolist(), "blur": float(np.sqrt(spread))}
        if self.g is not None:
            found["gain_spread"] = float(self.g.std())
        return found


def lit_pixels(X: np.ndarray) -> np.ndarray:
    mean = X.mean(axis=0)
    return mean >= 0.2 * mean.max()


def fit_optics(
    A_k: Operator, size: Size, X: np.ndarray, Y: np.ndarray, parts: Collection[str], radius: int
) -> Optics:
    """The `parts` that best explain readings Y (count, m) of signals X (count, n)."""
    few = max(FIT_PIXELS // X.shape[1], 4)
    X, Y = X[: 16 * few], Y[: 16 * few]
    x, y = X[:few], Y[:few]
    down, across = (
        np.polynomial.legendre.legvander(np.linspace(-1, 1, side), min(DEGREE, side - 1))
        for side in size
    )
    degrees = np.add.outer(np.arange(down.shape[1]), np.arange(across.shape[1])).ravel()
    basis = np.kron(down.T.astype(np.float32), across.T.astype(np.float32))
    if "illumination" not in parts:
        basis, degrees = basis[:0], degrees[:0]
    side = 2 * radius + 1 if "blur" in parts else 0
    # θ = (e's coefficients, k's taps), both as differences from the ideal camera's.
    theta = np.zeros(len(basis) + side**2)
    precision = (np.concatenate([1 + degrees, np.ones(side**2)]) / PRIOR_DEVIATION) ** 2
    identity = np.pad([[1.0]], radius)

    def with_theta(optics: Optics, theta: np.ndarray) -> Optics:
        e = 1 + theta[: len(basis)] @ basis if len(basis) else None
        k = identity + theta[len(basis) :].reshape(side, side) if side else None
        return replace(optics, e=e, k=k)

    def error(optics: Optics) -> float:
        return float(np.mean((y - optics.operator().forward(x)) ** 2))

    optics, floor = with_theta(Optics(A_k, size), theta), 1e-12 * float(np.mean(y**2))
    s2 = error(optics)
    for iteration in range(ITERATIONS if len(theta) else 0):
        JtJ, Jtr = _normal_equations(optics, basis, x, y)
        weights = (s2 + floor) * precision
        theta = theta + np.linalg.solve(JtJ + np.diag(weights), Jtr - weights * theta)
        optics = with_theta(optics, theta)
        if side:
            optics = min((replace(optics, boundary=b) for b in BOUNDARIES), key=error)
        if "gains" in parts and iteration >= 2:  # Sooner, they would take the blur's place.
            optics = _with_gains(optics, X, Y)
        previous, s2 = s2, error(optics)
        if iteration >= 2 and (s2 > 0.99 * previous or s2 < floor):
            break
    if "gains" in parts and optics.g is None:
        optics = _with_gains(optics, X, Y)
    return _normalised(optics, lit_pixels(X))


def _normal_equations(
    optics: Optics, basis: np.ndarray, X: np.ndarray, Y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """JᵀJ and Jᵀr, where J holds the readings' derivatives by θ."""
    size, k = optics.size, optics.k
    e = np.float32(1) if optics.e is None else optics.e.astype(np.float32)
    blurred = X if k is None else Blur(size, k, optics.boundary).forward(X)
    after = replace(optics, e=None, k=None).operator()
    residuals = Y - after.forward(e * blurred)
    JtJ: Any = 0
    Jtr: Any = 0
    for x, b, r in zip(X, blurred, residuals, strict=True):
        J = after.forward(basis * b)  # ∂y/∂e's coefficient = g ⊙ A_k (φ ⊙ (k ⋆ x))
        if k is not None:  # ∂y/∂k[d] = g ⊙ A_k (e ⊙ x shifted by d)
            padded = pad(x.reshape(1, *size), len(k) // 2, optics.boundary)[0]
            rows = sliding_window_view(padded, size)
            J = np.vstack([J, *(after.forward(e * row.reshape(len(k), -1)) for row in rows)])
        J = J.astype(np.float64)
        JtJ, Jtr = JtJ + J @ J.T, Jtr + J @ r
    return JtJ, Jtr


def _with_gains(optics: Optics, X: np.ndarray, Y: np.ndarray) -> Optics:
    """g_j = 1 + Σ p_j r_j / (Σ p_j² + s²/τ²): the posterior mean under g_j ~ N(1, τ²)."""
    P = replace(optics, g=None).operator().forward(X).astype(np.float64)
    R = Y - P
    pp, pr = np.maximum(np.sum(P * P, axis=0), 1e-30), np.sum(P * R, axis=0)
    s2 = np.mean((R - P * pr / pp) ** 2) * len(X) / max(len(X) - 1, 1) + 1e-30
    tau2 = np.logspace(-10, 0, 41)[:, None]
    variance = tau2 + s2 / pp  # of each least-squares gain
    best = np.argmin(np.sum(np.log(variance) + (pr / pp) ** 2 / variance, axis=1))
    return replace(optics, g=1 + pr / (pp + s2 / tau2[best]))


def _normalised(optics: Optics, lit: np.ndarray) -> Optics:
    """Move all scale into γ: the brightest illumination, k's sum and the median g become 1."""
    for name, scale_of in (("e", lambda e: e[lit].max()), ("k", np.sum), ("g", np.median)):
        part = getattr(optics, name)
        if part is not None and (scale := float(scale_of(part))) > 0.01:  # type: ignore[operator]
            optics = replace(optics, **{name: part / scale}, gain=optics.gain * scale)
    return optics
