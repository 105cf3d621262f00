"""Holding a result against its readings: the one check that pictures and detections share.

If the stated setup is right, the residual r = y − A x̂ of an acquisition is noise, so

    ρ = ‖r‖² / (ν s²)  ~  χ²_ν / ν

for noise of variance s² and ν real degrees of freedom. `residual_test` judges each acquisition by
that law. `enforce` refuses those that fail, and names the usual mistake that explains them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from .errors import MisfitError, option

FALSE_ALARMS = 1e-6  # the chance that noise alone fails one acquisition
MOST_LISTED = 5


@dataclass(frozen=True)
class Fit:
    """How well a result explains its readings.

    Parameters
    ----------
    residual : ndarray (...)
        For each acquisition, the power of its residual over the power that noise accounts for.
        It is near 1 or below for a good fit, and NaN where it cannot be measured.
    passed : ndarray of bool (...)
        Whether each acquisition passed the check.
    notes : tuple of str
        What a user should know, in sentences.
    """

    residual: np.ndarray
    passed: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every acquisition passed."""
        return bool(self.passed.all())

    def noting(self, *notes: str) -> Fit:
        """The same fit with more notes."""
        return replace(self, notes=(*self.notes, *notes))


@dataclass(frozen=True)
class Alternative:
    """A usual mistake, and how the readings fit once it is put right.

    Parameters
    ----------
    advice : str
        The cause and what to pass, such as "they fit zigzag order: pass --order zigzag".
    fit : callable
        Returns the `Fit` under that setup. It is called only after the check has failed, and need
        only cover some of the acquisitions that failed.
    """

    advice: str
    fit: Callable[[], Fit]


def chi_square_limit(freedom: ArrayLike, false_alarms: float = FALSE_ALARMS) -> np.ndarray:
    """The value that χ²_ν / ν exceeds with probability `false_alarms`.

    Wilson and Hilferty: (χ²_ν / ν)^⅓ is nearly normal, with variance v = 2 / 9ν and mean 1 − v.

    Parameters
    ----------
    freedom : array_like (...)
        ν, in real degrees of freedom: two for each complex reading.
    false_alarms : float

    Returns
    -------
    ndarray (...)
    """
    v = 2 / (9 * np.asarray(freedom, float))
    return (1 - v - NormalDist().inv_cdf(false_alarms) * np.sqrt(v)) ** 3


def residual_test(
    power: ArrayLike,
    variance: ArrayLike,
    freedom: ArrayLike,
    *,
    slack: float = 1.0,
    false_alarms: float = FALSE_ALARMS,
) -> Fit:
    """Judge each acquisition by its residual against the noise.

    Parameters
    ----------
    power : array_like (...)
        The mean of |r|² over each acquisition's readings.
    variance : array_like (...)
        The value of `power` that the noise, and any known error of the setup, accounts for.
    freedom : array_like (...)
        The real degrees of freedom in `power`: two for each complex reading.
    slack : float
        The factor by which `variance` may be too low in a setup that is right.
    false_alarms : float
        The chance that an acquisition fails although its variance is within the slack.

    Returns
    -------
    Fit

    Examples
    --------
    >>> residual_test([0.012, 0.9], variance=0.01, freedom=64).passed
    array([ True, False])
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        rho = np.where(np.equal(power, 0), 0.0, np.divide(power, variance))
    return Fit(rho, np.asarray(~(rho > slack * chi_square_limit(freedom, false_alarms))))


def best_alternative(alternatives: Iterable[Alternative], share: float = 0.9) -> str | None:
    """The advice of the alternative that fits best, if any fits.

    Parameters
    ----------
    alternatives : iterable of Alternative
        Among equals, the first wins.
    share : float
        The share of its acquisitions that must pass for an alternative to count.

    Returns
    -------
    str or None
    """
    fits = [(alternative.advice, alternative.fit()) for alternative in alternatives]
    fitting = [(advice, fit) for advice, fit in fits if np.mean(fit.passed) >= share]
    return min(fitting, key=lambda pair: np.median(pair[1].residual))[0] if fitting else None


def enforce(
    fit: Fit,
    alternatives: Iterable[Alternative] = (),
    *,
    otherwise: str,
    problem: str | None = None,
    items: str = "acquisition",
    force: bool = False,
) -> Fit:
    """Pass a good fit through, and refuse a bad one with its likely cause.

    Parameters
    ----------
    fit : Fit
    alternatives : iterable of Alternative
        The usual mistakes. They are tried only on failure, so a generator costs nothing otherwise.
    otherwise : str
        The advice when no alternative fits.
    problem : str, optional
        What is wrong. By default, the size of the failed residuals against the noise.
    items : str
        What the message calls one acquisition.
    force : bool
        Put the message among the fit's notes, and do not raise it.

    Returns
    -------
    Fit

    Raises
    ------
    MisfitError
        If any acquisition failed, unless `force` is set.
    """
    if fit.ok:
        return fit
    if problem is None:
        times = np.median(fit.residual[~fit.passed])
        shown = f"{times:,.0f}" if 100 <= times < 1e9 else f"{times:.3g}"
        problem = f"the readings do not fit: the residual has {shown} times the noise's power"
    advice = best_alternative(alternatives) or otherwise
    message = f"{problem}{which_failed(fit.passed, items)}; {advice}"
    if force:
        return fit.noting(message)
    raise MisfitError(f"{message}. To get the result anyway, pass {option('force', True)}")


def which_failed(passed: np.ndarray, items: str = "acquisition") -> str:
    """Words such as " in 2 of 5 acquisitions (1, 3, counted from 0)"; none if there is only one.

    Parameters
    ----------
    passed : ndarray of bool (...)
    items : str
        What to call one acquisition.

    Returns
    -------
    str
    """
    if passed.size == 1:
        return ""
    if not passed.any():
        return f" in all {passed.size:,} {items}s"
    places = np.argwhere(~passed)
    listed = [str(p[0] if len(p) == 1 else tuple(p)) for p in places[:MOST_LISTED].tolist()]
    listed += ["..."] * (len(places) > MOST_LISTED)
    return f" in {len(places):,} of {passed.size:,} {items}s ({', '.join(listed)}, counted from 0)"
