"""A breadth-first search that keeps K branches, and accounts for the branches that it drops.

Given a Gaussian q = N(μ, Σ) with marginals q_i, and probabilities p_i of each entry's levels, a
branch that has fixed the entries in F weighs

    w(x_F) = q(x_F) Π_{i ∈ F} p_i(x_i) / q_i(x_i).

For a whole x that is the posterior, up to a factor. For a part it estimates the posterior's sum
over all ways to complete it. So a dropped branch still counts, with its weight, for the levels that
it had fixed. For the entries that it had not, its weight is reported as lost.

A score is log w. Each step fixes the entry whose variance, given those before, is the least.
"""

import numpy as np

from .compiler import inlined, kernel, subroutine
from .machine import Machine, planned
from .vector import (
    Lanes,
    Pointer,
    address,
    at_least,
    lanes,
    load,
    release,
    store,
    total,
    where_positive,
    zeros,
)

BEAM = 20.0  # Where branches must be dropped, so are all that score this far below the best.
UNDERFLOW = 700.0


@inlined
def _exp(x: Lanes) -> Lanes:
    """e^x for x ≤ 0, as (e^u)^4096 with Taylor's series for e^u. It is 0 from −UNDERFLOW down."""
    u = at_least(x, -UNDERFLOW) * (1 / 4096)
    power = 1 + u * (1 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24))))
    for _ in range(12):
        power *= power
    return where_positive(x + UNDERFLOW, power)


@inlined
def _largest(values: Pointer, size: int, spare: Pointer) -> float:
    top = load(values)
    for k in range(0, size, lanes(values)):
        top = at_least(load(values + k), top)
    store(spare, top)
    for k in range(lanes(values)):
        spare[0] = max(spare[0], spare[k])
    return spare[0]


@inlined
def _count_above(values: Pointer, size: int, bar: float) -> float:
    count = zeros(values)
    for k in range(0, size, lanes(values)):
        count += where_positive(load(values + k) - bar, 1.0)
    return total(count)


@subroutine
def _bar(scores: Pointer, size: int, K: int, top: float) -> float:
    """The bar that the K best scores clear, by bisection. Where scores tie, more may clear it."""
    low, high = min(top - BEAM, top - 1e-9 * abs(top)), top
    above = _count_above(scores, size, low)
    for _ in range(20):
        if above <= K:
            break
        middle = (low + high) / 2
        count = _count_above(scores, size, middle)
        if count >= K:
            low, above = middle, count
        else:
            high = middle
    return low


@inlined
def _add_multiple(out: Pointer, row: Pointer, factor: float, other: Pointer, size: int) -> None:
    for k in range(0, size, lanes(out)):
        store(out + k, load(row + k) + factor * load(other + k))


@subroutine
def _factorise(C: np.ndarray, order: np.ndarray, Sigma: np.ndarray, left: np.ndarray) -> None:
    """Σ = CᵀC with the surest entries first, as `order` lists them. `left` is work space.

    Row j of C is how the mean of x moves as the j-th number is fixed one deviation from its own.
    """
    (n, wide), entries = C.shape, len(order)
    d = n // entries
    for i in range(n):
        for j in range(n):
            left[i, j] = Sigma[i, j]
    for step in range(entries):
        order[step] = step
    for step in range(entries):
        pick, least = step, np.inf
        for other in range(step, entries):
            variance = 0.0
            for i in range(order[other], n, entries):
                variance += left[i, i]
            if variance < least:
                pick, least = other, variance
        order[step], order[pick] = order[pick], order[step]
        for k in range(d):
            i, j = order[step] + k * entries, step * d + k
            left[i, i] = max(left[i, i], 1e-14 * Sigma[i, i])
            row, scale = address(C) + j * wide, 1 / np.sqrt(left[i, i])
            for e in range(0, wide, lanes(row)):
                store(row + e, scale * load(address(left) + (i * wide + e)))
            for other in range(step, entries):
                for e in range(order[other], n, entries):
                    rest = address(left) + e * wide
                    _add_multiple(rest, rest, -row[e], row, wide)


@subroutine
def _channel_error(
    x: np.ndarray, A: np.ndarray, y: np.ndarray, noise: float, error: float
) -> float:
    """log N(y; A x, noise + error ‖x‖²) − log N(y; A x, 1)."""
    (m, n), distance, s2 = A.shape, 0.0, noise
    for k in range(m):
        r = y[k]
        for i in range(n):
            r -= A[k, i] * x[i]
        distance += r * r
    for i in range(n):
        s2 += error * x[i] ** 2
    return 0.5 * (distance * (1 - 1 / s2) - m * np.log(s2))


@kernel
def _k_best(
    start: int,
    stop: int,
    found: np.ndarray,
    lost: np.ndarray,
    best: np.ndarray,
    mu: np.ndarray,
    Sigma: np.ndarray,
    log_p: np.ndarray,
    A: np.ndarray,
    y: np.ndarray,
    noise: np.ndarray,
    error: np.ndarray,
    values: np.ndarray,
    K: int,
) -> None:
    (_, entries, L), n, d, w = log_p.shape, mu.shape[1], len(values), lanes(address(values))
    wide, room = -(-n // w) * w, -(-K // w) * w
    C, left, order = np.zeros((n, wide)), np.zeros((n, wide)), np.empty(entries, np.intp)
    # For each branch: the mean of x given its fixed entries, and its score.
    means, scores, weights = np.zeros((2, K, wide)), np.empty(room), np.empty(room)
    centres, targets, bias = np.zeros((2, room)), np.zeros((2, L)), np.empty(L)
    children, chosen, spare = np.empty(L * room), np.empty(L * room + 1, np.intp), np.empty(w)
    # For each step: the kept branches, and the dropped weight, in units of exp(scale).
    counts, scale = np.ones(entries + 1, np.intp), np.empty(entries)
    parents, digits = np.empty((entries, K), np.int16), np.empty((entries, K), np.int16)
    by_parent, by_level = np.empty((entries, room)), np.empty((entries, L))
    for item in range(start, stop):
        _factorise(C, order, Sigma[item], left)
        scores[0] = 0.0
        for i in range(n):
            means[0, 0, i] = mu[item, i]
        for step in range(entries):
            entry, count, old, new = order[step], counts[step], step % 2, 1 - step % 2
            stride = -(-count // w) * w
            for a in range(L):
                bias[a] = log_p[item, entry, a]
            for k in range(d):  # The levels and each branch's mean, in deviations.
                i, j = entry + k * entries, step * d + k
                precision, slope = 1 / C[j, i], C[j - k, i] * k
                narrowing, half = (
                    0.5 * np.log(Sigma[item, i, i] * precision**2),
                    0.5 / Sigma[item, i, i],
                )
                for a in range(L):
                    targets[k, a] = (values[k, a] - (slope * targets[0, a] if k else 0)) * precision
                    bias[a] += narrowing + half * (values[k, a] - mu[item, i]) ** 2
                for p in range(count):
                    centres[k, p] = (
                        means[old, p, i] - (slope * centres[0, p] if k else 0)
                    ) * precision
            for p in range(count, stride):
                scores[p], centres[0, p], centres[1, p] = -np.inf, 0.0, 0.0
            for p in range(0, stride, w):
                score, c0 = load(address(scores) + p), load(address(centres) + p)
                c1 = load(address(centres) + (room + p))
                for a in range(L):
                    e0, e1 = targets[0, a] - c0, targets[1, a] - c1
                    child = score + bias[a] - 0.5 * (e0 * e0 + e1 * e1)
                    store(address(children) + (a * stride + p), child)

            size, bar, kept = L * stride, -np.inf, 0
            if count * L > K:
                top = _largest(address(children), size, address(spare))
                bar = _bar(address(children), size, K, top)
            for a in range(L):
                for p in range(count):
                    chosen[kept] = a << 16 | p
                    kept += children[a * stride + p] > bar
            counts[step + 1] = min(kept, K)
            for q in range(counts[step + 1]):
                a, p = chosen[q] >> 16, chosen[q] & 0xFFFF
                parents[step, q], digits[step, q] = p, a
                scores[q], children[a * stride + p] = children[a * stride + p], -np.inf
                mean, source = (
                    (address(means) + (new * K + q) * wide),
                    address(means) + (old * K + p) * wide,
                )
                for k in range(d):
                    move = address(C) + (step * d + k) * wide
                    _add_multiple(mean, source, targets[k, a] - centres[k, p], move, wide)
                    source = mean

            scale[step] = _largest(address(children), size, address(spare))
            for p in range(0, stride, w):
                store(address(by_parent) + (step * room + p), 0.0)
            for a in range(L):
                level = zeros(address(children))
                for p in range(0, stride, w):
                    weight = _exp(load(address(children) + (a * stride + p)) - scale[step])
                    place = address(by_parent) + (step * room + p)
                    store(place, load(place) + weight)
                    level += weight
                by_level[step, a] = total(level)

        # From the leaves back to the root, each branch gathers the weight of its children.
        leaf, count = 0, counts[entries]
        for q in range(count):
            if error[item]:
                x = means[entries % 2, q]
                scores[q] += _channel_error(x, A[item], y[item], noise[item], error[item])
            leaf = q if scores[q] > scores[leaf] else leaf
        top = scores[leaf] if count else np.nan
        for step in range(entries):
            top = max(top, scale[step])
        for q in range(0, count, w):
            store(address(weights) + q, _exp(load(address(scores) + q) - top))
        for step in range(entries - 1, -1, -1):
            entry, unit, dropped = order[step], np.exp(scale[step] - top), 0.0
            for a in range(L):
                found[item, entry, a] = unit * by_level[step, a]
                dropped += found[item, entry, a]
            for p in range(counts[step]):
                by_parent[step, p] *= unit
            for q in range(counts[step + 1]):
                found[item, entry, digits[step, q]] += weights[q]
                by_parent[step, parents[step, q]] += weights[q]
            for p in range(counts[step]):
                weights[p] = by_parent[step, p]
            scale[step] = dropped
            best[item, entry], leaf = (digits[step, leaf], parents[step, leaf]) if count else (0, 0)
        dropped = 0.0
        for step in range(entries):
            lost[item, order[step]] = dropped / weights[0]
            dropped += scale[step]
            for a in range(L):
                found[item, step, a] /= weights[0]
    release((values, C, means, scores, weights, centres, children, spare, by_parent))


@planned
def k_best(
    on: Machine, given: tuple, system: tuple, coordinates: np.ndarray, K: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shares of the weight that are found (batch, entries, levels) and lost (batch, entries),
    and the level numbers of the best whole x.

    given = (μ (batch, n), Σ (batch, n, n), log p (batch, entries, levels)), for a system of unit
    noise. `system` and `coordinates` are as for `search.exhaustive`: whole points are weighed with
    their own variance. K is below 2^15.
    """
    shape = given[2].shape
    out = on.empty(shape, float), on.empty(shape[:2], float), on.empty(shape[:2], np.int16)
    arrays = (on.native(array, np.float64) for array in (*given, *system, coordinates))
    on.run(_k_best, shape[0], *out, *arrays, K, grain=4)
    return out
