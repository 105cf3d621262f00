"""Which faults one acquisition shows, and their sizes.

Each fault has a few parameters θ: a number, or the Chebyshev coefficients of a curve. Near the
present estimate the residuals of `Likelihood` are linear in them, r − J δθ, with weights W. The
prior of a fault is θ_j ~ N(0, τ² ρ²ʲ), where τ is its size and ρ its roughness. With G = Jᵀ W J
and b = Jᵀ W (r + J θ), the other faults integrated out, and λ, U the eigenvalues and eigenvectors
of ρʲ G_jk ρᵏ, the log of the Bayes factor for that fault is

    evidence = ½ Σ_i [ τ² (Uᵀ ρʲ b)_i² / (1 + τ² λ_i) − log(1 + τ² λ_i) ]

The first fault must reach `CLEAR` for some τ and ρ, and each further one `EACH`. Their estimate is
the posterior mean.
"""

from dataclasses import replace

import numpy as np

from .likelihood import ROUNDING, Likelihood
from .model import Faults, previous
from .scenes import curves

CLEAR, EACH = 12.0, 6.0  # nats for the first fault, and for each further one
FIRST_LOOK = 0.2  # of those, in the first step, while a fault still swells the variances
AMBIENT_ODDS = 2.5  # nats by which lag must explain an offset better than ambient light does
SIZES = 10 ** np.arange(-5, 0.1, 0.25)  # τ, as a share of the exposures' level
ROUGHNESS = np.array([0.03, 0.2, 0.45, 0.65, 0.8, 0.9, 0.97])  # ρ
SLOW = 8  # polynomials in an offset's drift: a rougher one could pass for the scene's stripes
MOST_LAG, MOST_GAIN = 0.9, 5.0  # a, and |log g|
MOST_STEPS, MOST_SWEEPS = 24, 3
SETTLED = 20.0  # χ² of a step
MOST_ENTRIES = 1 << 22  # of the curves, over all exposures or pixels


def strongest_prior(G: np.ndarray, b: np.ndarray) -> tuple[float, np.ndarray]:
    """The largest evidence for a fault with G (k, k) and b (k,), and its prior τ ρʲ (k,)."""
    decays = ROUGHNESS[: 1 if len(b) == 1 else None, None] ** np.arange(len(b))
    lam, U = np.linalg.eigh(decays[:, :, None] * G * decays[:, None])
    spread = SIZES[:, None, None] ** 2 * np.maximum(lam, 0)
    pull = SIZES[:, None, None] * np.einsum("rji,rj->ri", U, decays * b)
    evidence = np.sum(pull**2 / (1 + spread) - np.log1p(spread), axis=2) / 2
    size, roughness = np.unravel_index(evidence.argmax(), evidence.shape)
    return evidence.max(), SIZES[size] * decays[roughness]


def _posterior(G: np.ndarray, b: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """(G + σ⁻²)⁻¹ b for b (k, columns), which is 0 where σ (k,) is."""
    on, theta = np.flatnonzero(sigma), np.zeros_like(b)
    theta[on] = np.linalg.solve(G[np.ix_(on, on)] + np.diag(sigma[on] ** -2), b[on])
    return theta


def _sweeps(
    G: np.ndarray, b: np.ndarray, parts: dict[str, slice], cost: float
) -> tuple[float, np.ndarray]:
    """Give each fault in turn its strongest prior σ, or 0 if its evidence is below a `cost`.

    Returns the evidence for all that are left, less that `cost` for each, and σ.
    """
    sigma, tried = np.zeros(len(b)), None
    for _ in range(MOST_SWEEPS):
        for name, own in parts.items():
            sigma[own] = 0
            both = np.c_[G[:, own], b]
            left = both[own] - G[own] @ _posterior(G, both, sigma)
            evidence, prior = strongest_prior(left[:, :-1], left[:, -1])
            if evidence > cost and (name != "lag" or left[0, -1] > 0):
                sigma[own] = prior
        chosen = [sigma[own].any() for own in parts.values()]
        if chosen == tried or not any(chosen):
            break
        tried = chosen
    volume = np.linalg.slogdet(np.eye(len(b)) + sigma[:, None] * G * sigma)[1]
    return (b @ _posterior(G, b, sigma) - volume) / 2 - cost * sum(chosen), sigma


def _select(G: np.ndarray, b: np.ndarray, parts: dict[str, slice], ease: float) -> np.ndarray:
    """The prior σ of the faults that are clear, with the thresholds times `ease`."""
    evidence, sigma = _sweeps(G, b, parts, ease * EACH)
    if sigma[parts["ambient"]].any():  # Lag dims the first exposure, which looks much the same.
        rival, prior = _sweeps(G, b, {"lag": parts["lag"]} | parts, ease * EACH)
        if rival > evidence + AMBIENT_ODDS:
            evidence, sigma = rival, prior
    return sigma * (evidence > ease * (CLEAR - EACH))


class _Parameters:
    """The faults that a layout can have, as one vector θ."""

    def __init__(self, likelihood: Likelihood, d: np.ndarray) -> None:
        K, self.level = d.shape[1], float(np.sqrt(np.mean(d**2)))
        used = (likelihood.patterns[-1] + 1) * likelihood.N
        size = max(d.size, likelihood.camera.patterns.shape[1] * likelihood.scenes.graded)
        T = curves(used, min(likelihood.scenes.degree, max(MOST_ENTRIES // size, 8)))
        T = np.pad(T, ((0, 0), (0, K - used)), "edge")
        paired = likelihood.N == 2
        sign = np.where(np.arange(K) % 2, -1.0, 1.0) if paired else np.ones(K)
        # The likelier of two faults that look alike comes first.
        self.shapes = {"ambient": T[:1], "gain": T[1:] - T[1:, :1], "lag": T[:1]}
        if paired:
            self.shapes |= {"arms": sign[None] / 2, "offset": sign * T[:SLOW]}
        elif likelihood.N == 1 and not likelihood.shown.all_on.size:  # For masks it is a gain.
            self.shapes["offset"] = T[1:SLOW]
        self.parts, self.count = dict[str, slice](), 0
        for name, shape in self.shapes.items():
            self.parts[name] = slice(self.count, self.count + len(shape))
            self.count += len(shape)

    def faults(self, theta: np.ndarray) -> Faults:
        curve = {name: theta[own] @ self.shapes[name] for name, own in self.parts.items()}
        arms = curve.get("arms", np.zeros(2))[:2]
        odds = max(float(curve["lag"][0]), 0.0)  # a / (1 − a), in which `undo` is linear
        return Faults(
            np.exp(curve["gain"].clip(-MOST_GAIN, MOST_GAIN)),
            self.level * float(curve["ambient"][0]),
            self.level * curve.get("offset", 0.0),
            min(odds / (1 + odds), MOST_LAG),
            tuple(np.exp(arms - arms.max()).tolist()),
        )

    def derivatives(self, faults: Faults, e: np.ndarray, d: np.ndarray | None = None) -> np.ndarray:
        """−∂e/∂θ (parameters, detectors, K) at exposures e, which are recorded as d."""
        scale, d = faults.scale(e.shape[1]), faults.apply(e) if d is None else d
        lag = (1 - faults.lag) * (previous(d) - faults.ambient - faults.offset - scale * e) / scale
        # With the gain's curve in it, an offset could pass for that gain.
        unit = self.level * faults.gain / scale * np.mean(1 / faults.gain)
        offset = np.broadcast_to(unit, e.shape)
        factors = {"gain": e, "arms": e, "ambient": offset, "offset": offset, "lag": lag}
        return np.concatenate([shape[:, None] * factors[k] for k, shape in self.shapes.items()])


def fit_faults(recorded: np.ndarray, likelihood: Likelihood) -> Faults | None:
    """The faults behind the `recorded` exposures (detectors, channels, K), if any is clear.

    The channels share them, except for the size of their offsets.
    """
    d = recorded.mean(axis=1)
    parameters = _Parameters(likelihood, d)
    parts, theta, faults, e = parameters.parts, np.zeros(parameters.count), Faults(), d
    # Single graded exposures show lag only as ghosts, which the recorded values predict.
    ghosts = d if likelihood.N == 1 and likelihood.scenes.graded else None
    sums_only, size, judged = False, 0.0, 0  # the last step's χ², and when faults were last chosen
    for k in range(MOST_STEPS):
        # J is taken at the expected exposures, as in Fisher's scoring. At the recorded ones, a gain
        # would seem to help merely by shrinking the residuals.
        smooth, steady = likelihood.expected(e)
        for_sums = parameters.derivatives(faults, steady) if likelihood.steady else None
        J = likelihood.residuals(parameters.derivatives(faults, smooth, ghosts), for_sums)
        w = likelihood.weights(e, not k, sums_only)
        G, b = (J * w) @ J.T, J @ (w * (likelihood.residuals(e) + theta @ J))
        # A large step leaves errors of second order, which would hide faults until they settle.
        if size < SETTLED or k in (1, judged + 4):
            judged, sigma = k, _select(G, b, parts, 1 if k else FIRST_LOOK)
            if not sigma.any():
                return None
        step = _posterior(G, b, sigma) - theta
        theta, faults = theta + step, parameters.faults(theta + step)
        e, size = faults.undo(d), step @ G @ step
        if abs(e).max() < ROUNDING * parameters.level:  # No scene is left: that was a point of it.
            return None
        if (k == judged > 0 and size < 1) or k == MOST_STEPS // 2:
            if not sums_only and likelihood.may_be_the_scene(e, d):
                sums_only, size = True, 0.0
            elif size < 1:
                break
    return faults if recorded.shape[1] == 1 else _for_each_channel(faults, recorded, likelihood, w)


def _for_each_channel(
    faults: Faults, recorded: np.ndarray, likelihood: Likelihood, w: np.ndarray
) -> Faults:
    """The faults with the multiples of their two offsets that fit each channel best."""
    e = faults.undo(recorded).swapaxes(0, 1)
    shapes = [
        np.broadcast_to(b / faults.scale(e.shape[2]), e.shape[1:])
        for b in (faults.ambient, faults.offset)
    ]
    J, r = (likelihood.residuals(v) * np.sqrt(w) for v in (np.array(shapes), e))
    ambient, offset = 1 + np.linalg.lstsq(J.T, r.T)[0][..., None]
    return replace(faults, ambient=faults.ambient * ambient, offset=faults.offset * offset)
