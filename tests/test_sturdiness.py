"""Damaged files, awkward arrays and a full disk give a right result or a clear error."""

import ast
import copy
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import kdcs_lite
from kdcs_lite import design, mimo, nn, operators, solvers, spc
from kdcs_lite.cli.main import main

STORED = Path(__file__).parent / "stored" / "version_1"
ODD_VALUES = (None, -1, 0, 10**12, 0.5, float("nan"), "text", [], {}, [[1, 2]])
RECOVER = "design recover y8.npy --matrix A.npy --design bad.npz --out out.npy"
DETECT = (
    "mimo detect --channels H.npy --received y.npy --modulation qpsk --noise-var 1 --model bad.npz"
)
RECONSTRUCT = "spc reconstruct readings.npy --out out.npy"
USES = {
    "fast": f"{RECONSTRUCT} --model bad.npz",
    "calibration": f"{RECONSTRUCT} --calibration bad.npz --method linear",
    "ep": f"{DETECT} --out out.npz",
    "detnet": "export bad.npz --bits 16 --out c",
    "design_bayes-sparse": RECOVER,
    "design_gaussian": RECOVER,
    "design_vae": RECOVER,
    "design_conv-vae": RECOVER,
}


def places(value, path=()):
    """The path to each part of a header, but for the records of its training."""
    parts = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, part in parts:
        if key not in ("history", "findings", "recipe"):
            yield (*path, key)
            yield from places(part, (*path, key))


def damaged(arrays, rng):
    """A copy with one value of the header, or one array, replaced."""
    arrays, header = dict(arrays), json.loads(str(arrays["header"]))
    if rng.random() < 0.4:
        name = rng.choice(sorted(arrays.keys() - {"header"}))
        a = arrays[name]
        ways = (a.ravel()[1:], a.ravel()[:0], a[None], a * 1j, -a, 0 * a, a * 1e30, a.astype(int))
        arrays[name] = ways[way := rng.integers(len(ways))]
        return arrays, (name, way)
    paths = list(places(header))
    *parents, key = path = paths[rng.integers(len(paths))]
    part = header
    for step in parents:
        part = part[step]
    part[key] = copy.copy(ODD_VALUES[rng.integers(len(ODD_VALUES))])
    return arrays | {"header": json.dumps(header)}, (path, part[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", USES)
def test_damaged_files_end_in_a_result_or_a_message(tmp_path, monkeypatch, capsys, rng, name):
    monkeypatch.chdir(tmp_path)
    inputs = dict(np.load(STORED / "expected.npz")) | {"A": np.eye(8, 20) + 0.1, "y8": np.ones(8)}
    for key in ("readings", "H", "y", "A", "y8"):
        np.save(key, inputs[key])
    arrays, faults = dict(np.load(STORED / f"{name}.npz")), []
    for _ in range(int(os.environ.get("KDCS_FUZZ", 25))):
        changed, change = damaged(arrays, rng)
        np.savez("bad.npz", **changed)
        try:
            status = main(USES[name].split())
            if (
                status == 0
                and "out.npy" in USES[name]
                and not np.isfinite(np.load("out.npy")).all()
            ):
                faults.append((change, "a result that is not finite"))
        except Exception as error:
            faults.append((change, repr(error)[:90]))
    assert not faults, "\n".join(map(str, faults))
    assert "kdcs: error: bad.npz" in capsys.readouterr().err


def awkward(a):
    """The same values: strided, reversed, column-major, read-only, big-endian and misaligned."""
    frozen, shifted = a.copy(), np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    frozen.flags.writeable, shifted[...] = False, a
    yield from (a.repeat(2, axis=-1)[..., ::2], a[::-1].copy()[::-1], np.asfortranarray(a))
    yield from (frozen, a.astype(a.dtype.newbyteorder(">")), shifted)


def solve(A, y):
    system = nn.NormalEquations(A, y)
    return system.solve(np.ones_like(system.b), system.b)


CAMERA = spc.Camera.hadamard(4, count=9)
CALLS = {
    "dense": (nn.dense, (5, 7), (7, 3), (3,)),
    "dense stack": (
        lambda x, w, b: nn.dense_stack(x, [nn.frozen(w)] * 2, [b, b]),
        (5, 7),
        (7, 7),
        (7,),
    ),
    "convolution": (nn.conv3x3, (2, 5, 7, 3), (3, 3, 3, 5), (5,)),
    "solve": (solve, (3, 5, 2), (3, 5)),
    "adam": (lambda p, g: nn.Adam().update({"p": p}, {"p": g}, {}, 1, 0.1)[0]["p"], (3, 5), (3, 5)),
    "hadamard": (CAMERA.patterns.adjoint, (3, 9)),
    "matrix": (lambda x, A: operators.Dense(A).forward(x), (3, 5), (4, 5)),
    "total variation": (lambda y: spc.reconstruct(y, CAMERA, method="tv"), (2, 9)),
    "pursuit": (lambda y, A: solvers.basis_pursuit(A, y), (3, 4), (4, 9)),
    "bayes": (lambda y, A, x: design.SpikeSlab.fit(x)(A, y, 0.1), (3, 4), (4, 9), (20, 9)),
    "ep": (lambda H, y: mimo.detect(H, y, "bpsk", 1, detector="ep").llr, (3, 4, 2), (3, 4)),
    "search": (lambda H, y: mimo.detect(H, y, "bpsk", 1, detector="ml").llr, (3, 4, 2), (3, 4)),
}


@pytest.mark.parametrize("name", CALLS)
def test_any_memory_layout_gives_the_same_result(rng, name):
    function, *shapes = CALLS[name]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    expected = function(*args)
    for given in zip(*map(awkward, args), strict=True):
        np.testing.assert_allclose(function(*given), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "adam"])
def test_an_empty_batch_gives_nothing_or_an_error(rng, name):
    function, *shapes = CALLS[name]
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    try:
        assert np.size(function(args[0][:0], *args[1:])) == 0
    except kdcs_lite.InputError as error:
        assert "0" in str(error)


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file size")
@pytest.mark.parametrize(
    "command",
    [
        "spc train --images x.npy --size 16 --order zigzag --count 64 --sigma 0 --steps 3",
        "mimo train --tx 2 --rx 2 --modulation bpsk --convention receive --snr 3 9 --steps 2",
        "design fit x.npy --measurements 9 --noise-var 1 --prior gaussian --method uniform",
    ],
)
def test_a_full_disk_keeps_the_previous_output(kdcs, digits, command):
    import resource

    np.save("x.npy", digits[:50])
    kdcs(f"{command} --out out.npz")
    shutil.copy("out.npz", "before")
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (900, limits[1]))
    try:
        printed = kdcs(f"{command} --seed 1 --out out.npz", 2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "npz: File too large" in printed
    assert Path("out.npz").read_bytes() == Path("before").read_bytes()
    assert sorted(os.listdir()) == ["before", "out.npz", "x.npy"]
    kdcs(f"{command} --seed 1 --out out.npz")


def test_imports_run_one_way():
    layers = (
        "kernels",
        "nn operators",
        "training solvers",
        "spc mimo design",
        "experiments export",
        "cli",
    )
    rank = {name: i for i, names in enumerate(layers) for name in names.split()}
    root = Path(kdcs_lite.__file__).parent
    for path in root.rglob("*.py"):
        own, *rest = path.relative_to(root).parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(rest) + 1:
                used = [node.module.split(".")[0]] if node.module else [a.name for a in node.names]
                below = [rank[name] < rank.get(own, 0) for name in used if name in rank]
                assert own == "__main__.py" or all(below), (path, used)
