"""The camera's network over a grid of errors, teachers and students."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, spc
from ..files import write_table
from ..images import as_images
from ..training import varied
from .grids import cells, label
from .jobs import Job, checkpoint_for, load_arrays, save_arrays
from .runner import Results
from .summaries import Row, Study, draw_curves, estimate, gain_bars, grouped, text_table

SAMPLES = 6  # test images that are kept for the figures


@dataclass(frozen=True)
class Rig:
    """A simulated camera with cake-cutting patterns. `seed` fixes its error, unless it drifts.

    Parameters
    ----------
    sigma : float
    drift : bool
    seed : int
    size, count : int
        The side of its images, and its number of patterns.
    """

    sigma: float
    drift: bool
    seed: int = 0
    size: int = 32
    count: int = 256

    def camera(self) -> spc.Camera:
        """The camera itself, with its error."""
        ideal = spc.Camera.hadamard(self.size, "cake-cutting", self.count)
        return ideal.simulated(self.sigma, drift=self.drift, seed=self.seed)


def train_camera(
    out: Path,
    data: Path,
    rig: Rig,
    recipe: spc.Recipe,
    steps: int,
    seed: int,
    teacher: Path | None = None,
    images: int | None = None,
    unlabelled: int = 0,
) -> None:
    """`images` limits the true images. Of `unlabelled` others, the teacher has only readings."""
    scenes, guide = load_arrays(data)["train"], spc.Model.load(teacher) if teacher else None
    if images is not None:
        scenes = scenes[np.random.default_rng(seed).permutation(len(scenes))]
    readings = (
        guide.camera.read(scenes[images:][:unlabelled], seed) if guide and unlabelled else None
    )
    model = spc.train(
        scenes[:images],
        rig.camera(),
        preset=recipe,
        teacher=guide,
        unlabelled=readings,
        steps=steps,
        seed=seed,
        checkpoint=checkpoint_for(out),
    )
    model.save(out)


def score_camera(out: Path, data: Path, rig: Rig, model: Path) -> None:
    """A job: the mean PSNR and SSIM of `model` on the test images, with SAMPLES of them."""
    truth = as_images(load_arrays(data)["test"], rig.size)
    estimates = spc.Model.load(model).reconstruct(rig.camera().read(truth), force=True)
    score = spc.score(truth, estimates)
    save_arrays(
        out,
        psnr=score.psnr,
        ssim=score.ssim or 0,
        truth=truth[:SAMPLES],
        samples=estimates[:SAMPLES],
    )


def camera_study(
    train: ArrayLike,
    test: ArrayLike,
    sigmas: Sequence[float],
    students: Mapping[str, Mapping[str, Any]] | None = None,
    *,
    repetitions: int = 1,
    drift: bool = False,
    size: int = 32,
    count: int = 256,
    **shared: Any,
) -> Study:
    """PSNR and SSIM on the test images. `gain` is in dB over the first student, seed by seed.

    Parameters
    ----------
    train, test : array_like, (count, height, width[, 3])
        Images, which are resized to `size`.
    sigmas : sequence of float
        The camera's errors σ.
    students : mapping of str to mapping, optional
        Each student's own settings by its name. By default, one student with no teacher.
    repetitions : int
        Seeds, on which the students are paired.
    drift : bool
        Draw the error anew for each image, not once for each seed.
    size, count : int
        The side of the camera's images, and its number of cake-cutting patterns.
    **shared
        Settings of every student: `preset`, `steps`, `images`, `unlabelled`, `teacher` as in
        `grids.cells`, and changes to the preset as in `training.varied`.

    Returns
    -------
    Study

    Examples
    --------
    >>> images = np.random.default_rng(0).random((20, 8, 8))
    >>> students = {"alone": {}, "taught": {"teacher": {"share": 0.5}}}
    >>> study = camera_study(images, images, [0.3, 0.9], students, size=8, count=16, steps=100)
    >>> len(study.jobs)  # a test for each σ and student, which needs their training
    4
    """
    data = Job(save_arrays, train=np.asarray(train))
    unseen = Job(save_arrays, test=np.asarray(test))
    as_images(np.asarray(test), size)
    checks.flag(drift, "drift")

    def build(
        sigma: float, seed: int, own: dict[str, Any], teacher: Job | None, error_seed: int
    ) -> Job:
        preset = checks.named(own.pop("preset", "fast"), spc.PRESETS, "preset")
        least = {"steps": 1, "images": 1, "unlabelled": 0}
        options = {name: own.pop(name) for name in least if name in own or name == "steps"}
        for name, value in options.items():
            checks.whole(value, least[name], name)
        recipe = varied(preset, "architecture", own)
        rig = Rig(sigma, drift and sigma > 0, 0 if drift or not sigma else error_seed, size, count)
        checks.at_least(sigma, 0, "sigma")
        return Job(
            train_camera, data=data, rig=rig, recipe=recipe, seed=seed, teacher=teacher, **options
        )

    grid = list(cells(build, sigmas, students, repetitions, shared))
    scores = [
        [Job(score_camera, data=unseen, rig=job.settings["rig"], model=job) for job in cell.jobs]
        for cell in grid
    ]

    def report(results: Results, stem: Path) -> str:
        found = [[load_arrays(results(job)) for job in jobs] for jobs in scores]
        rows = []
        firsts: dict[float, np.ndarray] = {}
        for cell, seeds in zip(grid, found, strict=True):
            psnr, ssim = (np.array([seed[name] for seed in seeds]) for name in ("psnr", "ssim"))
            first = firsts.setdefault(cell.sigma, psnr)
            gain = estimate("gain", None if first is psnr else psnr - first[: len(psnr)])
            rows.append(cell.labels | estimate("psnr", psnr) | {"ssim": float(ssim.mean())} | gain)
        write_table(stem, rows)
        _plot(rows, [seeds[0] for seeds in found], stem)
        return text_table(rows)

    return Study([job for jobs in scores for job in jobs], report)


def _plot(rows: list[Row], found: list[dict[str, np.ndarray]], stem: Path) -> None:
    from ..plots import Figure, comparison, save_figure

    by_sigma = grouped(
        [row | result | {"psnr": row["psnr"]} for row, result in zip(rows, found, strict=True)],
        "sigma",
    )
    if len(by_sigma) > 2 or len(rows) == len(by_sigma):
        figure = Figure((6, 4.2), layout="constrained")
        draw_curves(
            figure.add_subplot(xlabel="sigma", ylabel="PSNR (dB)"), rows, "sigma", "psnr", label, {}
        )
    else:
        figure = gain_bars(rows, "gain in PSNR (dB)")
    save_figure(figure, f"{stem}.png")
    pictures = {"true scene": found[0]["truth"]}
    for (sigma,), own in by_sigma.items():  # The first student, and the best of the others
        for row in (own[0], *sorted(own[1:], key=lambda row: row["psnr"])[-1:]):
            pictures[f"sigma {sigma:g}, {row['psnr']:.1f} dB\n{label(row)}"] = row["samples"]
    save_figure(comparison(pictures), f"{stem}-samples.png")
