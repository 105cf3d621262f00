"""Reconstruct real single-pixel acquisitions with the `kdcs` command, and score the results.

Usage: real_acquisitions.py DATA [--picture FILE]
DATA holds the folders spc_zigzag_pairs and spc_jaszczak_haar; docs/results.md gives their sources.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.sparse.linalg import LinearOperator

from kdcs_lite import files, plots, spc
from kdcs_lite.cli.main import main as kdcs

SCENES = ("ala1_181125", "coliseo1_201125", "usaf1_271125")


def zigzag(folder: Path, scratch: Path) -> dict[str, np.ndarray]:
    expected, rows = np.load(folder / "expected.npy"), {}

    def images(*options: str) -> np.ndarray:
        results = []
        for scene in SCENES:
            command = ["spc", "reconstruct", str(folder / f"{scene}.txt"), "--size", "64"]
            command += ["--rows", str(folder / "rows.npy"), "--pairs", "interleaved", *options]
            if kdcs([*command, "--out", str(scratch / "x.npy")]):
                raise SystemExit(1)
            results.append(np.load(scratch / "x.npy")[0])
        return np.array(results)

    rows["all readings"] = images("--method", "linear")
    print(
        f"RESULT largest difference from expected: {abs(rows['all readings'] - expected).max():.1e}"
    )
    steadied = images("--method", "linear", "--correct-drift", "--dark", "0.04")
    for share, keep in (("25%", "1024"), ("10%", "410")):
        rows[f"{share}, linear"] = linear = images("--keep", keep, "--method", "linear")
        rows[f"{share}, default"] = images("--keep", keep)
        # The source fades by up to a third, and the expected images have that in them.
        plain = images("--keep", keep, "--no-correct")
        before, after = (np.mean((x - expected) ** 2, axis=(1, 2)) for x in (linear, plain))
        gains = np.round(10 * np.log10(before / after), 2)
        print(f"RESULT {share}: with --no-correct the default is closer by {gains} dB")
        for name, reference in (("as recorded", expected), ("steadied", steadied)):
            for method, x in (("--no-correct", plain), ("default", rows[f"{share}, default"])):
                pairs = zip(x.reshape(3, -1), reference.reshape(3, -1), strict=True)
                found = np.round([np.corrcoef(pair)[0, 1] for pair in pairs], 3)
                print(f"RESULT {share}, {method}: correlation with all readings {name} {found}")
    return {name: x / expected.max(axis=(1, 2), keepdims=True) for name, x in rows.items()}


def haar_step(n: int) -> np.ndarray:
    """One level of the orthonormal Haar transform: sums, then second minus first."""
    return np.vstack([np.kron(np.eye(n // 2), [1, 1]), np.kron(np.eye(n // 2), [-1, 1])]) / 2**0.5


def jaszczak(folder: Path) -> None:
    """Wavelet patterns, given as a SciPy operator. Only the coarsest quarter was measured."""

    def measure(x: np.ndarray) -> np.ndarray:
        w = x.reshape(128, 128).astype(float)
        for n in (128, 64, 32, 16):
            w[:n, :n] = haar_step(n) @ w[:n, :n] @ haar_step(n).T
        return w[:64, :64].ravel()

    def spread(y: np.ndarray) -> np.ndarray:
        w = np.pad(y.reshape(64, 64).astype(float), (0, 64))
        for n in (16, 32, 64, 128):
            w[:n, :n] = haar_step(n).T @ w[:n, :n] @ haar_step(n)
        return w.ravel()

    source = folder / "Jaszczak_Haar_4_128x128.mat"
    readings, photograph = (files.read_array(f"{source}:{name}") for name in "WF")
    camera = spc.Camera.of(128, LinearOperator((4096, 128**2), measure, spread))
    linear, tv = (
        spc.reconstruct(readings[:64, :64].ravel(), camera, m)[0] for m in ("linear", "blend")
    )
    expected = np.load(folder / "expected.npy")
    print(f"RESULT Haar: relative difference {abs(linear - expected).max() / expected.max():.1e}")
    for name, image in (("linear", linear), ("blend", tv)):
        correlation = np.corrcoef(image.ravel(), photograph.ravel())[0, 1]
        print(f"RESULT Haar, {name}: correlation with the photograph {correlation:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--picture")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pictures = zigzag(args.data / "spc_zigzag_pairs", Path(scratch))
    if args.picture:
        plots.save_figure(plots.comparison(pictures), args.picture)
    jaszczak(args.data / "spc_jaszczak_haar")
