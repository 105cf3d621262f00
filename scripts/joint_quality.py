"""Channels and frames solved together, beside each one alone: PSNR in dB, and CPU seconds.

Usage: joint_quality.py cubes|sequences PHOTOGRAPHS [--method NAME] [--only WORD]
PHOTOGRAPHS is a folder of at least 24 colour pictures.
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np

from kdcs_lite import files, spc

PAIRS = spc.Layout(pairs="interleaved")
Case = tuple[str, np.ndarray, float, bool]  # name, scenes, photons from a white pixel, as pairs


def bands(channels: int, rank: int) -> np.ndarray:
    centres = (np.arange(rank)[:, None] + 0.5) / rank
    return np.exp(-((1.5 * rank * (np.linspace(0, 1, channels) - centres)) ** 2))


def discs(count: int, side: int, rng: np.random.Generator) -> np.ndarray:
    i, j = np.indices((side, side))[..., None, None]
    down, across = rng.uniform(2, side - 2, (2, count, 3))
    return (np.hypot(i - down, j - across) < side / 12).any(axis=3).astype(float)


def cubes(folder: str) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    large, small = (np.moveaxis(files.read_images(folder, side), 0, 2) for side in (64, 32))
    cube = (large[..., [2, 14, 22]] @ bands(512, 3))[None]
    yield "512 channels of rank 3, 2 photons", cube, 2, False
    yield "512 channels of rank 3, 2 photons, pairs", cube, 2, True
    cube = (small[..., [2, 14, 22]] @ bands(48, 3))[None]
    yield "48 channels of rank 3, no noise", cube, np.inf, False
    line = cube.copy()
    line[0, ..., 20] += 0.3 * discs(1, 32, rng)[..., 0]
    yield "a faint line in one channel, 20 photons", line, 20, False
    yield "dead channels, 20 photons", cube * (np.arange(48) % 7 > 0), 20, False
    for photons in (20, np.inf):
        level = f"{photons:g} photons" if photons < np.inf else "no noise"
        yield f"24 unrelated channels, {level}", small[None], photons, False
        yield f"RGB photographs, {level}", files.read_images(folder, 64, True)[::6], photons, False
        yield f"three dyes in three channels, {level}", discs(3, 32, rng)[None], photons, False
        dyes = (discs(3, 32, rng) @ bands(24, 3))[None]
        yield f"three dyes in 24 channels, {level}", dyes, photons, False


def sequences(folder: str) -> Iterator[Case]:
    wide, (i, j) = files.read_images(folder, (32, 48))[22], np.indices((32, 32))
    still = np.array([wide[:, 8:40]] * 12)
    ball = np.array([np.hypot(i - 16, j - 5 - 2 * t) < 3 for t in range(12)])
    flash = ball[5] * (np.arange(12) == 5)[:, None, None]
    for photons in (20, 2000):
        yield f"a still scene, {photons} photons", still, photons, False
        yield f"a moving ball, {photons} photons", np.where(ball, 1, still), photons, False
        yield f"a flash in one frame, {photons} photons", np.where(flash, 1, still), photons, False
        pan = np.array([wide[:, t : t + 32] for t in range(12)])
        yield f"a pan of a pixel a frame, {photons} photons", pan, photons, False
    yield "unrelated photographs, 20 photons", files.read_images(folder, 32)[:12], 20, False


def compare(case: Case, method: list[str], switch: str) -> str:
    name, scenes, photons, pairs = case
    side, rng = scenes.shape[1], np.random.default_rng(1)
    camera = spc.Camera.hadamard(side, "zigzag", side**2 // 4)
    x = scenes.reshape(len(scenes), side**2, -1).swapaxes(1, 2).astype(float)
    y, total = camera.patterns.forward(x), x.sum(axis=2, keepdims=True)
    light = np.maximum(np.stack([total + y, total - y], -1), 0).transpose(0, 2, 3, 1) / 2
    counts = rng.poisson(photons * light) / photons if photons < np.inf else light
    readings = (counts[:, :, 0] - counts[:, :, 1]).astype(np.float32)
    if pairs:
        exposures = counts.reshape(len(x), -1, x.shape[1]).astype(np.float32)
        readings = spc.prepare_readings(exposures, camera, PAIRS)
    errors, seconds = [], []
    for together in (False, True):
        start = time.process_time()
        pictures = spc.reconstruct(readings, camera, *method, **{switch: together})
        seconds.append(time.process_time() - start)
        errors.append(np.mean((pictures.reshape(scenes.shape) - scenes) ** 2, axis=(1, 2)) + 1e-12)
    alone, joint = (-10 * np.log10(np.mean(e)) for e in errors)
    worst = 10 * np.log10(np.min(errors[0] / errors[1]))
    times = " | ".join(f"{value:.2f}" for value in seconds)
    return f"| {name} | {alone:.1f} | {joint:.1f} | {worst:+.1f} | {times} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("cubes", "sequences"))
    parser.add_argument("photographs")
    parser.add_argument("--method", nargs=1, default=[])
    parser.add_argument("--only", default="", help="the cases whose name has this word")
    args = parser.parse_args()
    spc.reconstruct(np.ones((1, 64, 8), np.float32), spc.Camera.hadamard(8), force=True)  # warms up
    print(
        "| Case | Alone | Together | Least gain | Seconds alone | Together |\n" + "|---" * 6 + "|"
    )
    cases, switch = (cubes, "joint") if args.kind == "cubes" else (sequences, "neighbours")
    for case in cases(args.photographs):
        if args.only in case[0]:
            print(compare(case, args.method, switch), flush=True)
