"""Detection on users' arrays, with any detector."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, unrolled
from ..consistency import Fit
from ..errors import DivergenceError, InputError
from ..kernels.buffers import round_up
from ..kernels.threads import parallel_map, thread_count
from ..recording import look_up
from .axes import Axes, arranged_link
from .channels import finite_items
from .classical import DETECTORS, Decide
from .constellations import Constellation
from .detector import decide
from .link import MOST_ANTENNAS
from .misfit import check_detections
from .problem import Decision, Problem, real_form
from .searches import Received, residual_ratio

ENTRIES_AT_ONCE = 1 << 20  # of the matrices that one thread holds
MOST_AT_ONCE = 2048  # vectors
REPLAYED_AT_ONCE = 256
NOT_FINITE = "the detector's result is not finite: check the arrays' scale"
_constellation = lru_cache(Constellation)


@dataclass(frozen=True)
class Detection:
    """The decisions for each received vector, and how well they explain it.

    Attributes
    ----------
    symbols : ndarray (count, tx)
    bits, llr : ndarray (count, tx, bits in a symbol)
        llr is log P(1)/P(0).
    detected : ndarray of bool (count,)
        False for skipped vectors, whose symbols, bits and llr are zero.
    fit : Fit
        `fit.residual` (count,) is ‖y − H x̂‖² over what the stated variances account for: about 1
        where the decisions are right, and NaN for skipped vectors. `fit.passed` (count,) is false
        only for misfits that `force` let through.
    """

    symbols: np.ndarray
    bits: np.ndarray
    llr: np.ndarray
    detected: np.ndarray
    fit: Fit = field(default_factory=lambda: Fit(np.zeros(0), np.zeros(0, bool)))


def in_pieces(count: int, size: int, work: Callable[[slice], None]) -> None:
    """Call `work(slice)` over `count` vectors of `size` entries each, on all threads."""
    step = min(max(ENTRIES_AT_ONCE // size, 1), MOST_AT_ONCE)
    pieces = math.ceil(count / step)
    if pieces > 1:  # No thread is left waiting for another's last piece.
        pieces = min(round_up(pieces, thread_count()), count)

    def run(i: int) -> None:
        with np.errstate(all="ignore"):  # `decided` reports what is not finite.
            work(slice(count * i // pieces, count * (i + 1) // pieces))

    parallel_map(run, range(pieces))


def decided(detector: Decide, problem: Problem, constellation: Constellation) -> Decision:
    """The detector's decision, refused if it is not finite."""
    decision = detector(problem, constellation)
    if not np.isfinite(decision.log_posterior).all():
        raise DivergenceError(NOT_FINITE)
    return decision


def detect(
    H: ArrayLike,
    y: ArrayLike,
    modulation: str,
    noise_var: ArrayLike,
    channel_error_var: ArrayLike = 0.0,
    detector: str | Decide = "auto",
    skip_non_finite: bool = False,
    *,
    axes: Axes | None = None,
    force: bool = False,
) -> Detection:
    """Detect the unit-energy symbols x in y = (H + E) x + w, and check that they explain y.

    Parameters
    ----------
    H : array_like (count, rx, tx), or (rx, tx) for one channel that serves all vectors
    y : array_like (count, rx)
        Other orders of the axes are taken if the two shapes leave only one plausible.
    modulation : {"bpsk", "qpsk", "16qam", "64qam"}
    noise_var, channel_error_var : float or array_like (count,)
        The variances of one entry of w and of E, real and imaginary parts together. E must be
        uncorrelated with H.
    detector : str or Model
        A name in DETECTORS, or a trained detector.
    skip_non_finite : bool
        Leave vectors with NaN or infinity undetected, with a warning.
    axes : str, optional
        A name for each axis of H, such as "rx,tx,count".
    force : bool
        Return detections that fail the check. The cause is then in `fit.notes`.

    Returns
    -------
    Detection

    Raises
    ------
    MisfitError
        If no symbols explain y under the stated setup. The message names the likely mistake.

    Examples
    --------
    >>> found = detect([[1.0, 0.5], [0.0, 1.0]], [0.6, -0.9], "bpsk", noise_var=0.01)
    >>> found.symbols, found.fit.residual.round(2)
    (array([[ 1., -1.]]), array([1.]))
    """
    constellation, chosen = (
        _constellation(modulation),
        checks.named(detector, DETECTORS, "detector"),
    )
    H, y = checks.floating(H, "channels"), checks.floating(y, "received vectors")
    H, y, notes = arranged_link(H, y, axes)
    count, (rx, tx) = len(y), H.shape[1:]
    checks.whole(rx, 1, "rx", MOST_ANTENNAS)
    checks.whole(tx, 1, "tx", MOST_ANTENNAS)
    V, E = _variances(noise_var, count, "noise"), _variances(channel_error_var, count, "error")
    good = np.full(count, True)
    if not cmath.isfinite(np.vdot(H, H) + np.vdot(y, y)):
        good &= finite_items(H, 2, "channels", skip_non_finite)
        good &= finite_items(y, 1, "received vectors", skip_non_finite)
    H, items = H if len(H) == count else np.broadcast_to(H, (count, rx, tx)), good.nonzero()[0]
    found = _detect_items(chosen, constellation, (H, y, V, E), items)
    if not np.isfinite(found.llr).all():
        raise DivergenceError(NOT_FINITE)
    received = Received(H, y, V, E, constellation)
    fit = check_detections(received, found.rho, items, found.indices, chosen, force)
    symbols = np.ascontiguousarray(found.parts).view((float, complex)[constellation.axes - 1])[
        ..., 0
    ]
    return Detection(symbols, found.bits, found.llr, good, fit.noting(*notes) if notes else fit)


class _Found(NamedTuple):
    """For each vector: its level indices, its symbols' real and imaginary parts, and the rest."""

    indices: np.ndarray
    parts: np.ndarray
    bits: np.ndarray
    llr: np.ndarray
    rho: np.ndarray


def _found(detector: Decide, constellation: Constellation, link: tuple) -> _Found:
    """From (H, y, V, E) to all that is reported."""
    problem = real_form(*link, constellation)  # type: ignore[call-arg]
    decision = detector(problem, constellation)
    x = look_up(constellation.levels, decision.indices)
    return _Found(
        decision.indices,
        constellation.per_symbol(x[..., None]),
        constellation.bits(decision.indices),
        constellation.llr(decision.log_posterior),
        residual_ratio(problem, x),
    )


def _found_by_network(model: unrolled.Model, link: tuple) -> _Found:
    constellation = model.network.constellation  # type: ignore[attr-defined]
    return _found(lambda problem, _: decide(model, problem), constellation, link)


def _detect_items(
    detector: Decide, constellation: Constellation, link: tuple, items: np.ndarray
) -> _Found:
    """A network is replayed from the complex arrays to the bits. Other vectors get zeros."""
    (count, rx, tx), width = link[0].shape, constellation.bits_per_symbol
    n, work = tx * constellation.axes, partial(_found, detector, constellation)
    if hasattr(detector, "unrolled_for"):
        replay = detector.unrolled_for(n, constellation).replay_of(_found_by_network)
        work = partial(replay.rows, (), piece=REPLAYED_AT_ONCE)
        if len(items) == count and 0 < count * n * max(rx, n) <= ENTRIES_AT_ONCE:
            return work(link)
    found = _Found(
        np.zeros((count, n), np.int8),
        np.zeros((count, tx, constellation.axes)),
        np.zeros((count, tx, width), np.uint8),
        np.zeros((count, tx, width)),
        np.full(count, np.nan),
    )

    def fill(piece: slice) -> None:
        part = piece if len(items) == count else items[piece]
        for whole, values in zip(found, work(tuple(a[part] for a in link)), strict=True):
            whole[part] = values

    in_pieces(len(items), n * max(rx, n), fill)
    return found


def _variances(values: ArrayLike, count: int, name: str) -> np.ndarray:
    """One variance for each vector, (count,)."""
    if isinstance(values, float) and 0 <= values < math.inf:
        return np.full(count, values)
    array = checks.floating(values, f"the {name} variance")
    if array.ndim > 1 and array.size > max(array.shape):
        covariance = array.shape[-1] == array.shape[-2]
        hint = (
            ". For a covariance S = L Lᴴ, pass L⁻¹ H and L⁻¹ y, with a variance of 1" * covariance
        )
        raise InputError(
            f"the {name} variance must be a number or one for each vector, not {array.shape}{hint}"
        )
    array = checks.finite_real(array, f"the {name} variance").ravel().astype(np.float64)
    if len(array) not in (1, count):
        raise InputError(f"the {name} variance must be 1 or {count} numbers, not {len(array)}")
    if (array < 0).any():
        raise InputError(
            f"the {name} variance must not be negative: if {array.min():g} is in dB, pass "
            f"{10 ** (array.min() / 10):.3g}"
        )
    return np.broadcast_to(array, count)
