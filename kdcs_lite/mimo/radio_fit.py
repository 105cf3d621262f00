"""The likeliest radio for a recording, by Fisher scoring under priors whose widths are learnt.

Each real entry of x has a Gaussian stand-in with natural parameters (γ, λ), as in `ep.py`. With
B = W R H T and y ← W y for the W that whitens the noise, each vector has

    Σ = (BᵀB + diag λ)⁻¹,   μ = Σ (Bᵀy + γ),   r = y − B μ        (Σ = 0, μ = x if x is known)
    ∂ log p(y) / ∂B = r μᵀ − B Σ

A change Δ = diag(δR, δT) moves B μ by L Δ s, where L = W [I, R H] and s = [H T μ; μ]. So the
information about Δ's entries is F[ij, kl] = Σ_vectors (Lᵀ (I − B Σ Bᵀ) L)[i, k] s[j] s[l].

The parameters θ fall into groups, such as the receiver's images, with a prior N(0, v) for each:

    θ ← θ + (F + diag 1/v)⁻¹ (∂ log p / ∂θ − θ / v)
    v ← Σ θ² / Σ k,   where k = diag((F + diag 1/v)⁻¹ F) is how well each is known (MacKay, 1992)

A group that the data do not support thus shrinks to nothing.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse

from ..consistency import chi_square_limit
from .constellations import Constellation
from .ep import LEAST
from .radio import Radio, real_matrix, times

# The real forms of u ↦ u, j u, ū and j ū, row by row.
UNITS = np.array([[1, 0, 0, 1], [0, -1, 1, 0], [1, 0, 0, -1], [0, 1, 1, 0]]) / 2**0.5
FAR = 3  # Antennas this far apart or more share one prior for their coupling.
WIDE = 0.05  # the variance that each prior starts from
LONGEST_STEP = 0.3  # of any parameter
MOST_STEPS = 30
SETTLED = 0.02  # the square of a step, in standard errors, at which a fit ends
LEAST_NOISE = 1e-10  # as a share of the received power
OUTLYING = 1e-4  # Vectors whose residuals are less likely than this count for less.
SAMPLE_ENTRIES = 1 << 21  # of the matrices that F is summed from
DAMPING = 0.5  # of EP's moments
SUREST = 1e4  # the most that λ may be, over the cavity's precision


class Vectors(NamedTuple):
    """A recording in real form: H (count, m, n), y (count, m), V and E (count,), and x or None."""

    H: np.ndarray
    y: np.ndarray
    V: np.ndarray
    E: np.ndarray
    x: np.ndarray | None
    constellation: Constellation

    def pick(self, items: np.ndarray) -> Vectors:
        """Some of the vectors."""
        return Vectors(*(a[items] if isinstance(a, np.ndarray) else a for a in self))  # type: ignore[arg-type]


class Posterior:
    """The symbols' Gaussian posterior under a radio, given their stand-ins λ and γ (count, n)."""

    def __init__(self, radio: Radio, data: Vectors, lam: np.ndarray, gamma: np.ndarray) -> None:
        self.lam, self.gamma, self.constellation = lam, gamma, data.constellation
        energy, n = data.constellation.axes * data.constellation.energy, lam.shape[1]
        self.variances = radio.variances(data.V, data.E, energy)
        self.W = radio.directions[1].T * self.variances[..., None] ** -0.5
        self.HT = data.H @ radio.T[:, :n]
        self.B = B = self.W @ (radio.R @ self.HT)
        y = times(self.W, data.y)
        if data.x is None:
            self.Sigma = np.linalg.inv(B.mT @ B + lam[..., None] * np.eye(n))
            self.mu = times(self.Sigma, times(B.mT, y) + gamma)
        else:
            self.Sigma, self.mu = np.zeros((len(y), n, n)), data.x
        self.r, self.B_Sigma = y - times(B, self.mu), B @ self.Sigma
        self.marginal = np.einsum("bii->bi", self.Sigma)

    def cavity(self) -> tuple[np.ndarray, np.ndarray]:
        """τ and ν: what the readings and the other entries say of each entry of x."""
        tau = np.maximum(1 / self.marginal - self.lam, 1e-9)
        return tau, tau * self.mu + times(self.B.mT, self.r)

    def propagated(self) -> tuple[np.ndarray, np.ndarray]:
        """The next λ and γ of expectation propagation, which damps the moments that they match."""
        (tau, nu), energy = self.cavity(), self.constellation.energy
        log_p = self.constellation.log_likelihood(nu, tau)
        x, v = self.constellation.moments(np.exp(np.maximum(log_p - log_p.max(axis=0), -100)))
        x, v = x + DAMPING * (self.mu - x), (1 - DAMPING) * v.clip(0) + DAMPING * self.marginal
        lam = np.clip(1 / v - tau, LEAST / energy, SUREST * (tau + 1 / energy))
        return lam, x * (tau + lam) - nu


def posterior(radio: Radio, data: Vectors, stages: int = 0) -> Posterior:
    """That of Gaussian symbols of the constellation's energy, and then of so many stages of EP."""
    shape = len(data.y), radio.shape[1] * data.constellation.axes
    p = Posterior(radio, data, np.full(shape, 1 / data.constellation.energy), np.zeros(shape))
    for _ in range(stages if data.x is None else 0):
        p = Posterior(radio, data, *p.propagated())
    return p


def log_evidence(constellation: Constellation, tau: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """log E exp(ν a − τ a²/2) over the levels a, for each entry: (count, entries)."""
    log_p = constellation.log_likelihood(nu, tau)
    top = log_p.max(axis=0)
    return top + np.log(np.exp(np.maximum(log_p - top, -100)).mean(axis=0))


def log_likelihood(radio: Radio, data: Vectors, gaussian: bool = False) -> np.ndarray:
    """log p(y) + (m/2) log 2π, (count,): given x if known, or for Gaussian symbols, or by EP."""
    p = posterior(radio, data, 0 if gaussian else 12)
    log_p = -np.sum(p.r**2 + np.log(p.variances), axis=1) / 2
    if data.x is not None:
        return log_p
    log_p += np.linalg.slogdet(p.Sigma)[1] / 2
    if gaussian:
        return log_p + np.sum(np.log(p.lam) - p.lam * p.mu**2, axis=1) / 2
    tau, nu = p.cavity()  # Each entry's true prior takes the place of its stand-in.
    stand_ins = nu * p.mu - tau * p.mu**2 / 2 + np.log(p.marginal) / 2
    return log_p + log_evidence(data.constellation, tau, nu).sum(axis=1) - stand_ins.sum(axis=1)


def fit(radio: Radio, data: Vectors, reach: int | None, gaussian: bool = False) -> Radio:
    """From this start, the radio that couples antennas up to `reach` apart.

    A reach of None fits only the noise. Unknown symbols follow EP, a stage for each step, unless
    they are taken as `gaussian`.
    """
    follows, radio = data.x is None and not gaussian, replace(radio, uncertainty=0.0)
    p, v, size, known = posterior(radio, data, 3 * follows), None, 0.0, 0.0
    settled_at = p.variances.mean()
    for _ in range(MOST_STEPS * (1 + follows)):
        noise, weights = _noise(radio, data, p)
        if reach is not None:
            radio, v, size, known = _step(radio, data, p, weights, reach, v)
        absorbed = min(known / data.y.size, 0.5)  # the share of the noise that θ has fitted
        radio = replace(radio, noise=tuple((noise / (1 - absorbed)).tolist()))
        old, p = p.variances, Posterior(radio, data, p.lam, p.gamma)
        if follows:
            p = Posterior(radio, data, *p.propagated())
        if size + 200 * np.mean(np.log(p.variances / old)) ** 2 < SETTLED * (1 + 9 * gaussian):
            if not follows:
                break
            # EP clings to decisions made under a worse radio, so it starts afresh while that helps.
            realigned, level = _realigned(radio, p), p.variances.mean()
            if realigned is radio and abs(np.log(level / settled_at)) < 0.1:
                break
            radio, settled_at, p = realigned, level, posterior(realigned, data, 5)
    # θ's errors add about as much noise to new vectors, and would not fall with the noise.
    sent = data.constellation.axes * data.constellation.energy * np.sum(radio.T**2) / radio.parts
    return replace(radio, uncertainty=float(absorbed * p.variances.mean() * radio.parts / sent))


def _realigned(radio: Radio, p: Posterior) -> Radio:
    """In dense QAM, a transmitter's I or Q axis can settle a level off at the constellation's edge.

    So each entry's estimate u is also tried as g (u cos a + u' sin a), with the other axis's u'.
    """
    c, (tau, nu) = p.constellation, p.cavity()
    if c.parts == 1 or len(c.levels) < 8:
        return radio
    n, u, tau = tau.shape[1], nu / tau, 1 / (1 / tau + 1e-3 * c.energy)
    trials = np.outer(
        np.linspace(0.925, 1.075, 7), np.exp(1j * np.linspace(-0.15, 0.15, 13))
    ).ravel()
    other, log_p = np.roll(u, n // 2, axis=1), np.empty((len(trials), n))
    for k, w in enumerate(trials):
        z = w.real * u + w.imag * other
        log_p[k] = np.sum(log_evidence(c, tau, tau * z) - tau * z**2 / 2 + np.log(abs(w)), axis=0)
    clear = log_p.max(axis=0) > log_p[len(trials) // 2] + 8  # The middle trial changes nothing.
    best = np.where(clear, trials[log_p.argmax(axis=0)], 1)
    M = np.diag(best.real) + np.roll(np.diag(best.imag), n // 2, axis=1)
    return replace(radio, T=radio.T @ np.linalg.inv(M)) if clear.any() else radio


@lru_cache(16)
def _basis(sizes: tuple[int, int], parts: int, axes: int, reach: int) -> tuple:
    """The rows and columns of the entries of diag(R, T) that may change; an orthonormal basis
    (entries, θ) of those changes; and each θ's group.

    Along each diagonal, the first θ is what all antennas have in common.
    """
    entries, blocks, groups = [], [], []
    for end, size in enumerate(sizes):
        # The image of a real symbol is the symbol.
        kinds = UNITS[: (4, 2 * axes)[end]].T if parts == 2 else np.ones((1, 1))
        for d in range(-min(reach, size - 1), min(reach, size - 1) + 1):
            i, start = np.arange(max(-d, 0), size - max(d, 0)), end * parts * sizes[0]
            entries += [
                start + np.array([a * size + i, b * size + i + d])
                for a, b in np.ndindex(parts, parts)
            ]
            blocks.append(sparse.coo_array(np.kron(kinds, linalg.helmert(len(i), full=True).T)))
            groups += [
                (end, kind // 2, min(abs(d), FAR), k == 0 and abs(d) < FAR)
                for kind, k in np.ndindex(kinds.shape[1], len(i))
            ]
    group = np.unique(groups, axis=0, return_inverse=True)[1]
    return *np.hstack(entries), sparse.block_diag(blocks, "csr"), group


def _inverse(F: np.ndarray) -> np.ndarray:
    """That of a positive definite matrix, by Cholesky's factor."""
    upper = np.triu(linalg.lapack.dpotri(linalg.cholesky(F + 1e-13 * np.diag(F.diagonal())))[0])
    return upper + np.triu(upper, 1).T


def _noise(radio: Radio, data: Vectors, p: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """The noise before and after R, and each vector's weight: below 1 for an outlier.

    E r² = (1 − diag B Σ Bᵀ) for the right noise, which least squares matches.
    """
    V, free = data.V[:, None] / radio.parts, np.maximum(1 - np.vecdot(p.B_Sigma, p.B), 1e-9)
    freedom, power = free.sum(axis=1).clip(1), np.vecdot(p.r, p.r) + 1e-300
    weights = np.minimum(freedom * chi_square_limit(freedom, OUTLYING) / power, 1) ** 2
    kinds = np.stack(np.broadcast_arrays(V * radio.directions[0], V), 2) / p.variances[..., None]
    wanted, root = p.r**2 / free - 1 + kinds @ radio.noise, np.sqrt(free * weights[:, None])
    design = (root[..., None] * kinds).reshape(-1, 2)
    noise = optimize.nnls(design, (root * wanted).ravel())[0]
    least = LEAST_NOISE * np.mean(data.y**2) / V.mean()
    return np.maximum(noise, [0, max(least, 0.05 * sum(radio.noise) - noise[0])]), weights


def score(
    radio: Radio,
    data: Vectors,
    p: Posterior,
    weights: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """∂ log p / ∂Δ (entries,) and F (entries, entries) for these entries of Δ."""
    (count, m, n), w, RH = data.H.shape, weights[:, None, None], radio.R @ data.H
    G = p.W.mT @ (w * (p.r[..., None] * p.mu[:, None] - p.B_Sigma))  # ∂ log p / ∂(R H T)
    gradient, used = np.zeros((m + n, m + n)), p.mu.shape[1]
    gradient[:m, :m] = np.sum(G @ p.HT.mT, axis=0)
    gradient[m:, m : m + used] = RH.reshape(-1, n).T @ G.reshape(-1, used)
    # F only sets the step and the priors, so with many antennas it comes from a sample.
    few = slice(max(SAMPLE_ENTRIES // (m + n) ** 2, 16 * len(rows) // m))
    L, mu = np.dstack([p.W[few], p.W[few] @ RH[few]]), p.mu[few]
    M = (w[few] * count / len(L) * L).mT @ (L - p.B[few] @ (p.B_Sigma[few].mT @ L))
    s = np.hstack([times(p.HT[few], mu), np.pad(mu, ((0, 0), (0, n - used)))]).T[columns]
    F = np.empty((len(rows), len(rows)))
    for i in range(m + n):
        F[rows == i] = s[rows == i] @ (M[:, i].T[rows] * s).T
    return gradient[rows, columns], F


def _step(
    radio: Radio, data: Vectors, p: Posterior, weights: np.ndarray, reach: int, v: np.ndarray | None
) -> tuple[Radio, np.ndarray, float, float]:
    """The next radio and v; the step's mean square in standard errors; and Σ k."""
    m, n = data.H.shape[1:]
    rows, columns, basis, group = _basis(radio.shape, radio.parts, data.constellation.axes, reach)
    gain = np.where(rows < m, 1, np.sqrt(np.sum(radio.T**2) / n))  # θ is relative to it.
    scaled, (g, F) = sparse.diags(gain) @ basis, score(radio, data, p, weights, rows, columns)
    g, F = scaled.T @ g, scaled.T @ (scaled.T @ F).T

    def coordinates(R: np.ndarray, T: np.ndarray) -> np.ndarray:
        return basis.T @ (linalg.block_diag(R, T)[rows, columns] / gain)

    theta, members = coordinates(radio.R, radio.T), np.bincount(group)
    v = np.maximum(np.bincount(group, theta**2) / members, WIDE) if v is None else v
    # R c and T / c make the same readings for any complex c, so R is kept from moving that way.
    turns = [np.eye(m), real_matrix(1j * np.eye(m // 2))][: radio.parts]
    gauge = np.array([coordinates(radio.R @ turn, 0 * radio.T) for turn in turns])
    inverse = _inverse(F + np.diag(1 / v[group]) + F.diagonal().mean() * gauge.T @ gauge)
    step, k = inverse @ (g - theta / v[group]), np.clip(np.vecdot(inverse, F), 1e-9, 1)
    size, change = step @ F @ step / max(k.sum(), 1), np.zeros((m + n, m + n))
    least = 0.01 * members / np.bincount(group, F.diagonal() + 1)  # From 0, no v could grow.
    v = np.maximum(np.bincount(group, (theta + step) ** 2) / np.bincount(group, k), least)
    # With Gaussian symbols, the true information is between F and 2 F.
    step /= max(1.0 if data.x is not None else 1.4, abs(basis @ step).max() / LONGEST_STEP)
    change[rows, columns] = scaled @ step
    R, T = radio.R + change[:m, :m], radio.T + change[m:, m:]
    norm = np.sqrt(np.sum(R**2) / m)
    return replace(radio, R=R / norm, T=T * norm), v, size, k.sum()
