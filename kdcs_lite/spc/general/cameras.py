"""Random cameras for training, all of one form, so that a camera is just data in a batch:

    Y = D ⊙ (U (S ⊙ X) Vᵀ)

U and V are orthogonal, S holds signs, and D each coefficient's gain: zero where it is not read.
"""

import functools
import itertools

import numpy as np
from scipy import fft, linalg

from ...operators.orders import sequency_rows
from .scenes import Rng, log_uniform

# Each family's share. The first two behave as Gaussian matrices do.
FAMILIES = {"blocks": 0.38, "scrambled": 0.1, "walsh": 0.38, "cosine": 0.11, "pixels": 0.03}


@functools.cache
def _basis(family: str, side: int) -> np.ndarray:
    """Orthonormal rows, from the slowest to the quickest."""
    if family == "walsh":
        return linalg.hadamard(side)[sequency_rows(side)] / np.sqrt(side)
    return fft.dct(np.eye(side), axis=0, norm="ortho") if family == "cosine" else np.eye(side)


def _block_basis(side: int, block: int, rng: Rng) -> np.ndarray:
    """A cosine transform of each block, on a grid that starts anywhere."""
    edges = np.unique([0, *range(rng.integers(block), side, block), side])
    basis = np.zeros((side, side))
    for a, b in itertools.pairwise(edges):
        basis[a:b, a:b] = _basis("cosine", b - a)
    return basis


def _order(side: int, rng: Rng) -> np.ndarray:
    """Ranks for the coefficients: zigzag, cake-cutting, a disc, or random with the slow first."""
    i, j = np.indices((side, side)) + 1
    kind = rng.choice(4, p=[0.5, 0.25, 0.1, 0.15])
    return [i + j, i * j, np.hypot(i, j), (i + j) ** 2 * rng.random(i.shape)][kind]


def random_camera(side: int, rng: Rng) -> dict[str, np.ndarray]:
    """One camera's U, V, S and D, each (side, side). The gains' mean square is 1 where read."""
    family = rng.choice(list(FAMILIES), p=list(FAMILIES.values()))
    ratio = log_uniform(rng, *((0.07, 0.4) if rng.random() < 0.7 else (0.03, 1.5)))
    S, rank = np.ones((side, side)), rng.random((side, side))
    if family == "blocks":
        block = int(rng.integers(16, 41))
        U, V = _block_basis(side, block, rng), _block_basis(side, block, rng)
    else:
        U = V = _basis("cosine" if family == "scrambled" else family, side)
    if family in ("blocks", "scrambled"):
        S *= rng.choice([-1.0, 1.0], S.shape)
    elif family != "pixels":
        rank = _order(side, rng) + 1e-3 * rank
    count = min(round(ratio * side**2), side**2)
    D = read = 1.0 * (rank <= np.partition(rank, count - 1, axis=None)[count - 1])
    if rng.random() < 0.15:  # A blur, or a matrix whose rows are not orthogonal.
        blur = np.exp(-((np.hypot(*np.indices(S.shape)) * rng.uniform(1, 4) / side) ** 2))
        D = read * (blur if family in ("walsh", "cosine") else rng.uniform(0.02, 1, S.shape))
    return {"U": U, "V": V, "S": S, "D": D * np.sqrt(count / np.sum(D**2))}
