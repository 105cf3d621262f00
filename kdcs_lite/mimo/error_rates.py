"""Error rates of several detectors on the same draws, and the information in their soft bits."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import ndtr

from .. import checks
from ..errors import InputError
from ..files import digest, migrations, save_archive
from ..files.atomic import PathLike
from ..progress import share_bar
from ..training.checkpoints import open_run
from .classical import DETECTORS, KBest, chosen_detector
from .constellations import BITS, Constellation
from .detection import decided, in_pieces
from .detector import Decide, entries_of
from .link import Link
from .problem import Decision, Problem
from .soft_bits import information

BOUND = "matched-filter bound"
CHUNK_ENTRIES = 1 << 22
MOST_CHUNK = 2000  # vectors
CHECKPOINT_SECONDS = 5.0
Z = 1.959964  # for 95%


@dataclass(frozen=True)
class Point:
    """One detector at one SNR. `low` and `high` bound the bit error rate with 95% confidence.

    Attributes
    ----------
    detector : str
    snr_db : float
    vectors : int
    bit_errors : float
        For the matched-filter bound, their expected number.
    ber, low, high : float
        The bit error rate, and its interval.
    ser : float
        The symbol error rate.
    information : float, optional
        What the soft bits tell of each bit: the mean of 1 − log₂(1 + e^∓llr), which is at most 1.
        Sure errors lower it, even below 0. None for totals from a checkpoint that lacks it.
    """

    detector: str
    snr_db: float
    vectors: int
    bit_errors: float
    ber: float
    low: float
    high: float
    ser: float
    information: float | None = None


def burst_interval(errors: float, squares: float, vectors: int, bits: int) -> tuple[float, float]:
    """Wilson's interval from the sums of each vector's bit errors and of their squares.

    Errors come in bursts within a vector, so the bits count as fewer independent trials: as many
    as would give the variance seen between vectors. With no error, each vector counts as one.

    Parameters
    ----------
    errors, squares : float
    vectors : int
    bits : int
        In one vector.

    Returns
    -------
    low, high : float
    """
    p, variance = errors / (vectors * bits), squares / vectors - (errors / vectors) ** 2
    trials = vectors * min(p * (1 - p) * bits**2 / variance, bits) if variance > 0 else vectors
    centre = (p + Z**2 / (2 * trials)) / (1 + Z**2 / trials)
    half = Z * math.sqrt(p * (1 - p) / trials + Z**2 / (4 * trials**2)) / (1 + Z**2 / trials)
    return max(centre - half, 0.0) if errors else 0.0, min(centre + half, 1.0)


def matched_filter_errors(
    problem: Problem, indices: np.ndarray, constellation: Constellation
) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's expected bit and symbol errors if a genie revealed all its other entries.

    Parameters
    ----------
    problem : Problem
    indices : ndarray (count, n)
        Of the levels sent.
    constellation : Constellation

    Returns
    -------
    ndarray (count,), ndarray (count,)
    """
    levels, labels = constellation.levels, constellation.labels
    x, order = levels[indices], np.argsort(levels)
    s2 = problem.noise + problem.error * np.vecdot(x, x)
    gain = np.sqrt(np.einsum("bmn,bmn->bn", problem.A, problem.A) / s2[:, None])
    edges = (levels[order][1:] + levels[order][:-1]) / 2
    below = ndtr((edges - x[..., None]) * gain[..., None])
    p = np.diff(below, axis=2, prepend=0, append=1)  # of deciding on each level, in rising order
    wrong_bits = (labels[indices][:, :, None] != labels[order]).sum(axis=3)
    right = 1 - np.sum(p * (wrong_bits > 0), axis=2).reshape(len(x), constellation.axes, -1)
    return np.sum(p * wrong_bits, axis=(1, 2)), np.sum(1 - right.prod(axis=1), axis=1)


def matched_filter(problem: Problem, indices: np.ndarray, constellation: Constellation) -> Decision:
    """The decision on each entry if a genie revealed all the others."""
    (A, y, noise, error), x = problem, constellation.real_form(indices)
    s2 = (noise + error * np.vecdot(x, x))[:, None]
    tau = np.einsum("bmn,bmn->bn", A, A) / s2
    nu = np.einsum("bmn,bm->bn", A, y - np.vecdot(A, x[:, None])) / s2 + tau * x
    return Decision.of(constellation.log_likelihood(nu, tau))


def _chunk_totals(
    link: Link, detectors: Sequence[Decide], snr_db: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """For each detector and the bound: vectors, bit errors, their squares, symbol errors, vectors
    in error, and the vectors whose information is summed, with that sum."""
    (H, indices), constellation = link.draw(count, rng), link.constellation
    problem = link.receive(H, indices, snr_db, rng)
    scores = np.empty((3, len(detectors) + 1, count))

    def work(piece: slice) -> None:
        part, levels = Problem(*(array[piece] for array in problem)), indices[piece]
        decisions = [decided(detector, part, constellation) for detector in detectors]
        sent = constellation.bits(levels)
        for d, decision in enumerate([*decisions, matched_filter(part, levels, constellation)]):
            wrong = constellation.bits(decision.indices) != sent
            told = information(constellation.llr(decision.log_posterior), sent).mean(axis=(1, 2))
            scores[:, d, piece] = wrong.sum(axis=(1, 2)), wrong.any(axis=2).sum(axis=1), told
        if len(constellation.coordinates) == 1:  # Expected errors vary less than counted ones.
            scores[:2, -1, piece] = matched_filter_errors(part, levels, constellation)

    in_pieces(count, entries_of(link.rx, link.n, constellation), work)
    (bits, symbols, told), ones = scores, np.ones(scores.shape[1:])
    return np.sum([ones, bits, bits**2, symbols, bits > 0, ones, told], axis=2).T


def error_rates(
    link: Link,
    detectors: Mapping[str, str | Decide],
    snrs_db: Sequence[float],
    *,
    errors: int = 200,
    most_vectors: int = 100_000,
    k: int | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    show_progress: bool = False,
) -> list[Point]:
    """A Point for each named detector, and for the matched-filter bound, at each SNR.

    Parameters
    ----------
    link : Link
    detectors : mapping
        From the name to report to a name in DETECTORS, a Model, or your own function of a
        Problem and a Constellation.
    snrs_db : sequence of float
    errors, most_vectors : int
        An SNR runs until every detector has so many vectors in error, or for so many vectors.
    k : int, optional
        The branches that "kbest" and "auto" keep.
    seed : int
    checkpoint : path, optional
        If it exists it is resumed, to the same result as an unbroken run. It is refused if a
        setting has changed since, or a detector's code or weights.
    show_progress : bool

    Returns
    -------
    list of Point

    Examples
    --------
    >>> points = error_rates(Link(2, 2, "qpsk", "receive"), {"best": "ml"}, [10])
    >>> [point.detector for point in points], points[0].ber > points[1].ber
    (['best', 'matched-filter bound'], True)
    """
    snrs = checks.finite_real(snrs_db, "the SNRs").ravel().tolist()
    checks.whole(errors, 1, "errors")
    checks.whole(most_vectors, 1, "the cap")
    checks.whole(seed, 0, "the seed")
    if not detectors or not snrs:
        raise InputError("at least one detector and one SNR are needed")
    deciders = [checks.named(d, DETECTORS, "detector") for d in detectors.values()]
    deciders = [chosen_detector(d, k) if isinstance(d, KBest) else d for d in deciders]
    settings = (snrs, errors, most_vectors, seed, *([] if k is None else [k]))
    run = "" if checkpoint is None else digest(link, list(detectors.items()), *settings)
    totals = np.zeros((len(snrs), len(deciders) + 1, 7))
    if checkpoint is not None and Path(checkpoint).exists():
        version_1 = partial(migrations.error_rates_run, link, detectors, *settings)
        with open_run(checkpoint, run, version_1) as archive:
            stored = archive.arrays["totals"]  # Earlier releases summed no information.
            totals[..., : stored.shape[-1]] = stored

    def shares() -> np.ndarray:
        enough = np.maximum(totals[:, :-1, 4].min(axis=1) / errors, totals[:, 0, 0] / most_vectors)
        return np.minimum(enough, 1)

    def save() -> None:
        if checkpoint is not None and totals.any():
            save_archive(checkpoint, "checkpoint", {"run": run}, {"totals": totals})

    chunk, saved_at = min(max(CHUNK_ENTRIES // (link.rx * link.n), 1), MOST_CHUNK), time.monotonic()
    try:
        with share_bar("error rates", shares().mean(), show_progress) as show:
            for i, snr in enumerate(snrs):
                while shares()[i] < 1:
                    done = int(totals[i, 0, 0])
                    rng = np.random.default_rng([seed, i, done, 1])  # apart from training's draws
                    totals[i] += _chunk_totals(
                        link, deciders, snr, min(chunk, most_vectors - done), rng
                    )
                    show(shares().mean(), f"{snr:g} dB, {totals[i, 0, 0]:,.0f} vectors")
                    if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                        save()
                        saved_at = time.monotonic()
    finally:
        save()

    bits, points = link.tx * BITS[link.modulation], []
    for snr, rows in zip(snrs, totals.tolist(), strict=True):
        for name, (count, wrong, squares, symbols, _, scored, told) in zip(
            [*detectors, BOUND], rows, strict=True
        ):
            low, high = burst_interval(wrong, squares, int(count), bits)
            ber, ser = wrong / (count * bits), symbols / (count * link.tx)
            mean = told / scored if scored else None
            points.append(Point(name, snr, int(count), wrong, ber, low, high, ser, mean))
    return points
