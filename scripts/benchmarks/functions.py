"""The public functions on a small input, a usual one, and one ten times as large.

A case maps a size to the call that is timed. What it does before that is not timed.
"""

import contextlib
import functools
import tempfile
import time
import tracemalloc
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kdcs_lite import (
    datasets,
    design,
    experiments,
    export,
    files,
    images,
    metrics,
    mimo,
    operators,
    solvers,
    spc,
)
from kdcs_lite.timing import best_seconds

from .measure import Table, duration

RNG = np.random.default_rng(0)
CAMERA = spc.Camera.hadamard(32, "zigzag", 300)
ODD = spc.Camera.of((27, 35), RNG.choice([-1.0, 1.0], (251, 945)))
REAL = CAMERA.simulated(0.3, noise=0.1)
BATCHES, FEW = (1, 1000, 10_000), (1, 20, 200)


@functools.cache
def scenes(count: int, size: tuple[int, int] = (32, 32), channels: int = 1) -> np.ndarray:
    digits = np.resize(datasets.mnist_sample()[0], (count, channels, 28, 28))
    return images.as_images(np.moveaxis(digits, 1, 3) if channels > 1 else digits[:, 0], size)


@functools.cache
def sparse(count: int) -> np.ndarray:
    return datasets.power_law_sparse(count, 777)


@functools.cache
def camera_model(camera: str = "hadamard") -> spc.Model:
    if camera == "odd":
        return spc.train(scenes(100, ODD.size, 3), ODD, steps=2)
    return spc.train(scenes(300), REAL, steps=2)


def classical(method: str, camera: spc.Camera = CAMERA) -> Callable:
    return lambda n: partial(spc.reconstruct, camera.read(scenes(n, camera.size)), camera, method)


def large_image(pixels: int) -> Callable:
    size = {4096: (64, 64), 65_536: (256, 256), 524_288: (512, 1024)}[pixels]
    camera = spc.Camera.hadamard(size, "zigzag", pixels // 4)
    return partial(spc.reconstruct, camera.read(scenes(1, size)), camera, "blend")


def with_dropouts(count: int) -> Callable:
    valid = RNG.random((count, 300)) > 0.02 * (np.arange(300) > 0)
    return partial(spc.reconstruct, CAMERA.read(scenes(count)), CAMERA, "linear", valid=valid)


def pairs(count: int) -> Callable:
    y, light = CAMERA.read(scenes(count)), scenes(count).sum(axis=(1, 2))[:, None]
    raw = np.stack([light + y, light - y], axis=2).reshape(count, -1) / 2
    return partial(spc.prepare_readings, raw, CAMERA, spc.Layout("interleaved"), correct_drift=True)


def detection(detector: str, tx: int, rx: int, modulation: str) -> Callable:
    def case(count: int) -> Callable:
        link = mimo.Link(tx, rx, modulation, "receive", real=modulation == "bpsk")
        H, digits = link.draw(count, RNG)
        y = (H @ link.constellation.symbols(digits)[..., None])[..., 0].astype(H.dtype)
        y += 0.3 * operators.gaussian_noise(y.shape, RNG, y.dtype)
        return partial(mimo.detect, H, y, modulation, 0.09, detector=detector)

    return case


def decoding(prior: str, noise_var: float) -> Callable:
    def case(count: int) -> Callable:
        A = design.draw_matrix(np.ones(777), 53)
        y = sparse(count) @ A.T + noise_var**0.5 * RNG.normal(size=(count, 53))
        return partial(design.make_decoder(prior, sparse(1000)), A, y, noise_var)

    return case


def operator(A: operators.Operator, dtype: str) -> Callable:
    def case(count: int) -> Callable:
        x = RNG.random((count, A.shape[1]), dtype)
        return lambda: A.adjoint(A.forward(x))

    return case


def reading(name: str) -> Callable:
    def case(count: int) -> Callable:
        files.write_array(name, REAL.read(scenes(count)))
        return partial(files.read_array, name)

    return case


def pictures(count: int) -> Callable:
    files.write_pictures(f"{count}/digit.png", scenes(count))
    return partial(files.read_images, str(count), (27, 35))


def jobs(count: int) -> Callable:
    made = [experiments.Job(experiments.save_arrays, i=i) for i in range(count)]
    return lambda: experiments.run(made, uuid.uuid4().hex)


def detnet_export(stages: int) -> Callable:
    link, network = mimo.Link(13, 21, "bpsk", "detnet", real=True), mimo.DetNet(stages)
    return partial(
        export.to_c, mimo.Model(network, network.initial_params(13, RNG), link.describe())
    )


LINK = mimo.Link(5, 7, "64qam", "receive", sigma=0.03)
CASES: dict[str, tuple[tuple[int, int, int], Callable]] = {
    "`Hadamard`, forward and adjoint": (BATCHES, operator(CAMERA.patterns, "float32")),
    "`Dense` 251x945, float64, likewise": (BATCHES, operator(ODD.patterns, "float64")),
    "`Blur` 5x5 on 27x35, likewise": (
        BATCHES,
        operator(operators.Blur(ODD.size, RNG.random((5, 5))), "float32"),
    ),
    "`Camera.read`, with photon noise": (
        BATCHES,
        lambda n: partial(CAMERA.simulated(photons=100).read, scenes(n)),
    ),
    "`spc.write_patterns`, 64x64 (patterns)": (
        (1, 400, 4000),
        lambda n: partial(spc.write_patterns, "p.npy", spc.Camera.hadamard(64, count=n)),
    ),
    "`spc.prepare_readings`, pairs": (BATCHES, pairs),
    "`spc.reconstruct`, `linear`": (BATCHES, classical("linear")),
    "the same, each with its own dropouts": (BATCHES, with_dropouts),
    "`spc.reconstruct`, the default": (FEW, classical("auto")),
    "`spc.reconstruct`, `tv`": (FEW, classical("tv")),
    "`spc.reconstruct`, `blend`": (FEW, classical("blend")),
    "the same, 251 own patterns of 27x35": (FEW, classical("blend", ODD)),
    "the same, one Hadamard image (pixels)": ((4096, 65_536, 524_288), large_image),
    "`spc.calibrate` (pairs)": (
        (8, 1000, 10_000),
        lambda n: partial(spc.calibrate, scenes(n), REAL.read(scenes(n)), CAMERA),
    ),
    "`spc.train`, 20 steps (images)": (
        BATCHES,
        lambda n: partial(spc.train, scenes(n), CAMERA, steps=20),
    ),
    "`spc.Model.reconstruct`": (
        BATCHES,
        lambda n: partial(camera_model().reconstruct, REAL.read(scenes(n))),
    ),
    "the same, 27x35 in colour": (
        (1, 100, 1000),
        lambda n: partial(camera_model("odd").reconstruct, ODD.read(scenes(n, ODD.size, 3))),
    ),
    "`metrics.psnr`": (BATCHES, lambda n: partial(metrics.psnr, scenes(n), scenes(n) ** 2)),
    "`metrics.ssim`": (BATCHES, lambda n: partial(metrics.ssim, scenes(n), scenes(n) ** 2)),
    "`solvers.linear_inverse`, 251x945": (
        BATCHES,
        lambda n: partial(solvers.linear_inverse, ODD.patterns, RNG.normal(size=(n, 251))),
    ),
    "`mimo.detect`, `zf`, 7x11 64-QAM": (BATCHES, detection("zf", 7, 11, "64qam")),
    "the same, `lmmse`": (BATCHES, detection("lmmse", 7, 11, "64qam")),
    "the same, `ep`": (BATCHES, detection("ep", 7, 11, "64qam")),
    "the same, `kbest`": (BATCHES, detection("kbest", 7, 11, "64qam")),
    "`mimo.detect`, `ml`, 3x5 16-QAM": (BATCHES, detection("ml", 3, 5, "16qam")),
    "`mimo.error_rates`, `ep`, 5x7 64-QAM (vectors)": (
        BATCHES,
        lambda n: partial(mimo.error_rates, LINK, {"ep": "ep"}, [25], errors=n, most_vectors=n),
    ),
    "`mimo.train`, the same link, 3 steps (batch)": (
        BATCHES,
        lambda n: partial(
            mimo.train, LINK, (20, 30), preset=replace(mimo.PRESETS["ep"], batch=n), steps=3
        ),
    ),
    "The decoder `nonneg-sparse`, 53x777": (BATCHES, decoding("nonneg-sparse", 0)),
    "The decoder `lasso`": (BATCHES, decoding("lasso", 0.01)),
    "The decoder `bayes-sparse`": (FEW, decoding("bayes-sparse", 0.01)),
    "The decoder `gaussian`": (BATCHES, decoding("gaussian", 0.01)),
    "`design.fit`, `proportional`": (
        (10, 1000, 10_000),
        lambda n: partial(design.fit, sparse(n), 53, 0, "sparse", "proportional"),
    ),
    "`design.fit`, `iterative`": (
        (10, 1000, 10_000),
        lambda n: partial(design.fit, sparse(n), 53, 0, "nonneg-sparse", "iterative"),
    ),
    "`design.fit`, `auto`, 200 trials": (
        (10, 1000, 10_000),
        lambda n: partial(design.fit, sparse(n), 53, 0.01, "gaussian", trials=200),
    ),
    "`design.train_vae`, 20 steps (signals)": (
        (10, 1000, 10_000),
        lambda n: partial(design.train_vae, scenes(n, ODD.size), steps=20),
    ),
    "`design.train_l1_autoencoder` (steps)": (
        (1, 3, 30),
        lambda n: partial(design.train_l1_autoencoder, sparse(1000), sparse(10), 53, steps=n),
    ),
    "`files.read_array`, `.npy`, rows of 300": (BATCHES, reading("y.npy")),
    "the same, `.csv`": (BATCHES, reading("y.csv")),
    "`files.write_array`, `.csv`": (
        (1, 100, 1000),
        lambda n: partial(files.write_array, "y.csv", REAL.read(scenes(n))),
    ),
    "`files.write_pictures`": (
        (1, 100, 1000),
        lambda n: partial(files.write_pictures, "out/digit.png", scenes(n)),
    ),
    "`files.read_images`, resizing": ((1, 100, 1000), pictures),
    "`experiments.run` (empty jobs)": ((1, 100, 1000), jobs),
    "`export.to_c`, DetNet 13x21 (layers)": ((2, 9, 90), detnet_export),
}


def _seconds(call: Callable) -> float:
    began = time.perf_counter()
    call()
    once = time.perf_counter() - began
    return once if once > 0.1 else best_seconds(call, 0.1)


def _peak_megabytes(call: Callable) -> float:
    """The most that NumPy and Python hold at once for the call."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def functions() -> Table:
    yield "Call", "Sizes", "Small", "Usual", "Large", "Its memory"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, (sizes, case) in CASES.items():
            case(sizes[0])()  # Kernels compile and modules load.
            times = [_seconds(call := case(size)) for size in sizes]
            counts = " / ".join(f"{size:,}" for size in sizes)
            yield name, counts, *map(duration, times), f"{_peak_megabytes(call):.0f} MB"
