"""The solvers beside the best that their users could have had instead."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdcs_lite import datasets, design, images, operators, solvers, spc
from kdcs_lite.timing import best_seconds

from .measure import Row, Table, duration, in_turns, versus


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


def sparse() -> Table:
    """Complex and matrix-free recovery at the default settings, beside spgl1 and PyLops' FISTA.

    The peers get the same operators, and help that is not timed: spgl1 the Lasso solution's ℓ1 norm
    and the better of two line searches, FISTA ‖A‖ and the best of three step lengths. Each is
    stopped when it reaches our objective. The last column stops them 1e-6 above it.
    """
    logging.getLogger("spgl1").setLevel(logging.ERROR)
    yield "Problem", "Weight", "kdcs_lite", "spgl1", "PyLops", "Ratio", "Ratio, 1e-6 short"
    for name, A, x, shares in _sparse_problems():
        for share in shares:
            yield name, share or "pursuit", *_race(A, x, share)


def _sparse_problems() -> Iterator[tuple[str, Any, np.ndarray, tuple[float, ...]]]:
    """Names, A, x, and the weights as shares of ‖Aᴴ y‖∞."""
    from scipy import fft
    from scipy.sparse import random_array
    from scipy.sparse.linalg import LinearOperator
    from skimage import color, data

    rng = np.random.default_rng(11)

    def spikes(n: int, count: int, dtype: type = complex) -> np.ndarray:
        x = np.zeros(n, dtype)
        x[rng.choice(n, count, replace=False)] = operators.gaussian_noise((count,), rng, dtype)
        return x

    for m, n, count in ((128, 512, 16), (800, 3000, 90)):
        A = operators.gaussian_noise((m, n), rng, complex) / np.sqrt(m)
        yield f"Dense complex, {m} x {n:,}", A, spikes(n, count), (0.01, 0)

    n = 1 << 16
    rows = np.sort(rng.choice(n, n // 5, replace=False))

    def inverse_fft(y: np.ndarray) -> np.ndarray:
        spectrum = np.zeros(n, complex)
        spectrum[rows] = y
        return fft.ifft(spectrum, norm="ortho")

    A = LinearOperator((len(rows), n), lambda x: fft.fft(x, norm="ortho")[rows], inverse_fft)
    yield f"Partial Fourier, {len(rows):,} x {n:,}", A, spikes(n, 1200), (0.01, 0)

    for m, n in ((20, 361), (96, 1441)):
        sines = np.sin(np.radians(np.linspace(-75, 75, n)))
        A = np.exp(1j * np.pi * np.outer(np.arange(m), sines)) / np.sqrt(m)
        yield f"Directions, {m} x {n:,}", A, spikes(n, 4), (0.05,)

    A = random_array((10_000, 40_000), density=2e-3, rng=rng, data_sampler=rng.standard_normal)
    yield (
        "Sparse matrix, 10,000 x 40,000",
        A.tocsr() / 20**0.5,
        spikes(40_000, 800, float),
        (0.01, 0),
    )

    picture = images.resize(color.rgb2gray(data.astronaut())[None], (256, 256)).ravel()
    Psi = operators.Basis("wavelet", (256, 256))
    A = operators.Product(1 / 256 * operators.Scrambled.first(256, count=20_000), Psi)
    yield "Wavelet image, 20,000 x 65,536", A, Psi.adjoint(picture.astype(float)), (1e-3, 2e-4)


def _race(A: Any, truth: np.ndarray, share: float) -> Row:
    import pylops
    import spgl1
    from scipy.sparse.linalg import LinearOperator, aslinearoperator

    B, rng = aslinearoperator(A), np.random.default_rng(0)
    y = B @ truth
    if share:
        y += 0.01 * np.std(y) * operators.gaussian_noise(y.shape, rng, y.dtype)
    weight = share * abs(B.rmatvec(y)).max()
    ours = partial(solvers.lasso, A, y, weight)
    best, our_time = ours(), best_seconds(ours, 0.3)
    our_misfit, our_size = np.linalg.norm(B @ best - y), abs(best).sum()

    def excess(x: np.ndarray, Ax: np.ndarray) -> float:
        """How far x is behind our solution, as a share."""
        misfit, size = np.linalg.norm(Ax - y), abs(x).sum()
        if not share:
            return max(size / our_size - 1, (misfit - our_misfit) / np.linalg.norm(y))
        return (misfit**2 / 2 + weight * size) / (our_misfit**2 / 2 + weight * our_size) - 1

    def watched(run: Callable, limit: float) -> np.ndarray:
        """The times until `run` multiplies by A an x that is 1e-10 and 1e-6 behind; else ∞."""
        times, began = np.full(2, np.inf), time.perf_counter()

        def matvec(x: np.ndarray) -> np.ndarray:
            nonlocal began
            spent, Ax = time.perf_counter() - began, B.matvec(x)
            paused = time.perf_counter()
            behind = excess(x, Ax)
            np.minimum(times, spent, out=times, where=behind <= np.array([1e-10, 1e-6]))
            if times[0] < np.inf or spent > limit or behind > 1e9:
                raise TimeoutError
            began += time.perf_counter() - paused
            return Ax

        with suppress(TimeoutError):
            run(LinearOperator(B.shape, matvec, B.rmatvec, dtype=y.dtype))
        return times

    def spectral(memory: int, op: Any) -> None:
        never = dict.fromkeys(("opt_tol", "bp_tol", "ls_tol"), 0.0) | {"n_prev_vals": memory}
        tau = our_size if share else 0
        op.imag = np.zeros(())  # spgl1 needs `np.isreal(op)` to be NumPy's boolean.
        spgl1.spgl1(op, y, tau, iter_lim=10**6, iscomplex=y.dtype.kind == "c", **never)

    def fista(step: float, op: Any) -> None:
        op = pylops.FunctionOperator(op.matvec, op.rmatvec, *op.shape, dtype=y.dtype)
        pylops.fista(op, y, niter=10**6, eps=2 * weight, alpha=step, tol=0)

    limit = max(40 * our_time, 0.5)
    theirs = [np.min([watched(partial(spectral, memory), limit) for memory in (3, 3, 10)], axis=0)]
    if share:
        safe, found = operators.as_operator(A).norm ** -2, np.full(2, np.inf)
        for stretch in (2, 1.3, 1):
            run = partial(fista, stretch * safe)
            found = np.minimum(found, watched(run, min(limit, found[0])))
        theirs.append(found)
    times = [duration(t) if t < np.inf else f"over {duration(limit)}" for t, _ in theirs]
    ratios = [
        f"{t / our_time:.1f}x" if t < np.inf else f"over {limit / our_time:.0f}x"
        for t in np.min(theirs, axis=0)
    ]
    return duration(our_time), *times, *[""] * (not share), *ratios


def latent(path: str) -> Table:
    """The paper's search for 100 steps. PyTorch gets the same weights, starts and objective."""
    import torch
    from torch.nn import functional

    search = replace(design.Design.load(path).task.decoder, rate=0.01, schedule="constant")
    vae, (_, digits) = search.prior, datasets.mnist_sample()
    layers = [
        [torch.tensor(vae.params[f"d{l}.{kind}"].T.copy()) for kind in "wb"] for l in range(3)
    ]

    def generate(z: torch.Tensor) -> torch.Tensor:
        for layer in layers[:2]:
            z = functional.relu(functional.linear(z, *layer), inplace=True)
        return torch.sigmoid(functional.linear(z, *layers[2]))

    def theirs(A: np.ndarray, y: np.ndarray) -> np.ndarray:
        s = np.sqrt(1 + np.mean(A**2 @ (vae.residual + 1e-6)))
        B, target = (torch.tensor(a / s, dtype=torch.float32) for a in (A, y.repeat(10, axis=0)))
        z = torch.tensor(np.tile(search.starts(), (len(y), 1)), requires_grad=True)
        adam = torch.optim.Adam([z], 0.01, fused=True)

        def objectives() -> torch.Tensor:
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
