"""The few spectra that a cube's readings hold above their noise.

Z (channels, m) is the readings' detail, with each channel over its own noise. If Z were only noise,
its singular values would end at √channels + √m (Marchenko and Pastur). The subspace holds

    the singular vectors above that edge,
    those below it whose pictures do not look like noise,
    and each channel for which what is left does not, such as a narrow line.
"""

import numpy as np

from .validation import Solver, Validation

FEW = 6  # So few channels keep their full rank.
EDGE = 1.1  # allows for errors in the noise levels
ROUNDING = 1e-6  # of the readings: the least noise
WEAK = 16  # singular vectors below the edge that are tried
NOISE_DRAWS = 64
PIXELS_AT_ONCE = 1 << 19


def noise_floor(y: np.ndarray) -> np.ndarray:
    """The noise (k,) that rounding gives readings (k, m)."""
    return ROUNDING * np.sqrt(np.mean(np.square(y, dtype=float), axis=1)) + 1e-150


def principal(Z: np.ndarray) -> tuple[np.ndarray, int]:
    """Z's left singular vectors (channels, min(channels, m)), and how many are above the edge."""
    C, m = Z.shape
    squares, V = np.linalg.eigh(Z @ Z.T if m >= C else Z.T @ Z)
    V = V[:, ::-1] if m >= C else np.linalg.qr(Z @ V[:, ::-1])[0]
    return V, int(np.sum(squares > (EDGE * (C**0.5 + m**0.5)) ** 2))


def are_unrelated(detail: np.ndarray) -> bool:
    """Whether many rows (channels, m) correlate only by chance, if all readings count alike."""
    Z = detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 1e-100)
    Z /= np.linalg.norm(Z, axis=0) + 1e-100
    Z /= np.sqrt(np.mean(Z**2, axis=1, keepdims=True)) + 1e-100
    return len(Z) > FEW and not principal(Z / EDGE)[1]


def unshared(detail: np.ndarray, floor: np.ndarray) -> np.ndarray | None:
    """Each channel's deviation (channels,) about the spectra that it shares with the others.

    This is factor analysis: whiten, remove the r vectors V above the edge, and repeat with

        s_c² ← s_c² ‖(Z − V Vᵀ Z)_c‖² / ((m − r) (1 − ‖V_c‖²))

    It gives None if the rank is too high to leave a measure of the noise.
    """
    s = np.maximum(np.sqrt(np.mean(detail**2, axis=1)), floor)
    for _ in range(20):
        Z = detail / s[:, None]
        V, r = principal(Z)
        if 2 * r > min(Z.shape):
            return None
        V = V[:, :r]
        freedom = (Z.shape[1] - r) * np.maximum(1 - np.vecdot(V, V), 0.05)
        left = np.sum((Z - V @ (V.T @ Z)) ** 2, axis=1)
        before, s = s, np.maximum(s * np.sqrt(left / freedom), floor)
        if abs(np.log(s / before)).max() < 0.05:
            break
    return s


class NoiseTest:
    """Whether readings show anything but white noise, judged by their linear picture.

    At each scale of a pyramid, the picture's power and its peak are held against simulated noise.

    Parameters
    ----------
    trials : Validation
    """

    def __init__(self, trials: Validation) -> None:
        self.trials = trials
        noise = np.random.default_rng(0).standard_normal((NOISE_DRAWS, trials.A.shape[0]))
        features = self._features(trials.detail(noise))
        self.limit = features.mean(axis=0) + 4.5 * features.std(axis=0)

    def __call__(self, r: np.ndarray) -> np.ndarray:
        """Booleans (k,) for readings r (k, m), over their noise: true where there is more."""
        power = np.mean(r**2, axis=1)
        loud = power > EDGE**2 * (1 + 5 * np.sqrt(2 / r.shape[1]))
        return loud | (power > 0.01) & (self._features(r) > self.limit).any(axis=1)

    def _features(self, r: np.ndarray) -> np.ndarray:
        r = (r / (np.sqrt(np.mean(r**2, axis=1, keepdims=True)) + 1e-100)).astype(np.float32)
        pieces = -(-len(r) * self.trials.A.shape[1] // PIXELS_AT_ONCE)
        return np.concatenate([*map(self._pyramid, np.array_split(r, min(pieces, len(r))))])

    def _pyramid(self, r: np.ndarray) -> np.ndarray:
        x = self.trials.linear(r).reshape(len(r), *self.trials.size)
        features: list[np.ndarray] = []
        while not features or x[0].size >= 4:
            features += [np.sqrt(np.mean(x**2, axis=(1, 2))), abs(x).max(axis=(1, 2))]
            for _ in range(2):
                x = (x[:, :-1:2] + x[:, 1::2] if x.shape[1] > 1 else x).swapaxes(1, 2)
        return np.transpose(features)


def subspace(Z: np.ndarray, has_more: NoiseTest) -> tuple[np.ndarray, np.ndarray]:
    """The shared spectra V (channels, r), and booleans (channels,) for those that hold more."""
    V, r = principal(Z)
    V = V[:, : r + WEAK]
    U = V.T @ Z
    U /= np.maximum(np.sqrt(np.mean(U**2, axis=1, keepdims=True)), 1)  # The edge has judged power.
    V = V[:, (np.arange(len(U)) < r) | has_more(U)]
    return V, has_more(Z - V @ (V.T @ Z))


def with_channels(V: np.ndarray, own: np.ndarray) -> np.ndarray:
    """An orthonormal basis (channels, ≤ r + own) that spans V and the channels marked `own`."""
    if V.shape[1] + own.sum() > 0.7 * len(V):
        return np.eye(len(V))
    shared, sizes, _ = np.linalg.svd(V * ~own[:, None], full_matrices=False)
    return np.hstack([shared[:, sizes > 1e-6], np.arange(len(V))[:, None] == np.flatnonzero(own)])


def denoised(trials: Validation, y: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Readings y (channels, m) within their subspace, and what is left of their noise s."""
    detail, unit = trials.detail(y), np.maximum(s, noise_floor(y))[:, None]
    V, own = subspace(detail / unit, NoiseTest(trials))
    # The next vectors may hide some of the scene, so their noise still counts.
    V = with_channels(principal(detail / unit)[0][:, : 2 * V.shape[1] + 1], own)
    return y - detail + unit * V @ (V.T @ (detail / unit)), s * np.linalg.norm(V, axis=1)


def overfit(Z: np.ndarray, V: np.ndarray) -> np.ndarray:
    """The part (channels, m) of V Vᵀ Z that is there only because V was fitted to Z's own noise.

    Among C channels, a component of energy θ² gives the singular value σ² = (θ² + m)(θ² + C) / θ²
    (Benaych-Georges and Nadakuditi). Its row of Vᵀ Z is too large by the factor 1 + C / θ².
    """
    (C, m), U = Z.shape, V.T @ Z
    half = np.maximum((np.vecdot(U, U) - C - m) / 2, (C * m) ** 0.5)
    energy = half + np.sqrt(np.maximum(half**2 - C * m, 0))
    return V @ (U * (C / (energy + C))[:, None])


def low_rank(
    solver: Solver, trials: Validation, y: np.ndarray, s: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """A cube's subspace, with the readings and the noise that go with it.

    Parameters
    ----------
    solver : Solver
        It finds the noise of channels that the others do not explain.
    trials : Validation
    y : ndarray, (channels, m)
    s : ndarray, (channels,), or None
        The noise's deviation, if it is known.

    Returns
    -------
    V : ndarray, (channels, r)
        Orthonormal columns.
    y : ndarray, (channels, m)
        Without the `overfit`.
    s : ndarray, (channels,)
        In place of all three, None if the rank is full or nearly so.
    """
    C, floor, detail = len(y), noise_floor(y), trials.detail(y)
    found = None if C <= FEW else unshared(detail, floor) if s is None else np.maximum(s, floor)
    if found is None:
        return None
    Z = detail / found[:, None]
    shared, own = subspace(Z, NoiseTest(trials))
    if s is None:
        # Fine texture that no other channel shares passes for noise. The solver tells them apart.
        tried = np.argsort(found)[[C // 2, -1]]  # a typical channel, and the noisiest
        known = shared[tried] @ (shared.T @ Z)
        known *= np.mean(known**2, axis=1, keepdims=True) > 1  # Less only disguises a texture.
        left = (y[tried] - found[tried, None] * known).astype(y.dtype)
        texture = solver(trials.inverse, left, None)[1] < found[tried] / 2
        own[tried] |= (texture := texture & (found[tried] > 10 * floor[tried]))
        own |= texture[0]
    V = with_channels(shared, own)
    if V.shape[1] == C:
        return None
    if not V.size:  # No detail shows, but the sum of all channels may have some.
        brightness = abs(trials.inverse.flat_level(y)) / found + 1e-100
        V = (brightness / np.linalg.norm(brightness))[:, None]
    y = (y - (found * ~own)[:, None] * overfit(Z, shared)).astype(y.dtype)
    if s is None and own.any():  # What is left of such a channel is more than its noise.
        alone = solver(trials.inverse, y[own], None)[1]
        found[own] = np.clip(alone, 0.1 * found[own], found[own])
    return V, y, found if s is None else s
