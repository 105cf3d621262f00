"""Runs whose checkpoints and results release 0.3.0 stored in version_1/runs.

They use its public API only. With that release on the path, this script wrote those files.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import autograd.numpy as anp
import numpy as np

from kdcs_lite import design, experiments, mimo, nn, operators, spc, training

FOLDER = Path(__file__).parent / "version_1" / "runs"
IMAGES = np.random.default_rng(0).random((40, 4, 4))
IDEAL = spc.Camera.hadamard(4, count=8)
LINK = mimo.Link(1, 2, "qpsk", "receive", sigma=0.1)
FAST = spc.Recipe(
    spc.Architecture(2, 2, 3, "exact"),
    nn.Schedule(6e-3, "linear", warmup=0.05),
    nn.Soap(),
    *(None, None, "log-mse", True, True, training.SOFT_TARGETS),
)
PAPER = replace(
    spc.PRESETS["paper"], architecture=spc.Architecture(2, 3, 3, "gradient", 1), batch=5
)
DETNET = replace(mimo.PRESETS["detnet"], network=mimo.DetNet(2), batch=20)
EP = replace(mimo.PRESETS["ep"], network=mimo.EP(2), batch=20)


def camera(recipe, camera=IDEAL, teacher=None, **options):
    def run(checkpoint):
        guide = spc.Model.load(FOLDER / f"{teacher}.npz") if teacher else None
        given = options | {"preset": recipe, "teacher": guide, "checkpoint": checkpoint}
        return spc.train(IMAGES, camera, steps=6, seed=3, **given).params

    return run


def detector(recipe, link=LINK, teacher=None):
    def run(checkpoint):
        guide = mimo.Model.load(FOLDER / f"{teacher}.npz") if teacher else None
        given = {"preset": recipe, "teacher": guide, "checkpoint": checkpoint}
        return mimo.train(link, (3.0, 6.0), steps=6, **given).params

    return run


def own_loss(checkpoint):
    return training.train(
        lambda params, batch, rng: anp.sum((params["w"] - batch[0]) ** 2) / 4,
        {"w": np.zeros(3)},
        lambda step, rng: (rng.random((4, 3)),),
        training.Settings(steps=6, schedule=nn.Schedule(0.1), clip=2.0, piece=4),
        checkpoint=checkpoint,
        identity=("mine", IMAGES, {"noise": operators.Noise(0.1)}),
    ).params


MASKS = spc.Camera.of(4, np.random.default_rng(1).integers(2, size=(8, 16)).astype(float))
MEASURED = np.random.default_rng(2).normal(size=(9, 2, 1, 2)) @ [1, 1j]
RUNS = {
    "camera_hidden_error": camera(FAST, IDEAL.simulated(0.2, noise=0.1)),
    "camera_compact": camera(replace(FAST, compact=True), MASKS),
    "camera_recorded": camera(FAST, readings=np.round(IDEAL.simulated(0.2).read(IMAGES), 2)),
    "camera_soft_targets": camera(FAST, IDEAL.simulated(0.2, drift=True), "teacher_fast"),
    "camera_printed_losses": camera(PAPER, IDEAL.simulated(0.2, drift=True), "teacher_paper"),
    "ep": detector(EP, replace(LINK, sigma=0.0, pilots=2, measured=MEASURED)),
    "ep_taught": detector(EP, teacher="teacher_ep"),
    "detnet_taught": detector(DETNET, teacher="teacher_detnet"),
    "detnet_taught_by_ep": detector(DETNET, teacher="teacher_ep"),
    "vae": lambda path: (
        design.train_vae(IMAGES, latent=2, width=3, steps=6, checkpoint=path).params
    ),
    "l1_autoencoder": lambda path: (
        design.train_l1_autoencoder(IMAGES, IMAGES[:5], 6, 0.1, steps=6, checkpoint=path).params
    ),
    "own_loss": own_loss,
}


def error_rates(checkpoint):
    detectors = {"zf": "zf", "model": mimo.Model.load(FOLDER / "teacher_ep.npz")}
    return mimo.error_rates(LINK, detectors, [3, 6], errors=20, checkpoint=checkpoint)


def studies():
    students = {"alone": {}, "taught": {"teacher": {"sigma": 0.0}}}
    small = {"stages": 2, "steps": 2, "batch": 4}
    return {
        "camera": experiments.camera_study(
            IMAGES, IMAGES, [0.3], students, size=4, count=8, preset=FAST, **small
        ),
        "detector": experiments.detector_study([0.3], students, tx=1, rx=2, vectors=50, **small),
        "design": experiments.design_study(
            IMAGES, [(4, 0.1)], ["gaussian"], ["uniform", "l1-ae"], matrices=2, l1_steps=2
        ),
    }


def interrupted_at_step(last):
    """Within it, training stops as if by Ctrl-C once it has taken that many steps."""
    schedule = nn.Schedule.__call__

    def rate(self, step, spent):
        if step == last:
            raise KeyboardInterrupt
        return schedule(self, step, spent)

    return mock.patch.object(nn.Schedule, "__call__", rate)


def flat(params):
    return np.concatenate([np.ravel(params[name]) for name in sorted(params)])


if __name__ == "__main__":
    if sys.modules["kdcs_lite"].__version__ != "0.3.0" or any(FOLDER.iterdir()):
        sys.exit("these files are written once, by release 0.3.0")
    for name, recipe in (("fast", FAST), ("paper", PAPER)):
        spc.train(IMAGES, IDEAL, preset=recipe, steps=20).save(FOLDER / f"teacher_{name}.npz")
    for name, recipe in (("ep", EP), ("detnet", DETNET)):
        teacher = mimo.train(replace(LINK, sigma=0.0), (3, 6), preset=recipe, steps=20, seed=1)
        teacher.save(FOLDER / f"teacher_{name}.npz")
    for name, run in RUNS.items():
        try:
            with interrupted_at_step(4):
                run(FOLDER / f"{name}.checkpoint.npz")
        except KeyboardInterrupt:
            pass
    np.savez(FOLDER / "finished.npz", **{name: flat(run(None)) for name, run in RUNS.items()})
    error_rates(FOLDER / "error_rates.checkpoint.npz")
    for name, study in studies().items():
        results = experiments.run(study.jobs, FOLDER / "jobs")
        (FOLDER / f"{name}.txt").write_text(study.report(results, FOLDER / "reports" / name))
    shutil.rmtree(FOLDER / "reports")
