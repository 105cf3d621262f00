"""Detection on users' arrays, with any detector."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import DivergenceError, InputError
from ..kernels.buffers import round_up
from ..kernels.threads import parallel_map, thread_count
from .channels import finite_items
from .classical import DETECTORS, Decide
from .constellations import Constellation
from .link import MOST_ANTENNAS
from .problem import Decision, Problem, real_form

ENTRIES_AT_ONCE = 1 << 20  # of the matrices that one thread holds
MOST_AT_ONCE = 2048  # vectors


@dataclass(frozen=True)
class Detection:
    """symbols (count, tx); bits and llr = log P(1)/P(0), both (count, tx, bits in a symbol).

    detected (count,) is false for skipped vectors, whose symbols, bits and llr are zero.
    """

    symbols: np.ndarray
    bits: np.ndarray
    llr: np.ndarray
    detected: np.ndarray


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
    decision = detector(problem, constellation)
    if not np.isfinite(decision.log_posterior).all():
        raise DivergenceError("the detector's result is not finite: check the arrays' scale")
    return decision


def detect(
    H: ArrayLike,
    y: ArrayLike,
    modulation: str,
    noise_var: ArrayLike,
    channel_error_var: ArrayLike = 0.0,
    detector: str | Decide = "auto",
    skip_non_finite: bool = False,
) -> Detection:
    """Detect unit-energy symbols from y (count, rx), and H (count, rx, tx) or one H (rx, tx).

    The variances are for one entry, real and imaginary parts together: a number or (count,). The
    channel's error must be independent of H. `detector` is a name in DETECTORS, or a Model.
    """
    constellation, decide = Constellation(modulation), checks.named(detector, DETECTORS, "detector")
    H, y = checks.floating(H, "channels"), np.atleast_2d(checks.floating(y, "received vectors"))
    H = H[None] if H.ndim == 2 else H
    if H.ndim != 3 or y.ndim != 2 or H.shape[1] != y.shape[1] or len(H) not in (1, len(y)):
        raise InputError(
            f"channels (count, rx, tx) or (rx, tx) and received vectors (count, rx) are needed, "
            f"not {H.shape} and {y.shape}"
        )
    count, (rx, tx) = len(y), H.shape[1:]
    checks.whole(rx, 1, "rx", MOST_ANTENNAS)
    checks.whole(tx, 1, "tx", MOST_ANTENNAS)
    V, E = _variances(noise_var, count, "noise"), _variances(channel_error_var, count, "error")
    good = finite_items(H, 2, "channels", skip_non_finite)
    good = good & finite_items(y, 1, "received vectors", skip_non_finite)
    H, items, n = np.broadcast_to(H, (count, rx, tx)), np.flatnonzero(good), tx * constellation.axes
    digits = np.zeros((count, n), np.int8)
    llr = np.zeros(constellation.bits(digits).shape)

    def work(piece: slice) -> None:
        part = piece if len(items) == count else items[piece]
        problem = real_form(H[part], y[part], V[part], E[part], constellation)
        decision = decided(decide, problem, constellation)
        digits[part], llr[part] = decision.digits, constellation.llr(decision.log_posterior)

    in_pieces(len(items), n * max(rx, n), work)
    return Detection(
        constellation.symbols(digits) * good[:, None], constellation.bits(digits), llr, good
    )


def _variances(values: ArrayLike, count: int, name: str) -> np.ndarray:
    array = checks.finite_real(values, f"the {name} variance").ravel().astype(np.float64)
    if len(array) not in (1, count) or (array < 0).any():
        raise InputError(f"the {name} variance must be 1 or {count} numbers, none negative")
    return np.broadcast_to(array, count)
