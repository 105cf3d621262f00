"""The structured errors of real optics, which stay matrix-free:  y = γ g ⊙ A_k b(e ⊙ (k ⋆ x)).

e is the illumination, a polynomial; k is a small kernel that blurs and shifts; b corrects that at
the borders; g is a gain for each reading. Gauss-Newton steps fit e, k and b together, and g has a
closed form between them.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...images import Size
from ...operators import Blur, Borders, Diagonal, Operator, Product
from ...operators.blur import BOUNDARIES, border_lines, pad

PARTS = ("gains", "illumination", "blur")
DEGREE = 7  # of the illumination, along each axis
FIT_PIXELS = 1 << 17  # of the scenes that e, k and b are fitted to; they have few unknowns
BLOCK_PIXELS = 1 << 13
ITERATIONS = 20
PRIOR_DEVIATION = 0.5  # of k's and b's entries and e's lowest coefficient, about the ideal


@dataclass(frozen=True)
class Optics:
    """A part that is None is ideal."""

    A_k: Operator
    size: Size
    e: np.ndarray | None = None
    k: np.ndarray | None = None
    b: np.ndarray | None = None
    g: np.ndarray | None = None
    boundary: str = "edge"
    gain: float = 1.0

    def operator(self) -> Operator:
        factors = [self.A_k]
        if self.g is not None:
            factors.insert(0, Diagonal(self.g))
        if self.b is not None:
            factors.append(Borders(self.size, self.b))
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
            centre = (offsets * self.k).sum(axis=(1, 2))
            spread = ((offsets - centre[:, None, None]) ** 2 * self.k).sum() / 2
            found |= {"shift": (-centre).tolist(), "blur": float(np.sqrt(max(spread, 0)))}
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
    X, Y = X[: 32 * few], Y[: 32 * few]
    x, y = X[:few], Y[:few]
    down, across = (
        np.polynomial.legendre.legvander(np.linspace(-1, 1, side), min(DEGREE, side - 1))
        for side in size
    )
    degrees = np.add.outer(np.arange(down.shape[1]), np.arange(across.shape[1])).ravel()
    basis = np.kron(down.T.astype(np.float32), across.T.astype(np.float32))
    if "illumination" not in parts:
        basis, degrees = basis[:0], degrees[:0]
    taps, mixings = ((2 * radius + 1) ** 2, 8 * radius**2) if "blur" in parts else (0, 0)
    # θ = (e's coefficients, k's taps, b's entries), all as differences from the ideal camera's.
    precision = (
        np.concatenate([(1 + degrees) ** 2, np.ones(taps + mixings)]) / PRIOR_DEVIATION
    ) ** 2
    theta = np.zeros(len(precision))

    def with_theta(optics: Optics, theta: np.ndarray) -> Optics:
        e, k, b = np.split(theta, [len(basis), len(basis) + taps])
        if len(e):
            optics = replace(optics, e=1 + e @ basis)
        if len(k):
            k = np.pad([[1.0]], radius) + k.reshape(2 * radius + 1, -1)
            optics = replace(optics, k=k, b=b.reshape(2, 2 * radius, -1))
        return optics

    def error(optics: Optics) -> float:
        return float(np.mean((y - optics.operator().forward(x)) ** 2))

    optics, floor = with_theta(Optics(A_k, size), theta), 1e-10 * float(np.mean(y**2))
    s2 = error(optics)
    for iteration in range(ITERATIONS if len(theta) else 0):
        # The borders and then the gains join late: sooner, they would take the blur's place.
        JtJ, Jtr = _normal_equations(optics, basis, x, y, borders=iteration >= 2)
        free, weights = len(Jtr), (s2 + floor) * precision[: len(Jtr)]
        step = np.linalg.solve(JtJ + np.diag(weights), Jtr - weights * theta[:free])
        for length in (1, 0.5, 0.25, 0.1, 0):
            trial = theta + length * np.pad(step, (0, len(theta) - free))
            if len(basis):  # Steps in e and k multiply, which upsets the scale: set it right.
                p = with_theta(optics, trial).operator().forward(x).astype(np.float64)
                scale = np.vdot(p, y) / np.vdot(p, p)
                trial[: len(basis)] *= scale
                trial[0] += scale - 1
            if error(with_theta(optics, trial)) < s2:
                break
        theta, optics = trial, with_theta(optics, trial)
        if taps and iteration < 2:
            optics = min((replace(optics, boundary=b) for b in BOUNDARIES), key=error)
        if "gains" in parts and iteration >= 4:
            optics = _with_gains(optics, X, Y)
        previous, s2 = s2, error(optics)
        if s2 < floor or (iteration >= 4 and s2 > 0.995 * previous):
            break
    if "gains" in parts and optics.g is None:
        optics = _with_gains(optics, X, Y)
    return _normalised(optics, lit_pixels(X))


def _normal_equations(
    optics: Optics, basis: np.ndarray, X: np.ndarray, Y: np.ndarray, borders: bool
) -> tuple[np.ndarray, np.ndarray]:
    """JᵀJ and Jᵀr, where J holds the readings' derivatives by θ, or by its part before b."""
    size, k, radius = optics.size, optics.k, 0 if optics.k is None else len(optics.k) // 2
    e = np.float32(1) if optics.e is None else optics.e.astype(np.float32)
    blurred = X if k is None else Blur(size, k, optics.boundary).forward(X)
    after_e = replace(optics, e=None, k=None).operator()
    after_b = replace(optics, e=None, k=None, b=None).operator()

    def derivatives(x: np.ndarray, kx: np.ndarray) -> Iterator[np.ndarray]:
        """Blocks (unknowns, scenes, m) for a few scenes x and their k ⋆ x."""
        yield after_e.forward(basis[:, None] * kx)  # by e's coefficients: φ ⊙ (k ⋆ x)
        if k is None:
            return
        padded = pad(x.reshape(-1, *size), radius, optics.boundary)
        for shifted in np.moveaxis(sliding_window_view(padded, size, (1, 2)), 0, 2):  # type: ignore[call-overload]
            yield after_e.forward(e * shifted.reshape(-1, *x.shape))  # by k[d]: x shifted by d
        for axis in (0, 1) if borders else ():  # by b[axis, i, j]: line j in the place of line i
            lines = border_lines(size[axis], radius)
            sources = np.moveaxis((e * kx).reshape(-1, *size), 1 + axis, 0)[lines]
            for i in lines:
                moved = np.zeros((len(lines), len(x), *size), np.float32)
                np.moveaxis(moved, 2 + axis, 0)[i] = sources
                yield after_b.forward(moved.reshape(-1, *x.shape))

    JtJ: Any = 0
    Jtr: Any = 0
    R, step = Y - after_e.forward(e * blurred), max(BLOCK_PIXELS // X.shape[1], 1)
    for part in (slice(i, i + step) for i in range(0, len(X), step)):
        J = np.concatenate(list(derivatives(X[part], blurred[part])), dtype=np.float64)
        J = J.reshape(len(J), -1)
        JtJ, Jtr = JtJ + J @ J.T, Jtr + J @ R[part].ravel()
    return JtJ, Jtr


def _with_gains(optics: Optics, X: np.ndarray, Y: np.ndarray) -> Optics:
    """g_j / c = 1 + Σ p_j r_j / (Σ p_j² + s²/τ²): the posterior mean under g_j / c ~ N(1, τ²).

    c is the typical gain, p the readings that it predicts and r their residuals.
    """
    P = replace(optics, g=None).operator().forward(X).astype(np.float64)
    strength = np.sqrt(np.sum(P * P, axis=0)) + 1e-30
    each, weights = np.sum(P * Y, axis=0) / strength**2, np.minimum(strength, np.median(strength))
    c = np.average(each, weights=weights**2)
    P *= c
    R = Y - P
    pp, pr = np.maximum(np.sum(P * P, axis=0), 1e-30), np.sum(P * R, axis=0)
    s2 = np.mean((R - P * pr / pp) ** 2) * len(X) / max(len(X) - 1, 1) + 1e-30
    tau2 = np.logspace(-10, 0, 41)[:, None]
    variance = tau2 + s2 / pp  # of each least-squares gain
    best = np.argmin(np.sum(np.log(variance) + (pr / pp) ** 2 / variance, axis=1))
    return replace(optics, g=c * (1 + pr / (pp + s2 / tau2[best])))


def _normalised(optics: Optics, lit: np.ndarray) -> Optics:
    """Move all scale into γ: the brightest illumination, k's sum and the median g become 1."""
    for name, scale_of in (("e", lambda e: e[lit].max()), ("k", np.sum), ("g", np.median)):
        part = getattr(optics, name)
        if part is not None and (scale := float(scale_of(part))) > 0.01:  # type: ignore[operator]
            optics = replace(optics, **{name: part / scale}, gain=optics.gain * scale)
    return optics
