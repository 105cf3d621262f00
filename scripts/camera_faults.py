"""How much of what an instrument's faults cost the default picture is won back, and at what price.

Usage: camera_faults.py recovery|digits|triggers|cost|inversenet DATA
DATA holds set11/pictures, and for `inversenet` the block matrix set11/phi_25.mat.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from kdcs_lite import datasets, files, images, spc
from kdcs_lite.errors import InputError

rng = np.random.default_rng(0)
LAYOUTS = {
    "pairs": {"layout": spc.Layout("interleaved")},
    "masks": {"masks": "01"},
    "4 steps": {"layout": spc.Layout(phases=4)},
    "signed": {"masks": "signed"},
}


def pictures(data: Path) -> list[np.ndarray]:
    paths = sorted((data / "set11" / "pictures").iterdir())
    return [np.asarray(Image.open(path).convert("L"), np.float32) / 255 for path in paths]


def scenes(data: Path, side: int) -> np.ndarray:
    return np.concatenate([images.as_images(picture[None], side) for picture in pictures(data)])


def exposures(camera: spc.Camera, x: np.ndarray, layout: str) -> np.ndarray:
    """What a sound instrument records of the scenes x, without noise."""
    if layout == "4 steps":
        return camera.read(x, phases=4).astype(float)
    y, total = camera.read(x).astype(float), x.sum(axis=(1, 2), dtype=float)[:, None]
    both = np.stack([total + y, total - y], axis=2) / 2
    return {"signed": y, "masks": both[..., 0], "pairs": both.reshape(len(x), -1)}[layout]


def psnr(raw: np.ndarray, camera: spc.Camera, layout: str, x: np.ndarray, correct: bool) -> float:
    readings = spc.prepare_readings(raw, camera, correct=correct, **LAYOUTS[layout])
    found = spc.reconstruct(readings, camera, correct=correct, neighbours=False, force=not correct)
    return spc.score(x, found).psnr


def table(x: np.ndarray, setups: list[tuple[str, str]], noise: float) -> None:
    """The PSNR as recorded and corrected, at 25% sampling, for each family and layout."""
    side, total = x.shape[1], x.sum(axis=(1, 2))[:, None]
    for family, layout in setups:
        count = side**2 // (8 if family == "fourier" else 4)
        camera = spc.Camera.from_family(family, side, None, count)
        e = exposures(camera, x, layout)
        t, w = np.linspace(0, 1, e.shape[1]), noise * rng.normal(size=e.shape)
        arms = (1, 0.99 if layout == "pairs" else 1)
        faults = {
            "no fault": spc.Faults(),
            "ambient light, 1%": spc.Faults(ambient=0.01 * total),
            "a fade of 2%": spc.Faults(gain=1 - 0.02 * t),
            "a warm-up of 20%": spc.Faults(gain=1.2 - 0.2 / (1 + 10 * t)),
            "lag, 5%": spc.Faults(lag=0.05),
            "a weak arm, 1%": spc.Faults(arms=arms),
            "all together": spc.Faults(1 - 0.02 * t, 0.01 * total, lag=0.05, arms=arms),
        }
        sound = psnr(e + w, camera, layout, x, False)
        for name, fault in faults.items():
            if "arm," not in name or layout == "pairs":
                before, after = (psnr(fault.apply(e) + w, camera, layout, x, c) for c in (0, 1))
                share = f"{(after - before) / (sound - before):.0%}" if sound > before + 0.2 else ""
                print(f"RESULT {family}, {layout}, {name}: {before:.2f} -> {after:.2f} {share}")


def recovery(data: Path) -> None:
    setups = [("hadamard", "pairs"), ("hadamard", "masks"), ("fourier", "4 steps")]
    table(scenes(data, 64), [*setups, ("scrambled", "masks")], 0.3)


def digits(_: Path) -> None:
    x = images.as_images(datasets.mnist_sample()[0][:12], 32)
    table(x, [("hadamard", "pairs"), ("hadamard", "masks")], 0.1)


def triggers(data: Path) -> None:
    """One value lost or doubled at a random place, with the file's length changed or kept."""
    x, camera = scenes(data, 64), spc.Camera.hadamard(64, "zigzag", 1024)
    for layout, kept in (("pairs", False), ("pairs", True), ("masks", False)):
        e = exposures(camera, x, layout)
        e += 0.3 * rng.normal(size=e.shape)
        losses, misses = [], []
        for scene, sound in zip(x[:, None], e, strict=True):
            k, best = rng.integers(4, len(sound)), psnr(sound, camera, layout, scene, True)
            for raw in (np.delete(sound, k), np.insert(sound, k, sound[k])):
                raw = raw.take(range(len(sound)), mode="clip") if kept else raw
                try:
                    found = spc.prepare_readings(raw, camera, **LAYOUTS[layout]).faults.get(0)
                except InputError as error:
                    print(f"  {layout}, at {k}: {str(error)[:100]}")
                    continue
                losses.append(best - psnr(raw, camera, layout, scene, True))
                misses += [abs((found.lost + found.extra)[0] - k)] if found else []
        print(
            f"RESULT {layout}, length kept {kept}: {len(misses)} of {2 * len(x)} mended, a median "
            f"of {np.median(misses):g} and at most {max(misses)} values from the place; "
            f"{np.mean(losses):.2f} dB lost"
        )


def cost(data: Path) -> None:
    """The time that sound acquisitions lose, one at a time."""

    def seconds(reconstruct, readings: list, correct: bool) -> float:
        start = time.process_time()
        for one in readings:
            reconstruct(one, correct=correct)
        return (time.process_time() - start) / len(readings)

    camera, small = spc.Camera.hadamard(64, "zigzag", 1024), spc.Camera.hadamard(32, "zigzag", 256)
    e = exposures(camera, scenes(data, 64), "pairs")
    e += 0.3 * rng.normal(size=e.shape)
    pairs = [spc.prepare_readings(one, camera, **LAYOUTS["pairs"]) for one in e]
    x = images.as_images(datasets.mnist_sample()[0], 32)
    model = spc.train(x[400:], small, steps=300)
    cases = {
        f"{method}, pairs": (partial(spc.reconstruct, camera=camera, method=method), pairs)
        for method in ("auto", "blend")
    }
    cases["a model, one digit"] = model.reconstruct, list(small.read(x[:400]))
    cases["a model, 400 digits"] = model.reconstruct, [small.read(x[:400])]
    for name, case in cases.items():
        off, on = np.min([[seconds(*case, c) for c in (False, True)] for _ in range(5)], axis=0)
        print(f"RESULT {name}: {off * 1e3:.3g} ms, and {on / off - 1:.0%} more")


def inversenet(data: Path) -> None:
    """Reading i of each 33x33 block is multiplied by exp(−0.0015 i), and the noise is 0.03."""
    phi, scores = files.read_array(data / "set11" / "phi_25.mat"), []
    gain = np.exp(-0.0015 * np.arange(len(phi)))
    for x in pictures(data):
        camera = spc.Camera.of(x.shape, phi, block=33)
        y = camera.read(x).reshape(-1, len(phi)) * gain
        y += 0.03 * rng.normal(size=y.shape)
        runs = ((y, False), (y, True), (y / gain, False))
        found = [spc.reconstruct(v.ravel(), camera, correct=correct) for v, correct in runs]
        scores.append([spc.score(x[None], picture).psnr for picture in found])
    print("RESULT as recorded, corrected, and given the gains:", np.mean(scores, axis=0).round(2))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (recovery, digits, triggers, cost, inversenet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    studies[args.study](args.data)
