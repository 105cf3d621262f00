"""What the commands take from files, and where they write."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import hadamard

from kdcs_lite import InputError, files, spc

LINEAR = "--size 4 --order natural --method linear --pairs interleaved --out o.npy"
MASKS = np.stack([hadamard(16) > 0, hadamard(16) < 0], axis=1).reshape(32, 16)


def test_a_scopes_export_by_number_or_heading(kdcs, rng):
    scene = rng.random(16)
    rows = "".join(f"{i},{y:.8e},1.2,\r\n" for i, y in enumerate(MASKS @ scene))
    Path("a.csv").write_text("X,CH1,CH2,Start,\r\nSequence,Volt,Volt,0.0e+00,\r\n" + rows)
    for column in (1, "CH1"):
        printed = kdcs(f"spc reconstruct a.csv --column {column} {LINEAR}")
        assert "took 32 values from column 1 (CH1), lines 3 to 34" in printed
        np.testing.assert_allclose(np.load("o.npy").ravel(), scene, atol=1e-6)
    assert "--column" in kdcs(f"spc reconstruct a.csv {LINEAR}", 2)


def test_unclear_axes_of_readings_are_asked_about(kdcs, rng):
    spectra = rng.random((16, 32))
    np.save("square.npy", MASKS @ spectra)
    np.save("cube.npy", (MASKS @ spectra[:, :6]).reshape(32, 3, 2))
    assert "--table channels" in kdcs(f"spc reconstruct square.npy {LINEAR}", 2)
    kdcs(f"spc reconstruct square.npy --table channels {LINEAR}")
    np.testing.assert_allclose(np.load("o.npy").reshape(16, 32), spectra, atol=1e-6)
    assert "--reading-axes patterns,channels,count" in kdcs(f"spc reconstruct cube.npy {LINEAR}", 2)
    kdcs(f"spc reconstruct cube.npy --reading-axes patterns,channels,count {LINEAR}")
    np.testing.assert_allclose(np.load("o.npy")[1].reshape(16, 3), spectra[:, 1:6:2], atol=1e-6)


def test_evaluate_asks_for_the_white_level(kdcs, scenes):
    np.save("x.npy", np.round(4095 * scenes[:4]).astype(np.uint16))
    np.save("e.npy", scenes[:4] + 0.01)
    command = "spc evaluate --images x.npy --estimates e.npy --json"
    assert "--white-level 4095" in kdcs(command, 2)
    line = kdcs(f"{command} --white-level 4095").splitlines()[0]
    assert json.loads(line)["psnr"] == pytest.approx(40, abs=0.01)


def test_score_scales_whole_numbers(scenes):
    assert spc.score(scenes[:2], np.round(255 * scenes[:2]).astype(np.uint8)).psnr > 55
    with pytest.raises(InputError, match="estimates"):
        spc.score(scenes[:2], 255 * scenes[:2])


def test_unlabelled_readings_follow_the_layout(kdcs, rng):
    np.save("x.npy", rng.random((20, 4, 4)))
    raw = rng.random((6, 16)) @ MASKS.T
    np.save("pairs.npy", raw)
    np.save("signed.npy", raw[:, ::2] - raw[:, 1::2])
    train = "spc train --images x.npy --size 4 --order natural --sigma 0 --stages 1 --steps 2"
    kdcs(f"{train} --out t.npz")
    kdcs(f"{train} --teacher t.npz --unlabelled signed.npy --out a.npz")
    kdcs(f"{train} --teacher t.npz --unlabelled pairs.npy --pairs interleaved --out b.npz")
    a, b = (spc.Model.load(name) for name in ("a.npz", "b.npz"))
    assert b.training["unlabelled"] == 6
    assert b.training["validation_psnr"] == pytest.approx(a.training["validation_psnr"])


def test_calibrate_adds_no_scene_to_its_folder(kdcs, rng):
    files.write_pictures("sc/x.png", rng.random((24, 4, 4)))
    camera = "--images sc --size 4 --order natural"
    kdcs(f"spc simulate {camera} --out y.npy")
    command = f"spc calibrate {camera} --readings y.npy --errors gains --out sc/cam.npz"
    assert "sc/cam.pdf" in kdcs(command)
    assert "would join the pictures" in kdcs(f"{command} --picture sc/cam.png", 2)
    assert len(files.read_images("sc")) == 24


def test_the_names_and_values_of_patterns(kdcs):
    command = "spc patterns --size 2 --order natural"
    assert "working folder" in kdcs(f"{command} --out .", 2)
    Path("ratio_0.5").mkdir()
    for name in ("ratio_0.25", "ratio_0.5"):
        kdcs(f"{command} --out {name}")
        assert Path(f"{name}_rows.npy").exists()
        assert len([*Path(name).iterdir()]) == 8
    kdcs(f"{command} --on 255 --out p.npy")
    spc.write_patterns("q.npy", spc.Camera.hadamard(2, "natural"), device=np.array([2, 2]))
    assert np.array_equal(np.load("p.npy"), 255 * np.load("q.npy"))


def test_a_design_takes_a_stack_with_its_count_last(kdcs, rng):
    signals = rng.normal(size=(100, 6, 6)) * np.arange(1, 7)
    np.save("x.npy", signals.transpose(1, 2, 0))
    command = "design fit x.npy --measurements 4 --noise-var 0 --prior sparse --out v.npy"
    assert "height,width,count" in kdcs(f"{command} --method proportional")
    np.testing.assert_allclose(np.load("v.npy"), (signals.var(0) / signals.var(0).mean()).ravel())
