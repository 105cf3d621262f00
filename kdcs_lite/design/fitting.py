"""From signals to a design."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..errors import InputError
from .allocation import Allocation, check_budget, iterative, proportional, to_budget, uniform
from .model import Design
from .priors import GENERATIVE, UNTRAINED, effort, make_decoder
from .search import FLOOR, best_allocation
from .signals import as_signals, count_first, split
from .sparse import L1
from .trials import Decoder, Task, check_setting

METHODS = ("auto", "uniform", "proportional", "iterative")
MOST_HELD = 2000


def fit(
    signals: ArrayLike,
    measurements: int,
    noise_var: float = 0.0,
    prior: str | Decoder = "gaussian",
    method: str = "auto",
    *,
    basis: str = "auto",
    power: float = 1.0,
    floor: float | None = None,
    validation: ArrayLike | None = None,
    axes: str | None = None,
    batch: int | None = None,
    trials: int | None = None,
    seed: int = 0,
    show_progress: bool = False,
    **training: Any,
) -> Design:
    """Allocate the matrix's power for signals like these and for a decoder.

    Parameters
    ----------
    signals : array_like (count, ...)
    measurements : int
        ℓ, the matrix's rows.
    noise_var : float
        σ², for each reading.
    prior : str or callable
        A name in PRIORS, or your own decoder(A, y, noise_var).
    method : {"auto", "uniform", "proportional", "iterative"}
    basis : str
        For the priors `sparse` and `lasso`, as in `L1.in_basis`. "samples" is none.
    power : float
        P, the mean variance.
    floor : float, optional
        The least variance, over P. By default it is 0.02 for "auto", and otherwise 0.
    validation : array_like (count, ...), optional
        What "auto" chooses on. By default a fifth of the signals is held out, also from a named
        prior's training. A decoder that you trained needs signals that it has not seen.
    axes : str, optional
        Of both, such as "height,width,count", or "count" if that comes first. By default it does,
        unless a stack can only be read the other way.
    batch, trials : int, optional
        How many signals are decoded, as in `iterative` and `best_allocation`. By default, fewer
        for slow decoders and long signals.
    seed : int
    show_progress : bool
    **training
        Options of `train_vae`, for the generative priors.

    Returns
    -------
    Design

    Examples
    --------
    >>> signals = np.random.default_rng(0).normal(size=(200, 4)) * [3, 1, 0.1, 0.1]
    >>> made = fit(signals, measurements=2, method="proportional")
    >>> made.matrix().shape, int(made.variances.argmax())
    ((2, 4), 0)
    """
    checks.one_of(method, METHODS, "method")
    checks.whole(seed, 0, "the seed")
    signals = as_signals(count_first(signals, axes))
    validation = None if validation is None else count_first(validation, axes)
    floor = FLOOR * (method == "auto") if floor is None else floor
    shape, n = signals.shape[1:], signals[0].size
    check_setting(measurements, noise_var)
    check_budget(power, floor)
    checks.fits_memory(8 * measurements * n, "the matrix", "use fewer measurements")
    if training and prior not in GENERATIVE:
        raise InputError(
            f"only a generative prior that is trained here takes {', '.join(training)}"
        )
    if basis != "auto" and prior not in tuple(UNTRAINED):
        raise InputError("only the priors sparse and lasso take a basis")
    if method == "auto" and validation is None:
        signals, validation = split(signals, MOST_HELD, seed)
    if isinstance(prior, str):
        training |= {"seed": seed, "show_progress": show_progress}
        prior = make_decoder(prior, signals, basis=basis, **training)
    if isinstance(prior, L1) and prior.nonnegative and signals.min() < -0.1 * signals.max():
        raise InputError(
            f"the signals fall to {signals.min():.3g}, which a non-negative prior cannot recover: "
            "use sparse or lasso"
        )
    task = Task(prior, measurements, noise_var)
    usual_batch, usual_trials = effort(prior, measurements, n)
    options: dict[str, Any] = {"seed": seed, "show_progress": show_progress}
    options["batch"] = usual_batch if batch is None else batch
    if method == "uniform":
        found = Allocation(uniform(n))
    elif method == "proportional":
        found = Allocation(proportional(signals))
    elif method == "iterative":
        found = iterative(signals, task, power, **options)
    else:
        options["trials"] = usual_trials if trials is None else trials
        found = best_allocation(
            signals, np.asarray(validation), task, power, floor=floor, **options
        )
    return Design(to_budget(found.variances, power, floor), shape, task, method, found.history)
