"""Searches over lattice points x ∈ levelsⁿ for real systems y = A x + w.

The noise's variance may grow with the signal: s²(x) = noise + error ‖x‖². A point's score is
    log p(y | x) = −‖y − A x‖² / 2s²(x) − (m/2) log s²(x).
Both searches give, for each entry i and level a, log Σ exp(score) over the points with x_i = a.
"""

import itertools

import numpy as np

from . import buffers
from .compiler import kernel, subroutine
from .threads import parallel_for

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
    heads: tuple,
    tails: tuple,
) -> None:
    """Every point is a head and a tail: (digits, values, energies), the heads sorted by energy."""
    (head_digits, head_x, head_energy), (tail_digits, tail_x, tail_energy) = heads, tails
    m, split, H, T = A.shape[1], head_x.shape[1], len(head_x), len(tail_x)
    r, t, scores = np.empty((m, H)), np.empty((m, T)), np.empty((H, T))
    weight, offset, zero = np.empty(T), np.empty(T), np.zeros(m)
    head_top, head_sum, tail_top, tail_sum = np.empty(H), np.empty(H), np.empty(T), np.empty(T)
    tt, t_A = np.empty(T), np.ascontiguousarray(tail_x.T)
    for item in range(start, stop):
        _residuals(r, y[item], A[item], head_x, 0)
        _residuals(t, zero, A[item], tail_x, split)
        for q in range(T):
            tail_top[q], tail_sum[q], tt[q] = -np.inf, 0.0, 0.0
            for k in range(m):
                tt[q] += t[k, q] ** 2
        for p in range(H):
            if p == 0 or (head_energy[p] != head_energy[p - 1] and error[item]):
                for q in range(T):
                    s2 = noise[item] + error[item] * (head_energy[p] + tail_energy[q])
                    weight[q], offset[q] = -0.5 / s2, -0.5 * m * np.log(s2)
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
                row[q] = row[q] * weight[q] + offset[q]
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
        _add_to_marginals(marginals[item, :split], head_digits, head_sum)
        _add_to_marginals(marginals[item, split:], tail_digits, tail_sum)
        p = int(np.argmax(head_top))
        q = int(np.argmax(scores[p]))
        for i in range(best.shape[1]):
            best[item, i] = head_digits[p, i] if i < split else tail_digits[q, i - split]


@subroutine
def _sorted_cholesky(R: np.ndarray, z: np.ndarray, order: np.ndarray, G: np.ndarray) -> None:
    """RᵀR = G with the weakest remaining column first, and z ← R⁻ᵀ z, in the order `order`."""
    n = len(z)
    for j in range(n):
        pick = j
        for i in range(j, n):
            if G[i, i] < G[pick, pick]:
                pick = i
        order[j], order[pick], z[j], z[pick] = order[pick], order[j], z[pick], z[j]
        for k in range(n):
            G[j, k], G[pick, k] = G[pick, k], G[j, k]
        for k in range(n):
            G[k, j], G[k, pick], R[k, j], R[k, pick] = G[k, pick], G[k, j], R[k, pick], R[k, j]
        pivot = np.sqrt(G[j, j])
        z[j] /= pivot
        for k in range(j, n):
            R[j, k] = G[j, k] / pivot
        for i in range(j + 1, n):
            z[i] -= R[j, i] * z[j]
            for k in range(j + 1, n):
                G[i, k] -= R[j, i] * R[j, k]


@subroutine
def _smallest(chosen: np.ndarray, values: np.ndarray, count: int, keep: int) -> None:
    """Put the indices of the `keep` smallest of values[:count] first in `chosen`: quickselect."""
    for i in range(count):
        chosen[i] = i
    low, high = 0, count - 1
    while low < high:
        pivot, i, j = values[chosen[(low + high) // 2]], low, high
        while i <= j:
            while values[chosen[i]] < pivot:
                i += 1
            while values[chosen[j]] > pivot:
                j -= 1
            if i <= j:
                chosen[i], chosen[j] = chosen[j], chosen[i]
                i, j = i + 1, j - 1
        if keep - 1 <= j:
            high = j
        elif keep - 1 >= i:
            low = i
        else:
            return


@kernel
def _k_best(
    start: int,
    stop: int,
    marginals: np.ndarray,
    best: np.ndarray,
    A: np.ndarray,
    y: np.ndarray,
    noise: np.ndarray,
    error: np.ndarray,
    levels: np.ndarray,
    K: int,
) -> None:
    """Breadth first through the tree of the MMSE-regularised system, keeping K branches."""
    (_, m, n), L, power = A.shape, len(levels), np.mean(levels**2)
    G, R, z, order = np.empty((n, n)), np.zeros((n, n)), np.empty(n), np.empty(n, np.intp)
    paths, costs = np.zeros((2, K, n), np.int8), np.empty(K)
    children, chosen = np.empty(K * L), np.empty(K * L, np.intp)
    digits, scores, r = np.empty((K + n * L, n), np.int8), np.empty(K + n * L), np.empty(m)
    for item in range(start, stop):
        ridge = (noise[item] + error[item] * n * power) / power
        for i in range(n):
            order[i], z[i] = i, 0.0
            for j in range(n):
                G[i, j] = ridge if i == j else 0.0
            for k in range(m):
                z[i] += A[item, k, i] * y[item, k]
                for j in range(n):
                    G[i, j] += A[item, k, i] * A[item, k, j]
        _sorted_cholesky(R, z, order, G)
        count, costs[0] = 1, 0.0
        for i in range(n - 1, -1, -1):
            old, new = paths[(i + 1) % 2], paths[i % 2]
            for p in range(count):
                centre = z[i]
                for j in range(i + 1, n):
                    centre -= R[i, j] * levels[old[p, j]]
                for a in range(L):
                    children[p * L + a] = costs[p] + (centre - R[i, i] * levels[a]) ** 2
            _smallest(chosen, children, count * L, K)
            count = min(count * L, K)
            for p in range(count):
                costs[p], new[p, i] = children[chosen[p]], chosen[p] % L
                for j in range(i + 1, n):
                    new[p, j] = old[chosen[p] // L, j]
        for p in range(count):
            for i in range(n):
                digits[p, order[i]] = paths[0, p, i]
        # Score the list exactly. Then add the best point with one entry changed to each level that
        # the list lacks, so that every marginal is finite.
        listed, top, p = count, 0, 0
        while p < count:
            energy, distance = 0.0, 0.0
            for k in range(m):
                r[k] = y[item, k]
                for i in range(n):
                    r[k] -= A[item, k, i] * levels[digits[p, i]]
                distance += r[k] ** 2
            for i in range(n):
                energy += levels[digits[p, i]] ** 2
            s2 = noise[item] + error[item] * energy
            scores[p] = -0.5 * distance / s2 - 0.5 * m * np.log(s2)
            top, p = p if scores[p] > scores[top] else top, p + 1
            for entry in range(n * L if p == listed else 0):
                i, a, found = entry // L, entry % L, False
                for other in range(listed):
                    found |= digits[other, i] == a
                if not found:
                    for j in range(n):
                        digits[count, j] = a if j == i else digits[top, j]
                    count += 1
        _add_to_marginals(marginals[item], digits[:count], scores[:count])
        for i in range(n):
            best[item, i] = digits[top, i]


def _search(
    function: object, system: tuple, count: int, *options: object
) -> tuple[np.ndarray, np.ndarray]:
    batch, _, n = system[0].shape
    marginals, best = np.empty((batch, n, count)), np.empty((batch, n), np.int8)
    arrays = (buffers.native(array, np.float64) for array in system)
    parallel_for(function, batch, marginals, best, *arrays, *options, grain=4)  # type: ignore[arg-type]
    return marginals, best


def exhaustive(system: tuple, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The marginals (batch, n, levels) over all points, and the best point's level numbers.

    system = (A (batch, m, n), y (batch, m), noise (batch,), error (batch,)), all finite.
    """

    def points(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        digits = np.array([*itertools.product(range(len(levels)), repeat=size)], np.int8)
        energy = np.sum(levels[digits] ** 2, axis=1).round(12)
        order = np.argsort(energy, kind="stable")
        return digits[order], levels[digits[order]], energy[order]

    n = system[0].shape[2]
    return _search(_exhaust, system, len(levels), points(n // 2), points(n - n // 2))


def k_best(system: tuple, levels: np.ndarray, K: int) -> tuple[np.ndarray, np.ndarray]:
    """As `exhaustive`, over the K points that a breadth-first search keeps."""
    return _search(_k_best, system, len(levels), buffers.native(levels, np.float64), K)
