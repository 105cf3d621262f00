"""Fitting the optics to pairs:  minimise ‖Y − A(θ) X‖² / s² + θᵀ Λ θ.

θ holds the coefficients of e, a polynomial, the taps of k and the entries of M and b, all as
differences from the ideal camera's. Λ is their prior precision, and s² the mean squared
residual so far. Gauss-Newton steps fit θ, and the gains g have a closed form between steps.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...images import Size
from ...operators import Blur, Operator, Warp
from ...operators.blur import BOUNDARIES, border_lines, pad
from .coverage import continued, lit_pixels, lit_sides, relative_light
from .optics import Optics

DEGREE = 7  # of the illumination, along each axis
FIT_PIXELS = 1 << 17  # of the scenes that θ is fitted to; it has few unknowns
BLOCK_PIXELS = 1 << 13
FIRST_STEPS = 2  # before the borders join, and again before the gains do
MOST_JOINT_STEPS = 16
EVIDENCE_ROUNDS = 8
PRIOR_DEVIATION = 0.5  # at most, of an entry of k, M or b, and of e's lowest coefficient


def fit_optics(
    A_k: Operator, size: Size, X: np.ndarray, Y: np.ndarray, parts: Collection[str], radius: int
) -> Optics:
    """The optics that best explain the readings of known signals.

    Parameters
    ----------
    A_k : Operator (m, n)
        The nominal patterns.
    size : (height, width)
    X, Y : ndarray (count, n), ndarray (count, m)
        The signals and their readings.
    parts : collection of str
        Which of PARTS to fit. The others stay ideal.
    radius : int
        How far the kernel reaches, in pixels.

    Returns
    -------
    Optics
    """
    few = max(FIT_PIXELS // X.shape[1], 4)
    X, Y = X[: 32 * few], Y[: 32 * few]
    fit = _GaussNewton(A_k, size, X[:few], Y[:few], parts, radius)

    # The borders and then the gains join late: sooner, they would take the blur's place.
    for _ in range(FIRST_STEPS):
        fit.step(borders=False)
        fit.choose_boundary()
    for _ in range(FIRST_STEPS):
        fit.step(borders=True)
    for _ in range(MOST_JOINT_STEPS):
        before = fit.error(fit.optics)
        fit.step(borders=True)
        if "gains" in parts:
            fit.optics = _with_gains(fit.optics, X, Y)
        if not fit.rounding < fit.error(fit.optics) < 0.995 * before:
            break

    optics = fit.optics
    if optics.e is not None and "illumination" not in parts:
        optics = replace(optics, e=None, gain=float(optics.e[0]))
    if optics.e is not None:
        light = relative_light(_blurred(optics, _before_k(optics, fit.x)), size)
        optics = replace(optics, e=continued(optics.e.reshape(size), light).ravel())
    return optics.normalised(fit.lit.ravel())


class _GaussNewton:
    """θ and the optics that it stands for, while they are fitted to signals x and readings y."""

    def __init__(
        self,
        A_k: Operator,
        size: Size,
        x: np.ndarray,
        y: np.ndarray,
        parts: Collection[str],
        radius: int,
    ) -> None:
        self.x, self.y, self.lit = x, y, lit_pixels(x, size)
        self.rounding = 1e-10 * float(np.mean(y**2))
        self.radius = r = radius if "blur" in parts else 0
        # A warp with no blur to carry the scale needs a constant e, or its magnification would.
        degree = DEGREE if "illumination" in parts else 0 if "warp" in parts and not r else None
        self.basis, degrees = _legendre_basis(size, degree)
        taps = (2 * r + 1) ** 2 if r else 0
        # b[axis, i, j] moves line j. On a side that the scenes left dark, it stays 0.
        lit_lines = np.repeat(lit_sides(self.lit), r, axis=1)
        self.measured_b = np.broadcast_to(lit_lines[:, None], (2, 2 * r, 2 * r)).ravel()
        entries_of_M = 4 * ("warp" in parts)
        self.M_start = len(self.basis) + taps
        self.b_start = self.M_start + entries_of_M
        # High degrees are expected to be small. The pairs set each part's own scale.
        scales = [(1 + degrees) ** 2, *map(np.ones, (taps, entries_of_M, len(self.measured_b)))]
        self.part = np.repeat(range(len(scales)), [len(s) for s in scales])
        self.precision = (np.concatenate(scales) / PRIOR_DEVIATION) ** 2
        self.theta = np.zeros(len(self.part))
        self.optics = Optics(A_k, size)
        self.optics = self.optics_at(self.theta)

    def optics_at(self, theta: np.ndarray) -> Optics:
        optics, r = self.optics, self.radius
        e, k, M, b = np.split(theta, [len(self.basis), self.M_start, self.b_start])
        if len(e):
            optics = replace(optics, e=1 + e @ self.basis)
        if len(k):
            k = np.pad([[1.0]], r) + k.reshape(2 * r + 1, -1)
            optics = replace(optics, k=k, b=b.reshape(2, 2 * r, -1))
        if len(M):
            optics = replace(optics, M=np.eye(2) + M.reshape(2, 2))
        return optics

    def error(self, optics: Optics) -> float:
        """s², the mean squared residual."""
        return float(np.mean((self.y - optics.operator().forward(self.x)) ** 2))

    def step(self, borders: bool) -> None:
        """θ ← θ + t (JᵀJ + s² Λ)⁻¹ (Jᵀr − s² Λ θ), for the longest t tried that is a descent."""
        s2, moving_b = self.error(self.optics), self.measured_b & borders
        free = np.flatnonzero(np.concatenate([np.ones(self.b_start, bool), moving_b]))
        if not len(free) or s2 < self.rounding:
            return
        JtJ, Jtr = _normal_equations(self.optics, self.basis, self.x, self.y, moving_b.any())
        JtJ, Jtr, step = JtJ[np.ix_(free, free)], Jtr[free], np.zeros_like(self.theta)
        theta, variance = self.theta[free], s2 + self.rounding
        mean, precision = _posterior_mean(
            JtJ / variance, (Jtr + JtJ @ theta) / variance, self.precision[free], self.part[free]
        )
        step[free] = mean - theta

        def objective(theta: np.ndarray) -> float:
            misfit = self.y.size * self.error(self.optics_at(theta)) / variance
            return misfit + precision @ theta[free] ** 2

        now = objective(self.theta)
        for t in (1, 0.5, 0.25, 0.1, 0):
            trial = self._rescaled(self.theta + t * step)
            if objective(trial) < now:
                break
        self.theta, self.optics = trial, self.optics_at(trial)

    def choose_boundary(self) -> None:
        """Take what lies beyond the image from the pairs, if they lit any of its sides."""
        if self.measured_b.any():
            rivals = (replace(self.optics, boundary=boundary) for boundary in BOUNDARIES)
            self.optics = min(rivals, key=self.error)

    def _rescaled(self, theta: np.ndarray) -> np.ndarray:
        """θ with e at its least-squares scale, which steps in e and k upset as they multiply."""
        if len(self.basis):
            p = self.optics_at(theta).operator().forward(self.x).astype(np.float64)
            scale = np.vdot(p, self.y) / np.vdot(p, p) if p.any() else 1.0
            theta[: len(self.basis)] *= scale
            theta[0] += scale - 1
        return theta


def _posterior_mean(
    G: np.ndarray, h: np.ndarray, precision: np.ndarray, part: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """θ = Σ h with Σ = (G + Λ)⁻¹, and Λ's diagonal, for Λ = diag(α[part] · precision).

    Each α ≥ 1 maximises the marginal likelihood, by MacKay's fixed point: it is the number of the
    part's entries that the data determine, Σ (1 − Λ_ii Σ_ii), over Σ precision_i θ_i². So a camera
    that is nearly ideal is held near the ideal wherever its pairs say little.
    """
    alpha = np.ones(part.max() + 1)
    for _ in range(EVIDENCE_ROUNDS):
        Lambda = alpha[part] * precision
        Sigma = np.linalg.inv(G + np.diag(Lambda))
        theta = Sigma @ h
        determined = np.bincount(part, 1 - Lambda * np.diag(Sigma))
        alpha = np.clip(determined / (np.bincount(part, precision * theta**2) + 1e-30), 1, 1e12)
    return theta, Lambda


def _legendre_basis(size: Size, degree: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Products of Legendre polynomials (terms, n), and their total degrees. None gives no terms."""
    if degree is None:
        return np.zeros((0, size[0] * size[1]), np.float32), np.zeros(0)
    down, across = (
        np.polynomial.legendre.legvander(np.linspace(-1, 1, side), min(degree, side - 1))
        for side in size
    )
    degrees = np.add.outer(np.arange(down.shape[1]), np.arange(across.shape[1])).ravel()
    return np.kron(down.T.astype(np.float32), across.T.astype(np.float32)), degrees


def _before_k(optics: Optics, X: np.ndarray) -> np.ndarray:
    """W x."""
    return X if optics.M is None else Warp(optics.size, optics.M).forward(X)


def _blurred(optics: Optics, X: np.ndarray) -> np.ndarray:
    """k ⋆ x."""
    return X if optics.k is None else Blur(optics.size, optics.k, optics.boundary).forward(X)


def _warp_derivatives(optics: Optics, X: np.ndarray) -> np.ndarray:
    """∂(W x)/∂M, (4, count, n) or none. The interpolation has a kink at every pixel, so these are
    central differences, of a step that moves the image's edge by a quarter of a pixel."""
    if optics.M is None:
        return np.zeros((0, *X.shape), X.dtype)
    h = 0.5 / max(optics.size)
    ahead, behind = (
        np.array([Warp(optics.size, optics.M + step).forward(X) for step in steps])
        for steps in (h * np.eye(4).reshape(4, 2, 2), -h * np.eye(4).reshape(4, 2, 2))
    )
    return (ahead - behind) / (2 * h)


def _normal_equations(
    optics: Optics, basis: np.ndarray, X: np.ndarray, Y: np.ndarray, borders: bool
) -> tuple[np.ndarray, np.ndarray]:
    """JᵀJ and Jᵀr, where J holds the readings' derivatives by θ, or by its part before b."""
    size, k, radius = optics.size, optics.k, 0 if optics.k is None else len(optics.k) // 2
    e = np.float32(1) if optics.e is None else optics.e.astype(np.float32)
    by_M, X = _warp_derivatives(optics, X), _before_k(optics, X)
    blurred = _blurred(optics, X)
    after_e = replace(optics, e=None, k=None, M=None).operator()
    after_b = replace(optics, e=None, k=None, M=None, b=None).operator()

    def derivatives(part: slice) -> Iterator[np.ndarray]:
        """Blocks (unknowns, scenes, m) for a few of the scenes."""
        x, kx = X[part], blurred[part]
        yield after_e.forward(basis[:, None] * kx)  # by e's coefficients: φ ⊙ (k ⋆ x)
        if k is not None:
            padded = pad(x.reshape(-1, *size), radius, optics.boundary)
            for shifted in np.moveaxis(sliding_window_view(padded, size, (1, 2)), 0, 2):  # type: ignore[call-overload]
                yield after_e.forward(e * shifted.reshape(-1, *x.shape))  # by k[d]: x shifted by d
        yield after_e.forward(e * _blurred(optics, by_M[:, part]))  # by M's entries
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
        J = np.concatenate(list(derivatives(part)), dtype=np.float64)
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
