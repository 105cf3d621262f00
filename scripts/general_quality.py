"""The general model's figures.

Usage: general_quality.py set11 SET11        a folder with pictures/, phi_10.mat and phi_25.mat
       general_quality.py families PICTURES  photographs that the model never trained on
       general_quality.py real ZIGZAG        the folder of real zigzag acquisitions
       general_quality.py faces OLIVETTI.npz
       general_quality.py sizes PICTURES
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks.measure import mean_seconds, run_kdcs
from PIL import Image
from scipy import ndimage

from kdcs_lite import datasets, files, images, operators, spc
from kdcs_lite.files.pictures import read_each
from kdcs_lite.spc.general import scenes

rng = np.random.default_rng(11)


def shrunk(pictures: list[np.ndarray], side: int) -> np.ndarray:
    return np.array([Image.fromarray(p).resize((side, side), Image.BOX) for p in pictures])


def psnr(x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of each picture, up to 60 dB."""
    return -10 * np.log10(np.mean((np.clip(x, 0, 1) - truth) ** 2, axis=(-2, -1)) + 1e-6)


def covered(x: spc.Pictures, truth: np.ndarray) -> float:
    return float(np.mean(abs(x - truth) <= x.error))


def set11(folder: Path) -> None:
    pictures = read_each(folder / "pictures")
    for percent in (25, 10):
        phi, scores = files.read_array(f"{folder}/phi_{percent}.mat:phi").astype(np.float32), []
        for p in pictures:
            padded = np.pad(p, [(0, -side % 33) for side in p.shape])
            camera = spc.Camera.of(padded.shape, operators.Blocks(phi, padded.shape, 33))
            y, own = camera.read(padded), np.s_[0, : len(p), : p.shape[1]]
            x, alone = (
                spc.reconstruct(y, camera, errors=True),
                spc.reconstruct(y, camera, "general", noise=0),
            )
            within = np.mean(abs(x[own] - p) <= x.error[own])
            scores.append([psnr(x[own], p), psnr(alone[own], p), within])
        print(
            f"RESULT blocks, {percent}%: default, network alone, covered",
            np.mean(scores, 0).round(2),
        )
    for side, noise in ((64, 0), (128, 0), (64, 0.03)):
        truth, camera = shrunk(pictures, side), spc.Camera.hadamard(side, "zigzag", side**2 // 4)
        y = camera.simulated(noise=noise * side).read(truth)
        x, blend = spc.reconstruct(y, camera, errors=True), spc.reconstruct(y, camera, "blend")
        print(
            f"RESULT {side}x{side}, zigzag, noise {noise}: default {psnr(x, truth).mean():.2f}, "
            f"blend {psnr(blend, truth).mean():.2f}, covered {covered(x, truth):.2f}"
        )


def families(folder: Path, side: int = 32, count: int = 8) -> None:
    """dB over `blend`, with the noise not given. The last six kinds are not in the training."""
    photographs, (i, j), n = read_each(folder), np.indices((side, side)), side**2
    corners = np.s_[:, :], np.s_[:256, :256], np.s_[-256:, -256:], np.s_[128:256, 128:256]
    kinds = {
        name: [make(side, rng) for _ in range(count)] for name, (make, _) in scenes.SCENES.items()
    } | {
        "photographs": shrunk([p[c] for c in corners for p in photographs][:count], side),
        "digits": images.as_images(datasets.mnist_sample()[1][:count], side),
        "stars": (rng.random((count, side, side)) < 0.01) * rng.uniform(0.2, 1, (side, side)),
        "texture": [ndimage.gaussian_filter(rng.random(i.shape), k % 3 / 2) for k in range(count)],
        "stripes": [0.5 + 0.4 * np.sin(a * i + b * j) for a, b in 2 * rng.random((count, 2))],
        "squares": [(i // a + j // b) % 2 for a, b in rng.integers(2, 9, (count, 2))],
        "ramps": [(a * i + b * j) / (2 * side) for a, b in rng.random((count, 2))],
    }
    truth = np.concatenate(list(kinds.values())).clip(0, 1).astype(np.float32)
    cameras = {
        "zigzag, 25%": spc.Camera.hadamard(side, "zigzag", n // 4),
        "cake-cutting, 10%": spc.Camera.hadamard(side, "cake-cutting", n // 10),
        "zigzag, 100%": spc.Camera.hadamard(side, "zigzag"),
        "Fourier, 25%": spc.Camera.from_family("fourier", side, count=n // 8),
        "random 0/1, 25%": spc.Camera.of(side, 1.0 * (rng.random((n // 4, n)) < 0.5)),
    }
    print("| Patterns | Photons |", " | ".join(kinds), "| Covered |")
    gains = []
    for name, camera in cameras.items():
        for photons in (None, 1000, 10, 0.1):
            y = camera.simulated(photons=photons).read(truth)
            x = spc.reconstruct(y, camera, errors=True, force=True)
            blend = spc.reconstruct(y, camera, "blend", force=True)
            gains.append((psnr(x, truth) - psnr(blend, truth)).reshape(-1, count).mean(axis=1))
            cells = " | ".join(f"{gain:+.1f}" for gain in gains[-1])
            print(f"| {name} | {photons or '∞'} | {cells} | {covered(x, truth):.2f} |", flush=True)
    print(
        "RESULT each kind of scene:",
        dict(zip(kinds, np.mean(gains, 0, float).round(1).tolist(), strict=True)),
    )
    print("RESULT each camera and light:", np.mean(gains, 1).round(1))
    print(f"RESULT {np.sum(np.less(gains, -0.2))} of {np.size(gains)} are below -0.2 dB")


def real(folder: Path) -> None:
    """How much better than `linear` each method predicts the readings that it was not given."""
    rows, gains = np.load(folder / "rows.npy"), []
    whole, pairs = spc.Camera.hadamard(64, rows), spc.Layout(pairs="interleaved")
    for path in sorted(folder.glob("*_*.txt")):
        raw = files.read_array(path).ravel()
        y = spc.prepare_readings(raw, whole, pairs).values[0]
        for m in (1024, 410):
            camera = spc.Camera.hadamard(64, rows[:m])
            readings = spc.prepare_readings(raw[: 2 * m], camera, pairs)
            linear, *others = (
                np.sum(
                    (whole.patterns.forward(spc.reconstruct(readings, camera, method).ravel()) - y)[
                        m:
                    ]
                    ** 2
                )
                for method in ("linear", "blend", "auto")
            )
            gains.append(10 * np.log10(linear / np.array(others)))
            print(f"  {path.stem}, {m} readings: blend, default {gains[-1].round(2)}")
    print("RESULT mean: blend, default", np.mean(gains, axis=0).round(2))


def faces(path: Path) -> None:
    """Twenty people train for 30 s, and twenty others test."""
    everyone = np.load(path)["faces"]
    known, unseen = everyone[:200:10], everyone[200::4]
    for m in (410, 1024):
        camera = spc.Camera.hadamard(64, "zigzag", m)
        y = camera.read(unseen)
        print(f"RESULT {m} readings, no training: {spc.score(unseen, spc.reconstruct(y, camera))}")
        for preset in ("fast", "general"):
            model = spc.train(known, camera, preset=preset, minutes=0.5)
            score = spc.score(unseen, model.reconstruct(y))
            print(f"RESULT {m} readings, {preset}, {model.training['steps']} steps: {score}")


def sizes(folder: Path) -> None:
    photographs, camera = read_each(folder), spc.Camera.hadamard(64, "zigzag", 1024)
    for noise in (0, 2):
        readings = camera.simulated(noise=noise).read(shrunk(photographs, 64))
        for told in (noise, None):
            jobs = [partial(spc.reconstruct, y, camera, noise=told) for y in readings]
            wall, began = np.mean([mean_seconds(job, 0.1) for job in jobs]), time.process_time()
            for job in jobs:
                job()
            cpu = (time.process_time() - began) / len(jobs)
            print(f"RESULT 64x64, noise {noise}, told {told}: {wall:.3f} s, {cpu:.3f} s of CPU")
    camera = spc.Camera.hadamard(512, "zigzag", 512**2 // 4)
    with tempfile.TemporaryDirectory() as scratch:
        for noise in (0, 16):
            np.save(
                f"{scratch}/y.npy", camera.simulated(noise=noise).read(shrunk(photographs[:1], 512))
            )
            patterns = f"--size 512 --order zigzag --count {512**2 // 4}"
            _, seconds, peak = run_kdcs(
                f"spc reconstruct {scratch}/y.npy {patterns} --out {scratch}/x.npy"
            )
            print(f"RESULT 512x512, noise {noise}: {seconds:.1f} s, {peak} MB")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (set11, families, real, faces, sizes)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("study", choices=studies)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    studies[args.study](args.data)
