"""Learned MIMO detectors over a grid of channel errors, teachers and students."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from .. import checks, mimo
from ..files import write_table
from ..training import varied
from .grids import cells, label
from .jobs import Job, checkpoint_for, load_arrays, save_arrays
from .runner import Results
from .summaries import Row, Study, draw_curves, estimate, gain_bars, grouped, text_table

TRAINING_SNR = (7.0, 13.0)
CLASSICAL = "classical EP"


def train_detector(
    out: Path, link: mimo.Link, recipe: mimo.Recipe, seed: int, teacher: Path | None = None
) -> None:
    """A job: train on `link` over TRAINING_SNR, and save the model."""
    guide = mimo.Model.load(teacher) if teacher else None
    options: dict[str, Any] = {"seed": seed, "checkpoint": checkpoint_for(out)}
    mimo.train(link, TRAINING_SNR, preset=recipe, teacher=guide, **options).save(out)


def score_detector(
    out: Path, link: mimo.Link, model: Path | str, snrs: Sequence[float], vectors: int
) -> None:
    """Every detector meets the same vectors. `model` may name a classical one."""
    detector = model if isinstance(model, str) else mimo.Model.load(model)
    points = mimo.error_rates(link, {"": detector}, snrs, errors=vectors, most_vectors=vectors)
    save_arrays(out, ber=np.array([point.ber for point in points if point.detector == ""]))


def detector_study(
    sigmas: Sequence[float],
    students: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    repetitions: int = 1,
    tx: int = 30,
    rx: int = 60,
    snrs: Sequence[float] = (7, 10, 13),
    vectors: int = 100_000,
    **shared: Any,
) -> Study:
    """Bit error rates for real BPSK under drift, at DetNet's SNR, beside classical EP's.

    `gain` is the fall in errors from the first student's, as a share of them, seed by seed.

    Parameters
    ----------
    sigmas : sequence of float
        The channel's errors σ.
    students : mapping of str to mapping, optional
        Each student's own settings by its name. By default, one student with no teacher.
    repetitions : int
        Seeds, on which the students are paired.
    tx, rx : int
        Antennas.
    snrs : sequence of float
        Of the test, in dB.
    vectors : int
        Of the test, at each SNR.
    **shared
        Settings of every student: `preset`, `teacher` as in `grids.cells`, and changes to the
        preset as in `training.varied`.

    Returns
    -------
    Study

    Examples
    --------
    >>> len(detector_study([0.3], repetitions=3, tx=4, rx=8).jobs)  # three seeds, and EP
    4
    """
    checks.whole(vectors, 1, "vectors")
    snrs = checks.finite_real(snrs, "the SNRs").ravel().tolist()

    def build(sigma: float, seed: int, own: dict[str, Any], teacher: Job | None, _: int) -> Job:
        recipe = varied(
            checks.named(own.pop("preset", "detnet"), mimo.PRESETS, "preset"), "network", own
        )
        link = mimo.Link(tx, rx, "bpsk", "detnet", real=True, sigma=sigma)
        return Job(train_detector, link=link, recipe=recipe, seed=seed, teacher=teacher)

    def scoring(link: mimo.Link, model: Job | str) -> Job:
        return Job(score_detector, link=link, model=model, snrs=snrs, vectors=vectors)

    scores = []
    for sigma, own in groupby(
        cells(build, sigmas, students, repetitions, shared), lambda c: c.sigma
    ):
        for cell in own:
            link = cell.jobs[0].settings["link"]
            scores.append((cell.labels, [scoring(link, job) for job in cell.jobs]))
        scores.append(
            ({"sigma": sigma, "student": CLASSICAL, "teacher_sigma": None}, [scoring(link, "ep")])
        )

    def report(results: Results, stem: Path) -> str:
        rows = []
        firsts: dict[float, np.ndarray] = {}
        for labels, jobs in scores:
            ber = np.array([load_arrays(results(job))["ber"] for job in jobs])
            first = firsts.setdefault(labels["sigma"], ber)
            for snr, ours, theirs in zip(snrs, ber.T, first[: len(ber)].T, strict=True):
                gain = None if first is ber or not theirs.any() else (theirs - ours) / theirs.mean()
                rows.append(
                    labels | {"detnet_snr_db": snr} | estimate("ber", ours) | estimate("gain", gain)
                )
        write_table(stem, rows)
        _plot(rows, stem)
        return text_table(rows)

    return Study([job for _, jobs in scores for job in jobs], report)


def _plot(rows: list[Row], stem: Path) -> None:
    from ..plots import Figure, save_figure

    panels, students = grouped(rows, "sigma"), len(grouped(rows, "student"))
    if students > 4:
        top = max(row["detnet_snr_db"] for row in rows)
        last = [row for row in rows if row["detnet_snr_db"] == top]
        save_figure(
            gain_bars(last, f"share of errors saved at DetNet's SNR of {top:g} dB"), f"{stem}.png"
        )
        return
    figure = Figure((0.5 + 3.2 * len(panels), 3.8), layout="constrained")
    grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    colours: dict[str, str] = {}
    grid[0].set(yscale="log", ylabel="bit error rate")
    for axes, ((sigma,), own) in zip(grid, panels.items(), strict=True):
        axes.set(title=f"sigma {sigma:g}", xlabel="DetNet's SNR (dB)")
        draw_curves(
            axes, [row for row in own if row["ber"]], "detnet_snr_db", "ber", label, colours
        )
    save_figure(figure, f"{stem}.png")
