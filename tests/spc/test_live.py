"""The live view, in Python and with `--follow`."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kdcs_lite import files, spc
from kdcs_lite.errors import InputError, MisfitError

CAMERA = spc.Camera.hadamard(32, "zigzag", 256)
SMALL = spc.Camera.hadamard(8, "zigzag")
COMMAND = "spc reconstruct --size 8 --order zigzag --method linear --follow --out x.npy"


def pairs(x, camera=SMALL):
    """(count · m, 2): the + and − exposures."""
    x = x.reshape(len(x), -1).astype(float)
    y, total = x @ camera.patterns.matrix().T, x.sum(axis=1, keepdims=True)
    return np.stack([total + y, total - y], axis=2).reshape(-1, 2) / 2


def error(x, truth):
    return np.sqrt(np.mean((x - truth) ** 2))


@given(st.lists(st.integers(0, 1200), max_size=6), st.sampled_from([None, 3]))
def test_values_may_arrive_in_any_pieces(scenes, cuts, samples):
    x = scenes[:3, ::4, ::4]
    trace = np.r_[9, 9, np.repeat(pairs(x).ravel(), samples or 1)]
    live = spc.Live(SMALL, spc.Layout("interleaved", samples=samples, offset=2), method="linear")
    assert live.picture() is None
    for piece in np.split(trace, sorted(cuts)):
        live.add(piece)
        live.picture()
    assert (live.frames, live.progress) == (3, 0)
    assert np.allclose(live.picture(), x[2], atol=1e-6)
    assert live.picture().fit.ok


def test_the_first_frame_sharpens(scenes):
    live, errors = spc.Live(CAMERA), []
    for piece in np.split(CAMERA.read(scenes[0])[0], [20, 100, 255]):
        live.add(piece)
        errors.append(error(live.picture(), scenes[0]))
    assert errors[0] > errors[1] > errors[2]
    assert np.allclose(
        live.picture(), spc.reconstruct(CAMERA.read(scenes[0]), CAMERA)[0], atol=1e-4
    )


def test_the_last_frame_stands_in_only_for_the_same_scene(scenes):
    y, taken = CAMERA.simulated(noise=0.3).read(scenes[[0, 0, 1]]), np.arange(256) < 80
    own = spc.reconstruct(y, CAMERA, valid=taken, neighbours=False)
    same, other = spc.Live(CAMERA), spc.Live(CAMERA)
    same.add(np.r_[y[0], y[1, taken]])
    other.add(np.r_[y[0], y[2, taken]])
    assert error(same.picture(), scenes[0]) < 0.8 * error(own[1], scenes[0])
    assert np.allclose(other.picture(), own[2], atol=1e-3)


def test_a_still_scene_grows_quieter_in_bounded_memory(scenes):
    y, live = CAMERA.simulated(noise=5).read(scenes[[0] * 20]), spc.Live(CAMERA, history=6)
    for frame in y:
        live.add(frame)
    assert error(live.picture(), scenes[0]) < 0.85 * error(
        spc.reconstruct(y[-1], CAMERA), scenes[0]
    )
    assert sum(map(len, live._blocks)) == 6 * 256


def test_wrong_patterns_are_refused(scenes):
    y, live = spc.Camera.hadamard(32, "cake-cutting", 256).read(scenes[0])[0], spc.Live(CAMERA)
    live.add(y[:250])
    with pytest.warns(UserWarning, match="cake-cutting"):
        assert live.picture() is None
    with pytest.raises(MisfitError):
        live.picture(final=True)
    live.add(y[250:])
    with pytest.raises(MisfitError, match="cake-cutting"):
        live.picture()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_growing_file_gives_what_the_whole_one_does(tmp_path, rng, monkeypatch, encoding, ending):
    monkeypatch.setattr(files.growing, "POLL", 0)
    rows = [f"{i};{v:.4f};ok".replace(".", ",") for i, v in enumerate(rng.normal(size=120))]
    content = ending.join(["Scope µ5", "n;CH1 (V);state", *rows]).encode(encoding)
    path, found = tmp_path / "y.csv", []
    path.touch()
    arriving = files.follow(path, column="CH1", idle=0.05)
    with open(path, "ab", buffering=0) as file:
        for start in range(0, len(content), 97):
            file.write(content[start : start + 97])
            found += [taken.array for taken in iter(arriving.__next__, None)]
    found += [taken.array for taken in arriving if taken]
    assert np.array_equal(np.vstack(found), files.read_array(path, column="CH1"))


def test_faults_in_a_growing_file_are_named(tmp_path):
    path = tmp_path / "y.txt"
    path.write_text("1.5\n" * 40)
    arriving = files.follow(path)
    assert len(next(arriving).array) == 40
    with open(path, "a", buffering=1) as file:
        file.write("2.5\n" * 10)
        assert len(next(arriving).array) == 10
        file.write("2.5\nERR\n2.5\n")
    with pytest.raises(InputError, match="line 52"):
        next(arriving)
    arriving = files.follow(path, gaps=True)
    next(arriving)
    path.write_text("3.5\n" * 80)
    with pytest.raises(InputError, match="replaced"):
        next(arriving)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((-1, 1), "interleaved"),
        ((-1, 2), "columns"),
        ((-1, 128), "interleaved"),
        ((1, -1), "interleaved --table rows"),
    ],
)
def test_follow_ends_with_the_last_frame(kdcs, scenes, shape, options):
    x = scenes[:3, ::4, ::4]
    np.savetxt("y.csv", pairs(x).reshape(shape), "%.6f", ",")
    assert "3 whole frame(s)" in kdcs(f"{COMMAND} y.csv --idle 0.1 --pairs {options}")
    assert np.allclose(np.load("x.npy"), x[2:], atol=1e-5)


def test_a_long_line_shows_before_its_end(tmp_path):
    path = tmp_path / "y.txt"
    path.write_text("0,25\t" * 40 + "0,7")
    arriving = files.follow(path, width=41)
    begun = next(arriving)
    assert isinstance(begun, files.growing.Unfinished)
    assert begun.array.tolist() == [[0.25] * 40]
    with open(path, "a") as file:
        file.write("5\n")
    assert next(filter(None, arriving)).array.tolist() == [[0.25] * 40 + [0.75]]


def test_follow_refuses_what_holds_no_readings(kdcs):
    Path("y.csv").write_text("volts\n")
    assert "no rows of numbers" in kdcs(f"{COMMAND} y.csv --idle 0.1", 2)
    assert "need --follow" in kdcs("spc reconstruct - --size 8 --order zigzag --out x.npy", 2)
    assert not Path("x.npy").exists()


@pytest.mark.parametrize("interrupted", [False, True][: 1 + (os.name == "posix")])
def test_standard_input_is_shown_before_it_ends(tmp_path, scenes, interrupted):
    x, out = scenes[:1, ::4, ::4], tmp_path / "x.npy"
    command = [
        sys.executable,
        "-m",
        "kdcs_lite",
        *COMMAND.split()[:-1],
        out,
        "--pairs",
        "interleaved",
        "-",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write("".join(f"{v:.6f}\n" for v in pairs(x).ravel()) + "1" * interrupted)
        process.stdin.flush()
        while not out.exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGTERM) if interrupted else process.stdin.close()
        assert process.wait() == 0
    assert np.allclose(np.load(out), x, atol=1e-5)


def test_a_lost_value_is_noticed(scenes):
    live = spc.Live(CAMERA)
    live.add(np.delete(CAMERA.read(scenes[[0] * 4]).ravel(), 100))
    with pytest.raises(MisfitError, match="out of step"):
        live.picture()


def test_follow_takes_a_model_and_fourier_steps(kdcs, digits):
    np.save("x.npy", digits[:200])
    kdcs(
        "spc train --images x.npy --size 16 --order zigzag --count 64 --sigma 0 --steps 5 "
        "--out m.npz"
    )
    np.savetxt("y.txt", spc.Camera.hadamard(16, "zigzag", 64).read(digits[:2]).ravel())
    kdcs("spc reconstruct y.txt --follow --idle 0.1 --model m.npz --force --out live.npy")
    whole = spc.Model.load("m.npz").reconstruct(np.loadtxt("y.txt")[64:], force=True)
    assert np.allclose(np.load("live.npy"), whole, atol=1e-5)

    camera = spc.Camera.from_family("fourier", 16, None, 40)
    shown = np.array(list(spc.frames(camera, phases=4)), float)
    steps = np.einsum("fij,sij->sf", shown / shown.max(), digits[:2]).reshape(-1, 4)
    np.savetxt("y.txt", steps)
    options = "--size 16 --family fourier --count 40 --phases 4 --method linear"
    kdcs(f"spc reconstruct y.txt --follow --idle 0.1 {options} --out live.npy")
    assert np.allclose(
        np.load("live.npy"), spc.reconstruct(camera.read(digits[1]), camera, "linear"), atol=0.02
    )
