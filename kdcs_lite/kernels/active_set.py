"""An exact active-set method for  min ½‖A x − y‖² + λ Σ w_j |x_j|,  and for its limit at λ → 0.

It keeps the factors Q R of the active columns, each times its entry's sign. Row j of `Q` is a
basis vector, and row j of `R` is column j of the triangle. Columns of A have unit length.

A complex vector is its real parts above its imaginary parts, and a sign is then any phase. A column
may be active with several phases. They close in on the best one as in a bisection.
"""

import numpy as np

from .compiler import inlined, kernel, subroutine
from .threads import parallel_map

ROUNDING = 1e-12  # of y's length: a residual below this is zero
DEPENDENT = 1e-9  # a column this near to the active ones' span lies in it
FALL = 8.0  # λ falls by this factor at a time, which keeps the active set small
SIGNALS_AT_ONCE = 4
# A column enters if its correlation with the residual passes λ w_j by this share of it. A phase
# is right to about the square root. Complex problems begin coarsely, as phases move with λ.
REAL_SLACK, FIRST_SLACK, LAST_SLACK = 1e-9, 1e-1, 1e-13


@inlined
def _dot(a: np.ndarray, b: np.ndarray, count: int) -> float:
    result = 0.0
    for i in range(count):
        result += a[i] * b[i]
    return result


@inlined
def _add(target: np.ndarray, factor: float, source: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]


@subroutine
def _append(Q: np.ndarray, R: np.ndarray, k: int) -> None:
    """Make the new column in Q[k] orthonormal to the first k, by Gram-Schmidt done twice."""
    q, m = Q[k], Q.shape[1]
    for i in range(k):
        R[k, i] = 0
    for _ in range(2):
        for i in range(k):
            share = _dot(Q[i], q, m)
            R[k, i] += share
            _add(q, -share, Q[i], m)
    R[k, k] = np.sqrt(_dot(q, q, m))
    for i in range(m):
        q[i] /= max(R[k, k], 1e-300)


@subroutine
def _remove(
    Q: np.ndarray,
    R: np.ndarray,
    active: np.ndarray,
    signs: np.ndarray,
    x: np.ndarray,
    k: int,
    i: int,
) -> None:
    """Drop column i of k, and restore the triangle by Givens rotations."""
    for j in range(i, k - 1):
        active[j], signs[j], x[j] = active[j + 1], signs[j + 1], x[j + 1]
        for row in range(j + 2):
            R[j, row] = R[j + 1, row]
    for j in range(i, k - 1):
        length = np.hypot(R[j, j], R[j, j + 1])
        c, s = R[j, j] / length, R[j, j + 1] / length
        for column in range(j, k - 1):
            a, b = R[column, j], R[column, j + 1]
            R[column, j], R[column, j + 1] = c * a + s * b, c * b - s * a
        for e in range(Q.shape[1]):
            a, b = Q[j, e], Q[j + 1, e]
            Q[j, e], Q[j + 1, e] = c * a + s * b, c * b - s * a


@subroutine
def _back_substitute(
    out: np.ndarray, R: np.ndarray, c: np.ndarray, u: np.ndarray, lam: float, k: int
) -> None:
    """out = R⁻¹ (c − λ u)."""
    for j in range(k):
        out[j] = c[j] - lam * u[j]
    for j in range(k - 1, -1, -1):
        out[j] /= R[j, j]
        _add(out, -out[j], R[j], j)


@subroutine
def _first_zero(x: np.ndarray, fall: np.ndarray, k: int, most: float) -> tuple[int, float]:
    """The entry of x − t fall that first reaches zero, and its t; or −1 and `most`."""
    first = -1
    for j in range(k):
        if fall[j] > 0 and x[j] < most * fall[j]:
            first, most = j, max(x[j] / fall[j], 0.0)
    return first, most


@subroutine
def _correlate(g: np.ndarray, A: np.ndarray, r: np.ndarray) -> None:
    """g = Aᵀ r, for a multiple of four rows."""
    for j in range(len(g)):
        g[j] = 0
    for i in range(0, len(A), 4):
        r0, r1, r2, r3 = r[i], r[i + 1], r[i + 2], r[i + 3]
        for j in range(len(g)):
            g[j] += (r0 * A[i, j] + r1 * A[i + 1, j]) + (r2 * A[i + 2, j] + r3 * A[i + 3, j])


@subroutine
def _turn(v: np.ndarray, sign: complex) -> None:
    """Multiply v by a sign. For a sign of ±1, v may be real too."""
    half = len(v) // 2
    for i in range(half):
        z = sign * complex(v[i], v[half + i])
        v[i], v[half + i] = z.real, z.imag


@subroutine
def _pulls(pull: np.ndarray, g: np.ndarray, A: np.ndarray, r: np.ndarray, signed: bool) -> None:
    """g = Aᴴ r, in one row if real and in two if complex, and the most that a sign makes of it."""
    _correlate(g[0], A, r)
    if len(g) == 1:
        for j in range(len(pull)):
            pull[j] = abs(g[0, j]) if signed else g[0, j]
    else:
        _turn(r, -1j)
        _correlate(g[1], A, r)
        _turn(r, 1j)
        for j in range(len(pull)):
            pull[j] = np.sqrt(g[0, j] ** 2 + g[1, j] ** 2)


@kernel
def _solve(
    out: np.ndarray, A: np.ndarray, w: np.ndarray, y: np.ndarray, goal: float, signed: bool
) -> bool:
    """For y of unit length. `out` (1, n) takes a real x, and (2, n) a complex one's two parts."""
    (m, n), real, size = A.shape, len(out) == 1, min(len(A), out.size) + 1
    Q, R, active = np.empty((size, m)), np.empty((size, size)), np.empty(size, np.int64)
    x, c, u, fall = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    r, g, pull, signs = y.copy(), np.empty(out.shape), np.empty(n), np.empty(size, np.complex128)
    _pulls(pull, g, A, r, signed)
    k, entered, top, slack = 0, -1, 0.0, REAL_SLACK if real else FIRST_SLACK
    for j in range(n):
        top = max(top, pull[j] / w[j])
    lam = max(top / FALL, goal)
    for _ in range(1000 + 200 * size):
        # On the active set the minimum is x = R⁻¹ (c − λ u), with c = Qᵀy and u = R⁻ᵀw.
        for j in range(k):
            c[j] = _dot(Q[j], y, m)
            u[j] = (w[active[j]] - _dot(R[j], u, j)) / R[j, j]
        _back_substitute(fall, R, c, u, lam, k)
        for j in range(k):
            fall[j] = x[j] - fall[j]
        leaving, t = _first_zero(x, fall, k, 1.0)
        _add(x, -t, fall, k)
        if leaving >= 0:
            _remove(Q, R, active, signs, x, k, leaving)
            k -= 1
            # A column that leaves as soon as it enters was only favoured by rounding.
            entered = -2 if leaving == entered else -1
            continue
        # The residual is the part of y outside the span, plus λ Q u.
        for i in range(m):
            r[i] = y[i]
        for j in range(k):
            _add(r, -c[j], Q[j], m)
        spanned = _dot(r, r, m) < ROUNDING**2
        for i in range(m):
            r[i] *= not spanned
        for j in range(k):
            _add(r, lam * u[j], Q[j], m)
        _pulls(pull, g, A, r, signed)
        for j in range(k if real else 0):
            pull[active[j]] = 0
        best, most, price = -1, 0.0 if spanned else ROUNDING / 100, lam * (1 + slack)
        for j in range(n):
            gain = pull[j] - price * w[j]
            if gain > most:
                best, most = j, gain
        if best >= 0 and entered != -2:
            active[k], x[k] = best, 0
            signs[k] = complex(g[0, best] / pull[best], 0 if real else g[1, best] / pull[best])
            for i in range(m):
                Q[k, i] = A[i, best]
            _turn(Q[k], signs[k])
            _append(Q, R, k)
            entered = k
            if R[k, k] < DEPENDENT:  # Trade it for an active column, leaving A x as it is.
                _back_substitute(fall, R, R[k], u, 0.0, k)
                leaving, x[k] = _first_zero(x, fall, k, np.inf)
                if leaving >= 0:
                    _add(x, -x[k], fall, k)
                    _remove(Q, R, active, signs, x, k + 1, leaving)
                entered = -1 if leaving >= 0 else -2
            else:
                k += 1
            continue
        # This λ is solved. If y is spanned and no sign changes down to the goal, so is the goal.
        _back_substitute(fall, R, c, u, goal, k)
        lowest = highest = 0.0
        for j in range(k):
            lowest, highest = min(lowest, fall[j]), max(highest, fall[j])
        if lam <= max(goal, 1e-18 * top) or (spanned and lowest >= -100 * ROUNDING * highest):
            if not real and slack > LAST_SLACK:
                slack, entered = max(slack / 100, LAST_SLACK), -1
                continue
            for j in range(k):
                if fall[j] > ROUNDING * highest:
                    out[0, active[j]] += fall[j] * signs[j].real
                    out[-1, active[j]] += fall[j] * signs[j].imag
            return True
        lam, entered = max(lam / FALL, goal), -1
        if not real:  # Under a very small λ, rounding would hide which phase is better.
            slack = min(slack, max(1000 * lam / top, LAST_SLACK))
    return False


def _stacked(a: np.ndarray, axis: int) -> np.ndarray:
    """Along an axis: the real parts, then any imaginary parts, each padded to a multiple of 4."""
    spare = [(0, -size % 4 * (i == axis)) for i, size in enumerate(a.shape)]
    parts = (a.real, a.imag) if a.dtype.kind == "c" else (a,)
    return np.ascontiguousarray(np.concatenate([np.pad(part, spare) for part in parts], axis))


def solve(A: np.ndarray, y: np.ndarray, lam: float, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """x (count, n) at w = 1, and whether each converged.

    A (m, n) and y (count, m) are both float64, or both complex128.
    """
    lengths, levels = np.linalg.norm(A, axis=0), np.linalg.norm(y, axis=1)
    lengths[lengths == 0], levels[levels == 0] = 1, 1
    w, real = 1 / lengths, A.dtype.kind == "f"
    A, y = _stacked(A * w, 0), _stacked(y / levels[:, None], 1)
    parts, converged = np.zeros((len(y), 1 if real else 2, len(w))), np.empty(len(y), bool)

    def work(start: int) -> None:
        for i in range(start, min(start + SIGNALS_AT_ONCE, len(y))):
            converged[i] = _solve(parts[i], A, w, y[i], lam / levels[i], signed)

    parallel_map(work, range(0, len(y), SIGNALS_AT_ONCE))
    x = parts[:, 0] if real else parts[:, 0] + 1j * parts[:, 1]
    x *= w
    x *= levels[:, None]
    return x, converged
