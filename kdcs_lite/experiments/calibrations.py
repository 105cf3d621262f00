"""What readings of unknown scenes are worth to a camera with a fixed error."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, spc
from ..errors import InputError
from ..files import write_table
from ..images import as_images
from ..training import varied
from .cameras import Rig, score_camera, train_camera
from .jobs import Job, load_arrays, save_arrays
from .runner import Results
from .summaries import Row, Study, draw_curves, estimate, text_table

METHODS = ("self-training", "unknown scenes", "true pairs")  # those that use the real readings


def train_from_readings(
    out: Path,
    data: Path,
    scenes: Path,
    rig: Rig,
    method: str,
    count: int,
    recipe: spc.Recipe,
    steps: int,
    rounds: int,
    seed: int,
    teacher: Path | None = None,
) -> None:
    """A job: a model by one of METHODS, from images and the rig's readings of `count` scenes."""
    images, truth = load_arrays(data)["train"], load_arrays(scenes)["scenes"]
    truth = truth[np.random.default_rng(seed).permutation(len(truth))[:count]]
    readings, nominal = rig.camera().read(truth, seed), replace(rig, sigma=0).camera()
    options: dict[str, Any] = {"preset": recipe, "steps": steps, "seed": seed}
    if teacher is not None:
        guide = spc.Model.load(teacher)
        pictures = np.asarray(guide.reconstruct(readings, force=True))
        spc.train(pictures, nominal, readings, teacher=guide, **options).save(out)
        return
    if method == "true pairs":
        camera = spc.calibrate(truth, readings, nominal, errors=["dense"])
    else:
        camera = spc.calibrate(None, readings, nominal, unpaired=images, rounds=rounds, seed=seed)
    spc.train(images, camera, **options).save(out)


def calibration_study(
    train: ArrayLike,
    test: ArrayLike,
    sigma: float,
    acquisitions: Sequence[int],
    *,
    steps: int,
    rounds: int,
    repetitions: int = 1,
    size: int = 32,
    count: int = 256,
    **changes: Any,
) -> Study:
    """PSNR against the number of real acquisitions. `gain` is over no calibration, seed by seed.

    With no calibration, the network trains under drift of the right σ. Distillation adds the
    paper's losses, from a teacher on an exact camera. Self-training goes on from the first network,
    on the real readings and its own pictures of them, and leaves the operator alone. The last two
    calibrate: from the readings alone, and from the readings with their true scenes.

    Parameters
    ----------
    train, test : array_like, (count, height, width[, 3])
        The last of `train` are the scenes that the camera reads, and the others unpaired images.
    sigma : float
        The fixed error's σ. Each seed has its own camera.
    acquisitions : sequence of int
    steps, rounds : int
        Of each network's training, and at most of a calibration from unknown scenes.
    repetitions : int
    size, count : int
        The side of the camera's images, and its number of cake-cutting patterns.
    **changes
        To the preset "fast", as in `training.varied`.

    Returns
    -------
    Study
    """
    checks.positive(sigma, "sigma")
    checks.whole(repetitions, 1, "repetitions", 1000)
    for name, value in (("steps", steps), ("rounds", rounds)):
        checks.whole(value, 1, name)
    for number in acquisitions:
        checks.whole(number, spc.calibration.LEAST_PAIRS, "a number of acquisitions")
    images, scenes = np.split(np.asarray(train), [-max(acquisitions)])
    if not len(images):
        raise InputError(f"{max(acquisitions)} acquisitions leave none of the images to train on")
    as_images(np.asarray(test), size)
    data, seen = Job(save_arrays, train=images), Job(save_arrays, scenes=scenes)
    unseen = Job(save_arrays, test=np.asarray(test))
    recipe = varied(spc.PRESETS["fast"], "architecture", changes)
    nominal = replace(recipe, calibrated=False)
    printed = replace(nominal, warm_start=False, distillation=spc.PRESETS["paper"].distillation)

    scores: dict[tuple[str, int], list[Job]] = {}
    for seed in range(repetitions):
        real, shared = Rig(sigma, False, seed, size, count), {"data": data, "steps": steps}
        drifting, exact = replace(real, drift=True), Rig(0, False, 0, size, count)
        plain = Job(train_camera, rig=drifting, recipe=nominal, seed=seed, **shared)
        teacher = Job(train_camera, rig=exact, recipe=nominal, seed=seed, **shared)
        taught = Job(
            train_camera, rig=drifting, recipe=printed, seed=seed, teacher=teacher, **shared
        )
        models = {("no calibration", 0): plain, ("distillation", 0): taught}
        for method, number in ((m, number) for m in METHODS for number in acquisitions):
            models[method, number] = Job(
                train_from_readings,
                scenes=seen,
                rig=real,
                method=method,
                count=number,
                recipe=nominal if method == "self-training" else recipe,
                rounds=rounds * (method == "unknown scenes"),
                seed=seed,
                teacher=plain if method == "self-training" else None,
                **shared,
            )
        for key, model in models.items():
            scores.setdefault(key, []).append(Job(score_camera, data=unseen, rig=real, model=model))

    def report(results: Results, stem: Path) -> str:
        psnr = [np.array([load_arrays(results(j))["psnr"] for j in own]) for own in scores.values()]
        rows = [
            {"method": method, "acquisitions": number}
            | estimate("psnr", own)
            | estimate("gain", None if own is psnr[0] else own - psnr[0])
            for (method, number), own in zip(scores, psnr, strict=True)
        ]
        write_table(stem, rows)
        _plot(rows, acquisitions, stem)
        return text_table(rows)

    return Study([job for jobs in scores.values() for job in jobs], report)


def _plot(rows: list[Row], acquisitions: Sequence[int], stem: Path) -> None:
    from ..plots import Figure, save_figure

    # A method that needs no readings is a level line.
    points = [
        row | {"acquisitions": number}
        for row in rows
        for number in acquisitions
        if row["acquisitions"] in (0, number)
    ]
    figure = Figure((6, 4.2), layout="constrained")
    axes = figure.add_subplot(xlabel="acquisitions", ylabel="PSNR (dB)", xscale="log")
    draw_curves(axes, points, "acquisitions", "psnr", lambda row: row["method"], {})
    save_figure(figure, f"{stem}.png")
