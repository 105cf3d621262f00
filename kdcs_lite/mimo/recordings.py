"""What a receiver recorded of a link, and its simulation through an impaired radio."""

from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from .axes import Axes, arranged_grid
from .channels import finite_items
from .constellations import Constellation
from .inputs import long_axes, stated
from .link import Link
from .radio import Radio
from .searches import Received


@dataclass(frozen=True, repr=False)
class Recording:
    """Channels and received vectors to learn from, with what was sent if that is known.

    Parameters
    ----------
    H, y, modulation, noise_var, channel_error_var, skip_non_finite, axes
        As for `detect`.
    sent : array_like (..., tx), or (..., tx, bits in a symbol), optional
        The symbols, which may be any pilots of the constellation's mean energy; or their bits.
    """

    H: Any
    y: Any
    modulation: Any
    noise_var: Any
    channel_error_var: Any = 0.0
    sent: Any = None
    _: KW_ONLY
    skip_non_finite: InitVar[bool] = False
    axes: InitVar[Axes | None] = None

    def __post_init__(self, skip_non_finite: bool, axes: Axes | None) -> None:
        H, y = checks.floating(self.H, "channels"), checks.floating(self.y, "received vectors")
        H, y, _ = arranged_grid(H, y, axes)
        constellation = Constellation.of(self.modulation)
        received = stated(H, y, constellation, self.noise_var, self.channel_error_var)
        usable = y.any(axis=-1) & H.any(axis=(-2, -1))  # Empty subcarriers say nothing.
        usable &= finite_items(H, 2, "channels", skip_non_finite)
        usable &= finite_items(y, 1, "received vectors", skip_non_finite)
        order = np.random.default_rng(0).permutation(np.flatnonzero(usable))
        if len(order) < 10:
            raise InputError(f"at least 10 vectors that are not zero are needed, not {len(order)}")
        sent = self.sent
        if sent is not None:
            sent = _symbols(sent, (*usable.shape, H.shape[-1]), usable, constellation)
        vars(self).update(H=H, y=y, sent=sent, _received=received, _order=order)

    def sample(self, most: int) -> tuple[Received, np.ndarray | None]:
        """Up to so many vectors in a random order, and their symbols (count, tx) if known."""
        received, items = vars(self)["_received"], vars(self)["_order"][:most]
        sent = None if self.sent is None else self.sent.reshape(len(received), -1)[items]
        return received[items], sent


def _symbols(
    values: Any, shape: tuple[int, ...], usable: np.ndarray, constellation: Constellation
) -> np.ndarray:
    """The symbols (..., tx) that the user gave as such, in columns, or as bits."""
    x, bits = checks.floating(values, "the sent symbols"), constellation.bits_per_symbol
    as_bits = (*shape, bits), (*shape[:-1], shape[-1] * bits)
    if long_axes(x.shape) in map(long_axes, as_bits) and np.isin(x, (0, 1)).all():
        x = constellation.modulate(x.reshape(as_bits[1]))
    elif long_axes(x.shape) != long_axes(shape):
        x = x.T if x.shape == shape[::-1] else x
        if x.shape != shape:
            raise InputError(
                f"the sent symbols must be {shape}, or bits {as_bits[0]}, not {x.shape}"
            )
    x = x.reshape(shape)
    used, axes = checks.finite(x[usable], "the sent symbols"), constellation.axes
    if (axes == 2) != np.iscomplex(used).any():
        raise InputError(
            f"the sent symbols of {constellation.name} must be {('real', 'complex')[axes - 1]}"
        )
    excess = np.mean(abs(used) ** 2) / (axes * constellation.energy)
    if not abs(np.log(excess)) < 0.2 + 3 * used.size**-0.5:
        raise InputError(
            f"the sent symbols have {excess:.3g} times the mean energy of {constellation.name}: "
            "scale them as `detect` returns them"
        )
    return x if axes == 2 else x.real


def simulate(
    link: Link, count: int, snr_db: float, radio: Radio | None = None, seed: int = 0
) -> Recording:
    """Record a link through a radio whose impairments are no part of the known channels.

    Parameters
    ----------
    link : Link
    count : int
        Of vectors.
    snr_db : float
        In the link's convention, for an ideal radio.
    radio : Radio, optional
        By default an ideal one.
    seed : int
        Of the channels, symbols and noise, which do not depend on the radio.

    Returns
    -------
    Recording

    Examples
    --------
    >>> simulate(Link(2, 4, "qpsk", "receive"), 50, 20, Radio.random(2, 4)).y.shape
    (50, 4)
    """
    checks.whole(count, 10, "the count")
    checks.whole(seed, 0, "the seed")
    checks.finite_real(snr_db, "the SNR")
    checks.fits_memory(64 * count * link.rx * link.tx, "the recording", "make it shorter")
    rng, radio = (
        np.random.default_rng([seed, 0, 5]),
        radio or Radio.ideal(link.tx, link.rx, link.real),
    )
    H, indices = link.draw(count, rng)
    radio.check_fits(H, link.real)
    x, V = link.constellation.points(indices), link.noise_variance(H, snr_db)
    E = np.full(count, float(link.sigma) ** 2)
    y = radio.read(H, x, V, E, rng)
    if link.pilots is not None:
        H, E = link.estimated(H, V, rng)
    return Recording(H, y, link.modulation, V, E, x)
