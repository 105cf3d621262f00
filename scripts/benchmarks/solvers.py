"""The solvers beside the best that their users could have had instead."""

import time
from dataclasses import replace
from functools import partial

import numpy as np

from kdcs_lite import datasets, design, images, solvers, spc
from kdcs_lite.timing import best_seconds

from .measure import Row, Table, in_turns, versus


def tv() -> Table:
    yield "Image", "kdcs_lite", "PyLops", "Ratio"
    yield from map(_total_variation_at, (64, 256))


def _total_variation_at(side: int) -> Row:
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
    return f"{side}x{side}", *versus(our_time, their_time)


def pursuit() -> Table:
    """Non-negative basis pursuit of 2,000 signals. HiGHS is timed on one in forty."""
    from scipy.optimize import linprog

    x = datasets.power_law_sparse(8000)[6000:]
    yield "Measurements", "kdcs_lite", "A loop over HiGHS", "Ratio", "Largest gap in objective"
    for measurements in (40, 100):
        A = design.draw_matrix(np.ones(1000), measurements)
        solve = partial(solvers.basis_pursuit, A, x @ A.T, True)
        ours, began = best_seconds(solve, 1), time.perf_counter()
        objectives = [linprog(np.ones(1000), A_eq=A, b_eq=row).fun for row in x[::40] @ A.T]
        theirs = 40 * (time.perf_counter() - began)
        gap = np.abs(solve()[::40].sum(axis=1) - objectives).max()
        yield measurements, *versus(ours, theirs), f"{gap:.0e}"


def latent(path: str) -> Table:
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

    yield "Signals", "Measurements", "kdcs_lite", "PyTorch", "Ratio", "Mean difference"
    for count, measurements in ((1, 30), (20, 30), (160, 150)):
        A = design.draw_matrix(np.ones(784), measurements)
        y = digits[:count].reshape(count, -1) / 255 @ A.T
        jobs = (partial(search, A, y, 1.0), partial(theirs, A, y))
        gap = np.abs(jobs[0]() - jobs[1]()).mean()
        yield count, measurements, *versus(*in_turns(jobs, 2, 0.5)), f"{gap:.0e}"
