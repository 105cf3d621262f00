"""kdcs_lite's side of each comparison, through its public API alone."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from kdcs_lite import datasets, images, mimo, operators, spc

from .measure import BENCH_SECONDS, Turn, mean_seconds, run_kdcs

TRAINING_SECONDS = 1.5
# In a new process. The second model has other weights, so nothing of the first may serve for it.
FIRST_CALLS = """
import json, sys, time
marks = [time.perf_counter()]
import numpy as np
from kdcs_lite import spc
readings, digits = (np.load(f"{sys.argv[1]}/{name}.npy") for name in ("readings", "digits"))
for seed in (0, 1):
    model = spc.Model.load(f"{sys.argv[1]}/{seed}.npz")
    model.reconstruct(readings)
    marks.append(time.perf_counter())
spc.train(digits, model.camera, steps=1)
marks.append(time.perf_counter())
print(json.dumps(dict(zip(("first", "second", "step"), np.diff(marks).tolist()))))
"""


def _trained(preset: str, seed: int = 0) -> tuple[spc.Model, np.ndarray, np.ndarray]:
    """A briefly trained model, its digits, and their readings (count, 256).

    The default preset calibrates the camera's error, so its matrices are dense.
    """
    digits = images.as_images(datasets.mnist_sample()[0][:600], 32)
    camera = spc.Camera.hadamard(32, count=256).simulated(0.3 if preset == "fast" else 0)
    recipe = replace(spc.PRESETS[preset], batch=8)
    model = spc.train(digits, camera, preset=recipe, steps=40, seed=seed)
    return model, digits, camera.read(digits).astype(np.float32)


def inference(preset: str, batch: int) -> Turn:
    model, _, readings = _trained(preset)
    y = np.resize(readings, (batch, 256))
    # After so few steps the paper's network loses to `blend`, which would run in its place.
    force = preset == "paper"
    return lambda: {"infer": mean_seconds(lambda: model.reconstruct(y, force=force))}


def blocks(readings: int, count: int, method: str) -> Turn:
    """One scene of dead leaves, of `count` 33x33 blocks in a square, without noise."""
    from kdcs_lite.spc.general.scenes import leaves

    rng, side = np.random.default_rng(0), 33 * round(count**0.5)
    phi = np.linalg.qr(rng.standard_normal((33**2, readings), np.float32))[0].T
    camera = spc.Camera.of(side, operators.Blocks(phi, side, 33))
    y = camera.read(leaves(side, rng))
    return lambda: {"infer": mean_seconds(lambda: spc.reconstruct(y, camera, method, noise=0))}


def training(batch: int) -> Turn:
    """A whole step of `spc.train`: drawing readings, the gradient, SOAP, and some validation."""
    model, digits, _ = _trained("fast")
    recipe = replace(spc.PRESETS["fast"], batch=batch)

    def turn() -> dict[str, float]:
        budget = TRAINING_SECONDS / 60
        run = spc.train(digits[:80], model.camera, preset=recipe, minutes=budget).training
        return {"train": run["seconds"] / (run["steps"] - 1)}  # Its clock starts after step 1.

    return turn


def published(network: str, batch: int) -> Turn:
    def turn() -> dict[str, float]:
        command = f"bench {network} --batch {batch} --seconds {BENCH_SECONDS} --json"
        found = json.loads(run_kdcs(command)[0])
        seconds = {job: batch / found[job] for job in ("infer", "train", "distill")}
        return seconds | {"peak_mb": found["peak_mb"]}

    return turn


def vector() -> Turn:
    """One 4x4 vector of 16-QAM at 20 dB."""
    rng, noise_var = np.random.default_rng(0), 0.04
    H = mimo.rayleigh(1, 4, 4, rng)[0]
    x = rng.choice([-3, -1, 1, 3], (4, 2)) @ [1, 1j] / np.sqrt(10)
    y = (H @ x + rng.normal(0, np.sqrt(noise_var / 2), (4, 2)) @ [1, 1j]).astype(np.complex64)
    return lambda: {
        "detect": mean_seconds(lambda: mimo.detect(H, y, "16qam", noise_var, detector="ep"))
    }


def first_call() -> Turn:
    folder = tempfile.TemporaryDirectory()
    for seed in (0, 1):
        model, digits, readings = _trained("fast", seed)
        model.save(Path(folder.name, f"{seed}.npz"))
    np.save(Path(folder.name, "readings.npy"), readings[:1])
    np.save(Path(folder.name, "digits.npy"), digits[:80])

    def turn() -> dict[str, float]:
        return json.loads(subprocess.check_output([sys.executable, "-c", FIRST_CALLS, folder.name]))

    turn()  # fills the kernels' cache
    return turn
