"""The search of all points x for real systems y = A x + w, where each entry of x is some level.

The noise's variance may grow with the signal: s²(x) = noise + error ‖x‖². A point's score is
    log p(y | x) + log P(x) = −‖y − A x‖² / 2s²(x) − (m/2) log s²(x) + Σ_i prior_i(x_i).
The search gives, for each entry i and level a, log Σ exp(score) over the points with x_i = a.
"""

import itertools

import numpy as np

from .compiler import kernel, subroutine
from .machine import Machine, planned

NEGLIGIBLE = 16.0  # a term this far below the largest of its sum is left out


@subroutine
def _add_to_marginals(marginals: np.ndarray, digits: np.ndarray, scores: np.ndarray) -> None:
    """marginals[i, a] = log Σ exp(scores[p]) over the points p with digits[p, i] = a."""
    for i in range(digits.shape[1]):
        for a in range(marginals.shape[1]):
            best, total = -np.inf, 0.0
            for p in range(len(scores)):
                if digits[p, i] == a:
                    best = max(best, scores[p])
            for p in range(len(scores)):
                if digits[p, i] == a and scores[p] - best > -NEGLIGIBLE:
                    total += np.exp(scores[p] - best)
            marginals[i, a] = best + np.log(total)


@subroutine
def _residuals(out: np.ndarray, y: np.ndarray, A: np.ndarray, x: np.ndarray, first: int) -> None:
    """out[:, p] = y − A[:, first:] x[p], over as many columns as x has entries."""
    for k in range(len(y)):
        for p in range(len(x)):
            out[k, p] = y[k]
            for i in range(x.shape[1]):
                out[k, p] -= A[k, first + i] * x[p, i]


@subroutine
def _priors(out: np.ndarray, prior: np.ndarray, digits: np.ndarray) -> None:
    """out[p] = Σ_i prior[i, digits[p, i]]."""
    for p in range(len(digits)):
        out[p] = 0.0
        for i in range(digits.shape[1]):
            out[p] += prior[i, digits[p, i]]


@kernel
def _exhaust(
    start: int,
    stop: int,
    marginals: np.ndarray,
    best: np.ndarray,
    A: np.ndarray,
    y: np.ndarray,
    noise: np.ndarray,
    error: np.ndarray,
    prior: np.ndarray,
    head_digits: np.ndarray,
    head_x: np.ndarray,
    head_energy: np.ndarray,
    tail_digits: np.ndarray,
    tail_x: np.ndarray,
    tail_energy: np.ndarray,
) -> None:
    """Every point is a head and a tail. The heads are sorted by energy."""
    m, split, H, T = A.shape[1], head_x.shape[1], len(head_x), len(tail_x)
    r, t, scores = np.empty((m, H)), np.empty((m, T)), np.empty((H, T))
    weight, offset, zero = np.empty(T), np.empty(T), np.zeros(m)
    head_top, head_sum, tail_top, tail_sum = np.empty(H), np.empty(H), np.empty(T), np.empty(T)
    tt, t_A = np.empty(T), np.ascontiguousarray(tail_x.T)
    head_prior, tail_prior, first = np.empty(H), np.empty(T), head_digits.shape[1]
    for item in range(start, stop):
        _priors(head_prior, prior[item, :first], head_digits)
        _priors(tail_prior, prior[item, first:], tail_digits)
        _residuals(r, y[item], A[item], head_x, 0)
        _residuals(t, zero, A[item], tail_x, split)
        for q in range(T):
            tail_top[q], tail_sum[q], tt[q] = -np.inf, 0.0, 0.0
            for k in range(m):
                tt[q] += t[k, q] ** 2
        for p in range(H):
            if p == 0 or (head_energy[p] > head_energy[p - 1] * (1 + 1e-12) and error[item]):
                for q in range(T):
                    s2 = noise[item] + error[item] * (head_energy[p] + tail_energy[q])
                    weight[q], offset[q] = -0.5 / s2, tail_prior[q] - 0.5 * m * np.log(s2)
            # ‖r + t‖² = ‖r‖² + ‖t‖² − 2 (A_tailᵀ r) · x_tail
            row, rr, top = scores[p], 0.0, -np.inf
            for k in range(m):
                rr += r[k, p] ** 2
            for q in range(T):
                row[q] = rr + tt[q]
            for i in range(len(t_A)):
                c = 0.0
                for k in range(m):
                    c += 2 * A[item, k, split + i] * r[k, p]
                for q in range(T):
                    row[q] -= c * t_A[i, q]
            for q in range(T):
                row[q] = row[q] * weight[q] + (offset[q] + head_prior[p])
                tail_top[q] = max(tail_top[q], row[q])
            for q in range(T):
                top = max(top, row[q])
            head_top[p] = top
        for p in range(H):
            total = 0.0
            for q in range(T):
                if scores[p, q] - head_top[p] > -NEGLIGIBLE:
                    total += np.exp(scores[p, q] - head_top[p])
                if scores[p, q] - tail_top[q] > -NEGLIGIBLE:
                    tail_sum[q] += np.exp(scores[p, q] - tail_top[q])
            head_sum[p] = head_top[p] + np.log(total)
        for q in range(T):
            tail_sum[q] = tail_top[q] + np.log(tail_sum[q])
        _add_to_marginals(marginals[item, :first], head_digits, head_sum)
        _add_to_marginals(marginals[item, first:], tail_digits, tail_sum)
        p = int(np.argmax(head_top))
        q = int(np.argmax(scores[p]))
        for i in range(best.shape[1]):
            best[item, i] = head_digits[p, i] if i < first else tail_digits[q, i - first]


@planned
def exhaustive(
    on: Machine, system: tuple, coordinates: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The marginals (batch, entries, levels) over all points, and the best point's level numbers.

    system = (A (batch, m, n), y (batch, m), noise (batch,), error (batch,)), all finite. A level
    has d `coordinates` (d, levels), and entry i of x is its numbers i, i + entries, ...
    The prior is (batch, entries, levels).
    """
    (A, *rest), (batch, entries, levels) = system, prior.shape

    def points(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        digits = np.array([*itertools.product(range(levels), repeat=size)], np.int16)
        x = coordinates.T[digits].reshape(len(digits), -1)
        energy = np.vecdot(x, x)
        order = np.argsort(energy, kind="stable")
        return digits[order], x[order], energy[order]

    A = on.native(A, np.float64).reshape(*A.shape[:2], -1, entries).mT  # entry by entry
    marginals, best = on.empty(prior.shape, float), on.empty((batch, entries), np.int16)
    arrays = [on.native(array, np.float64) for array in (A, *rest, prior)]
    arrays[0] = arrays[0].reshape(system[0].shape)
    halves = *points(entries // 2), *points(entries - entries // 2)
    on.run(_exhaust, batch, marginals, best, *arrays, *halves, grain=4)
    return marginals, best
