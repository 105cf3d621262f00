"""Damaged files give a result or a clear error: never a traceback, a hang or a huge array."""

import copy
import gzip
import io
import json
import multiprocessing
import os
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kdcs_lite
from kdcs_lite import design, files, mimo, spc
from kdcs_lite.cli.main import main
from kdcs_lite.experiments import plans
from kdcs_lite.experiments.data import Sources

STORED = Path(__file__).parent.parent / "stored" / "version_1"
ROUNDS = int(os.environ.get("KDCS_FUZZ", 25))
ODD_VALUES = (None, -1, 0, 10**12, 0.5, float("nan"), "text", [], {}, [[1, 2]])
RECOVER = "design recover y8.npy --matrix A.npy --design bad.npz --out out.npy"
DETECT = (
    "mimo detect --channels H.npy --received y.npy --modulation qpsk --noise-var 1 --model bad.npz"
)
RECONSTRUCT = "spc reconstruct readings.npy --out out.npy"
KINDS = {
    "camera model": spc.Model,
    "calibration": spc.Camera,
    "detector": mimo.Model,
    "design": design.Design,
}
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


def replace_a_value(whole, rng):
    paths = list(places(whole))
    *parents, key = path = paths[rng.integers(len(paths))]
    for step in parents:
        whole = whole[step]
    whole[key] = copy.copy(ODD_VALUES[rng.integers(len(ODD_VALUES))])
    return path, whole[key]


def damaged(arrays, rng):
    """A copy with one value of the header, or one array, replaced."""
    arrays, header = dict(arrays), json.loads(str(arrays["header"]))
    if rng.random() < 0.4:
        name = rng.choice(sorted(arrays.keys() - {"header"}))
        a = arrays[name]
        ways = (a.ravel()[1:], a.ravel()[:0], a[None], a * 1j, -a, 0 * a, a * 1e30, a.astype(int))
        arrays[name] = ways[way := rng.integers(len(ways))]
        return arrays, (name, way)
    change = replace_a_value(header, rng)
    return arrays | {"header": json.dumps(header)}, change


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", USES)
@pytest.mark.parametrize("version", [1, 2])
def test_damaged_files_end_in_a_result_or_a_message(
    tmp_path, monkeypatch, capsys, rng, name, version
):
    monkeypatch.chdir(tmp_path)
    inputs = dict(np.load(STORED / "expected.npz")) | {"A": np.eye(8, 20) + 0.1, "y8": np.ones(8)}
    for key in ("readings", "H", "y", "A", "y8"):
        np.save(key, inputs[key])
    path = STORED / f"{name}.npz"
    if version == 2:
        KINDS[files.archive_kind(path)].load(path).save(path := "good.npz")
    arrays, faults = dict(np.load(path)), []
    for _ in range(ROUNDS):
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


@pytest.mark.parametrize("name", ["fig3", "fig4", "synthetic"])
def test_damaged_studies_end_in_jobs_or_a_message(rng, name):
    settings, refused = plans.read_plan(plans.SCALES["quick"])[name], 0
    if "data" in settings:
        settings["data"] = {"name": "synthetic" if name == "synthetic" else "mnist", "train": 9}
        settings["data"] |= {"validation": 9, "test": 9}
    for _ in range(ROUNDS):
        replace_a_value(changed := copy.deepcopy(settings), rng)
        try:
            assert plans.make_study(name, changed, Sources()).jobs
        except kdcs_lite.InputError as error:
            refused += str(error).startswith(f"[{name}]: ")
    assert refused


@pytest.mark.parametrize("kind", ["mimo", "design"])
def test_a_vast_grid_is_refused(kind):
    grids = {
        "mimo": {"sigmas": [0.1] * 100, "teacher": {"sigma": [0] * 100}},
        "design": {"settings": [[9, 0]] * 1000, "priors": ["sparse"], "data": "synthetic"},
    }
    with pytest.raises(kdcs_lite.InputError, match="size must be at most 100000"):
        plans.make_study("vast", {"kind": kind, "repetitions": 1000, **grids[kind]}, Sources())


LAYOUTS = (
    *("--pairs interleaved", "--pairs columns", "--minus-first", "--masks 01", "--masks signed"),
    *(
        "--table rows",
        "--table columns",
        "--table channels",
        "--column 1",
        "--dark 1,2",
        "--keep 3",
    ),
    *(
        "--samples 2.5",
        "--samples 1e30",
        "--offset 3",
        "--offset 999",
        "--settle 1",
        "--dark 1e300",
    ),
    *("--correct-drift", "--skip-dropouts", "--gain 1e-300"),
)


@pytest.mark.filterwarnings("ignore")
def test_any_readings_end_in_an_image_or_a_message(tmp_path, monkeypatch, capsys, rng):
    monkeypatch.chdir(tmp_path)
    command, faults = (
        "spc reconstruct y.npy --size 4 --order zigzag --method linear --out x.npy",
        [],
    )
    for _ in range(8 * ROUNDS):
        y = rng.normal(
            rng.choice([0, 9]), size=rng.choice([1, 2, 3, 16, 16, 32, 40], rng.integers(4))
        )
        y = np.where(
            rng.random(y.shape) < rng.choice([0, 0, 0.1, 1]), rng.choice([0, np.nan, 3e38]), y
        )
        np.save("y.npy", y.astype(rng.choice(["f4", ">f8", "u1", "i2", "?"])))
        options = " ".join(rng.choice(LAYOUTS, rng.integers(4)))
        try:
            if not main(f"{command} {options}".split()) and not np.isfinite(np.load("x.npy")).all():
                faults.append((y.shape, options, "a result that is not finite"))
        except Exception as error:
            faults.append((y.shape, options, repr(error)[:90]))
    assert not faults, "\n".join(map(str, faults))
    printed = capsys.readouterr()
    assert "wrote images" in printed.out
    assert "kdcs: error: y.npy" in printed.err


def claims():
    """Small files whose headers claim about 3 GB, which is within the limit for a true file."""
    npy, idx = io.BytesIO(), struct.pack(">4I", 0x803, 3000, 1000, 1000)
    header = {"descr": "|u1", "fortran_order": False, "shape": (3 * 10**9,)}
    np.lib.format.write_array_header_1_0(npy, header)
    for name, content in {
        "a.npy": npy.getvalue(),
        "a.idx": idx,
        "a.idx.gz": gzip.compress(idx),
    }.items():
        Path(name).write_bytes(content)
        yield files.read_array, name
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("x.npy", npy.getvalue())
        archive.getinfo("x.npy").file_size = 31 * 10**8
    yield files.read_array, "a.npz"
    link = mimo.Link(120, 120, "bpsk", "detnet").describe()
    mimo.Model(mimo.DetNet(1000), {}, link).save("detnet.npz")
    yield mimo.Model.load, "detnet.npz"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path, monkeypatch):
    import resource

    def read_all():
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)
        for read, name in claims():
            with pytest.raises(kdcs_lite.InputError, match=r"claims|length|do not fit"):
                read(name)

    monkeypatch.chdir(tmp_path)
    child = multiprocessing.get_context("fork").Process(target=read_all)
    child.start()
    child.join()
    assert child.exitcode == 0
