"""One level of a periodic orthogonal wavelet transform, along the middle axis of (count, n, width).

With k = ⌊n/2⌋:  a_i = Σ_t low_t x[(2i + t) mod 2k], and d_i likewise under `high`. The result is
a, then the last entry of x if n is odd, then d.
"""

import numpy as np

from .compiler import kernel

TAPS = 8


@kernel
def split(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The transform of x, for filters (TAPS,) and n ≥ 2."""
    (count, n, width), out = x.shape, np.empty_like(x)
    k, edge = n // 2, max(n // 2 - TAPS // 2 + 1, 0) if width == 1 else 0
    for c in range(count):
        flat, a, d = x[c].ravel(), out[c, :k].ravel(), out[c, n - k :].ravel()
        for i in range(edge):  # Where nothing wraps around, a single column is one loop.
            smooth = detail = x.dtype.type(0)
            for t in range(TAPS):
                smooth += low[t] * flat[2 * i + t]
                detail += high[t] * flat[2 * i + t]
            a[i], d[i] = smooth, detail
        out[c, edge:k] = out[c, n - k + edge :] = 0
        for i in range(edge, k):
            for t in range(TAPS):
                row, l, h = (2 * i + t) % (2 * k), low[t], high[t]
                for j in range(width):
                    out[c, i, j] += l * x[c, row, j]
                for j in range(width):
                    out[c, n - k + i, j] += h * x[c, row, j]
        for j in range(width * (n % 2)):
            out[c, k, j] = x[c, n - 1, j]
    return out


@kernel
def merge(y: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The adjoint of `split`, which is its inverse."""
    (count, n, width), out = y.shape, np.zeros_like(y)
    k, edge = n // 2, min(TAPS // 2 - 1, n // 2) if width == 1 else n // 2
    for c in range(count):
        flat, a, d = out[c].ravel(), y[c, :k].ravel(), y[c, n - k :].ravel()
        for i in range(edge):
            for t in range(TAPS):
                row, l, h = (i - t // 2) % k, low[t], high[t]
                for j in range(width):
                    out[c, 2 * i + t % 2, j] += l * y[c, row, j] + h * y[c, n - k + row, j]
        for i in range(k - edge):  # as in `split`
            even = odd = y.dtype.type(0)
            for t in range(TAPS // 2):
                back = TAPS - 2 - 2 * t
                even += low[back] * a[i + t] + high[back] * d[i + t]
                odd += low[back + 1] * a[i + t] + high[back + 1] * d[i + t]
            flat[2 * i + TAPS - 2], flat[2 * i + TAPS - 1] = even, odd
        for j in range(width * (n % 2)):
            out[c, n - 1, j] = y[c, k, j]
    return out
