"""Telling Gaussian noise, drift and photon noise apart by how the residuals grow with the scene."""

import itertools
from dataclasses import replace

import numpy as np

from ...operators import Noise

ROUNDING = 1e-5  # residuals below this share of the readings are float32's own


def fit_noise(
    kind: Noise,
    X: np.ndarray,
    Y: np.ndarray,
    predicted: np.ndarray,
    explained: np.ndarray,
    detectors: int = 1,
) -> Noise:
    """The fewest terms of  var = explained + gaussian² + drift² ‖x‖² + photon · light  that fit.

    Parameters
    ----------
    kind : Noise
        It says whether the patterns are signed.
    X, Y, predicted : ndarray (count, n), (count, m), (count, m)
        Held-out signals, their readings, and the readings that the operator predicts.
    explained : ndarray (count,)
        The variance that the calibration's own uncertainty accounts for.
    detectors : int
        How many share the scene's light.

    Returns
    -------
    Noise
    """
    from scipy.optimize import nnls

    (count, m), X = Y.shape, X.astype(np.float64)
    observed = np.mean((Y - predicted) ** 2, axis=1)
    base = explained + ROUNDING**2 * np.mean(Y**2) + 1e-30
    terms = np.column_stack(
        [np.ones(count), np.vecdot(X, X), kind.light(X, predicted, detectors).mean(axis=1)]
    )

    fits = []
    for size in range(4):
        for used in map(list, itertools.combinations(range(3), size)):
            amounts, variance = np.zeros(3), base + (observed.mean() if used else 0)
            for _ in range(6 if used else 0):  # Reweighted least squares finds the likeliest.
                amounts[used] = nnls(
                    terms[:, used] / variance[:, None], (observed - base) / variance
                )[0]
                variance = base + terms @ amounts
            ratio = np.maximum(observed / variance, 1e-300)
            fits.append((m * np.sum(np.log(variance) + ratio), size, amounts, m / 2 * ratio.var()))
    # Schwarz's criterion, made stricter where even the best fit scatters more than chance.
    scatter = max(min(fits, key=lambda fit: fit[0])[3], 1)
    penalty = scatter * np.log(count * m)
    gaussian2, drift2, photon = min(fits, key=lambda fit: fit[0] + penalty * fit[1])[2]
    return replace(kind, gaussian=gaussian2**0.5, drift=drift2**0.5, photon=photon)


def dim_and_bright(energies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The means of both (count,), over the half of least energy and over the rest: (2, 2)."""
    halves = np.array_split(np.argsort(energies), 2)
    return np.array([[column[half].mean() for half in halves] for column in (energies, values)])


def steady_and_growing(energies: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
    """s and u of  variance = s² + u² ‖x‖², from its values at a few energies ‖x‖²."""
    from scipy.optimize import nnls

    terms = np.column_stack([np.ones(len(energies)), energies]) / (variances[:, None] + 1e-30)
    s, u = np.sqrt(nnls(terms, np.ones(len(terms)))[0])
    return float(s), float(u)
