"""The default allocation: whichever candidate the user's own decoder does best with."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..kernels.threads import blas_threads
from ..progress import share_bar
from .allocation import Allocation, iterative, proportional, to_budget, uniform
from .candidates import candidates
from .signals import as_held, as_rows, entry_variances
from .trials import Task

FLOOR = 0.02  # of P: every entry stays measurable
ROUNDS = ((0.2, 5), (0.6, 2))  # the share of the trials that a round takes, and who goes on
EXACT = 1e-9  # of the signals' variance: a smaller error is an exact recovery
LEAST_FAILURES = 0.03  # of the trials. With fewer, their count is too noisy to choose by.
PUBLISHED = ("uniform", "proportional", "iterative")


@blas_threads(1)
def best_allocation(
    signals: ArrayLike,
    validation: ArrayLike,
    task: Task,
    power: float = 1.0,
    *,
    trials: int = 3000,
    batch: int = 300,
    floor: float = FLOOR,
    seed: int = 0,
    show_progress: bool = False,
) -> Allocation:
    """Race the candidates on validation signals, then hold the best against the published three.

    All meet the same matrices and noise. Where nearly every signal is recovered exactly, the race
    is run with fewer measurements, so that the widest margin wins.

    Parameters
    ----------
    signals, validation : array_like (count, ...)
        What the candidates are made from, and what they are judged on.
    task : Task
    power : float
        P, the mean variance.
    trials : int
        How many signals each finalist decodes.
    batch : int
        The iterative allocation's B.
    floor : float
        The least variance, over P.
    seed : int
    show_progress : bool

    Returns
    -------
    Allocation
        Its history lists the finalists with their errors, the winner first.
    """
    x = as_rows(signals)
    held = as_held(validation, x.shape[1])
    checks.whole(trials, 1, "trials", 10**6)
    exact, rng = EXACT * entry_variances(x).mean(), np.random.default_rng([seed, 1])
    checks.fits_memory(8 * trials * x.shape[1], "the validation", "use fewer trials")

    def contest(names: list[str], task: Task, share: float) -> dict[str, np.ndarray]:
        """Each one's errors, best first. Among exact ones the first named wins."""
        count = max(round(share * trials), 1)
        chosen, draws = held[np.resize(rng.permutation(len(held)), count)], int(rng.integers(2**32))
        matrices = min(max(count // 25, 2), 40)
        errors = {k: np.concatenate(task.errors(pool[k], chosen, matrices, draws)) for k in names}
        return dict(sorted(errors.items(), key=lambda item: max(item[1].mean(), exact)))

    learned = iterative(x, task, power, batch=batch, seed=seed, show_progress=show_progress)
    with share_bar("searching allocations", 0, show_progress) as show:
        weights = candidates(x, task.measurements, task.noise_var / power)
        pool = {name: to_budget(w, power, floor) for name, w in weights.items()}
        leaders, race = list(pool), task
        pool["uniform"] = uniform(x.shape[1], power)
        pool["proportional"] = proportional(x, power, floor)
        pool["iterative"] = to_budget(learned.variances, power, floor)
        show(0.2)
        while race.measurements > 1:
            errors = contest(leaders[:1], race, ROUNDS[0][0])[leaders[0]]
            if np.mean(errors > exact) >= LEAST_FAILURES:
                break
            race = replace(race, measurements=min(race.measurements * 4 // 5, x.shape[1]))
        for done, (share, going_on) in enumerate(ROUNDS):
            leaders = list(contest(leaders, race, share))[:going_on]
            show(0.45 + 0.25 * done)
        final = contest([*leaders, *PUBLISHED], task, 1.0)
    history = [{"candidate": name, "error": float(e.mean())} for name, e in final.items()]
    return Allocation(pool[next(iter(final))], history)
