"""The channel and its error's variance, from known pilots.

For pilots X (pilots, tx), a block receives Y = X Hᵀ + W. If H's entries have power P, the linear
MMSE estimate, whose error is uncorrelated with it as `detect` needs, is

    Ĥᵀ = (XᴴX + V/P I)⁻¹ Xᴴ Y,   with error variance V tr (XᴴX + V/P I)⁻¹ / tx.

P comes from the part of all blocks' Y that X explains, and V, unless it is given, from the rest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..consistency import enforce, residual_test
from ..errors import InputError, option
from .channels import finite_items
from .misfit import SLACK
from .searches import ROUNDING


class ChannelEstimate(NamedTuple):
    """What `detect` needs to know of each block.

    Attributes
    ----------
    channels : ndarray (..., rx, tx)
    noise_var, channel_error_var : ndarray (...)
    """

    channels: np.ndarray
    noise_var: np.ndarray
    channel_error_var: np.ndarray


def estimate_channel(
    pilots: ArrayLike,
    received: ArrayLike,
    noise_var: ArrayLike | None = None,
    *,
    skip_non_finite: bool = False,
    force: bool = False,
) -> ChannelEstimate:
    """Estimate each block's channel from its pilots, in any units.

    Parameters
    ----------
    pilots : array_like (pilots, tx) or (..., pilots, tx)
        The vectors that were sent, on the scale of the data's symbols. They need not be orthogonal.
    received : array_like (..., pilots, rx)
    noise_var : float or array_like (...), optional
        With more pilots than transmitters, one for all blocks can be measured instead.
    skip_non_finite : bool
        Give blocks with NaN or infinity a channel of NaN, which `detect` can skip.
    force : bool
        Return an estimate that leaves far more than the stated noise unexplained.

    Returns
    -------
    ChannelEstimate

    Examples
    --------
    >>> found = estimate_channel([[1], [-1]], [[2.1], [-1.9]])
    >>> found.channels.round(2), found.noise_var.round(2), found.channel_error_var.round(2)
    (array([[1.99]]), np.float64(0.02), np.float64(0.01))
    """
    X, Y = checks.finite(pilots, "the pilots"), checks.floating(received, "the received pilots")
    V = checks.finite_real(0.0 if noise_var is None else noise_var, "the noise variance")
    layout = "pilots must be (..., pilots, tx) and received ones (..., pilots, rx), one in each row"
    if min(X.ndim, Y.ndim) < 2 or X.shape[-2] != Y.shape[-2] or not (X.size and Y.size):
        raise InputError(f"{layout}, not {X.shape} and {Y.shape}")
    (length, tx), rx, blocks = X.shape[-2:], Y.shape[-1], Y.shape[:-2]
    try:
        np.broadcast_to(X, (*blocks, length, tx))
        V = np.broadcast_to(V.astype(float), blocks)
    except ValueError:
        raise InputError(
            f"pilots {X.shape} and noise variances {V.shape} must broadcast to the blocks {blocks}"
        ) from None
    checks.at_least(V.min(), 0, "the noise variance")
    U, s, Vh = np.linalg.svd(X.astype(np.result_type(X, float)), full_matrices=False)
    if length < tx or not (s[..., -1] > 1e-6 * s[..., 0]).all():
        raise InputError(f"{length} pilots cannot tell these {tx} transmitters apart: {layout}")
    good = finite_items(Y, 2, "blocks of received pilots", skip_non_finite)
    Y = np.where(good[..., None, None], Y, 0)
    along = U.conj().mT @ Y
    explained, left = (np.sum(abs(a[good]) ** 2, axis=(1, 2)) for a in (along, Y - U @ along))
    if not explained.any():
        raise InputError("the received pilots are all zero")

    spare = (length - tx) * rx
    if noise_var is None and not spare:
        raise InputError(f"{tx} pilots leave nothing to measure noise: give {option('noise_var')}")
    if noise_var is None:
        V = np.full(blocks, left.mean() / spare)
    elif spare:
        stated = spare * V[good].mean() + ROUNDING * explained.mean()
        enforce(
            residual_test(left.mean(), stated, spare * len(left), slack=SLACK),
            otherwise=f"check the pilots and their order, or leave {option('noise_var')} out",
            force=force,
        )
    signal = max(explained.mean() - tx * rx * V[good].mean(), 0.01 * explained.mean())
    ridge = s**2 + V[..., None] / (signal / (rx * tx * np.mean(s**2)))  # XᴴX + V/P, along Vh
    H = (Vh.conj().mT @ ((s / ridge)[..., None] * along)).mT
    return ChannelEstimate(
        np.where(good[..., None, None], H, np.nan), +V, V * np.mean(1 / ridge, -1)
    )
