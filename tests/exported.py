"""Running exports, and everyday calls of autograd.numpy for them and for the replay."""

import shutil
import subprocess
from pathlib import Path

import autograd.numpy as anp
import numpy as np
import pytest
from autograd.scipy import special

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
FLAGS = ["-std=c99", "-O1", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wdouble-promotion"]


def build(folder, flags=FLAGS):
    program = str(Path(folder, "example").resolve())
    subprocess.run(["cc", *flags, *Path(folder).glob("*.c"), "-lm", "-o", program], check=True)
    return program


def through(program, records):
    data = np.asarray(records, np.float32).tobytes()
    return np.frombuffer(subprocess.check_output(program, input=data), np.float32)


def in_onnx_runtime(model, *arrays):
    """The outputs of an `export.Onnx` or of a file, which must pass ONNX's own checks."""
    import onnx
    import onnxruntime

    proto = model.proto if hasattr(model, "proto") else onnx.load(model)
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    given = zip(session.get_inputs(), arrays, strict=True)
    return session.run(None, {port.name: np.asarray(a, np.float32) for port, a in given})


W = np.random.default_rng(0).normal(size=(5, 7))
# Each takes x (count, 3, 5). These have gradients, and are replayed with no call to Python.
DIFFERENTIABLE = {
    "dot": lambda x: anp.dot(x[:, 0], W) + anp.dot(x, W)[:, 1] + anp.dot(x, W[:, 0])[:, :1],
    "dot of a number": lambda x: anp.dot(x[:, 0], 2.0) + anp.dot(W[:, :5], x[:, 1].T).T,
    "dot of stacks": lambda x: anp.dot(x, np.stack([W, -W])),
    "stack": lambda x: anp.stack([x[:, 0], x[:, 1] ** 2, np.ones((len(x), 5))], axis=-1),
    "array": lambda x: anp.array([x[:, 0, 0], 2 * x[:, 1, 1]]).T + anp.array(x)[:, 0, :2],
    "other joins": lambda x: anp.hstack([anp.column_stack([x[:, 0, 0], x[:, 1]]), x[:, 2]]),
    "append": lambda x: anp.append(x, x[:, :1] ** 3, axis=1),
    "tensordot": lambda x: anp.tensordot(x, W[:, :6].reshape(5, 3, 2), ([2, 1], [0, 1])),
    "einsum": lambda x: anp.einsum("bij,bkj->bki", x, x) + anp.einsum("...j,jk", x, W[:, :3]),
    "einsum of one": lambda x: anp.einsum("bij->bj", x) * anp.einsum("bij,bij->b", x, x)[:, None],
    "inner": lambda x: anp.inner(x, W.T)[:, 0] + anp.outer(x[:, 0, 0], W[0]),
    "constant on the left": lambda x: W[:, :3] @ x,
    "moments": lambda x: (x - anp.mean(x, 1, keepdims=True)) / anp.std(x, axis=2, keepdims=True),
    "variance": lambda x: anp.var(x, axis=1, ddof=1),
    "norm": lambda x: anp.linalg.norm(x, axis=2) + anp.linalg.norm(x, axis=(1, 2))[:, None],
    "extremes": lambda x: anp.amax(x, axis=1) * anp.min(x, axis=2)[:, :1],
    "product": lambda x: anp.prod(x, axis=1),
    "differences": lambda x: anp.diff(x, 2, axis=2) + anp.roll(x, 2, axis=2)[..., :3],
    "split": lambda x: anp.concatenate(anp.split(x, [1, 4], axis=2)[::-1], axis=2),
    "views": lambda x: anp.fliplr(x)[:, ::2, 4:0:-2].flatten().reshape(len(x), -1),
    "activations": lambda x: anp.tanh(x) + special.expit(x) + x * special.erf(x) + anp.sinh(x),
    "functions": lambda x: anp.log2(x * x) + anp.exp2(x) + anp.arctan(x) + anp.expm1(x / 999),
    "more functions": lambda x: anp.tan(x / 4) + anp.log10(1 + x**4) + anp.cos(x) + anp.log1p(x**2),
    "masked softmax": lambda x: anp.exp(anp.where(x > -0.5, x - anp.max(x, 2)[..., None], -np.inf)),
}
OTHERS = {
    "clip on one side": lambda x: (
        np.clip(x, 0, None) + x.clip(max=0.5) + np.clip(x, a_min=-1, a_max=x / 2)
    ),
    "rounding": lambda x: np.floor(x) + np.ceil(2 * x) + np.rint(3 * x) + x.astype(int),
    "whole numbers": lambda x: 2 * (x > 0) - 1 + np.where(x > 1, 3, 0) + (x > 0).sum(1)[:, None],
    "tests": lambda x: np.isnan(np.log(x)) & np.isfinite(x) | (x > 1).any(1)[:, None],
    "places": lambda x: x.argmax(2) + np.argmin(x, axis=1)[:, :3] * (x > -1).all(axis=2),
    "indices": lambda x: x[:, [2, 0], [1, -1]] + x[:, 0, W[:, 0] < 9][:, 1:3] + x.take(1, 2)[:, :2],
    "padding": lambda x: (
        np.pad(x, ((0, 0), (1, 0), (2, 2)), "reflect")
        + np.pad(x, ((0, 0), (0, 1), (1, 3)), constant_values=2)
    ),
    "repeats": lambda x: np.tile(x, (1, 1, 2)) + np.repeat(x, 2, axis=2),
    "triangles": lambda x: np.triu(x) + np.diagonal(x, 0, 1, 2)[..., None],
    "turns": lambda x: np.rot90(x, 1, (1, 2)) + np.roll(x, (1, 2), (1, 2)).mT,
    "the rest": lambda x: np.hypot(x, 2) + x % 0.75 + np.round(x) + np.full_like(x, 3),
    "trace": lambda x: np.trace(x, 1, 1, 2) + np.average(np.hsplit(x, 3)[1], axis=(1, 2)),
    "rolled axis": lambda x: np.rollaxis(x, 2, 1),
    "cumulative sum": lambda x: np.cumsum(x, axis=1),
    "einsum of three": lambda x: np.einsum("bij,jk,bil->blk", x, W, x),
    "a fixed system": lambda x: np.linalg.solve(W[:3, :3], x),
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape) + np.zeros_like(x) * np.ones(5),
    "constant": lambda x: np.ones_like(x) + 1,
}
