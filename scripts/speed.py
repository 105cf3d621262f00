"""Time kdcs_lite beside its peers, in one run. Needs the `bench` extra and an idle machine.

Usage: speed.py admm|detnet --peer FILE | hadamard | tv | pursuit | latent --design FILE
FILE is a PyTorch script with the options and the JSON line of `kdcs bench`.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import numpy as np

import kdcs_lite
from kdcs_lite import datasets, design, images, mimo, solvers, spc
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


def pursuit() -> None:
    """Non-negative basis pursuit beside HiGHS, timed on a tenth; and the iterative method."""
    from scipy.optimize import linprog

    x = datasets.power_law_sparse(8000)
    for measurements in (40, 100):
        A = design.draw_matrix(np.ones(1000), measurements)
        y = x[6000:] @ A.T
        ours = best_seconds(lambda A=A, y=y: solvers.basis_pursuit(A, y, True), 2)
        began = time.perf_counter()
        objectives = [linprog(np.ones(1000), A_eq=A, b_eq=row).fun for row in y[::10]]
        theirs = 10 * (time.perf_counter() - began)
        gap = np.abs(solvers.basis_pursuit(A, y, True)[::10].sum(axis=1) - objectives).max()
        print(
            f"2,000 signals, {measurements} readings: ours {ours:.2f} s, HiGHS {theirs:.0f} s, "
            f"{theirs / ours:.0f}x; objectives differ by at most {gap:.1e}"
        )
    for measurements in (20, 40, 60, 80, 100):
        began = time.perf_counter()
        design.iterative(x[:6000], design.Task(design.L1(nonnegative=True), measurements))
        print(f"iterative allocation, {measurements} readings: {time.perf_counter() - began:.1f} s")


def latent_search(path: str) -> None:
    """The paper's search for 100 steps. PyTorch gets the same weights, starts and objective."""
    import torch
    from torch.nn import functional

    search = replace(design.Design.load(path).task.decoder, rate=0.01, schedule="constant")
    vae, (_, digits) = search.prior, datasets.mnist_sample()
    layers = [
        [torch.tensor(vae.params[f"d{l}.{kind}"].T.copy()) for kind in "wb"] for l in range(3)
    ]

    def generate(z: "torch.Tensor") -> "torch.Tensor":
        for layer in layers[:2]:
            z = functional.relu(functional.linear(z, *layer), inplace=True)
        return torch.sigmoid(functional.linear(z, *layers[2]))

    def theirs(A: np.ndarray, y: np.ndarray) -> np.ndarray:
        s = np.sqrt(1 + np.mean(A**2 @ (vae.residual + 1e-6)))
        B, target = (torch.tensor(a / s, dtype=torch.float32) for a in (A, y.repeat(10, axis=0)))
        z = torch.tensor(np.tile(search.starts(), (len(y), 1)), requires_grad=True)
        adam = torch.optim.Adam([z], 0.01, fused=True)

        def objectives() -> "torch.Tensor":
            gap = functional.linear(generate(z), B) - target
            return gap.square().sum(1) + z.square().sum(1)

        for _ in range(search.steps):
            adam.zero_grad()
            objectives().sum().backward()
            adam.step()
        with torch.no_grad():
            best = objectives().view(-1, 10).argmin(1) + 10 * torch.arange(len(y))
            return generate(z[best]).numpy()

    for count, measurements in ((1, 30), (20, 30), (160, 30), (160, 150)):
        A = design.draw_matrix(np.ones(784), measurements)
        y, times = digits[:count].reshape(count, -1) / 255 @ A.T, np.full(2, np.inf)
        jobs = (partial(search, A, y, 1.0), partial(theirs, A, y))
        found = [job() for job in jobs]
        for _ in range(2 if count > 100 else 4):
            for i, job in enumerate(jobs):
                time.sleep(0.1)  # The other side's threads stop spinning.
                began = time.perf_counter()
                job()
                times[i] = min(times[i], time.perf_counter() - began)
        print(
            f"{count} signal(s), {measurements} readings: ours {times[0]:.2f} s, PyTorch "
            f"{times[1]:.2f} s, {times[1] / times[0]:.2f}x; "
            f"mean difference {np.abs(found[0] - found[1]).mean():.0e}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("admm", "detnet", "hadamard", "tv", "pursuit", "latent"))
    parser.add_argument("--design", help="a design for MNIST with the prior vae")
    parser.add_argument("--peer")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if args.what in ("admm", "detnet") and not args.peer:
        parser.error(f"{args.what} needs --peer")
    if args.what == "admm":
        admm(args.peer, args.rounds)
    elif args.what == "detnet":
        detnet(args.peer)
    elif args.what == "latent":
        latent_search(args.design or parser.error("latent needs --design"))
    else:
        {"hadamard": hadamard, "tv": total_variation, "pursuit": pursuit}[args.what]()
