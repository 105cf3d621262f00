"""How often the camera's check is wrong, what it costs, and how good the default weight is.

Usage: camera_checks.py alarms|mistakes|families|weights|models|cost PHOTOGRAPHS
PHOTOGRAPHS is a folder of pictures of at least 256x256, which are cropped at random.
"""

import argparse
import itertools
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from kdcs_lite import datasets, images, solvers, spc
from kdcs_lite.errors import InputError
from kdcs_lite.operators import FAMILIES, ORDERS
from kdcs_lite.solvers.inverse import DampedInverse
from kdcs_lite.spc.classical import solve
from kdcs_lite.spc.learned import check_levels

KINDS = ("photograph", "photograph", "digit", "stars", "texture", "stripes", "squares", "flat")
SIZES = ((16, 16), (32, 32), (32, 32), (16, 32), (64, 64))
PAIRS = spc.Layout(pairs="interleaved")
rng = np.random.default_rng(7)
photographs: list[np.ndarray] = []
digits = datasets.mnist_sample()[0]


def pick(choices):
    return choices[rng.integers(len(choices))]


def scene(kind: str, size: tuple[int, int]) -> np.ndarray:
    i, j = np.indices(size)
    if kind == "photograph":
        whole = pick(photographs)
        zoom = rng.uniform(1, min(whole.shape) / max(size))
        height, width = (int(side * zoom) for side in size)
        top, left = rng.integers(np.subtract(whole.shape, (height, width)) + 1)
        return images.as_images(whole[None, top : top + height, left : left + width], size)[0]
    if kind == "digit":
        return images.as_images(pick(digits)[None], size)[0]
    if kind == "stars":
        return (rng.random(size) < pick((0.003, 0.01, 0.05))) * rng.uniform(0.2, 1, size)
    if kind == "texture":
        return ndimage.gaussian_filter(rng.random(size), pick((0, 0.5, 1)))
    if kind == "stripes":
        return 0.5 + 0.4 * np.sin(pick((0, 1, 1)) * rng.uniform(0, 3) * i + rng.uniform(0, 3) * j)
    if kind == "squares":
        return (i // rng.integers(1, 9) + j // rng.integers(1, 9)) % 2.0
    return np.full(size, rng.random())


def scenes(kind: str, count: int) -> np.ndarray:
    return np.array([scene(kind, (32, 32)) for _ in range(count)], np.float32)


def exposures(camera: spc.Camera, x: np.ndarray, layout: str, photons: float) -> np.ndarray:
    """What a lab records, with `photons` from a white pixel in each exposure."""
    y, total = camera.patterns.forward(x.ravel().astype(float)), x.sum(dtype=float)
    light = np.maximum([total + y, total - y], 0) / 2
    plus, minus = rng.poisson(photons * light) / photons if np.isfinite(photons) else light
    return {"signed": plus - minus, "01": plus, "pairs": np.ravel([plus, minus], "F")}[layout]


def outcome(raw: np.ndarray, camera: spc.Camera, layout: str) -> str:
    """The refusal, or what the check changed or reported; empty if all is well."""
    try:
        readings = spc.prepare_readings(
            raw,
            camera,
            PAIRS if layout == "pairs" else None,
            masks="01" if layout == "01" else None,
        )
        fit = spc.reconstruct(readings, camera).fit
    except InputError as error:
        return str(error)
    # On/off masks really have an offset: every reading shares the noise of the one that is all on.
    notes = [note for note in fit.notes if not (layout == "01" and "an offset" in note)]
    return "; ".join([*notes, *["dropouts"] * bool(readings.dropouts.any())])


def alarms() -> None:
    """Right setups: every kind of scene, order, sampling and layout, from dim light to no noise."""
    found = []
    for _ in range(1000):
        kind, size, layout = pick(KINDS), pick(SIZES), pick(("signed", "pairs", "01"))
        n, order = size[0] * size[1], pick((*ORDERS, "zigzag", "cake-cutting", "random"))
        m, photons = int(n * pick((0.1, 0.25, 0.5, 1))), pick((0.01, 0.1, 1, 100, 1e4, np.inf))
        if order == "random":
            camera = spc.Camera.of(size, rng.choice([-1.0, 1.0], (min(m, 256), n)))
            layout = "signed" if layout == "01" else layout
        else:
            camera = spc.Camera.hadamard(size, order, m)
        if said := outcome(exposures(camera, scene(kind, size), layout, photons), camera, layout):
            found.append(said)
            print(f"  {kind}, {size}, {m} {order}, {layout}, {photons} photons: {said[:120]}")
    print(f"RESULT {len(found)} false alarms in 1,000")


def families() -> None:
    """The other families of patterns: right setups as in `alarms`, then their usual mistakes."""

    def said(raw: np.ndarray, camera: spc.Camera, **layout: Any) -> str:
        try:
            readings = spc.prepare_readings(raw, camera, spc.Layout(**layout))
            notes = spc.reconstruct(readings, camera, "tikhonov").fit.notes
        except InputError as error:
            return str(error)
        return "; ".join([*notes, *["dropouts"] * bool(readings.dropouts.any())])

    def family(name: str, size: tuple[int, int], share: float, order: str | None = None):
        count = max(int(size[0] * size[1] * share) // (1 + (name == "fourier")), 1)
        return spc.Camera.from_family(name, size, order, count)

    alarms = 0
    for _ in range(600):
        name, kind, share = pick((*FAMILIES, "block")), pick(KINDS), pick((0.1, 0.25, 0.5, 1))
        others = {"s-matrix": ((15, 17), (31, 33)), "hadamard": SIZES, "scrambled": SIZES}
        size = pick(others.get(name, (*SIZES, (30, 45))))
        if name == "block":
            camera = spc.Camera.of(size, rng.normal(size=(int(64 * share), 64)), block=8)
        else:
            camera = family(name, size, share, pick(FAMILIES[name].orders))
        photons, phases = pick((0.01, 0.1, 1, 100, 1e4, None)), pick((3, 4, None))
        phases = phases if name == "fourier" else None
        raw = camera.simulated(photons=photons).read(scene(kind, size), phases=phases)
        layout = {"phases": phases}
        if name in ("cosine", "scrambled") and rng.random() < 0.5:
            raw = exposures(camera, scene(kind, size), "pairs", photons or np.inf)
            layout = {"pairs": "interleaved"}
        if text := said(raw, camera, **layout):
            alarms += 1
            print(f"  {name}, {kind}, {size}, {share}, {layout}, {photons} photons: {text[:170]}")
    print(f"RESULT {alarms} false alarms in 600")

    named: dict[str, list[bool]] = defaultdict(list)
    for _ in range(20):
        size, share = pick(SIZES[1:]), pick((0.25, 0.5))
        x = scene(pick(KINDS[:3]), size)
        lit = {name: family(name, size, share) for name in FAMILIES if name != "s-matrix"}
        lit = {name: camera.simulated(photons=1000) for name, camera in lit.items()}
        for true, stated in itertools.permutations(lit, 2):
            text = said(lit[true].read(x), spc.Camera.from_family(stated, size))
            named[f"{true} as {stated}"].append(f'family="{true}"' in text)
        for true, stated in ((3, 4), (4, 3), (3, None), (4, None)):
            raw = lit["fourier"].read(x, phases=true)
            raw = raw[:, : raw.shape[1] // 12 * 12 - 12]
            text = said(raw, spc.Camera.from_family("fourier", size), phases=stated)
            named[f"{true} steps as {stated}"].append(f"pass phases={true}" in text)
    for mistake, found in named.items():
        print(f"RESULT {mistake}: {sum(found)} of {len(found)} named")


def mistakes() -> None:
    """Wrong setups, on photographs and digits at 25% to 100% sampling and 1,000 photons."""
    named: dict[str, Counter] = defaultdict(Counter)
    for _ in range(200):
        kind, size, share = pick(KINDS[:3]), pick(SIZES[1:]), pick((0.25, 0.5, 1))
        order, other = rng.permutation(ORDERS)[:2].tolist()
        hadamard = partial(spc.Camera.hadamard, count=int(size[0] * size[1] * share))
        camera, x = hadamard(size, order), scene(kind, size)
        record = partial(exposures, camera, x, photons=1000)
        half = len(record("signed")) // 2
        wide, wide_scene = hadamard((32, 64), order, count=512), scene(kind, (32, 64))
        cases = {
            "order": (record("signed"), hadamard(size, other), "signed", f"fit {order} order"),
            "polarity": pick(
                [
                    (-record(layout), camera, layout, "gain=-1")
                    for layout in ("signed", "pairs", "01")
                ]
                + [
                    (
                        record("pairs").reshape(-1, 2)[:, ::-1].ravel(),
                        camera,
                        "pairs",
                        "minus_first",
                    )
                ]
            ),
            "layout": pick(
                [
                    (record("01"), camera, "signed", "look like on/off"),
                    (record("pairs")[: 2 * half], camera, "signed", "look like + and −"),
                    (record("signed"), camera, "pairs", "leave out `pairs`"),
                    (record("01"), camera, "pairs", "look like on/off"),
                ]
            ),
            "axes, zigzag" if order == "zigzag" else "axes": (
                exposures(wide, wide_scene, "signed", 1000),
                hadamard((64, 32), order, count=512),
                "signed",
                "swapped",
            ),
        }
        for mistake, (raw, stated, layout, cause) in cases.items():
            said = outcome(raw, stated, layout)
            named[mistake].update(tried=1, caught=bool(said), right=cause in said)
            if cause not in said and mistake != "axes, zigzag":
                print(f"  {mistake}: {kind}, {size}, {share}, {order}, {cause}: {said[:100]}")
    for mistake, counts in named.items():
        print(f"RESULT {mistake}: {dict(counts)}")


def psnr(x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Of each image, up to 60 dB."""
    return -10 * np.log10(np.mean((np.clip(x, 0, 1) - truth) ** 2, axis=(-2, -1)) + 1e-6)


def weights() -> None:
    """`blend` against the best pair of fixed weights for each level, chosen with the truth."""
    x, gaps = np.concatenate([scenes("photograph", 16), scenes("digit", 4)]), []
    for count in (256, 1024):
        camera = spc.Camera.hadamard(32, "zigzag", count)
        for photons in (0.01, 0.1, 1, 10, 100, 1e3, 1e4, np.inf):
            y = np.array([exposures(camera, one, "signed", photons) for one in x], np.float32)
            tv, soft = (
                np.array([solvers.regularised(camera.operator, y, 32, name, w).x for w in grid])
                for name, grid in (
                    ("smooth-tv", np.geomspace(1e-2, 1e5, 15)),
                    ("tikhonov", np.geomspace(1e-1, 1e9, 16)),
                )
            )
            fixed = psnr((tv[:, None] + soft).reshape(-1, *x.shape) / 2, x)
            noise = np.sqrt(x.sum(axis=(1, 2))[:, None] / photons)
            linear = spc.reconstruct(y, camera, "linear")
            flat = linear.mean(axis=(1, 2), keepdims=True)
            found = [spc.reconstruct(y, camera, noise=s) for s in (noise, None)] + [linear, flat]
            best, each = fixed.mean(axis=1).max(), fixed.max(axis=0).mean()
            row = [psnr(estimate, x).mean() for estimate in found]
            gaps.append([best - row[0], best - row[1], each - row[0], each - row[1]])
            print(
                f"  {count} patterns, {photons:g} photons: best, told, not, linear, flat", end=" "
            )
            print(np.round([best, *row], 1), flush=True)
    print("RESULT dB below the best for the level, then for each image:", np.mean(gaps, 0).round(2))


def trained(kind: str, noise: float = 0.0, sigma: float = 0.0) -> tuple[spc.Model, spc.Camera]:
    camera = spc.Camera.hadamard(32, "cake-cutting", 256).simulated(sigma, noise=noise)
    return spc.train(scenes(kind, 2000), camera, steps=300), camera


def models() -> None:
    """Models on their own readings, and on scenes, noise and orders that they do not know."""
    for kind, noise in (("digit", 0), ("digit", 1), ("photograph", 0)):
        model, camera = trained(kind, noise)
        fit = model.reconstruct(camera.read(scenes(kind, 1000))).fit
        print(f"RESULT {kind}, noise {noise}: {np.sum(~fit.passed)} false alarms in 1,000")
        for other, level in ((kind, 2), (kind, 5), ("photograph", noise)):
            x = scenes(other, 20)
            x *= min(1, model.levels[1] / np.sqrt(np.mean(camera.read(x) ** 2, axis=1)).max())
            y = camera.simulated(noise=level).read(x)
            found = (
                model.reconstruct(y, force=True),
                spc.reconstruct(y, camera, "blend"),
                model.reconstruct(y),
            )
            scores = np.round([psnr(estimate, x).mean() for estimate in found], 1)
            print(f"RESULT   on {other}, noise {level}: network, blend, checked {scores}")
        named = 0
        for x in scenes(kind, 60):
            order = pick(ORDERS[:3])
            try:
                model.reconstruct(
                    spc.Camera.hadamard(32, order, 256).simulated(noise=noise).read(x)
                )
            except InputError as error:
                named += f"fit {order} order" in str(error)
        print(f"RESULT   wrong order named in {named} of 60", flush=True)


def seconds(run: Callable[[], object], calls: int) -> float:
    """The least CPU time for a call, over seven rounds."""
    rounds = []
    for _ in range(7):
        start = time.process_time()
        for _ in range(calls):
            run()
        rounds.append((time.process_time() - start) / calls)
    return min(rounds)


def cost() -> None:
    """The checks' share of `blend`, and of a model's time for one image."""
    for side, count in ((32, 1), (32, 32), (128, 1)):
        camera = spc.Camera.hadamard(side, "zigzag", side**2 // 4).simulated(noise=1)
        y = camera.read([scene("photograph", (side, side)) for _ in range(count)])
        x = solve(DampedInverse(camera.operator), y[:, None], camera.size)
        whole = seconds(partial(spc.reconstruct, y, camera, "blend"), 1)
        spc.classical.solve = lambda *_, x=x, **__: x
        rest = seconds(partial(spc.reconstruct, y, camera, "blend"), 1)
        spc.classical.solve = solve
        print(f"RESULT blend, {count} of {side}x{side}: {rest * 1e3:.1f} of {whole * 1e3:.0f} ms")
    for sigma in (0, 0.9):
        model, camera = trained("digit", sigma=sigma)
        readings = camera.read(scenes("digit", 1))
        y, core = readings[:, None].astype(np.float32), model.unrolled
        screened = partial(core.replay_of(model.expectations.screened).rows, (), y, 1)
        check = seconds(screened, 2000) - seconds(partial(core.run, {"y": y}), 2000)
        check += seconds(partial(check_levels, model, y), 2000)
        whole = seconds(partial(model.reconstruct, readings), 200)
        print(f"RESULT model, σ = {sigma}: {check * 1e6:.0f} of {whole * 1e6:.0f} µs")


if __name__ == "__main__":
    studies = {
        study.__name__: study for study in (alarms, mistakes, families, weights, models, cost)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("photographs", type=Path)
    args = parser.parse_args()
    for path in sorted(args.photographs.glob("*.*")):
        photographs.append(np.asarray(Image.open(path).convert("L")))
    warnings.simplefilter("ignore")
    studies[args.study]()
