import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.linalg import hadamard

from kdcs_lite import spc

CAMERA = "--size 16 --order zigzag --count 64"
QUICK = "--stages 3 --width 8 --steps 40"


@pytest.fixture
def lab(kdcs, digits):
    np.save("x.npy", digits[:400])
    np.save("unseen.npy", digits[400:440])
    for images, readings in (("x", "y"), ("unseen", "y_unseen")):
        kdcs(f"spc simulate --images {images}.npy {CAMERA} --sigma 0.5 --out {readings}.npy")
    return kdcs


def psnr(kdcs, options):
    return json.loads(kdcs(f"spc evaluate --images unseen.npy --json {options}").splitlines()[0])[
        "psnr"
    ]


def test_train_reconstruct_and_evaluate(lab):
    assert "fixed dense error" in lab(
        f"spc train --images x.npy --readings y.npy {CAMERA} {QUICK} --out m.npz"
    )
    lab("spc reconstruct y_unseen.npy --model m.npz --out out.npy")
    errors = ((np.load("out.npy") - np.load("unseen.npy")) ** 2).mean(axis=(1, 2))
    learned = psnr(lab, "--readings y_unseen.npy --model m.npz")
    assert (
        learned == psnr(lab, "--estimates out.npy") == pytest.approx(-10 * np.log10(errors).mean())
    )
    assert learned > psnr(lab, f"--readings y_unseen.npy {CAMERA} --method linear") + 8


def test_calibrate_in_lab_units_then_train_on_unpaired_images(lab):
    for name in ("y", "y_unseen"):
        np.savetxt(f"{name}.csv", np.load(f"{name}.npy") * 1e-3, delimiter=";")
    lab(f"spc calibrate --images x.npy --first 200 --readings y.csv {CAMERA} --out c.npz")
    assert Path("c.png").exists()
    lab(f"spc train --images x.npy --calibration c.npz {CAMERA} {QUICK} --out m.npz")
    nominal = psnr(lab, f"--readings y_unseen.csv {CAMERA} --gain 1e-3")
    calibrated = psnr(lab, "--readings y_unseen.csv --calibration c.npz")
    blend = psnr(lab, "--readings y_unseen.csv --calibration c.npz --method blend")
    trained = psnr(lab, "--readings y_unseen.csv --model m.npz")
    assert nominal + 1 < calibrated < trained - 1
    assert blend < trained - 2


def test_the_paper_preset_with_a_teacher(lab):
    paper = f"spc train --images x.npy {CAMERA} --preset paper --stages 2 --batch 4 --steps 3"
    lab(f"{paper} --sigma 0 --out teacher.npz")
    lab(f"{paper} --sigma 0.3 --drift --teacher teacher.npz --out student.npz")
    assert spc.Model.load("student.npz").training["distilled"]
    fast = f"spc train --images x.npy {CAMERA} --sigma 0.3 --teacher teacher.npz --steps 2"
    np.save("more.npy", spc.Model.load("teacher.npz").camera.read(np.load("unseen.npy")))
    lab(f"{fast} --unlabelled more.npy --out s.npz")
    assert spc.Model.load("s.npz").training["unlabelled"] == len(np.load("unseen.npy"))
    assert "teacher.npz: the teacher has 2 stages" in lab(f"{fast} --lambda-out 1 --out s.npz", 2)


def test_from_pattern_pictures_to_an_image(kdcs, rng):
    kdcs("spc patterns --size 4x8 --order cake-cutting --device 10x20 --out frames")
    scene, light = rng.random((4, 8)), []
    for path in sorted(Path("frames").iterdir()):
        with Image.open(path) as frame:
            assert frame.mode == "1"
            light.append(np.sum(np.asarray(frame)[1:9, 2:18] * scene.repeat(2, 0).repeat(2, 1)) / 4)
    Path("lab.txt").write_text("\t".join(map(str, light)).replace(".", ","))
    kdcs(
        "spc reconstruct lab.txt --size 4x8 --rows frames_rows.npy --pairs interleaved "
        "--method linear --out x.npy"
    )
    np.testing.assert_allclose(np.load("x.npy")[0], scene)
    assert "not an empty folder" in kdcs("spc patterns --size 2 --order zigzag --out frames", 2)


def test_patterns_as_one_array(kdcs):
    kdcs("spc patterns --size 4 --order zigzag --count 9 --kind signed --out p.npy")
    assert np.array_equal(np.load("p.npy").reshape(9, 16), hadamard(16)[np.load("p_rows.npy")])


def test_colour_with_ones_own_matrix(kdcs, rng):
    np.save("masks.npy", rng.random((50, 5, 7)) < 0.5)
    np.save("x.npy", rng.integers(0, 256, (2, 5, 7, 3), np.uint8))
    kdcs("spc simulate --images x.npy --size 5x7 --matrix masks.npy --out y.npy")
    kdcs("spc reconstruct y.npy --size 5x7 --matrix masks.npy --method linear --gain 1 --out x.png")
    with Image.open("x_1.png") as picture:
        assert np.array_equal(picture, np.load("x.npy")[1])


def test_bad_input_gives_status_2_and_names_the_file(lab):
    lab(f"spc train --images x.npy --sigma 0 {CAMERA} --stages 1 --steps 1 --out m.npz")
    y, before = np.load("y.npy"), Path("y.npy").read_bytes()
    np.save("short.npy", y[0, :40])
    np.save("narrow.npy", y[:, :40])
    np.save("nan.npy", y * np.nan)
    Path("cut.npz").write_bytes(Path("m.npz").read_bytes()[:2000])
    for command, message in {
        "reconstruct none.npy --model m.npz --out o.npy": "none.npy: No such file",
        "reconstruct short.npy --model m.npz --out o.npy": "short.npy: it has readings for 40",
        "reconstruct narrow.npy --model m.npz --out o.npy": "narrow.npy: a table of 400 x 40",
        "reconstruct nan.npy --model m.npz --out o.npy": "nan.npy: readings",
        "reconstruct y.npy --model cut.npz --out o.npy": "cut.npz: damaged",
        "reconstruct y.npy --model m.npz --out y.npy": "y.npy: it is also an input",
        "reconstruct y.npy --model m.npz --out o.doc": "o.doc: the name must end",
        "reconstruct y.npy --model m.npz --order natural --out o.npy": "not the patterns",
        "reconstruct y.npy --size 28 --order zigzag --out o.npy": "power of two",
        "reconstruct y.npy --out o.npy": "give the patterns",
        f"train --images y.npy --sigma 0 {CAMERA} --out o.npz": "y.npy: images must have shape",
        f"train --images x.npy --readings y_unseen.npy {CAMERA} --out o.npz": "40 acquisitions",
        f"train --images x.npy --sigma -1 {CAMERA} --out o.npz": "sigma must be",
        f"train --images x.npy --sigma 0 {CAMERA} --out y.npy/o.npz": "cannot write",
    }.items():
        assert message in lab(f"spc {command}", 2)
    assert Path("y.npy").read_bytes() == before
    assert not list(Path().glob("o.*"))
    lab("spc reconstruct short.npy --model m.npz --partial --out o.npy")


def test_bench_prints_the_peers_keys(kdcs):
    line = json.loads(kdcs("bench admm --batch 1 --seconds 0 --json"))
    assert [*line] == [
        "network",
        "batch",
        "bf16",
        "compile",
        "infer",
        "train",
        "distill",
        "peak_mb",
    ]


def test_demo(kdcs):
    lines = kdcs("demo --seconds 0.5 --out d").splitlines()
    scores = {line[:26].strip(): float(line.split()[-4]) for line in lines if "PSNR" in line}
    assert len(scores) == 6
    assert scores["calibrated, with pairs"] > scores["linear MMSE"] + 8
    assert scores["calibrated, no pairs"] > scores["linear MMSE"]
    assert Path("d/comparison.png").exists() and Path("d/real.png").exists()
