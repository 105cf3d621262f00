"""Fourier coefficients from exposures at several phases, and back.

At frequency (u, v) and phase φ the camera shows ½ + ½ cos(θ + φ), with θ as in `Fourier`. It reads

    D_φ = ½ Σ x + ½ (Re F cos φ + Im F sin φ)

For N phases evenly spaced around the circle, Σ x and any steady background cancel in

    F = 4/N · Σ_φ D_φ exp(iφ)
"""

from collections.abc import Sequence

import numpy as np

from .. import checks
from ..errors import InputError, option
from ..operators import Fourier, Operator

Phases = int | Sequence[float]
MOST_STEPS = 64


def angles(phases: Phases) -> np.ndarray:
    """φ (N,) in radians: 2π k / N for a number N of steps, or else the given degrees."""
    given = checks.finite_real(phases, "the phase steps").ravel()
    N = given[0] if len(given) == 1 else len(given)
    if N % 1 or not 3 <= N <= MOST_STEPS:
        raise InputError(f"there must be 3 to {MOST_STEPS} phase steps, not {N:g}")
    phi = np.radians(given, dtype=float) if len(given) > 1 else 2 * np.pi * np.arange(N) / N
    if not np.allclose(np.diff(np.sort(phi % (2 * np.pi))), 2 * np.pi / N, atol=1e-3):
        raise InputError("phases must be degrees that divide the circle evenly, as 0,180,90,270 do")
    return phi


def fourier_patterns(A: Operator) -> Fourier:
    """A, after checking that it can be shown in phase steps."""
    if not isinstance(A, Fourier):
        family = option("family", "fourier")
        raise InputError(
            f"phase steps and complex readings are for Fourier patterns: pass {family}"
        )
    return A


def demodulated(D: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Re F and Im F (count, frequencies, 2, channels), of D (count, frequencies, N, channels)."""
    waves = 4 / len(phi) * np.array([np.cos(phi), np.sin(phi)])
    return waves.astype(D.dtype) @ (D - D.mean(axis=2, keepdims=True))


def modulated(y: np.ndarray, total: np.ndarray, A: Fourier, phi: np.ndarray) -> np.ndarray:
    """Exposures D (..., frequencies · N), for readings y (..., m) of scenes with Σ x = `total`."""
    F = np.zeros((*y.shape[:-1], A.entries[-1] + 1, 2), y.dtype)
    F[..., A.entries, A.parts] = y
    D = (total[..., None, None] + F @ np.array([np.cos(phi), np.sin(phi)], y.dtype)) / 2
    return D.reshape(*y.shape[:-1], -1)
