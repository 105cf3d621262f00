"""Layers and the Hadamard transform beside their peers, at sizes that nothing was tuned to."""

from functools import partial

import autograd.numpy as anp
import numpy as np

from kdcs_lite import fwht, nn

from .measure import Table, in_turns, versus

# (batch, height, width), the channels through the stack, and the precision
STACKS = (
    ((1, 37, 53), (1, 16, 16, 1), "float32"),
    ((16, 37, 53), (3, 24, 24, 3), "float32"),
    ((16, 28, 28), (5, 13, 21, 7), "float32"),
    ((2, 255, 255), (3, 48, 48, 3), "float32"),
    ((10_000, 7, 9), (1, 8, 8, 1), "float32"),
    ((8, 32, 32), (1, 32, 32, 1), "float64"),
)
DENSE = (((1, 777, 333), "float32"), ((10_000, 101, 67), "float32"), ((500, 777, 333), "float64"))


def layers() -> Table:
    import torch
    from torch.nn import functional

    rng = np.random.default_rng(0)

    def compare(ours, theirs, params: dict, converted: dict) -> tuple:
        """Both sides forward, and then with the gradient of the output's sum of squares."""
        tensors = {name: tensor.requires_grad_() for name, tensor in converted.items()}

        def their_gradient() -> object:
            return torch.autograd.grad(theirs(tensors).square().sum(), list(tensors.values()))

        forward = in_turns([partial(ours, params), torch.no_grad()(partial(theirs, tensors))], 2)
        gradient = partial(nn.value_and_grad, lambda p: anp.sum(anp.square(ours(p))), params)
        return *versus(*forward), *versus(*in_turns([gradient, their_gradient], 2))

    def stack(x: np.ndarray, widths: tuple[int, ...]) -> tuple:
        params, depth = {}, range(len(widths) - 1)
        for l in depth:
            params[f"w{l}"] = nn.he_normal((3, 3, *widths[l : l + 2]), rng).astype(x.dtype)
            params[f"b{l}"] = np.zeros(widths[l + 1], x.dtype)
        converted = {name: torch.tensor(p) for name, p in params.items()}
        # Channels last is PyTorch's fastest, but its float64 gradient refuses that.
        layout = torch.channels_last if x.dtype == "float32" else torch.contiguous_format
        for l in depth:
            w = converted[f"w{l}"].permute(3, 2, 0, 1)
            converted[f"w{l}"] = w.clone(memory_format=layout)
        image = torch.tensor(x).permute(0, 3, 1, 2).contiguous(memory_format=layout)

        def theirs(p: dict) -> object:
            h = image
            for l in depth:
                h = functional.conv2d(h.relu_() if l else h, p[f"w{l}"], p[f"b{l}"], padding=1)
            return h

        def ours(p: dict) -> object:
            return nn.conv_stack(x, *([p[f"{kind}{l}"] for l in depth] for kind in "wb"))

        return compare(ours, theirs, params, converted)

    def dense(x: np.ndarray, width: int) -> tuple:
        w = nn.he_normal((x.shape[1], width), rng).astype(x.dtype)
        params, rows = {"w": w, "b": np.zeros(width, x.dtype)}, torch.tensor(x)
        return compare(
            lambda p: nn.dense(x, p["w"], p["b"], relu=True),
            lambda p: torch.addmm(p["b"], rows, p["w"]).relu_(),
            params,
            {name: torch.tensor(p) for name, p in params.items()},
        )

    yield "Layers", "Input", "Forward", "PyTorch", "Ratio", "With gradient", "PyTorch", "Ratio"
    for shape, widths, dtype in STACKS:
        x, name = rng.random((*shape, widths[0]), dtype), "-".join(map(str, widths))
        yield f"convolutions {name}", f"{'x'.join(map(str, shape))} {dtype}", *stack(x, widths)
    for (batch, n, width), dtype in DENSE:
        yield f"dense {n}-{width}", f"{batch} {dtype}", *dense(rng.random((batch, n), dtype), width)


def hadamard() -> Table:
    import fht_cpu

    yield "Batch x points", "In place", "`fht-cpu`", "Ratio", "To a new array", "`fht-cpu`", "Ratio"
    sizes = ((1, 10), (32, 10), (600, 10), (10_000, 10), (64, 14), (4, 20))
    for (batch, power), dtype in (*((size, "float32") for size in sizes), ((64, 14), "float64")):
        x = np.full((batch, 2**power), 0, dtype)  # Zeros survive any number of transforms.
        in_place = in_turns([partial(fwht, x, out=x), partial(fht_cpu.fht, x)])
        new = in_turns([partial(fwht, x), partial(fht_cpu.fht, x, inplace=False)])
        yield f"{batch:,} x 2^{power}, {dtype}", *versus(*in_place), *versus(*new)
