"""Principal components of centred signals Z (count, n)."""

import numpy as np


def principal_components(Z: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard deviations and unit directions, largest first, from the smaller Gram matrix."""
    tall = len(Z) >= Z.shape[1]
    values, vectors = np.linalg.eigh((Z.T @ Z if tall else Z @ Z.T).astype(np.float64))
    kept = np.flatnonzero(values > 10 * np.finfo(Z.dtype).eps * values[-1])[::-1][:rank]
    lengths, vectors = np.sqrt(values[kept]), vectors[:, kept].T
    directions = vectors if tall else (vectors / lengths[:, None]).astype(Z.dtype) @ Z
    return lengths / np.sqrt(len(Z)), directions
