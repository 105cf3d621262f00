"""The camera's network under PyTorch, JAX, ONNX Runtime and OpenVINO: 256 readings of 32x32.

    x = K y,  u = 0;   each stage:   v = clip(x + u + cnn(x + u), 0, 1) − u
                                     s = K (y − A v),   x ← v + s,   u ← s / 2

A and K are dense, as a calibrated camera's are. Each `under_` function yields one callable for each
of its engine's settings: it returns the images (batch, 1024), or takes one step of Adam.
"""

import sys
from collections.abc import Callable, Iterator
from itertools import pairwise, product

import numpy as np

from ..measure import CORES, Turn, fastest, mean_seconds

SHAPES = {"fast": (8, 3, 16), "paper": (10, 8, 32)}  # stages, layers, width
RNG = np.random.default_rng(0)
A = np.ascontiguousarray(np.linalg.qr(RNG.standard_normal((1024, 256)))[0], "f")  # as (n, m)
K = np.ascontiguousarray(0.9 * A.T)  # as (m, n)

Weights = list[list[tuple[np.ndarray, np.ndarray]]]  # by stage and layer: (3, 3, in, out), (out,)
Candidates = Iterator[Callable]


def side(engine: str, preset: str, batch: int, train: bool, compiled: bool = False) -> Turn:
    """The engine at its fastest settings, all of which must compute the same images."""
    stages, layers, width = SHAPES[preset]
    sizes = list(pairwise([1, *[width] * (layers - 1), 1]))
    weights = [
        [(0.03 * RNG.standard_normal((3, 3, a, b), "f"), np.full(b, 0.01, "f")) for a, b in sizes]
        for _ in range(stages)
    ]
    x = RNG.random((batch, 1024), "f")
    options = {"compiled": True} if compiled else {}
    candidates = list(ENGINES[engine](weights, x, x @ A, train, **options))
    if not train:
        expected = under_numpy(weights, x[-1:] @ A)
        for candidate in candidates:
            np.testing.assert_allclose(np.asarray(candidate())[-1:], expected, atol=1e-4)
    job = fastest(candidates)
    return lambda: {"train" if train else "infer": mean_seconds(job)}


def under_numpy(weights: Weights, y: np.ndarray) -> np.ndarray:
    """The definition, to which each engine is held."""
    x, u = y @ K, 0
    for stage in weights:
        h = (x + u).reshape(-1, 32, 32, 1)
        for l, (w, b) in enumerate(stage):
            h = np.pad(np.maximum(h, 0) if l else h, ((0, 0), (1, 1), (1, 1), (0, 0)))
            h = b + sum(h[:, i : i + 32, j : j + 32] @ w[i, j] for i, j in np.ndindex(3, 3))
        v = np.clip(x + u + h.reshape(x.shape), 0, 1) - u
        step = (y - v @ A) @ K
        x, u = v + step, 0.5 * step
    return x


def under_jax(weights: Weights, x: np.ndarray, y: np.ndarray, train: bool) -> Candidates:
    import jax
    import jax.numpy as jnp

    def network(weights, y):
        x, u = y @ K, 0
        for stage in weights:
            h = (x + u).reshape(-1, 32, 32, 1)
            for l, (w, b) in enumerate(stage):
                h = b + jax.lax.conv_general_dilated(
                    jnp.maximum(h, 0) if l else h,
                    w,
                    (1, 1),
                    "SAME",
                    dimension_numbers=("NHWC", "HWIO", "NHWC"),
                )
            v = jnp.clip(x + u + h.reshape(x.shape), 0, 1) - u
            step = (y - v @ A) @ K
            x, u = v + step, 0.5 * step
        return x

    @jax.jit
    def update(weights, m, v, x, y):
        g = jax.grad(lambda w: jnp.log(((network(w, y) - x) ** 2).mean(1)).mean())(weights)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, g)
        return jax.tree.map(lambda w, m, v: w - 1e-4 * m / (v**0.5 + 1e-8), weights, m, v), m, v

    weights, x, y = jax.tree.map(jnp.asarray, (weights, x, y))
    zeros, infer = jax.tree.map(jnp.zeros_like, weights), jax.jit(lambda y: network(weights, y))
    if train:
        yield lambda: jax.block_until_ready(update(weights, zeros, zeros, x, y))
    else:
        yield lambda: infer(y).block_until_ready()


def under_torch(
    weights: Weights, x: np.ndarray, y: np.ndarray, train: bool, compiled: bool = False
) -> Candidates:
    import torch

    torch.set_flush_denormal(True)
    truth, y, a, k = map(torch.tensor, (x, y, A, K))

    class Network(torch.nn.Module):
        def __init__(self, layout):
            super().__init__()
            self.layout, self.stages = layout, torch.nn.ModuleList()
            for stage in weights:
                layers = []
                for w, b in stage:
                    layers += [torch.nn.Conv2d(*w.shape[2:], 3, padding=1), torch.nn.ReLU(True)]
                    layers[-2].weight.data = torch.tensor(w.transpose(3, 2, 0, 1).copy())
                    layers[-2].bias.data = torch.tensor(b)
                self.stages.append(torch.nn.Sequential(*layers[:-1]))
            self.to(memory_format=layout)

        def forward(self, y):
            x = y @ k
            u = torch.zeros_like(x)
            for cnn in self.stages:
                seen = x + u
                h = cnn(seen.view(-1, 1, 32, 32).contiguous(memory_format=self.layout))
                v = (seen + h.flatten(1)).clamp(0, 1) - u
                step = (y - v @ a) @ k
                x, u = v + step, 0.5 * step
            return x

    def job(network, threads):
        optimiser = torch.optim.Adam(network.parameters(), 1e-4, fused=True) if train else None

        def run():
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
            if not train:
                with torch.no_grad():
                    return network(y)
            optimiser.zero_grad()
            (network(y) - truth).square().mean(1).log().mean().backward()
            return optimiser.step()

        return run

    networks = [Network(torch.channels_last), Network(torch.contiguous_format)]
    if compiled or not train:  # Only compiling freezes the weights in their fastest layout.
        options = {"cpp_wrapper": True, "freezing": not train}
        yield job(torch.compile(networks[0].train(train), options=options), CORES)
    for network, threads in product([] if compiled else networks, {1, CORES}):
        yield job(network, threads)


def as_onnx(weights: Weights, batch: int) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def constant(value):
        constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(constants)}"))
        return constants[-1].name

    def op(kind, *inputs, **options):
        nodes.append(helper.make_node(kind, inputs, [f"t{len(nodes)}"], **options))
        return nodes[-1].output[0]

    a, k, half, low, high = map(constant, (A, K, *np.float32([0.5, 0, 1])))
    square, flat = constant([batch, 1, 32, 32]), constant([batch, 1024])
    x, u = op("MatMul", "y", k), low
    for stage in weights:
        seen = op("Add", x, u)
        h = op("Reshape", seen, square)
        for l, (w, b) in enumerate(stage):
            filters = constant(w.transpose(3, 2, 0, 1).copy())
            h = op("Conv", op("Relu", h) if l else h, filters, constant(b), pads=[1] * 4)
        v = op("Sub", op("Clip", op("Add", seen, op("Reshape", h, flat)), low, high), u)
        step = op("MatMul", op("Sub", "y", op("MatMul", v, a)), k)
        u, x = op("Mul", step, half), op("Add", v, step)
    given, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size])
        for name, size in (("y", 256), (x, 1024))
    )
    graph = helper.make_graph(nodes, "admm", [given], [result], constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return model.SerializeToString()


def under_onnxruntime(weights: Weights, x: np.ndarray, y: np.ndarray, _: bool) -> Candidates:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    model = as_onnx(weights, len(y))
    for threads in {1, CORES}:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        yield lambda session=session: session.run(None, {"y": y})[0]


def under_openvino(weights: Weights, x: np.ndarray, y: np.ndarray, _: bool) -> Candidates:
    sys.modules["openvino_telemetry"] = None  # It would report each import over the network.
    import openvino

    core = openvino.Core()

    def job(threads, streams):
        """The batch in equal parts, one for each stream."""
        parts = np.split(y, streams)
        settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": streams}
        model = core.compile_model(
            core.read_model(as_onnx(weights, len(parts[0]))),
            "CPU",
            {"INFERENCE_PRECISION_HINT": "f32"} | {k: str(v) for k, v in settings.items()},
        )
        requests = [model.create_infer_request() for _ in parts]

        def run():
            if streams == 1:
                return requests[0].infer(y, share_inputs=True, share_outputs=True)[0]
            for request, part in zip(requests, parts, strict=True):
                request.start_async(part, share_inputs=True)
            for request in requests:
                request.wait()
            return np.concatenate([request.get_output_tensor().data for request in requests])

        return run

    for threads, streams in {(1, 1), (CORES, 1), (CORES, np.gcd(CORES, len(y)).item())}:
        yield job(threads, streams)


ENGINES = {
    "torch": under_torch,
    "jax": under_jax,
    "onnxruntime": under_onnxruntime,
    "openvino": under_openvino,
}
