"""What a user states of a link, checked and laid out as one row for each vector or channel."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError, option
from .axes import broadcasts
from .constellations import Constellation
from .link import MOST_ANTENNAS
from .radio import Radio
from .searches import Received

SUREST_PRIOR = 50.0  # A surer prior, even an infinite one, counts as this.
ASYMMETRY = 1e-4  # that a file's few digits may leave in a covariance, over its diagonal


def stated(
    H: np.ndarray,
    y: np.ndarray,
    constellation: Constellation,
    noise_var: ArrayLike | None,
    channel_error_var: ArrayLike,
    noise_cov: ArrayLike | None = None,
    radio: Radio | None = None,
) -> Received:
    """y = (H + E) x + w through a `radio`, with white noise, and each distinct channel kept once.

    H (..., rx, tx) broadcasts to y (..., rx). The rest is as for `detect`.
    """
    shape, (rx, tx) = y.shape[:-1], H.shape[-2:]
    checks.whole(rx, 1, "rx", MOST_ANTENNAS)
    checks.whole(tx, 1, "tx", MOST_ANTENNAS)
    H, E, W = _once(H, 2), _variances(channel_error_var, shape, "error"), None
    V: Any = (
        None
        if noise_var is None or noise_cov is not None
        else _variances(noise_var, shape, "noise")
    )
    energy, image = tx * constellation.axes * constellation.energy, None
    if radio is not None:
        H, image, y, V, E = radio.applied(H, y, V, E, constellation)
    if noise_cov is not None:
        # With S + E ‖x‖² I = L Lᴴ at the mean ‖x‖², W = L⁻¹ leaves noise of unit variance. Of that,
        # the channel's error has the share E ‖x‖² tr(W Wᴴ) / rx.
        W = _whitener(_covariance(noise_cov, shape, rx), E * energy)
        E = E * np.sum(abs(W) ** 2, axis=(-2, -1)) / rx
        V = np.maximum(1 - E * energy, 0)
        H, y, image = W @ H, (W @ y[..., None])[..., 0], None if image is None else W @ image
    elif noise_var is None:
        raise InputError(f"give the noise, as {option('noise_var')} or {option('noise_cov')}")
    if H.shape[:-2] == shape or math.prod(shape) < 2:
        own, channel = shape, None
    else:
        own = np.broadcast_shapes(H.shape[:-2], np.shape(V), np.shape(E))
        numbers = np.arange(math.prod(own)).reshape(own)
        channel = None if numbers.size == math.prod(shape) else _rows(numbers, shape, 0)
    H, V, E = _rows(H, own, 2), _rows(V, own, 0), _rows(E, own, 0)
    image, W = (None if array is None else _rows(array, own, 2) for array in (image, W))
    return Received(H, y.reshape(-1, rx), V, E, constellation, channel, image, W)


def prior_bits(values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """Soft bits of the result's shape (..., tx, bits), as (count, tx, bits)."""
    llr = checks.real(values, "the priors")
    # A file may lack axes of length 1, or hold each vector's bits in one row.
    allowed = (shape, (*shape[:-2], shape[-2] * shape[-1]))
    if long_axes(llr.shape) not in map(long_axes, allowed):
        raise InputError(
            f"the priors must have the shape {shape}, for (..., tx, bits in a symbol), "
            f"not {llr.shape}"
        )
    if np.isnan(llr).any():
        raise InputError("the priors hold NaN: give 0 for a bit of which nothing is known")
    return np.clip(llr, -SUREST_PRIOR, SUREST_PRIOR, dtype=float).reshape(-1, *shape[-2:])


def long_axes(shape: tuple[int, ...]) -> list[int]:
    """The shape without its axes of length 1, which a file may lack."""
    return [n for n in shape if n != 1]


def _once(array: np.ndarray, last: int) -> np.ndarray:
    """The array without the repeats that broadcasting gave it, before its `last` axes."""
    steps = array.strides[: array.ndim - last]
    return array if all(steps) else array[tuple(slice(None if step else 1) for step in steps)]


def _rows(array: Any, shape: tuple[int, ...], last: int) -> np.ndarray:
    """The array's leading axes broadcast to `shape`, as one axis before its `last` ones."""
    if isinstance(array, float):
        return np.full(math.prod(shape), array)
    item = array.shape[array.ndim - last :]
    whole = array if array.shape == shape + item else np.broadcast_to(array, shape + item)
    return whole.reshape(-1, *item)


def _variances(values: ArrayLike, shape: tuple[int, ...], name: str) -> Any:
    """A number, or an array that broadcasts to the vectors' leading axes."""
    if isinstance(values, float) and 0 <= values < math.inf:
        return values
    array = checks.floating(values, f"the {name} variance")
    if array.size == 1 or long_axes(array.shape) == long_axes(shape):
        array = array.reshape(() if array.size == 1 else shape)
    if not broadcasts(array.shape, shape):
        square = array.ndim > 1 and array.shape[-1] == array.shape[-2] and name == "noise"
        raise InputError(
            f"the {name} variance must be a number, or broadcast to the vectors {shape}, not "
            f"{array.shape}" + f". For a covariance, pass {option('noise_cov')}" * square
        )
    array = checks.finite_real(array, f"the {name} variance")
    if (array < 0).any():
        raise InputError(
            f"the {name} variance must not be negative: if {array.min():g} is in dB, pass "
            f"{10 ** (array.min() / 10):.3g}"
        )
    return _once(array, 0).astype(np.float64)


def _covariance(values: ArrayLike, shape: tuple[int, ...], rx: int) -> np.ndarray:
    """Hermitian matrices (..., rx, rx) that broadcast to the vectors' leading axes."""
    S = np.atleast_2d(checks.floating(values, "the noise covariance"))
    if S.shape[-2:] != (rx, rx) or not broadcasts(S.shape[:-2], shape):
        raise InputError(
            f"the noise covariance must be ({rx}, {rx}), or (..., {rx}, {rx}) and broadcast to the "
            f"vectors {shape}, not {S.shape}"
        )
    S = checks.finite(_once(S, 2), "the noise covariance")
    scale = abs(np.diagonal(S, 0, -2, -1)).max(axis=-1)[..., None, None]
    if (abs(S - S.mT.conj()) > ASYMMETRY * scale).any():
        raise InputError("the noise covariance is not Hermitian: it must be E[w wᴴ], equal to Sᴴ")
    return S


def _whitener(S: np.ndarray, extra: Any) -> np.ndarray:
    """L⁻¹ for L Lᴴ = S + extra I. S itself must be positive definite."""
    rx, exact = S.shape[-1], S.astype(np.promote_types(S.dtype, float))
    try:
        L = np.linalg.cholesky(exact)
        pivots, diagonal = (np.diagonal(M, 0, -2, -1).real for M in (L, S))
        if (pivots**2 < rx * np.finfo(S.dtype).eps * diagonal).any():
            raise np.linalg.LinAlgError
    except np.linalg.LinAlgError:
        raise InputError(
            "the noise covariance is not positive definite: its least eigenvalue is "
            f"{np.linalg.eigvalsh(S).min():.2g}. It must hold the noise as well as the interference"
        ) from None
    if np.any(extra):
        L = np.linalg.cholesky(exact + np.multiply.outer(extra, np.eye(rx)))
    return np.linalg.inv(L)
