"""ISTA-Net+ (Zhang and Ghanem, 2018) in PyTorch: nine stages on 33x33 blocks, for timing.

Its time does not depend on its weights, so they are random.
"""

import torch
from torch.nn.functional import conv2d, relu, softshrink

from ..measure import Turn, fastest, mean_seconds

BLOCK, WIDTH = 33, 32


def side(readings: int, blocks: int) -> Turn:
    """One picture of so many blocks, each with so many readings."""
    phi = torch.linalg.qr(torch.randn(BLOCK**2, readings))[0].T.contiguous()
    y, layout = torch.rand(blocks, BLOCK**2) @ phi.T, torch.channels_last
    shapes = [(WIDTH, 1), *[(WIDTH, WIDTH)] * 4, (1, WIDTH)]
    stages = [
        [(0.03 * torch.randn(*shape, 3, 3)).contiguous(memory_format=layout) for shape in shapes]
        for _ in range(9)
    ]

    @torch.inference_mode()
    def recover(y: torch.Tensor) -> torch.Tensor:
        x = y @ phi
        for filters in stages:
            x = x - 0.5 * (x @ phi.T - y) @ phi
            h = x.view(-1, 1, BLOCK, BLOCK).contiguous(memory_format=layout)
            for l, w in enumerate(filters):
                h = conv2d(h, w, padding=1)
                h = relu(h) if l in (1, 3) else softshrink(h, 0.01) if l == 2 else h
            x = x + h.reshape(x.shape)
        return x

    job = fastest([lambda k=k: [recover(part) for part in y.split(k)] for k in (16, 32, blocks)])
    return lambda: {"infer": mean_seconds(job)}
