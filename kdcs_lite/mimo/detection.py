"""Detection on users' arrays, with any detector."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import Fit
from ..errors import DivergenceError, InputError, option
from ..kernels.buffers import round_up
from ..kernels.threads import parallel_map, thread_count
from .axes import Axes, arranged_grid
from .channels import finite_items
from .classical import DETECTORS, chosen_detector
from .constellations import Constellation, Modulation
from .detector import (
    ENTRIES_AT_ONCE,
    REPLAYED_AT_ONCE,
    Decide,
    Recordable,
    entries_of,
    replayed_at_once,
)
from .inputs import prior_bits, stated
from .misfit import check_detections
from .problem import Decision, Problem, real_form
from .radio import Radio
from .searches import Received, residual_ratio

MOST_AT_ONCE = 2048  # vectors


@dataclass(frozen=True)
class Detection:
    """The decisions for each received vector, and how well they explain it.

    Attributes
    ----------
    symbols : ndarray (..., tx)
    bits, llr : ndarray (..., tx, bits in a symbol)
        llr is log P(1)/P(0). Given priors, it is extrinsic: add them to get the posterior's.
    detected : ndarray of bool (...)
        False for skipped vectors, whose symbols, bits and llr are zero.
    fit : Fit
        `fit.residual` (...) is ‖y − H x̂‖² over what the stated variances account for: about 1
        where the decisions are right, and NaN for skipped vectors. `fit.passed` (...) is false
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
        raise _failure(detector)
    return decision


def _failure(detector: Decide) -> Exception:
    """Why a detector's result is not finite."""
    if detector is DETECTORS["zf"]:
        return InputError(
            "zero forcing needs independent columns, and a channel is singular or has more "
            "transmitters than receivers: use another detector"
        )
    return DivergenceError("the detector's result is not finite: check the arrays' scale")


def detect(
    H: ArrayLike,
    y: ArrayLike,
    modulation: Modulation,
    noise_var: ArrayLike | None = None,
    channel_error_var: ArrayLike = 0.0,
    detector: str | Decide = "auto",
    skip_non_finite: bool = False,
    *,
    noise_cov: ArrayLike | None = None,
    prior: ArrayLike | None = None,
    calibration: Radio | None = None,
    k: int | None = None,
    axes: Axes | None = None,
    force: bool = False,
) -> Detection:
    """Detect the symbols x in y = (H + E) x + w, and check that they explain y.

    Parameters
    ----------
    H : array_like (..., rx, tx)
    y : array_like (..., rx)
        The leading axes of H broadcast to those of y, so a channel may serve many vectors. With
        one leading axis, other orders are taken if the two shapes leave only one plausible.
    modulation : str, Constellation or array_like (2^bits,)
        "bpsk", "qpsk", "8psk", "16psk", "16qam", "64qam" or "256qam", which have unit energy; or
        your own points, as for `Constellation.of`.
    noise_var, channel_error_var : float or array_like (...)
        The variances of one entry of w and of E, real and imaginary parts together. E must be
        uncorrelated with H.
    detector : str or Model
        A name in DETECTORS, or a trained detector.
    skip_non_finite : bool
        Leave vectors with NaN or infinity undetected, with a warning.
    noise_cov : array_like (rx, rx) or (..., rx, rx), optional
        E[w wᴴ], for the noise and all interference. It takes the place of `noise_var`.
    prior : array_like (..., tx, bits in a symbol), optional
        log P(1)/P(0) from a decoder. The decisions count them, and `llr` is then extrinsic.
    calibration : Radio, optional
        From `calibrate`. By default, that of a model that was trained on a recording.
    k : int, optional
        The branches that "kbest" and "auto" keep: 128 by default.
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
    constellation, chosen = Constellation.of(modulation), chosen_detector(detector, k)
    H, y = checks.floating(H, "channels"), checks.floating(y, "received vectors")
    H, y, notes = arranged_grid(H, y, axes)
    if noise_var is not None and noise_cov is not None:
        notes += (f"{option('noise_cov')} holds all the noise: {option('noise_var')} is not used",)
    shape, good = y.shape[:-1], np.full(y.shape[:-1], True)
    if not cmath.isfinite(np.vdot(H, H) + np.vdot(y, y)):
        good &= finite_items(H, 2, "channels", skip_non_finite)
        good &= finite_items(y, 1, "received vectors", skip_non_finite)
    radio = calibration or getattr(chosen, "calibration", None)
    notes += tuple(radio.findings.get("notes", ())) if radio else ()
    received = stated(H, y, constellation, noise_var, channel_error_var, noise_cov, radio)
    if prior is not None:
        prior = prior_bits(prior, (*shape, H.shape[-1], constellation.bits_per_symbol))
    items = good.ravel().nonzero()[0]
    found = _detect_items(chosen, received, prior, items)
    if not np.isfinite(found.llr).all():
        raise _failure(chosen)
    fit = check_detections(received, found.rho, items, found.indices, chosen, force)
    symbols = np.ascontiguousarray(found.parts).view((float, complex)[constellation.axes - 1])
    arrays = symbols[..., 0], found.bits, found.llr
    if len(shape) > 1:
        arrays = tuple(array.reshape(shape + array.shape[1:]) for array in arrays)  # type: ignore[assignment]
        fit = replace(fit, residual=fit.residual.reshape(shape), passed=fit.passed.reshape(shape))
    return Detection(*arrays, good, fit.noting(*notes) if notes else fit)


class _Found(NamedTuple):
    """For each vector: its level indices, its symbols' real and imaginary parts, and the rest."""

    indices: np.ndarray
    parts: np.ndarray
    bits: np.ndarray
    llr: np.ndarray
    rho: np.ndarray


def _found(detector: Decide, constellation: Constellation, link: dict) -> _Found:
    """From `Received.arrays`, and any "prior", to all that is reported.

    y is (count, rx), or (channels, uses, rx).
    """
    *leading, rx = link["y"].shape
    prior = (arrays := link | {"y": link["y"].reshape(-1, rx)}).pop("prior", None)
    problem = real_form(**arrays, constellation=constellation)
    priors = () if prior is None else (constellation.log_prior(prior),)
    decision = detector(problem, constellation, *priors)
    x, llr = constellation.real_form(decision.indices), constellation.llr(decision.log_posterior)
    found = (
        decision.indices,
        x.reshape(len(x), constellation.axes, -1).mT,
        constellation.bits(decision.indices),
        llr if prior is None else llr - prior,
        residual_ratio(problem, x),
    )
    return _Found(*(array.reshape(*leading, *array.shape[1:]) for array in found))


def _link(received: Received, prior: np.ndarray | None) -> dict:
    return received.arrays() | ({} if prior is None else {"prior": prior})


def _detect_items(
    detector: Decide, received: Received, prior: np.ndarray | None, items: np.ndarray
) -> _Found:
    """A `Recordable` is replayed from the complex arrays to the bits. Other vectors get zeros."""
    count, (rx, tx), constellation = len(received), received.H.shape[1:], received.constellation
    size, work = entries_of(rx, received.n, constellation), partial(_found, detector, constellation)
    if isinstance(detector, Recordable):
        piece = replayed_at_once(rx, received.n, constellation)
        rows = partial(detector.replay_of(_found, constellation).rows, ())
        work = partial(rows, piece=piece)
        if len(items) == count > 0 and received.channel is None:
            return work(_link(received, prior))
        if len(items) == count > 0 and detector.shares_channels and prior is None:
            return _by_channel(rows, received, piece)
    found = _Found(
        np.zeros((count, tx * constellation.parts), np.int16),
        np.zeros((count, tx, constellation.axes)),
        np.zeros((count, tx, constellation.bits_per_symbol), np.uint8),
        np.zeros((count, tx, constellation.bits_per_symbol)),
        np.full(count, np.nan),
    )

    def fill(piece: slice) -> None:
        part = piece if len(items) == count else items[piece]
        link = _link(received[part], None if prior is None else prior[part])
        for whole, values in zip(found, work(link), strict=True):
            whole[part] = values

    in_pieces(len(items), size, fill)
    return found


def _by_channel(rows: Callable[..., _Found], received: Received, piece: int) -> _Found:
    """Each channel's vectors go through together, in groups of one of a few sizes."""
    count, channels = len(received), len(received.H)
    assert received.channel is not None
    vectors = np.argsort(received.channel, stable=True).reshape(channels, -1)
    groups = math.ceil(vectors.shape[1] / REPLAYED_AT_ONCE)
    uses = math.ceil(vectors.shape[1] / groups)
    uses = round_up(uses, 1 << max(uses.bit_length() - 4, 0))
    places = vectors[:, np.arange(groups * uses) % vectors.shape[1]].ravel()
    in_order = np.array_equal(places, np.arange(count))
    y = received.y if in_order else received.y.take(places, axis=0)
    link = {name: a.repeat(groups, 0) for name, a in received.arrays().items() if name != "y"}
    found = rows(link | {"y": y.reshape(-1, uses, y.shape[1])}, max(2 * piece // uses, 1))
    arrays = (array.reshape(-1, *array.shape[2:]) for array in found)
    if in_order:
        return _Found(*arrays)
    back = np.empty(count, np.intp)
    back[places] = np.arange(len(places))
    return _Found(*(array.take(back, axis=0) for array in arrays))
