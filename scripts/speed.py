"""Time kdcs_lite beside its peers, in one run. Needs the `bench` extra and an idle machine.

Usage: speed.py admm|detnet --peer FILE | hadamard | tv
FILE is a PyTorch script with the options and the JSON line of `kdcs bench`.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np

import kdcs_lite
from kdcs_lite import datasets, images, mimo, solvers, spc
from kdcs_lite.timing import best_seconds

JOBS = ("infer", "train", "distill")


def admm(peer: str, rounds: int) -> None:
    """Both sides take turns, as a shared machine's clock wanders. Each keeps its best."""
    ours = [sys.executable, "-m", "kdcs_lite", "bench", "admm", "--json"]
    runs = {("kdcs_lite", b): ours for b in (1, 32, 600)}
    runs |= {("PyTorch", b): [sys.executable, peer, "admm"] for b in (1, 16, 32, 64)}
    lines: dict[tuple[str, int], list[dict]] = {run: [] for run in runs}
    for turn in range(rounds):
        for (side, batch), command in sorted(runs.items(), key=lambda run: run[0][1]):
            if turn == 0 or batch in (1, 32):
                printed = subprocess.check_output([*command, "--batch", str(batch)])
                lines[side, batch].append(json.loads(printed))
    best = {
        run: {k: max(line[k] for line in found) for k in (*JOBS, "peak_mb")}
        for run, found in lines.items()
    }
    for (side, batch), line in best.items():
        print(f"{side:10} batch {batch:3}", line)
    for job in JOBS:
        theirs = max(line[job] for (side, _), line in best.items() if side == "PyTorch")
        print(f"{job}: {best['kdcs_lite', 32][job] / theirs:.2f}x PyTorch's best batch")
    print(f"one image: {best['kdcs_lite', 1]['infer'] / best['PyTorch', 1]['infer']:.2f}x")


def detnet(peer: str) -> None:
    ours = [sys.executable, "-m", "kdcs_lite", "bench", "detnet", "--json"]
    for batch in ("1", "5000"):
        for side, command in (("kdcs_lite", ours), ("PyTorch", [sys.executable, peer, "detnet"])):
            print(f"{side:10}", subprocess.check_output([*command, "--batch", batch], text=True))
    link, rng = mimo.Link(30, 60, "bpsk", "detnet", real=True), np.random.default_rng(0)
    A, y, noise, _ = link.receive(*link.draw(5000, rng), 10, rng)
    seconds = best_seconds(lambda: mimo.detect(A, y, "bpsk", noise, detector="ep"))
    print(f"EP, 10 stages: {5000 / seconds:.0f} vectors a second")


def hadamard() -> None:
    import fht_cpu

    print("type     batch  points    in place: ours, fht-cpu (µs)    to a new array")
    for dtype in ("float32", "float64"):
        for batch, power in ((32, 10), (600, 10), (256, 12), (64, 14), (16, 16), (8, 18), (4, 20)):
            x = np.zeros((batch, 2**power), dtype)  # Zeros survive any number of transforms.
            x.fill(0)
            jobs = (
                lambda x=x: kdcs_lite.fwht(x, out=x),
                lambda x=x: fht_cpu.fht(x),
                lambda x=x: kdcs_lite.fwht(x),
                lambda x=x: fht_cpu.fht(x, inplace=False),
            )
            times = np.full(4, np.inf)
            for _ in range(3):
                for i, job in enumerate(jobs):
                    time.sleep(0.05)  # The other side's threads stop spinning.
                    times[i] = min(times[i], best_seconds(job, 0.1))
            print(f"{dtype} {batch:6}    2^{power}", *(f"{t * 1e6:11.0f}" for t in times))


def total_variation() -> None:
    for side in (64, 256):
        _total_variation_at(side)


def _total_variation_at(side: int) -> None:
    """PyLops' split Bregman solves anisotropic TV. It gets our transform, and its best settings."""
    import pylops

    mosaic = np.block([[*row] for row in datasets.mnist_sample()[1][:4].reshape(2, 2, 28, 28)])
    scene = 0.7 * images.as_images(mosaic[None], side)[0] + np.linspace(0, 0.3, side)
    A = 1 / side * spc.Camera.hadamard(side, "zigzag", side**2 // 4).patterns
    y = A.forward(scene.ravel()) + 0.02 * np.random.default_rng(0).normal(size=A.shape[0])
    weight, A_ours = 0.01, A.operator

    def objective(x: np.ndarray) -> float:
        variation = sum(abs(np.diff(x.reshape(side, side), axis=a)).sum() for a in (0, 1))
        return 0.5 * np.sum((A.forward(x) - y) ** 2) + weight * variation

    def ours(tolerance: float = 1e-4) -> np.ndarray:
        lam = weight * side**2
        return solvers.regularised(
            A_ours, side * y, side, "anisotropic-tv", lam, tolerance=tolerance
        ).x

    goal, our_time = objective(ours()), best_seconds(ours, 1)
    operator = pylops.FunctionOperator(A.forward, A.adjoint, *A.shape)
    slopes = [pylops.FirstDerivative((side, side), axis=a, kind="forward") for a in (0, 1)]

    def theirs(epsilon: float, inner: int, limit: float) -> float:
        # Its shrinkage threshold is ε and so is its coupling, so it minimises at a weight of ε²/μ.
        solver = pylops.optimization.cls_sparsity.SplitBregman(operator)
        began = time.perf_counter()
        x = solver.setup(
            y, slopes, A.adjoint(y), 10**6, 1, mu=epsilon**2 / weight, epsRL1s=[epsilon] * 2
        )
        spent = time.perf_counter() - began
        while spent < limit and objective(x) > goal:
            began = time.perf_counter()
            x = solver.step(x, iter_lim=inner, damp=0)
            spent += time.perf_counter() - began
        return spent

    their_time = 200 * our_time
    for epsilon in (0.03, 0.01, 0.1, 0.003):
        for inner in (5, 2, 10):
            their_time = min(their_time, theirs(epsilon, inner, their_time))
    print(
        f"{side}x{side}, to {goal / objective(ours(1e-7)) - 1:.2%} above the minimum: ours "
        f"{our_time:.3f} s, PyLops {their_time:.3f} s, {their_time / our_time:.1f}x"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("admm", "detnet", "hadamard", "tv"))
    parser.add_argument("--peer")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.what in ("admm", "detnet") and not args.peer:
        parser.error(f"{args.what} needs --peer")
    if args.what == "admm":
        admm(args.peer, args.rounds)
    elif args.what == "detnet":
        detnet(args.peer)
    else:
        {"hadamard": hadamard, "tv": total_variation}[args.what]()
