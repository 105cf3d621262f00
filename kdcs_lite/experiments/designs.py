"""Comparing measurement designs: each method's error against ℓ and the noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, design
from ..design.allocation import check_budget
from ..design.fitting import MOST_HELD
from ..design.priors import GENERATIVE
from ..design.search import EXACT
from ..design.signals import as_rows, as_signals, entry_variances, split
from ..design.trials import check_setting
from ..errors import InputError
from ..files import write_table
from .jobs import MOST_JOBS, Job, checkpoint_for, load_arrays, save_arrays
from .runner import Results
from .summaries import Row, Study, draw_curves, estimate, grouped, text_table

METHODS = (*design.METHODS, "l1-ae")
UNROLLED = "unrolled"  # ℓ1-AE's own network, as a decoder


def train_decoder(out: Path, data: Path, prior: str, **training: Any) -> None:
    """A job: fit `prior` to the training signals, and save it inside a design."""
    signals = load_arrays(data)["train"]
    options: dict[str, Any] = (
        training | {"checkpoint": checkpoint_for(out)} if prior in GENERATIVE else {}
    )
    design.fit(signals, 1, 0, prior, "uniform", **options).save(out)


def _decoder(path: Path, search: Mapping[str, Any]) -> Any:
    decoder = design.Design.load(path).task.decoder
    return replace(decoder, **search) if isinstance(decoder, design.LatentSearch) else decoder


def allocate(out: Path, data: Path, decoder: Path, search: dict[str, Any], **options: Any) -> None:
    """A job: the design that `design.fit` makes for the prior saved in `decoder`."""
    arrays, prior = load_arrays(data), _decoder(decoder, search)
    design.fit(arrays["train"], prior=prior, validation=arrays["validation"], **options).save(out)


def learn_matrix(
    out: Path, data: Path, measurements: int, noise_var: float, **options: Any
) -> None:
    """A job: ℓ1-AE's matrix (ℓ, n) and network, saved as a design."""
    arrays = load_arrays(data)
    train, held = arrays["train"], arrays["validation"]
    learned = design.train_l1_autoencoder(
        train, held, measurements, noise_var, checkpoint=checkpoint_for(out), **options
    )
    task = design.Task(learned, measurements, noise_var)
    design.Design(np.mean(learned.matrix**2, axis=0), train.shape[1:], task, "l1-ae").save(out)


def measure(
    out: Path,
    data: Path,
    allocation: Path,
    decoder: Path,
    search: dict[str, Any],
    matrices: int,
    seed: int,
) -> None:
    """A job: the mean error of each group of test signals (matrices,), and the share exact."""
    made, x = design.Design.load(allocation), as_rows(load_arrays(data)["test"])
    own, task = made.task.decoder, replace(made.task, decoder=_decoder(decoder, search))
    given = own.matrix if isinstance(own, design.L1Autoencoder) else made.variances
    groups = task.errors(given, x, matrices, seed)
    exact = np.concatenate(groups) <= EXACT * np.mean(x**2)
    save_arrays(out, errors=np.array([group.mean() for group in groups]), exact=exact.mean())


def design_study(
    signals: ArrayLike,
    settings: Sequence[tuple[int, float]],
    priors: Sequence[str],
    methods: Sequence[str] = design.METHODS,
    *,
    test: ArrayLike | None = None,
    validation: ArrayLike | None = None,
    matrices: int = 20,
    power: float = 1.0,
    floor: float | None = None,
    trials: int | None = None,
    training: Mapping[str, Any] | None = None,
    search: Mapping[str, Any] | None = None,
    l1_steps: int | None = None,
    repetitions: int = 1,
    seed: int = 0,
) -> Study:
    """Every method at every (ℓ, noise variance), designed for the first prior and decoded by each.

    Parameters
    ----------
    signals : array_like, (count, ...)
    settings : sequence of (int, float)
        Pairs of ℓ and noise variance.
    priors : sequence of str
        Names in `design.PRIORS`.
    methods : sequence of str
        Names in `design.METHODS`, or "l1-ae". `gain` is against the first.
    test, validation : array_like, (count, ...), optional
        By default, each is a fifth of the signals, held out.
    matrices : int
        The test signals form this many groups, each with its own A. Groups are independent, so the
        intervals cover both matrices and signals. All methods meet the same draws.
    power, floor, trials
        As in `design.fit`.
    training, search : mapping, optional
        Options of `train_vae` and of `LatentSearch`.
    l1_steps : int, optional
        ℓ1-AE's budget.
    repetitions : int
        Of each design and its test, with new seeds. Each group's errors are averaged.
    seed : int

    Returns
    -------
    Study

    Examples
    --------
    >>> from kdcs_lite import datasets, experiments
    >>> x = datasets.power_law_sparse(200, 30, 3)
    >>> study = design_study(x, [(8, 0.1)], ["gaussian"], ["uniform", "proportional"])
    >>> table = study.report(experiments.run(study.jobs, "jobs"), Path("designs"))
    >>> [line.split()[3] for line in table.splitlines()]
    ['method', 'uniform', 'proportional']
    """
    train = as_signals(signals)
    train, test = split(train, MOST_HELD, seed + 1) if test is None else (train, test)
    train, validation = split(train, MOST_HELD, seed) if validation is None else (train, validation)
    held = {"validation": as_signals(validation), "test": as_signals(test)}
    for name, part in held.items():
        if part[0].size != train[0].size:
            raise InputError(f"{name} signals have shape {part.shape[1:]}, not {train.shape[1:]}")
    entry_variances(as_rows(train))
    check_budget(power, floor or 0)
    if not (len(settings) and priors and methods):
        raise InputError("a study needs at least one setting, one prior and one method")
    checks.whole(matrices, 1, "matrices", 10_000)
    for names, known, kind in ((priors, design.PRIORS, "prior"), (methods, METHODS, "method")):
        for name in names:
            checks.one_of(name, known, kind)
    data, search = Job(save_arrays, train=train, validation=held["validation"]), dict(search or {})
    unseen = Job(save_arrays, test=held["test"])
    decoders = {
        p: Job(train_decoder, data=data, prior=p, seed=seed, **training or {}) for p in priors
    }
    checks.whole(repetitions, 1, "repetitions", 1000)
    size = len(settings) * len(methods) * len(decoders) * repetitions
    checks.whole(size, 1, "the grid's size", MOST_JOBS)

    def allocation(measurements: int, noise_var: float, method: str, seed: int) -> Job:
        check_setting(measurements, noise_var)
        task = {"measurements": measurements, "noise_var": noise_var, "power": float(power)}
        if method == "l1-ae":
            budget = {} if l1_steps is None else {"steps": l1_steps}
            return Job(learn_matrix, data=data, seed=seed, **task, **budget)
        options = {"floor": floor, "trials": trials if method == "auto" else None, "seed": seed}
        return Job(
            allocate,
            data=data,
            decoder=decoders[priors[0]],
            search=search,
            method=method,
            **task,
            **options,
        )

    made: dict[tuple, Job] = {}
    measured: dict[tuple, list[Job]] = {}
    for (measurements, noise_var), method, r in product(settings, methods, range(repetitions)):
        job = allocation(measurements, float(noise_var), method, seed + r)
        made.setdefault((measurements, float(noise_var), method), job)
        draws = {"search": search, "matrices": matrices, "seed": seed + repetitions + r}
        for name, decoder in (
            decoders | {UNROLLED: job} if method == "l1-ae" else decoders
        ).items():
            measured.setdefault((measurements, float(noise_var), name, method), []).append(
                Job(measure, data=unseen, allocation=job, decoder=decoder, **draws)
            )

    def report(results: Results, stem: Path) -> str:
        def averaged(jobs: list[Job]) -> dict[str, np.ndarray]:
            found = [load_arrays(results(job)) for job in jobs]
            return {name: np.mean([each[name] for each in found], axis=0) for name in found[0]}

        rows = _rows({key: averaged(jobs) for key, jobs in measured.items()}, methods[0])
        write_table(stem, rows)
        _plot_errors(rows, Path(f"{stem}.png"))
        _plot_maps({key: design.Design.load(results(job)) for key, job in made.items()}, stem)
        return text_table(rows)

    return Study([job for jobs in measured.values() for job in jobs], report)


def _rows(found: Mapping[tuple, dict[str, np.ndarray]], first: str) -> list[Row]:
    """`gain` is the fall in error from the first method's, as a share of it, on paired draws."""
    rows = []
    for (measurements, noise_var, decoder, method), result in sorted(
        found.items(), key=lambda item: item[0][:3]
    ):
        errors, other = result["errors"], found.get((measurements, noise_var, decoder, first))
        row = {
            "measurements": measurements,
            "noise_var": noise_var,
            "decoder": decoder,
            "method": method,
        }
        row |= estimate("error", errors) | {"exact": float(result["exact"])}
        gain = None
        if other is not None and method != first and other["exact"] < 1:
            gain = (other["errors"] - errors) / other["errors"].mean()
        rows.append(row | estimate("gain", gain))
    return rows


def _plot_errors(rows: list[Row], path: Path) -> None:
    from ..plots import Figure, save_figure

    x, other = "measurements", "noise_var"
    if len(grouped(rows, other)) > len(grouped(rows, x)):
        x, other = other, x
    panels = grouped([row for row in rows if row["decoder"] != UNROLLED], other, "decoder")
    down, across = -(-len(panels) // 3), min(len(panels), 3)
    figure = Figure((4.5 * across, 3.6 * down), layout="constrained")
    least = 1e-7 * (max(row["error"] for row in rows) or 1.0)
    colours: dict[str, str] = {}
    for i, ((value, decoder), own) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, i, yscale="log", xlabel=x)
        axes.set(ylabel="squared error per entry", title=f"{decoder}, {other} {value:g}")
        shown = [row | {"error": max(row["error"], least)} for row in own]
        draw_curves(axes, shown, x, "error", lambda row: row["method"], colours)
        if min(row["error"] for row in own) < least:
            axes.set_ylim(bottom=least / 1.5)
            axes.text(min(row[x] for row in own), least, "exact", va="bottom")
    save_figure(figure, path)


def _plot_maps(designs: Mapping[tuple, design.Design], stem: Path) -> None:
    from ..plots import save_figure, variance_maps

    maps: dict[str, dict[str, np.ndarray]] = {}
    for (measurements, noise_var, method), made in designs.items():
        row = maps.setdefault(f"{measurements} readings\nnoise variance {noise_var:g}", {})
        row[method] = made.variances.reshape(made.shape)
    save_figure(variance_maps(maps), f"{stem}-maps.png")
