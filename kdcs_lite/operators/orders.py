"""The orders in which single-pixel cameras show Hadamard patterns."""

import numpy as np

from .. import checks
from ..errors import InputError

ORDERS = ("natural", "sequency", "zigzag", "cake-cutting")


def check_power_of_two(n: int, name: str) -> None:
    """Raise an InputError that calls n by `name`, unless it is a power of two."""
    if n < 1 or n & (n - 1):
        raise InputError(f"{name} must be a power of two for a Hadamard transform, not {n}")


def sequency_rows(n: int) -> np.ndarray:
    """Entry k is the row of H_n with k sign changes: the bit reversal of k's Gray code.

    Parameters
    ----------
    n : int
        A power of two.

    Returns
    -------
    ndarray of int, (n,)
    """
    rows = np.zeros(1, np.intp)
    while len(rows) < n:
        rows = np.concatenate([2 * rows, 2 * rows[::-1] + 1])
    return rows


def zigzag(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The order of the places (i, j) along JPEG's path: (0,0), (0,1), (1,0), (2,0), (1,1), ..."""
    return np.lexsort((np.where((i + j) % 2, i, j), i + j))


def hadamard_rows(order: str, size: tuple[int, int], count: int | None = None) -> np.ndarray:
    """The first `count` natural-order row numbers for a (height, width) image, flattened by rows.

    With i sign changes down a pattern and j across it:
      natural       Sylvester's order
      sequency      by sign changes along the flattened pattern
      zigzag        JPEG's path over (i, j): (0,0), (0,1), (1,0), (2,0), (1,1), ...
      cake-cutting  by the number of blocks (i + 1)(j + 1), ties by natural index

    Parameters
    ----------
    order : {"natural", "sequency", "zigzag", "cake-cutting"}
    size : tuple of int, (height, width)
        Powers of two.
    count : int, optional
        By default, all height · width rows.

    Returns
    -------
    ndarray of int, (count,)

    Examples
    --------
    >>> hadamard_rows("zigzag", (4, 4), 6).tolist()
    [0, 2, 8, 12, 10, 3]
    """
    checks.one_of(order, ORDERS, "order")
    height, width = size
    check_power_of_two(height, "the height")
    check_power_of_two(width, "the width")
    n = height * width
    count = n if count is None else count
    if not 1 <= count <= n:
        raise InputError(f"a {height}x{width} image has 1 to {n} patterns, not {count}")
    if order == "natural":
        return np.arange(count)
    if order == "sequency":
        return sequency_rows(n)[:count]
    i = np.repeat(np.argsort(sequency_rows(height)), width)
    j = np.tile(np.argsort(sequency_rows(width)), height)
    if order == "zigzag":
        return zigzag(i, j)[:count]
    return np.argsort((i + 1) * (j + 1), kind="stable")[:count]
