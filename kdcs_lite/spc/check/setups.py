"""Whether the readings belong to other patterns than the stated ones.

A picture can fit any readings, so its residual says nothing here. Two other things do, and their
sum is the evidence for a setup, in nats:

    spectrum    L, the log-likelihood that finer patterns read less, against all reading alike
    prediction  z²/2, where z scores how well total variation predicts readings that were held out

Noise and white texture give no evidence for any setup. So the stated one fails only where another
is clearly better.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...errors import InputError, option
from ...images import Size
from ...kernels.variation import slope_step
from ...operators import FAMILIES, Dense, Family, Operator, keep_rows
from ...solvers.inverse import MOST_FACTORED, DampedInverse
from .light import has_both_signs
from .verdict import LEAST_READINGS, Finding

CLEAR = 8.0  # nats by which another setup must win
SECOND_MISTAKE = 6.0  # nats against a setup that differs in two ways
OTHER_FAMILY = 6.0  # nats against another family of patterns
LEAST_Z = 2.5
FOLDS, STEPS = 4, 8
MOST_READINGS = 2048  # The first ones settle it.
PIXELS_AT_ONCE = 1 << 16


class Setup(NamedTuple):
    """Patterns A for images of a `size`, the `advice` that selects them, and their prior odds."""

    A: Operator
    size: Size
    advice: str = ""
    handicap: float = 0.0


def prediction_scores(y: np.ndarray, inverse: DampedInverse, size: Size) -> np.ndarray:
    """z (count,) for readings y (count, m). It is near 0 ± 1.4 if their signs are random.

    Each fold of the whitened readings c is predicted as ĉ from the others, by a few steps of total
    variation. Then z = Σ w / ‖w‖ with w = ∛(c ĉ), so that no few large readings decide.
    """
    A, (m, n) = inverse.A, inverse.A.shape
    white = A.forward(np.ones(n))
    detail = y - np.outer(y @ white, white) / (white @ white + 1e-6 * m)
    c = inverse.whiten(detail)
    c = (c / (np.linalg.norm(c, axis=1, keepdims=True) / n**0.5 + 1e-300)).astype(np.float32)
    held = np.random.default_rng(0).permutation(c.shape[1]) % FOLDS == np.arange(FOLDS)[:, None]
    predicted, step = np.empty_like(c), max(PIXELS_AT_ONCE // (FOLDS * n), 1)
    for start in range(0, len(c), step):
        part = c[start : start + step, None]
        x = previous = np.ascontiguousarray(inverse.lift(part * ~held))
        q, t = np.zeros((x.size // n, 2, *size), np.float32), np.full(x.size // n, 0.15)
        for _ in range(STEPS):
            v = slope_step(q, x.reshape(-1, *size), previous.reshape(-1, *size), t, 0.1, True)
            c_hat = inverse.whiten(A.forward(v.reshape(x.shape)))
            previous, x = x, v.reshape(x.shape) + inverse.lift((part - c_hat) * ~held)
        predicted[start : start + step] = np.sum(c_hat * held, axis=1)
    w = np.cbrt(c * predicted)
    return w.sum(axis=1) / (np.linalg.norm(w, axis=1) + 1e-30)


def fineness(A: Family, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Two measures (m,) of A's rows: the logs of their number of blocks, and of their frequency."""
    i, j = A.sign_changes(size)  # type: ignore[misc]
    return np.log((i + 1) * (j + 1)), np.log(np.hypot(i / size[0], j / size[1]) + 1e-5)


def spectra(A: Family, size: Size) -> np.ndarray:
    """1/S (m, k) for k typical spectra S of A's rows: power laws over a floor of noise.

    S is a reading's mean size, and its logs sum to 0. Row 0 is left out, by a weight of 0. For
    Laplacian readings, the log-likelihood of the best multiple of S is then −m log Σ |y| / S.
    """
    if A.sign_changes(size) is None:
        return (A.rows > 0).astype(np.float32)[:, None]
    return _spectra(type(A), A.rows.tobytes(), size)


@lru_cache(maxsize=32)
def _spectra(family: type[Family], row_bytes: bytes, size: Size) -> np.ndarray:
    rows = np.frombuffer(row_bytes, np.intp)
    A = _first_patterns(family, family.orders[0], size).with_rows(rows)  # type: ignore[union-attr]
    blocks, frequency = fineness(A, size)
    f = np.array([blocks, frequency, (blocks + frequency) / 2])[:, rows > 0]
    f -= np.quantile(f, 0.7, axis=1, keepdims=True)
    falling = np.concatenate([np.exp(-2 * p * f) for p in (0.7, 1.3, 2)])
    log_S = np.log(np.concatenate([falling + floor for floor in (0, 1, 4, 20)])) / 2
    weights = np.zeros((len(rows), len(log_S)), np.float32)
    weights[rows > 0] = np.exp(log_S.mean(axis=1) - log_S.T)
    return weights


def _spectrum_scores(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """L (count,)."""
    used = weights[:, 0] > 0
    size = abs(y[:, used])
    size = size / (size.mean(axis=1, keepdims=True) + 1e-300) + 0.02
    return -used.sum() * np.log(np.min(size @ weights[used], axis=1) / size.sum(axis=1))


def _roughness(y: np.ndarray, A: Family, size: Size) -> np.ndarray:
    """The total variation (count,) of the linear pictures over their spread, on a grid so coarse
    that the readings nearly determine it."""
    cell = 2 ** int(np.log2(A.shape[1] / A.shape[0]) / 2 + 1)
    down, across = (max(side // cell, 1) for side in size)
    x = A.adjoint((y / A.energies()).astype(np.float32)).reshape(-1, *size)
    x = x[:, : down * cell, : across * cell]
    x = x.reshape(len(x), down, -1, across, x.shape[2] // across).mean(axis=(2, 4), dtype=float)
    slopes = sum(abs(np.diff(x, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2))
    return slopes / (x.std(axis=(1, 2)) + 1e-300)


@lru_cache(maxsize=32)
def _first_patterns(family: type[Family], order: str, size: Size) -> Family | None:
    """None if the family has no patterns of that size."""
    try:
        whole = family.first(size, order)
    except InputError:
        return None
    return whole.with_rows(whole.rows[:MOST_READINGS])


def _swap_advice(size: Size) -> str:
    swapped = option("size", size[::-1], flag=f"--size {size[1]}x{size[0]}")
    return f"height and width swapped, as when images are flattened by columns: pass {swapped}"


def _is_zigzag(A: Family, size: Size, places: np.ndarray) -> bool:
    if A.has_sides or "zigzag" not in A.orders or places[-1] >= A.shape[1]:
        return False
    whole = _first_patterns(type(A), "zigzag", size)
    return whole is not None and np.array_equal(whole.rows[places], A.rows[places])


def other_orders(A: Family, size: Size, places: np.ndarray) -> Iterator[Setup]:
    """The usual mistakes about a family's rows, for the readings at `places` in the sequence."""
    if not A.signed:  # Every order of cyclic masks gives pictures with the same spectrum.
        return
    stated = A.keep(places)
    # Without a spectrum to go by, stripes of one width look like a swap of the sides.
    shapes = dict.fromkeys([size, size[::-1]] if A.sign_changes(size) else [size])
    if len(shapes) > 1 and _is_zigzag(A, size, places):
        shapes = {size: None}  # A swap only stretches the picture, and a scene may be stretched.
    if len(shapes) > 1 and not A.has_sides:
        yield Setup(stated, size[::-1], f"they fit {_swap_advice(size)}")
    if A.rows.min() > 0 and A.unit == "patterns":
        advice = "they fit rows counted from 1: subtract 1 from each"
        yield Setup(A.with_rows(stated.rows - 1), size, advice)
    for shape in shapes if places[-1] < A.shape[1] else ():
        for order in A.orders:
            if (whole := _first_patterns(type(A), order, shape)) is None:
                continue
            other = whole.keep(places) if A.has_sides else A.with_rows(whole.rows[places])
            if np.array_equal(other.rows, stated.rows) and (shape == size or not A.has_sides):
                continue
            advice = (
                f"they fit {order} order: pass {option('rows', order, flag=f'--order {order}')}"
            )
            if shape == size:
                yield Setup(other, size, advice)
            else:
                yield Setup(other, shape, f"{advice}; and {_swap_advice(size)}", SECOND_MISTAKE)


def _other_families(A: Family, size: Size, places: np.ndarray) -> Iterator[Setup]:
    """Each other signed family, in its usual order. On/off masks show by their one sign."""
    for name, family in FAMILIES.items():
        if not isinstance(A, family) and family.signed and places[-1] < A.shape[1]:
            whole = _first_patterns(family, family.orders[0], size)
            advice = f"they fit {name} patterns in {family.orders[0]} order: pass "
            if whole is not None:
                yield Setup(whole.keep(places), size, advice + option("family", name), OTHER_FAMILY)


def _other_matrices(y: np.ndarray, A: Dense, size: Size) -> Iterator[Setup]:
    """The usual mistakes about a user's own matrix."""
    M = A.entries
    if size[0] != size[1]:
        yield Setup(A, size[::-1], f"they fit {_swap_advice(size)}")
    if M.shape[0] == M.shape[1] and not np.array_equal(M, M.T):
        yield Setup(Dense(M.T), size, "they fit the matrix transposed: give a pattern in each row")
    if has_both_signs(y) and M.min() >= 0:
        advice = "they fit differences of + and − masks: give the matrix as ±1"
        yield Setup(Dense(2 * M - M.max()), size, advice)


def setup_findings(
    y: np.ndarray,
    A: Operator,
    size: Size,
    kept: np.ndarray,
    inverse: DampedInverse | None = None,
    among: np.ndarray | bool = True,
) -> Iterator[Finding]:
    """Acquisitions that another order, size, family or matrix explains clearly better.

    Parameters
    ----------
    y : ndarray (count, m)
    A : Operator
        The stated patterns. Only families and dense matrices have alternatives.
    size : (int, int)
    kept : ndarray of bool (m,)
        The readings to use.
    inverse : DampedInverse, optional
        Factors that are already at hand, of A's kept rows.
    among : ndarray of bool (count,), optional
        The acquisitions to test, where the others are known to fit.
    """
    places = np.flatnonzero(kept[: MOST_READINGS if isinstance(A, Family) else MOST_FACTORED])
    if len(places) < LEAST_READINGS or not isinstance(A, Family | Dense):
        return
    y = y[:, places].astype(float)
    stated = Setup(A if len(places) == len(kept) else keep_rows(A, places), size)
    if isinstance(A, Family):
        # On/off masks share one reading's noise. That spike would be predicted under any setup.
        y -= np.median(y, axis=1, keepdims=True)
        setups = [stated, *other_orders(A, size, places), *_other_families(A, size, places)]
        weights = [spectra(s.A, s.size) for s in setups]  # type: ignore[arg-type]
        L = np.array([_spectrum_scores(y, w) for w in weights])
        # Patterns that are all equally fine have no spectrum: only prediction can favour them.
        flat = np.array([[w.shape[1] == 1] for w in weights])
        L = np.where(flat, np.minimum(L[0], 0), L)
        L -= np.array([[s.handicap] for s in setups])
        reach = CLEAR + len(places) / 25  # about the most that prediction can make up
        contending = np.where(flat, L.max(axis=0) <= 3, (L > 3) & (L[0] - L < reach))
        for k, setup in enumerate(setups):
            # Walsh and cosine patterns have one spectrum, so this spares most predictions.
            if type(setup.A) is not type(A) and not flat[[0, k]].any() and contending[k].any():
                rough = [_roughness(y, s.A, size) for s in (stated, setup)]  # type: ignore[arg-type]
                contending[k] &= rough[1] < rough[0]
    else:
        setups = [stated, *_other_matrices(y, stated.A, size)]  # type: ignore[arg-type]
        L = np.zeros((len(setups), len(y)))
        contending = L == 0
    contending &= among
    contending[0] = contending[1:].any(axis=0)
    if not contending.any():
        return
    if inverse is None or inverse.A is not stated.A:
        inverse = DampedInverse(stated.A)
    z = np.zeros_like(L)
    for k, (setup, items) in enumerate(zip(setups, contending, strict=True)):
        if k and isinstance(A, Dense) and setup.A is not stated.A:
            items &= z[0] < 2 * LEAST_Z  # Other factors are costly, and these predict.
        if items.any():
            factors = inverse if setup.A is stated.A else DampedInverse(setup.A)
            z[k, items] = prediction_scores(y[items], factors, setup.size)
    evidence = L + np.maximum(z, 0) ** 2 / 2
    gain = np.where(contending & (z > LEAST_Z) & (z > z[0] + 0.5), evidence - evidence[0], 0)
    # Among many acquisitions that fit, a few will win by chance, so those need far more.
    common = np.mean(gain > CLEAR / 2, axis=1, keepdims=True) > 0.25
    wins = gain > CLEAR * np.where(common, 1, 2 + np.log(len(y)))
    if wins.any():
        best = np.argmax(np.sum(gain * wins, axis=1))
        yield Finding(wins[best], "the readings do not fit these patterns", setups[best].advice)
