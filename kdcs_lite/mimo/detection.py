"""Detection on users' arrays, with any detector."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit
from ..errors import DivergenceError, InputError
from ..kernels.buffers import round_up
from ..kernels.threads import parallel_map, thread_count
from .axes import Axes, arranged_link
from .channels import finite_items
from .classical import DETECTORS, Decide
from .constellations import Constellation
from .link import MOST_ANTENNAS
from .misfit import check_detections
from .problem import Decision, Problem, real_form
from .searches import Received, residual_ratio

ENTRIES_AT_ONCE = 1 << 20  # of the matrices that one thread holds
MOST_AT_ONCE = 2048  # vectors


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
    constellation, decide = Constellation(modulation), checks.named(detector, DETECTORS, "detector")
    H, y = checks.floating(H, "channels"), checks.floating(y, "received vectors")
    H, y, notes = arranged_link(H, y, axes)
    count, (rx, tx) = len(y), H.shape[1:]
    checks.whole(rx, 1, "rx", MOST_ANTENNAS)
    checks.whole(tx, 1, "tx", MOST_ANTENNAS)
    V, E = _variances(noise_var, count, "noise"), _variances(channel_error_var, count, "error")
    good = finite_items(H, 2, "channels", skip_non_finite)
    good = good & finite_items(y, 1, "received vectors", skip_non_finite)
    H, items, n = np.broadcast_to(H, (count, rx, tx)), np.flatnonzero(good), tx * constellation.axes
    indices, rho = np.zeros((count, n), np.int8), np.zeros(count)
    llr = np.zeros((count, tx, constellation.bits_per_symbol))

    def work(piece: slice) -> None:
        part = piece if len(items) == count else items[piece]
        problem = real_form(H[part], y[part], V[part], E[part], constellation)
        decision = decided(decide, problem, constellation)
        indices[part], llr[part] = decision.indices, constellation.llr(decision.log_posterior)
        rho[part] = residual_ratio(problem, constellation.levels[decision.indices])

    in_pieces(len(items), n * max(rx, n), work)
    if len(items) < count:
        rho[~good] = np.nan
    fit = check_detections(Received(H, y, V, E, constellation), rho, items, indices, decide, force)
    symbols = constellation.points(indices) * good[:, None]
    return Detection(
        symbols, constellation.bits(indices), llr, good, fit.noting(*notes) if notes else fit
    )


def _variances(values: ArrayLike, count: int, name: str) -> np.ndarray:
    """One variance for each vector, (count,)."""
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
