"""Which axis of a user's array is which. The library's own order is (..., rx, tx)."""

import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import InputError, option

Axes = str | Sequence[str]
MANY_ANTENNAS = 64  # A longer axis more likely counts channels.


def antennas_last(H: np.ndarray, axes: Axes) -> np.ndarray:
    """Channels whose axes are named, as (..., rx, tx).

    Parameters
    ----------
    H : ndarray
    axes : str or sequence of str
        A name for each axis, such as "tx,rx,subcarrier". Axes other than rx and tx keep their
        order. If rx or tx is not named, there is one such antenna.

    Returns
    -------
    ndarray (..., rx, tx)

    Examples
    --------
    >>> antennas_last(np.zeros((2, 3, 30)), "tx,rx,subcarrier").shape
    (30, 3, 2)
    """
    names = _names(axes)
    if len(names) < H.ndim or max(names.count("rx"), names.count("tx")) != 1:
        raise InputError(
            f"{option('axes')} must name each axis of the channels {H.shape}, with rx and tx once, "
            f"not {','.join(names)}"
        )
    H = H.reshape(H.shape + (1,) * (len(names) - H.ndim))  # MATLAB drops last axes of length 1.
    for name in sorted({"rx", "tx"} - set(names)):
        H, names = H[..., None], [*names, name]
    return np.moveaxis(H, (names.index("rx"), names.index("tx")), (-2, -1))


def arranged_channels(
    H: np.ndarray, axes: Axes | None, rx: int | None = None, tx: int | None = None
) -> np.ndarray:
    """Channels as (..., rx, tx), where no received vectors tell their axes apart.

    Parameters
    ----------
    H : ndarray
    axes : str or sequence of str, optional
        As for `antennas_last`.
    rx, tx : int, optional
        The numbers of antennas, if they are known.

    Returns
    -------
    ndarray (..., rx, tx)

    Raises
    ------
    InputError
        If neither is given and the last two axes do not look like antennas.
    """
    if axes is not None:
        return antennas_last(H, axes)
    if H.ndim < 2 or not H.size:
        raise InputError(f"channels must have shape (count, rx, tx), not {H.shape}")
    if rx is None and tx is None:
        rows, columns = H.shape[-2:]
        count = H.size // (rows * columns)
        wide = columns > max(8, 4 * rows) or columns > max(8, 2 * rows, count)
        if not (wide or rows > max(MANY_ANTENNAS, count, 2 * columns)):
            return H
        orders = ["count,rx", "rx,tx"] if H.ndim == 2 else [_antennas_shortest(H.shape)]
        raise InputError(
            f"channels {H.shape} would have {rows} receive and {columns} transmit antennas. Name "
            f"the axes, as in {' or '.join(option('axes', order) for order in orders)}"
        )
    readings = [antennas_last(H, order) for order in _orders(H.ndim)]
    fitting = [h for h in readings if rx in (None, h.shape[-2]) and tx in (None, h.shape[-1])]
    if fitting and (fitting[0] is readings[0] or len({h.shape[-2:] for h in fitting}) == 1):
        return fitting[0]
    raise InputError(
        f"{'several' if fitting else 'no'} axes of the channels {H.shape} fit rx = {rx or 'any'} "
        f"and tx = {tx or 'any'}: name them with {option('axes')}"
    )


def arranged_grid(
    H: np.ndarray, y: np.ndarray, axes: Axes | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """As `arranged_link`, but any leading axes are kept: H (..., rx, tx) and y (..., rx).

    Those of H broadcast to those of y, of which there is at least one.
    """
    named, vectors = H if axes is None else antennas_last(H, axes), [y]
    if axes is not None and "rx" in (names := [name for name in _names(axes) if name != "tx"]):
        # Where both fit, the vectors are taken to lie as the channels do.
        vectors[:0] = [np.moveaxis(y, names.index("rx"), -1)] if y.ndim == len(names) else []
    for rows in vectors if y.ndim > 2 and named.ndim > 1 else []:
        if named.shape[-2] == rows.shape[-1] and broadcasts(named.shape[:-2], rows.shape[:-1]):
            return named, rows, ()
    if (H.ndim > 3 and axes is None) or y.squeeze().ndim > 2:
        raise InputError(
            "channels (..., rx, tx) must broadcast to received vectors (..., rx), with an axis of "
            f"length 1 wherever a channel is shared, but they are {named.shape} and {y.shape}"
        )
    return arranged_link(H, y, axes)


def broadcasts(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    """Whether an array of this shape broadcasts to `whole`."""
    pairs = zip(shape[::-1], whole[::-1], strict=False)
    return len(shape) <= len(whole) and all(n in (1, other) for n, other in pairs)


def arranged_link(
    H: np.ndarray, y: np.ndarray, axes: Axes | None
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """Channels and received vectors in the library's order, each settled by the other's shape.

    Parameters
    ----------
    H, y : ndarray
        The vectors may be rows or columns, and may have further axes of length 1.
    axes : str or sequence of str, optional
        Of H, as for `antennas_last`.

    Returns
    -------
    H : ndarray (count or 1, rx, tx)
    y : ndarray (count, rx)
    notes : tuple of str
        What was taken, unless that was the library's order or the one given.

    Raises
    ------
    InputError
        If no order fits, or several are plausible.
    """
    y_shape, y = y.shape, np.atleast_2d(y if y.ndim < 3 else y.squeeze())
    if axes is None and _fits(stack := _stacked(H), y):
        return stack, y, ()

    given = f"channels {H.shape} and received vectors {y_shape}"
    orders = list(_orders(H.ndim)) if axes is None else [",".join(_names(axes))]
    readings: dict[tuple[int, ...], tuple[str, np.ndarray, np.ndarray]] = {}
    for order in orders if H.ndim < 4 or axes is not None else []:
        arranged = antennas_last(H, order)
        stack = _stacked(arranged)
        # Where both fit, the vectors are taken to lie as the channels do.
        for vectors in (y.T, y) if re.match("[rt]x", order) and arranged.ndim > 2 else (y, y.T):
            if _fits(stack, vectors):
                readings.setdefault((len(vectors), *stack.shape[1:]), (order, stack, vectors))
                break
    if not readings:
        raise InputError(
            f"channels (count, rx, tx) or (rx, tx) and received vectors (count, rx) are needed, "
            f"but no order of the axes makes them of {given}"
        )
    # One vector is plausible, and so are many more vectors than antennas.
    likely = [shape for shape in readings if shape[0] == 1 or shape[0] >= 2 * max(8, *shape[1:])]
    if len(readings) > 1 and len(likely) != 1:
        choices = (
            f"{option('axes', order)} for {count} vector(s) at {rx} rx and {tx} tx"
            for (count, rx, tx), (order, _, _) in readings.items()
        )
        raise InputError(f"{given} can be read in several ways: pass {', or '.join(choices)}")
    order, H, y = readings[likely[0] if likely else next(iter(readings))]
    note = (
        f"took the channels' axes as {order}: {len(y)} vector(s), {H.shape[1]} rx, {H.shape[2]} tx"
    )
    return H, y, (note,) * (axes is None)


def _names(axes: Axes) -> list[str]:
    names = re.findall(r"\w+", axes) if isinstance(axes, str) else axes
    return [str(name).lower() for name in names]


def _orders(ndim: int) -> Iterator[str]:
    """Every way to name so many axes: the library's first, and rx before tx sooner than after."""
    pairs = sorted(itertools.combinations(range(ndim), 2), reverse=True)
    for rx, tx in [*pairs, *(pair[::-1] for pair in pairs)]:
        yield ",".join({rx: "rx", tx: "tx"}.get(axis, "count") for axis in range(ndim))
    if ndim == 2:  # MATLAB saves (count, rx, 1) as (count, rx).
        yield from ("count,rx", "rx,count")


def _antennas_shortest(shape: tuple[int, ...]) -> str:
    """Names for the axes that make the two shortest the antennas, with rx the longer."""
    tx, rx = sorted(range(len(shape)), key=lambda axis: (shape[axis], -axis))[:2]
    return ",".join({rx: "rx", tx: "tx"}.get(axis, "count") for axis in range(len(shape)))


def _stacked(H: np.ndarray) -> np.ndarray:
    return H[None] if H.ndim == 2 else H


def _fits(H: np.ndarray, y: np.ndarray) -> bool:
    return H.ndim == 3 and y.ndim == 2 and H.shape[1] == y.shape[1] and len(H) in (1, len(y))
