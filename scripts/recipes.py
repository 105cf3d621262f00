"""Compare recipes for the camera's default minute, on digits and on photographs.

    python scripts/recipes.py digits MNIST_FOLDER 8,3,16,8,6e-3 12,3,16,8,6e-3
    python scripts/recipes.py photographs PICTURES_FOLDER 8,3,16,4,6e-3

A recipe is stages, layers, width, batch and rate. Each trains on one thread for the processor time
that two have in a minute, so that a busy machine changes nothing. No test image is used.
"""

import sys
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np

import kdcs_lite
from kdcs_lite import datasets, files, spc, training

MINUTES = 1.7  # of one thread


def digits(folder):
    x = datasets.load_mnist("train", folder)
    return x[:20_000], x[-2000:], spc.Camera.hadamard(32, "cake-cutting", 256).simulated(0.9)


def photographs(folder):
    """64x64 patches, at a half of the pictures' size. Every sixth picture is for validation."""
    pictures, rng = files.read_images(folder, 256), np.random.default_rng(0)

    def patches(chosen, count):
        corners = zip(rng.choice(chosen, count), *rng.integers(193, size=(2, count)), strict=True)
        return np.array([np.rot90(pictures[k, i : i + 64, j : j + 64], i) for k, i, j in corners])

    numbers = np.arange(len(pictures))
    camera = spc.Camera.hadamard(64, "zigzag", 1024).simulated(noise=1)
    return patches(numbers[numbers % 6 > 0], 4000), patches(numbers[::6], 300), camera


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    kdcs_lite.set_threads(1)
    images, held, camera = {"digits": digits, "photographs": photographs}[sys.argv[1]](sys.argv[2])
    for text in sys.argv[3:]:
        *sizes, batch, rate = text.split(",")
        fast = spc.PRESETS["fast"]
        recipe = replace(
            fast,
            architecture=spc.Architecture(*map(int, sizes), "exact"),
            batch=int(batch),
            schedule=replace(fast.schedule, rate=float(rate)),
        )
        clock = SimpleNamespace(perf_counter=time.thread_time)
        with mock.patch.object(training.loop, "time", clock):
            model = spc.train(images, camera, preset=recipe, minutes=MINUTES)
        score = spc.score(held, model.reconstruct(camera.read(held), force=True))
        print(f"{text:20} {model.training['steps']:6} steps   {score}", flush=True)
