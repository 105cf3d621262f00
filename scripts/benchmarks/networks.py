"""The networks beside their peers. It imports nothing heavy: each side has its own process.

Every section takes the script's options. A ratio is that row's time over the first row's.
"""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace

from .measure import Table, duration
from .sides import Side, take_turns

HEADINGS = {
    "infer": "Inference",
    "train": "Training step",
    "distill": "Distillation step",
    "detect": "One call",
    "first": "Import, load and one image",
    "second": "Load another model, and one image",
    "step": "`spc.train` for one step",
}
ENGINES = {
    "openvino": ("OpenVINO", ("openvino", "onnx")),
    "onnxruntime": ("ONNX Runtime", ("onnxruntime", "onnx")),
    "torch": ("PyTorch", ("torch",)),
    "jax": ("JAX", ("jax",)),
}


def _ours(options: Namespace, setup: str, *arguments: object) -> list[Side]:
    """This checkout, and the one that `--against` names."""
    sides = [Side("kdcs_lite", f"ours:{setup}", arguments)]
    if options.against:
        environment = {"PYTHONPATH": str(options.against.resolve())}
        label = f"kdcs_lite in {options.against.name}"
        sides.append(replace(sides[0], label=label, environment=environment))
    return sides


def _camera_peers(
    options: Namespace, engines: Sequence[str], preset: str, batch: int, train: bool
) -> list[Side]:
    sides, arguments = [], (preset, batch, train)
    for engine in (engine for engine in engines if engine in options.peers):
        label, needs = ENGINES[engine]
        sides.append(Side(label, "peers.camera:side", (engine, *arguments), needs))
        if engine == "torch" and train and options.compile:  # Its inference is always compiled.
            compiled = (engine, *arguments, True)
            sides.append(replace(sides[-1], label="PyTorch, compiled", arguments=compiled))
    return sides


def _table(
    options: Namespace,
    batches: Sequence[int | None],
    sides: Callable[..., list[Side]],
    jobs: Sequence[str],
    rounds: int = 5,
) -> Table:
    """Samples a second at each batch, or times where the batch is None."""
    rates = batches[0] is not None
    memory, ratios = rates and len(jobs) > 1, len(sides(batches[0])) > 1
    headings = [cell for job in jobs for cell in (HEADINGS[job], *["Ratio"] * ratios)]
    yield "", *["Batch"] * rates, *headings, *["Peak memory"] * memory
    for batch in (options.batch if rates else None) or batches:
        present = [side for side in sides(batch) if not side.missing]
        found, place = take_turns(present, options.rounds or rounds), [f"{batch or 0:,}"] * rates
        for side, own in zip(present, found, strict=True):
            cells = []
            for job in jobs:
                cells.append(f"{batch / own[job]:,.0f}" if rates else duration(own[job]))
                cells += ["" if own is found[0] else f"{own[job] / found[0][job]:.2f}x"] * ratios
            yield side.label, *place, *cells, *([f"{own['peak_mb']:,} MB"] if memory else [])
        for side in (side for side in sides(batch) if side.missing):
            yield side.label, *place, f"skipped: it needs {', '.join(side.missing)}"


def training(options: Namespace) -> Table:
    """The default network's training, in images a second."""

    def sides(batch: int) -> list[Side]:
        peers = _camera_peers(options, ("torch", "jax"), "fast", batch, True)
        return _ours(options, "training", batch) + peers

    return _table(options, [8], sides, ["train"], rounds=4)


def _inference(options: Namespace, preset: str, batches: list[int]) -> Table:
    def sides(batch: int) -> list[Side]:
        peers = _camera_peers(options, list(ENGINES), preset, batch, False)
        return _ours(options, "inference", preset, batch) + peers

    return _table(options, batches, sides, ["infer"], rounds=4)


def inference(options: Namespace) -> Table:
    """The default network's reconstruction, in images a second."""
    return _inference(options, "fast", [1, 8, 32])


def admm_inference(options: Namespace) -> Table:
    """Reconstruction by a network of the paper's size, beside the engines made for that."""
    return _inference(options, "paper", [1, 32])


def blocks(options: Namespace) -> Table:
    """The general model beside ISTA-Net+, on a picture of Set11's size at 25%."""
    sides = [Side(f"`{m}`", "ours:blocks", (272, 64, m)) for m in ("general", "auto")]
    if "torch" in options.peers:
        sides.append(Side("ISTA-Net+, PyTorch", "peers.ista:side", (272, 64), ("torch",)))
    return _table(options, [None], lambda _: sides, ["infer"], rounds=4)


def _published(options: Namespace, network: str, batches: list[int]) -> Table:
    variants = {"PyTorch": (False, False)}
    variants |= {"PyTorch, bfloat16": (True, False)} if options.bfloat16 else {}
    variants |= {"PyTorch, compiled": (False, True)} if options.compile else {}

    def sides(batch: int) -> list[Side]:
        return _ours(options, "published", network, batch) + [
            Side(label, "peers.published:side", (network, batch, *flags), ("torch",))
            for label, flags in variants.items()
            if "torch" in options.peers
        ]

    return _table(options, batches, sides, ["infer", "train", "distill"], rounds=2)


def admm(options: Namespace) -> Table:
    """The paper's camera network, in images a second."""
    return _published(options, "admm", [1, 16, 32])


def detnet(options: Namespace) -> Table:
    """The paper's DetNet, in vectors a second."""
    return _published(options, "detnet", [1, 500, 5000])


def vector(options: Namespace) -> Table:
    """One 4x4 vector through `mimo.detect` with EP."""
    return _table(options, [None], lambda _: _ours(options, "vector"), ["detect"])


def threads(options: Namespace) -> Table:
    """The default network's training on two threads and on one, in images a second."""

    def sides(batch: int) -> list[Side]:
        return [
            Side(label, "ours:training", (batch,), environment={"KDCS_THREADS": count})
            for label, count in (("two threads", "2"), ("one thread", "1"))
        ]

    return _table(options, [8], sides, ["train"], rounds=4)


def first_call(options: Namespace) -> Table:
    """What a new process waits for, once the kernels are in their cache."""
    jobs = ["first", "second", "step"]
    return _table(options, [None], lambda _: _ours(options, "first_call"), jobs, rounds=3)
