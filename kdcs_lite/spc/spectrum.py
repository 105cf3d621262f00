"""Readings from a table of a transform's coefficients, in which some were not measured."""

import numpy as np

from ..errors import AmbiguityError, InputError, option
from ..images import Size
from ..operators import Family, Fourier, Operator
from .layout import Layout
from .phase_steps import angles, demodulated, fourier_patterns

CLEAR = 1.2  # times by which one order of a table must put more of its weight on coarse patterns


def spectrum_readings(
    table: np.ndarray, A: Operator, size: Size, layout: Layout
) -> tuple[np.ndarray, str]:
    """The readings of A's patterns that a table holds.

    Parameters
    ----------
    table : ndarray ([count, ]height, width[, channels])
        Entries that were not measured are NaN, or else 0 if none is NaN. With phase steps, the
        exposures take the channels' place. A Fourier table may be `rfft2`'s half.
    A : Operator
    size : (height, width)
    layout : Layout

    Returns
    -------
    y : ndarray (count, m, channels)
        NaN where the table has none.
    order : str
        The order that the table is in.
    """
    if not isinstance(A, Family):
        raise InputError(f"a table of coefficients needs a {option('family')} of patterns")
    table = _as_stack(table, size, isinstance(A, Fourier))
    if np.isinf(table).any():
        raise InputError("the table has infinite entries: write NaN where nothing was measured")
    if not np.isnan(table).any():
        table = np.where(table.any(axis=3, keepdims=True), table, np.nan)
    if layout.phases is not None:
        phi = angles(layout.phases)
        if table.shape[3] != len(phi) or table.dtype.kind == "c":
            raise InputError(f"a table of exposures must be real, of shape {(*size, len(phi))}")
        F = demodulated(table.reshape(len(table), -1, len(phi), 1), phi)
        table = (F[:, :, 0] + 1j * F[:, :, 1]).reshape(len(table), *size, 1)
    if table.dtype.kind == "c":
        fourier_patterns(A)
    elif isinstance(A, Fourier):
        raise InputError(f"a Fourier table must be complex; for exposures, pass {option('phases')}")
    readings = A.from_table(np.moveaxis(table, 3, 1), size)
    order = layout.spectrum_order or _likeliest(readings, A, size)
    if order not in readings:
        raise InputError(f"a {A.name} table's order is {' or '.join(readings)}, not {order}")
    y = readings[order].swapaxes(1, 2)
    if layout.spectrum == "orthonormal":
        y = y * A.orthonormal_scale()[:, None].astype(y.dtype)
    return y, order


def _as_stack(table: np.ndarray, size: Size, may_be_half: bool) -> np.ndarray:
    """(count, height, width, channels)."""
    shapes = [size, (size[0], size[1] // 2 + 1)][: 1 + may_be_half]
    stack = table[None] if table.ndim < 4 and table.shape[:2] in shapes else table
    stack = stack[..., None] if stack.ndim == 3 else stack
    if stack.ndim != 4 or stack.shape[1:3] not in shapes:
        raise InputError(
            f"a table for {size[0]}x{size[1]} images has shape ([count, ]{size[0]}, {size[1]}"
            f"[, channels]), not {table.shape}: check {option('size')}"
        )
    if table.ndim == 3 and table.shape[:2] in shapes and table.shape[1:] in shapes:
        raise AmbiguityError(
            f"a table of shape {table.shape} reads both ways: give it all four axes, (count, "
            "height, width, channels)"
        )
    other_half = ((0, 0), (0, 0), (0, size[1] - stack.shape[2]), (0, 0))
    if stack.shape[2] < size[1] and not np.isnan(stack).any():
        return np.pad(stack, other_half)
    return np.pad(stack, other_half, constant_values=np.nan)


def _likeliest(readings: dict[str, np.ndarray], A: Family, size: Size) -> str:
    """The order under which the large coefficients belong to coarse patterns."""
    orders, y = list(readings), np.nan_to_num(list(readings.values())).astype(float)
    differ = (y != y[0]).any(axis=(0, 1, 2))
    if not differ.any():
        return orders[0]
    i, j = A.sign_changes(size)  # type: ignore[misc]
    weights = np.square(y).sum(axis=(1, 2)) @ (differ / ((i + 1) * (j + 1)))
    if weights.max() < CLEAR**2 * weights.min():
        choices = " or ".join(option("spectrum_order", order) for order in orders)
        raise AmbiguityError(f"the table's order does not show in its values: pass {choices}")
    return orders[weights.argmax()]
