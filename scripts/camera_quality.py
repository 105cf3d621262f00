"""The camera's quality figures, from the `kdcs` command.

Usage: camera_quality.py fast|paper|few-pairs|designed|embedded MNIST_FOLDER
       camera_quality.py optics OLIVETTI.npz
       camera_quality.py large
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from benchmarks.measure import run_kdcs
from scipy import ndimage

from kdcs_lite import datasets, images, spc

DIGITS = "--size 32 --order cake-cutting --count 256"


def kdcs(command: str) -> str:
    """Run a command, and report its time and peak memory."""
    printed, seconds, peak = run_kdcs(command)
    print(f"  kdcs {command}  [{seconds:.1f} s, {peak} MB]")
    return printed


def evaluate(label: str, options: str, readings: str = "y_test.npy") -> float:
    score = json.loads(
        kdcs(f"spc evaluate --images test.npy --readings {readings} {options} --json")
    )
    print(f"RESULT {label}: {score['psnr']:.2f} dB, SSIM {score['ssim']:.4f}", flush=True)
    return score["psnr"]


def simulate_digits(folder: Path, camera: str) -> None:
    np.save("train.npy", datasets.load_mnist("train", folder)[:50_000])
    np.save("test.npy", datasets.load_mnist("test", folder))
    for part in ("train", "test"):
        kdcs(f"spc simulate --images {part}.npy {DIGITS} {camera} --out y_{part}.npy")


def fast(folder: Path) -> None:
    train = f"spc train --images train.npy {DIGITS}"
    for camera in (
        "--sigma 0",
        "--sigma 0.3",
        "--sigma 0.9",
        "--sigma 0.9 --noise 0.64",
        "--sigma 0.9 --drift",
    ):
        simulate_digits(folder, camera)
        print(kdcs(f"{train} --readings y_train.npy --minutes 1 --out m.npz"))
        evaluate(f"fast, {camera}", "--model m.npz")


def paper(folder: Path) -> None:
    for camera in ("--sigma 0", "--sigma 0.9"):
        simulate_digits(folder, camera)
        one_epoch = "--preset paper --batch 32 --schedule cosine --steps 1563"
        kdcs(f"spc train --images train.npy {DIGITS} {camera} {one_epoch} --out m.npz")
        evaluate(f"paper, one epoch, {camera}", "--model m.npz")


def few_pairs(folder: Path) -> None:
    simulate_digits(folder, "--sigma 0.9")
    pairs = "--images train.npy --readings y_train.npy --first 300"
    print(kdcs(f"spc calibrate {pairs} {DIGITS} --out c.npz"))
    kdcs("spc train --images train.npy --calibration c.npz --preset fast --minutes 1 --out m.npz")
    evaluate("300 pairs, --sigma 0.9", "--model m.npz")


def designed(folder: Path) -> None:
    """Uniform and designed Gaussian patterns under drift, with and without a teacher."""
    np.save("train.npy", datasets.load_mnist("train", folder)[:12_000])
    np.save("test.npy", datasets.load_mnist("test", folder)[:2000])
    for method in ("uniform", "auto"):
        # A drift of σ = 0.3 is noise of variance σ² ‖x‖², which is about 8 for a digit.
        task = "--measurements 100 --noise-var 8 --prior gaussian"
        kdcs(f"design fit train.npy {task} --method {method} --out design.npz")
        kdcs("design matrix design.npz --out A.npy")
        camera = "--size 28 --matrix A.npy --drift"
        kdcs(f"spc simulate --images test.npy {camera} --sigma 0.3 --out y_test.npy")
        train = f"spc train --images train.npy {camera}"
        kdcs(f"{train} --sigma 0.225 --steps 1000 --out teacher.npz")
        for label, options in (("alone", ""), ("distilled", "--teacher teacher.npz")):
            kdcs(f"{train} --sigma 0.3 --steps 200 {options} --out m.npz")
            evaluate(f"{method}, {label}", "--model m.npz")


def embedded(folder: Path) -> None:
    """The recipe for a small board, scored through its C, and its size on a Cortex-M4."""
    simulate_digits(folder, "--sigma 0.9")
    kdcs(f"spc train --images train.npy --readings y_train.npy {DIGITS} --compact --out m.npz")
    y, truth = np.load("y_test.npy")[:1000].astype("f4"), np.load("test.npy")[:1000]
    np.save("some.npy", truth)
    for bits in (32, 16, 8):
        print(kdcs(f"export m.npz --to c --bits {bits} --images some.npy --out c"))
        subprocess.run(
            ["cc", "-std=c99", "-O2", "c/model.c", "c/example.c", "-lm", "-o", "host"], check=True
        )
        pixels = np.frombuffer(subprocess.check_output("./host", input=y.tobytes()), "f4")
        print(
            f"RESULT {bits} bits, in C: {spc.score(truth, pixels.reshape(-1, 32, 32))}", flush=True
        )
        target = "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs"
        build = f"arm-none-eabi-gcc -std=c99 -O2 -Wall -Werror {target} --specs=nosys.specs"
        subprocess.run(f"{build} c/model.c c/example.c -lm -o m4.elf".split(), check=True)
        subprocess.run(["arm-none-eabi-size", "m4.elf"], check=True)


def optics(archive: Path) -> None:
    """Light falling to half at the corners, a blur of 0.8 pixels, a shift of 1, and 40 dB SNR."""
    faces, rng = images.as_images(np.load(archive)["faces"]), np.random.default_rng(0)
    i, j = np.mgrid[-1:1:64j, -1:1:64j]
    seen = ndimage.gaussian_filter(faces * (1 - (i**2 + j**2) / 4), (0, 0.8, 0.8))
    seen = ndimage.shift(seen, (0, 0, 1), order=0, mode="nearest")
    camera, patterns = (
        spc.Camera.hadamard(64, count=1024),
        "--size 64 --order cake-cutting --count 1024",
    )
    y, ideal = (
        y + 0.01 * np.sqrt(np.mean(y**2)) * rng.normal(size=y.shape)
        for y in map(camera.read, (seen, faces))
    )
    known = rng.permutation(320)[:100]  # The last 80 faces are other people's.
    arrays = {"known": faces[known], "y_known": y[known], "train": faces[:320], "test": faces[320:]}
    for name, array in (arrays | {"y_test": y[320:], "y_ideal": ideal[320:]}).items():
        np.save(name, array)
    print(kdcs(f"spc calibrate --images known.npy --readings y_known.npy {patterns} --out c.npz"))
    noise = 0.01 * np.sqrt(np.mean(ideal**2))
    kdcs(
        f"spc train --images train.npy {patterns} --sigma 0 --noise {noise:.3f} "
        "--minutes 0.5 --out ideal.npz"
    )
    kdcs("spc train --images train.npy --calibration c.npz --minutes 0.5 --out m.npz")
    for method, nominal, calibrated in (
        ("blend", patterns, "--calibration c.npz"),
        ("network", "--model ideal.npz", "--model m.npz"),
    ):
        best = evaluate(f"{method}, ideal camera", nominal, "y_ideal.npy")
        worst = evaluate(f"{method}, real camera, nominal operator", f"{nominal} --force")
        ours = evaluate(f"{method}, real camera, calibrated", calibrated)
        print(f"RESULT {method}: {(ours - worst) / (best - worst):.0%} of the loss recovered")


def large() -> None:
    """Time and memory at large sizes, on mosaics of digits."""
    digits = datasets.mnist_sample()[0][:3072].reshape(48, 8, 8, 28, 28)
    mosaics = digits.swapaxes(2, 3).reshape(48, 224, 224)
    np.save("train.npy", mosaics[1:])
    np.save("test.npy", mosaics[:1])
    for side, camera in ((128, "--sigma 0.1"), (512, "--sigma 0.01 --drift")):
        patterns = f"--size {side} --order cake-cutting --count {side**2 // 4}"
        kdcs(f"spc simulate --images test.npy {patterns} {camera} --out y_test.npy")
        kdcs(f"spc train --images train.npy {patterns} {camera} --minutes 0.5 --out m.npz")
        for method in (
            f"{patterns} --method linear",
            f"{patterns} --method tv",
            f"{patterns} --method blend",
            "--model m.npz",
        ):
            evaluate(f"{side}x{side}, {method.split()[-1]}", method)


if __name__ == "__main__":
    studies = {
        "fast": fast,
        "paper": paper,
        "few-pairs": few_pairs,
        "designed": designed,
        "embedded": embedded,
        "optics": optics,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=[*studies, "large"])
    parser.add_argument("data", nargs="?", type=lambda text: Path(text).resolve())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if args.study == "large":
            large()
        else:
            studies[args.study](args.data)
