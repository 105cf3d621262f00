"""What learned patterns and matrices gain.

Usage: pattern_quality.py digits MNIST_FOLDER
       pattern_quality.py photographs TRAINING_PICTURES TEST_PICTURES
       pattern_quality.py natural TEST_PICTURES
       pattern_quality.py heartbeats

Patterns are written to the working folder, and those already there are used again.
"""

import argparse
from pathlib import Path

import numpy as np
from benchmarks.measure import run_kdcs

from kdcs_lite import datasets, design, images, spc
from kdcs_lite.files.pictures import read_each

# Each wave of a heartbeat: its offset, width and height.
WAVES = ((-35, 5, 0.12), (-6, 2, -0.12), (0, 2.5, 1.0), (6, 2, -0.3), (50, 10, 0.3))


def cameras(name: str, size: int, count: int, options: str = "") -> dict[str, spc.Camera]:
    """The designed camera, and the two that have the best Hadamard orders."""
    if not Path(f"{name}.npy").exists():
        print(*run_kdcs(f"spc design --size {size} --count {count} {options} --out {name}.npy"))
    orders = {
        order: spc.Camera.hadamard(size, order, count) for order in ("zigzag", "cake-cutting")
    }
    return orders | {"designed": spc.Camera.of(size, np.load(f"{name}.npy"))}


def after_training(
    name: str, train: np.ndarray, test: np.ndarray, m: int, noise: float, minutes: float = 2
) -> None:
    np.save("train.npy", train)
    options = f"--images train.npy --noise {noise} --minutes {minutes}"
    for label, camera in cameras(name, 32, m, options).items():
        real = camera.simulated(noise=noise)
        pictures = spc.train(train, real, steps=1200).reconstruct(real.read(test), force=True)
        print(f"{name}, {label}: {spc.score(test, pictures)}", flush=True)


def digits(folder: str) -> None:
    train, test = (
        images.as_images(datasets.load_mnist(part, folder)[:count], 32)
        for part, count in (("train", 12_000), ("test", 2000))
    )
    after_training("digits-64", train, test, 64, 1.0)
    after_training("digits-128", train, test, 128, 3.0)


def patches(folder: str, count: int) -> np.ndarray:
    """Random pieces of 32x32, from the pictures at their own size and at half of it."""
    rng, whole, found = np.random.default_rng(0), read_each(folder), []
    halves = [images.resize(p[None], (len(p) // 2, p.shape[1] // 2))[0] for p in whole]
    for picture in map((whole + halves).__getitem__, rng.integers(2 * len(whole), size=count)):
        top, left = (rng.integers(side - 31) for side in picture.shape)
        found.append(picture[top : top + 32, left : left + 32])
    return np.array(found)


def photographs(training: str, test: str) -> None:
    after_training("photographs", patches(training, 12_000), patches(test, 1000), 256, 0.0)


def natural(test: str) -> None:
    """Whole pictures by the default method, from all the patterns and from the first half."""
    for size in (32, 64):
        scenes = np.concatenate([images.as_images(p[None], size) for p in read_each(test)])
        for label, camera in cameras(f"natural-{size}", size, size**2 // 4, "--steps 300").items():
            for m in (size**2 // 4, size**2 // 8):
                valid = np.arange(size**2 // 4) < m
                pictures = spc.reconstruct(camera.read(scenes), camera, valid=valid)
                print(f"{size}x{size}, {m} {label}: {spc.score(scenes, pictures)}", flush=True)


def beats(count: int, seed: int) -> np.ndarray:
    """Synthetic electrocardiograms of 256 samples."""
    rng, t, x = np.random.default_rng(seed), np.arange(256), 0
    centre, period = rng.uniform(0, 160, (count, 1)), rng.uniform(140, 200, (count, 1))
    for beat in (-1, 0, 1):
        for offset, width, height in WAVES:
            wave = np.exp(-((t - centre - beat * period - offset) ** 2) / (2 * width**2))
            x = x + height * rng.uniform(0.85, 1.15, (count, 1)) * wave
    return x + rng.uniform(-0.25, 0, (count, 1))


def heartbeats() -> None:
    train, test, noise = beats(2000, 0), beats(200, 1), np.random.default_rng(2).normal
    z, designs = noise(0, 0.1, (200, 64)), {"fit": design.fit(train, 64, 0.01)}
    for entries in ("real", "nonnegative", "binary", "01"):
        designs[entries] = design.learn(train, 64, 0.01, entries=entries)
    for label, made in designs.items():
        error = made.recover(made.matrix(), test @ made.matrix().T + z) - test
        print(f"{label}: {10 * np.log10(np.sum(test**2) / np.sum(error**2)):.1f} dB")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (digits, photographs, natural, heartbeats)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("folders", nargs="*")
    args = parser.parse_args()
    studies[args.study](*args.folders)
