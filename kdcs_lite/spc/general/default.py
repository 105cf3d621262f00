"""The default picture: the general network's, leaning on `blend` where that predicts better."""

import numpy as np

from ... import checks
from ...images import Size
from ...kernels.threads import blas_threads
from ...progress import share_bar
from ...solvers.inverse import DampedInverse
from .inference import Problem
from .leaning import beats_its_start, leaning
from .noise import at_found_noise
from .weights import GeneralModel, shipped
from .withheld import Withholding

PIXELS_AT_ONCE = 1 << 17
LARGE = 1 << 15  # pixels, from which the readings can spare FEW of their number
FEW = 128


@blas_threads(1)  # BLAS's idle threads would spin on the cores that the network needs.
def solve(
    inverse: DampedInverse,
    y: np.ndarray,
    size: Size,
    s: np.ndarray | None = None,
    *,
    lean: bool = True,
    model: GeneralModel | None = None,
    show_progress: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """Pictures of one channel from readings, by the general model.

    Parameters
    ----------
    inverse : DampedInverse
        Of any real operator (m, n).
    y : ndarray, (..., m)
        In any units. A scene may have both signs.
    size : (int, int)
        The pictures' height and width.
    s : ndarray, (...), optional
        The deviation of a reading's noise. By default it is estimated.
    lean : bool, optional
        Whether to lean on `blend` as far as withheld readings favour it.
    model : GeneralModel, optional
        In place of the one in the package.
    show_progress : bool, optional

    Returns
    -------
    x : ndarray, (..., n)
    s : ndarray, (...)
        The noise that was assumed.

    Examples
    --------
    >>> from kdcs_lite.operators import Hadamard, hadamard_rows
    >>> A = Hadamard(256, hadamard_rows("zigzag", (16, 16), 64))
    >>> x, s = solve(DampedInverse(A), A.forward(np.linspace(0, 1, 256)), (16, 16))
    >>> bool(abs(x - np.linspace(0, 1, 256)).max() < 0.05)
    True
    """
    y = checks.finite_real(y, "readings")
    (m, n), batch, model = inverse.A.shape, y.shape[:-1], model or shipped()
    noise = np.empty(batch) if s is None else np.array(np.broadcast_to(s, batch), float)
    y, noise = y.reshape(-1, m), noise.reshape(-1)
    x = np.empty((len(y), n), y.dtype)
    fewer = Withholding(inverse, size, FEW) if lean and n >= LARGE and m >= 30 * FEW else None

    def first_look(y: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's signals, and whether each needs no further trial."""
        if fewer:
            return beats_its_start(model, fewer, y, size, s)
        return Problem(inverse, y, size, s).solve(model).astype(y.dtype), np.full(len(y), not lean)

    with share_bar("general", 0, show_progress) as show:
        for part in parts_of(len(y), n):
            # Readings of unit size keep single precision in range, whatever their units.
            unit = np.abs(y[part], dtype=float).max(axis=1, keepdims=True)
            unit[unit == 0] = 1
            own, told = (y[part] / unit).astype(y.dtype), s is not None
            given = noise[part] / unit[:, 0] if told else None
            (pictures, clear), found = at_found_noise(first_look, inverse, own, size, given)
            if (k := ~clear).any():
                pictures[k], found[k] = leaning(
                    pictures[k], model, inverse, own[k], size, found[k], told
                )
            x[part], noise[part] = unit * pictures, unit[:, 0] * found
            show(part.stop / len(y))
    return x.reshape(*batch, n), noise.reshape(batch)


def parts_of(count: int, pixels: int) -> list[slice]:
    """The pictures that are solved together, which bounds the memory."""
    step = max(PIXELS_AT_ONCE // pixels, 1)
    return [slice(i, min(i + step, count)) for i in range(0, count, step)]
