"""One small file of each kind in format version 2, and what its release computed from it.

To add a kind, add a row to `FILES` and run `PYTHONPATH=tests python -m stored.kinds`. It writes
version_2/NAME.npz and NAME.expected.npy for the rows that lack them, and never writes one again.
Release 0.4.0 wrote the first rows' files in that way, and those in version_2/runs.
"""

import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from stored import runs

from kdcs_lite import design, experiments, mimo, nn, operators, spc, unrolled
from kdcs_lite.solvers.inverse import DampedInverse
from kdcs_lite.spc import general
from kdcs_lite.spc.general.network import Architecture

FOLDER = Path(__file__).parent / "version_2"
RUNS = FOLDER / "runs"


class Stored(NamedTuple):
    kind: Any  # the class whose `load` opens the file
    use: Callable[[Any], Any]  # from what was loaded, to an array of results
    make: Callable[[], Any]  # gives the object to `save`; tests never call it


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


SCENES = np.random.default_rng(0).random((60, 8, 8))
HALF = spc.Camera.hadamard(8, count=32)


def camera_model(recipe, camera, images=runs.IMAGES):
    return spc.train(images, camera, preset=recipe, steps=20)


def tuned_model():
    """The preset "general" with coarse filters, most of them zero, so that its file packs small."""
    recipe = replace(spc.PRESETS["general"], architecture=spc.Architecture(2, 2, 3, "general"))
    model = spc.train(SCENES, HALF, preset=recipe, steps=2)
    for name, p in model.params.items():
        if name.startswith("general.") and p.ndim == 4:
            p[...] = np.round(p) if name.startswith("general.11.") else 0
    return model


def estimates(model):
    x = np.random.default_rng(1).random((2, model.channels, model.camera.patterns.shape[1]))
    return model.estimate(model.camera.operator.forward(x).astype(np.float32))


def calibration(errors):
    moved = operators.Warp((8, 8), [[1, 0.05], [-0.05, 1]])
    blur = operators.Blur((8, 8), np.outer([0.1, 0.8, 0.1], [0.2, 0.7, 0.1]))
    light = np.linspace(0.7, 1.2, 64)
    y = HALF.operator.forward(light * blur.forward(moved.forward(SCENES.reshape(60, 64))))
    y = 3 * y * np.linspace(0.9, 1.1, 32) + 0.01 * normal(60, 32)
    return spc.calibrate(SCENES, y, HALF, errors=errors, radius=1)


def from_unknown_scenes():
    rng = np.random.default_rng(0)
    x = rng.random((600, 3)) @ rng.random((3, 64)) / 3
    y = HALF.simulated(0.5).read(x[:300].reshape(-1, 8, 8))
    return spc.calibrate(None, y, HALF, unpaired=x[300:].reshape(-1, 8, 8), rounds=3)


def readings(camera):
    x = np.random.default_rng(1).random((2, camera.patterns.shape[1]))
    y = camera.gain[0] * camera.operator.forward(x)
    return np.stack([y, camera.patterns.forward(x)])


def family(name, size=8):
    return spc.Camera.from_family(name, size, count=9).simulated(noise=0.1)


def block_camera():
    return spc.Camera.of(8, normal(5, 16), block=4)


def detector(recipe, link):
    return mimo.train(link, (3, 6), preset=recipe, steps=20)


def own_llr(model, H, y):
    """The network's own soft bits for QPSK, which the releases returned. They fix its decisions."""
    qpsk, count = mimo.Constellation("qpsk"), len(y)
    problem = mimo.problem.real_form(H, y, np.full(count, 0.3), np.zeros(count), qpsk)
    out = model.unrolled.run(problem._asdict())
    if isinstance(model.network, mimo.EP):
        llr = qpsk.llr(out.swapaxes(0, 1))
    else:
        llr = qpsk.llr(-((out - qpsk.levels[:, None, None]) ** 2) / (2 * model.params["mse"]))
    assert np.array_equal(mimo.detect(H, y, "qpsk", 0.3, detector=model, force=True).bits, llr > 0)
    return llr


def soft_bits(model):
    H = normal(5, 2, 1, 2) @ [1, 1j]
    y = H[..., 0] * (1 - 1j) / np.sqrt(2) + 0.3 * np.flip(normal(5, 2))
    return own_llr(model, H, y)


def allocation(prior, **training):
    signals = runs.IMAGES * (runs.IMAGES > 0.7)
    return design.fit(signals, 8, 0.01, prior=prior, method="proportional", **training)


def in_wavelets():
    return design.fit(runs.IMAGES, 8, 0.01, "lasso", "proportional", basis="wavelet")


def recovered(made):
    A, x = made.matrix(), runs.IMAGES[:2] * (runs.IMAGES[:2] > 0.7)
    return made.recover(A, x.reshape(2, 16) @ A.T)


@dataclass(frozen=True)
class Landweber(unrolled.Network, name="stored Landweber"):
    A: operators.Operator
    stages: int = 3

    def init(self, source, rng):
        return {"alpha": np.full(self.stages, 0.1, np.float32)}

    def __call__(self, params, y):
        x, stages = 0 * self.A.adjoint(y), []
        for i in range(self.stages):
            x = nn.relu(x + params["alpha"][i] * self.A.adjoint(y - self.A.forward(x)))
            stages.append(unrolled.Stage(x))
        return stages


def own_model():
    A = operators.Dense(normal(4, 6) / 2)
    source = unrolled.Simulated(A, lambda count, rng: rng.random((count, 6)))
    return unrolled.fit(Landweber(A), source, steps=20)


def general_model():
    architecture = Architecture(stages=2, width=16)
    params = architecture.init(np.random.default_rng(0))
    params["0.1"] += 0.02 * normal(*params["0.1"].shape)
    return spc.GeneralModel(architecture, params, {"steps": 0})


def general_pictures(model):
    y = HALF.operator.forward(SCENES[:2].reshape(2, 64))
    return general.solve(DampedInverse(HALF.operator), y, (8, 8), 0.1, lean=False, model=model)[0]


def radio_calibration():
    r = mimo.simulate(mimo.Link(2, 2, "qpsk", "receive"), 100, 20, mimo.Radio.random(2, 2))
    return mimo.calibrate(r.H, r.y, "qpsk", r.noise_var, sent=r.sent)


def from_a_recording():
    r = mimo.simulate(mimo.Link(2, 2, "qpsk", "receive"), 100, 20, mimo.Radio.random(2, 2))
    return mimo.train(r, steps=5)


def calibrated_bits(radio, detector="ml"):
    H, y = normal(5, 2, 2, 2) @ [1, 1j], normal(5, 2, 2) @ [1j, 1]
    return mimo.detect(H, y, "qpsk", 1.0, detector=detector, calibration=radio, force=True).llr


COLOUR = np.random.default_rng(0).random((40, 4, 4, 3))
FILES = {
    "fast": Stored(
        spc.Model, estimates, lambda: camera_model(runs.FAST, runs.IDEAL.simulated(0.2, noise=0.1))
    ),
    "compact_colour": Stored(
        spc.Model,
        estimates,
        lambda: camera_model(replace(runs.FAST, compact=True), runs.MASKS, COLOUR),
    ),
    "paper": Stored(spc.Model, estimates, lambda: camera_model(runs.PAPER, runs.IDEAL)),
    "tuned": Stored(spc.Model, estimates, tuned_model),
    "general": Stored(spc.GeneralModel, general_pictures, general_model),
    "calibration_optics": Stored(
        spc.Camera, readings, lambda: calibration(["gains", "illumination", "blur", "warp"])
    ),
    "calibration_dense": Stored(spc.Camera, readings, lambda: calibration(None)),
    "calibration_unknown_scenes": Stored(spc.Camera, readings, from_unknown_scenes),
    "camera_fourier": Stored(spc.Camera, readings, lambda: family("fourier")),
    "camera_cosine": Stored(spc.Camera, readings, lambda: family("cosine")),
    "camera_s_matrix": Stored(spc.Camera, readings, lambda: family("s-matrix", (3, 5))),
    "camera_scrambled": Stored(spc.Camera, readings, lambda: family("scrambled")),
    "camera_blocks": Stored(spc.Camera, readings, block_camera),
    "ep": Stored(
        mimo.Model,
        soft_bits,
        lambda: detector(runs.EP, replace(runs.LINK, sigma=0, pilots=2, measured=runs.MEASURED)),
    ),
    "detnet": Stored(mimo.Model, soft_bits, lambda: detector(runs.DETNET, runs.LINK)),
    "radio": Stored(mimo.Radio, calibrated_bits, radio_calibration),
    "ep_with_radio": Stored(mimo.Model, lambda m: calibrated_bits(None, m), from_a_recording),
    "design_nonneg-lasso": Stored(design.Design, recovered, lambda: allocation("nonneg-lasso")),
    "design_wavelet": Stored(design.Design, recovered, in_wavelets),
    "design_learned": Stored(
        design.Design, recovered, lambda: design.learn(runs.IMAGES, 8, 0.01, entries="binary")
    ),
    "design_gaussian": Stored(design.Design, recovered, lambda: allocation("gaussian")),
    "design_bayes-sparse": Stored(design.Design, recovered, lambda: allocation("bayes-sparse")),
    "design_vae": Stored(
        design.Design, recovered, lambda: allocation("vae", latent=2, width=3, steps=20)
    ),
    "design_conv-vae": Stored(
        design.Design, recovered, lambda: allocation("conv-vae", latent=2, width=16, steps=20)
    ),
    "own_model": Stored(unrolled.Model, lambda model: model.estimate(normal(3, 4)), own_model),
}


def pack(path):
    """Deflate an .npz. Its members stay as they were written."""
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as file:
        for name, content in members.items():
            file.writestr(name, content)


def write_runs():
    """The checkpoints and the studies' results of `runs`."""
    RUNS.mkdir()
    for name, run in runs.RUNS.items():
        with suppress(KeyboardInterrupt), runs.interrupted_at_step(4):
            run(RUNS / f"{name}.checkpoint.npz")
    np.savez(RUNS / "finished.npz", **{n: runs.flat(run(None)) for n, run in runs.RUNS.items()})
    runs.error_rates(RUNS / "error_rates.checkpoint.npz")
    for name, study in runs.studies().items():
        results = experiments.run(study.jobs, RUNS / "jobs", workers=1)
        (RUNS / f"{name}.txt").write_text(study.report(results, RUNS / "reports" / name))
    shutil.rmtree(RUNS / "reports")
    for path in RUNS.rglob("*.npz"):
        pack(path)


if __name__ == "__main__":
    for name, (kind, use, make) in FILES.items():
        path = FOLDER / f"{name}.npz"
        if not path.with_suffix(".expected.npy").exists():
            make().save(path)
            pack(path)
            np.save(path.with_suffix(".expected.npy"), use(kind.load(path)))
    if not RUNS.exists():
        write_runs()
