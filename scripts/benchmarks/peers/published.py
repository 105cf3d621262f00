"""The two published networks in PyTorch, timed as `kdcs bench` times ours."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from kdcs_lite.timing import best_seconds

from ..measure import BENCH_SECONDS, Turn


class Denoiser(nn.Module):
    """Eight 3x3 convolutions, 32 channels wide."""

    def __init__(self):
        super().__init__()
        widths = [1, *[32] * 7, 1]
        self.convs = nn.ModuleList(nn.Conv2d(a, b, 3, padding=1) for a, b in pairwise(widths))

    def forward(self, v, bfloat16):
        h = v.view(-1, 1, 32, 32).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            for conv in self.convs[:-1]:
                h = functional.relu(conv(h), inplace=True)
            h = self.convs[-1](h)
        return v + h.float().flatten(1)


class Admm(nn.Module):
    """Ten stages, 256 readings of a 32x32 image. A dense matrix is PyTorch's fastest form here."""

    def __init__(self, bfloat16):
        super().__init__()
        self.bfloat16 = bfloat16
        self.denoisers = nn.ModuleList(Denoiser() for _ in range(10))
        self.alpha = nn.Parameter(torch.full((10,), 0.5))
        self.rho = nn.Parameter(torch.ones(10))
        self.register_buffer("a", torch.linalg.qr(torch.randn(1024, 256))[0].T.contiguous())

    def batch(self, size):
        x = torch.rand(size, 1024)
        return x, (x @ self.a.T,)

    def forward(self, y):
        x = y @ self.a
        u = torch.zeros_like(x)
        grad = (x @ self.a.T - y) @ self.a
        xs, grads = [], []
        for denoiser, alpha, rho in zip(self.denoisers, self.alpha, self.rho, strict=True):
            z = denoiser(x + u, self.bfloat16)
            x = x - alpha * (grad + rho * (x - z + u))
            u = u + x - z
            grad = (x @ self.a.T - y) @ self.a
            xs.append(x)
            grads.append(grad)
        return torch.stack(xs), torch.stack(grads)


class DetNet(nn.Module):
    """Ninety layers, 30 symbols, 60 observations, a new channel for every sample."""

    def __init__(self, bfloat16):
        super().__init__()
        self.bfloat16 = bfloat16
        self.lift = nn.ModuleList(nn.Linear(150, 240) for _ in range(90))
        self.heads = nn.ModuleList(nn.Linear(240, 90) for _ in range(90))
        for p in self.parameters():
            nn.init.normal_(p, std=0.01)

    def batch(self, size):
        h, x = torch.randn(size, 60, 30), torch.randn(size, 30).sign()
        return x, (h, (h @ x[..., None])[..., 0] + torch.randn(size, 60))

    def forward(self, h, y):
        gram, hy = h.mT @ h, (y[:, None] @ h)[:, 0]
        x = gx = torch.zeros_like(hy)
        v = hy.new_zeros(len(hy), 60)
        xs, grads = [], []
        for lift, heads in zip(self.lift, self.heads, strict=True):
            with torch.autocast("cpu", torch.bfloat16, enabled=self.bfloat16):
                z = functional.relu(lift(torch.cat([hy, x, gx, v], 1)), inplace=True)
                out = heads(z).float()
            x = torch.lerp(x, (out[:, :30] * 10).clamp(-1, 1), 0.1)
            v = torch.lerp(v, out[:, 30:], 0.1)
            gx = (x[:, None] @ gram)[:, 0]
            xs.append(x)
            grads.append(gx - hy)
        return torch.stack(xs), torch.stack(grads)


def side(network: str, batch: int, bfloat16: bool = False, compiled: bool = False) -> Turn:
    """Inference, a step of fused Adam, and such a step with a teacher's pass and both losses."""
    torch.set_flush_denormal(True)
    kind = {"admm": Admm, "detnet": DetNet}[network]
    student, teacher = (kind(bfloat16).to(memory_format=torch.channels_last) for _ in range(2))
    x, inputs = student.batch(batch)
    optimiser = torch.optim.Adam(student.parameters(), 5e-4, fused=True)
    if compiled:
        student, teacher = torch.compile(student), torch.compile(teacher)

    def infer():
        with torch.no_grad():
            return teacher(*inputs)

    def step(distil):
        optimiser.zero_grad()
        xs, grads = student(*inputs)
        loss = functional.mse_loss(xs[-1], x)
        if distil:
            xs_t, grads_t = infer()
            gaps = (xs - xs_t).norm(dim=2).mean(1) + (grads - grads_t).norm(dim=2).mean(1)
            loss = loss + 1e-3 * (torch.arange(1, len(xs) + 1).log() * gaps).sum()
        loss.backward()
        optimiser.step()

    jobs = {"infer": infer, "train": lambda: step(False), "distill": lambda: step(True)}
    return lambda: {name: best_seconds(job, BENCH_SECONDS) for name, job in jobs.items()}
