"""Judging one picture against another by readings that neither was given.

Between a rival x₀ and the network's x₁ lie the pictures x₀ + w (x₁ − x₀). The best w is the slope
of the truth's x − x₀ on x₁ − x₀, and any readings whose noise both lack show that slope:

    for what the patterns miss    readings that were withheld
    for what they measure         y − 2 s b, if both were given y + s b / 2, with b ~ N(0, I)

The second is the recorruption of Pang et al. (2021): the two noises are independent.
"""

import copy
from typing import Any

import numpy as np

from ...images import Size
from ...operators import keep_rows
from ...solvers.inverse import DampedInverse
from .network import laplacian

DOUBT = 0.4  # the deviation of w, before the readings speak
NOISIER = np.hypot(1, 0.5)  # is y + s b / 2 than y


class Withholding(DampedInverse):
    """An inverse that ignores some of the finer readings, which `held` marks.

    An exact inverse withholds combinations of readings, the eigenvectors of A Aᵀ, and so keeps its
    factors.

    Parameters
    ----------
    whole : DampedInverse
    size : (int, int)
    count : int, optional
        How many to withhold. By default it is from a 24th to a fifth of them.
    """

    def __init__(self, whole: DampedInverse, size: Size, count: int | None = None) -> None:
        vars(self).update(vars(whole))
        self.whole, rng = whole, np.random.default_rng(0)
        # Nothing predicts the coarsest patterns. A unit pattern a has the fineness aᵀ∇ᵀ∇a, whose
        # mean over a whole basis is 4. Two probes of random signs nearly give each one's.
        if whole.exact:
            seen = np.isfinite(whole.eigenvalues)
            b = rng.choice(np.array([-1, 1], np.float32), (2, len(seen)))
            bent = laplacian(whole.lift(b).reshape(-1, *size)).reshape(len(b), -1)
            fineness = np.mean(b * whole.whiten(whole.A.forward(bent)), axis=0)
            self.fineness = float(fineness[seen].mean())
            seen &= whole.eigenvalues < 30 * np.median(whole.eigenvalues[seen])  # not the mean
        else:
            self.fineness = 0.0  # unknown
            seen, fineness = np.ones(whole.A.shape[0], bool), np.arange(whole.A.shape[0])
        finer = np.flatnonzero(seen & (fineness >= np.median(fineness)))
        self.held = np.zeros(len(seen), bool)
        count = count or max(round(2 * len(seen) ** 0.5), len(seen) // 24)
        self.held[rng.permutation(finer)[: min(count, len(seen) // 5)]] = True
        if whole.exact:
            self.rest = copy.copy(whole)
            self.rest.eigenvalues = np.where(self.held, np.inf, whole.eigenvalues)
        else:
            self.rest = DampedInverse(keep_rows(whole.A, ~self.held))

    def __call__(self, r: np.ndarray, damping: Any = 0.0, **iterative: Any) -> np.ndarray:
        return self.rest(r if self.exact else r[..., ~self.held], damping, **iterative)

    def toward(self, y: np.ndarray, **iterative: Any) -> Any:
        return self.rest.toward(y, **iterative) if self.exact else super().toward(y, **iterative)

    def components(self, r: np.ndarray) -> np.ndarray:
        """Readings (..., m) along the axes that `held` counts, with none made very large."""
        if not self.exact:
            return r - r.mean(axis=-1, keepdims=True) * (self.white.min() > 0)
        return self.whole.whiten(r) * np.sqrt(2 / (1 / self.power + 1 / self.eigenvalues))


def share(miss: np.ndarray, gap: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The w (batch,) from 0 to 1 for which miss ≈ w · gap, both (batch, k).

    The least-squares slope is drawn toward a prior: 1, or 0 where the gap is lost in the `noise`
    (batch,) of `miss`, since in dim light the rival's plain smoothing is the safer.
    """
    energy = np.vecdot(gap, gap) + 1e-100
    slope, prior = np.vecdot(miss, gap) / energy, 1 / (1 + noise**2 / energy / DOUBT**2)
    terms = gap * (miss - slope[:, None] * gap) / energy[:, None]
    variance = np.where(gap.any(axis=1) & (gap.shape[1] > 2), np.vecdot(terms, terms), np.inf)
    w = (prior + (slope - prior) * DOUBT**2 / (DOUBT**2 + variance)).clip(0, 1)
    return w * w * (3 - 2 * w)  # A little of a far worse picture costs more than it can gain.
