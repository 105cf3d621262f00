import re
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import autograd.numpy as anp
import numpy as np
import pytest
from exported import FLAGS, build, in_onnx_runtime, needs_compiler, through

from kdcs_lite import InputError, design, export, mimo, operators, spc, unrolled
from kdcs_lite.operators.blur import Borders
from kdcs_lite.spc.sensing import paper_sensing

pytestmark = needs_compiler


def disturbed(model, rng):
    """Every weight matters, even those that start at zero."""
    moved = {
        k: p + 0.03 * rng.normal(size=p.shape).astype(p.dtype) for k, p in model.params.items()
    }
    return replace(model, params=moved)


def small(preset, **changes):
    recipe = spc.PRESETS[preset]
    network = replace(recipe.architecture, stages=2, width=5, layers=5 if preset == "paper" else 3)
    return replace(recipe, architecture=network, batch=4, **changes)


def check_camera(model, y, folder, bits=32):
    made = export.to_c(model, bits)
    made.save(folder)
    expected = export.rounded(model, bits).reconstruct(y, force=True)
    assert expected.std() > 0.05
    np.testing.assert_allclose(through(build(folder), y), expected.ravel(), atol=1e-4)
    (images,) = in_onnx_runtime(export.to_onnx(model, bits), y)
    np.testing.assert_allclose(images, np.asarray(expected), atol=1e-4, strict=True)
    return made


MASKS = np.random.default_rng(0).integers(2, size=(30, 63))
CAMERAS = {
    "hadamard": spc.Camera.hadamard((8, 16), count=40),
    "calibrated": spc.Camera.hadamard(8, count=30).simulated(0.5),
    "masks": spc.Camera.of((7, 9), MASKS),
}


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("camera", CAMERAS)
def test_cameras_equal_python(tmp_path, rng, scenes, preset, camera):
    real = CAMERAS[camera]
    images = np.stack(np.split(scenes, 3), axis=3) if camera == "masks" else scenes
    model = disturbed(spc.train(images, real, preset=small(preset), steps=1), rng)
    check_camera(model, real.read(images[:3]), tmp_path)


def test_a_model_that_starts_from_the_general_network_equals_python(tmp_path, rng, scenes):
    camera = CAMERAS["hadamard"].simulated(noise=0.1)
    model = spc.train(scenes, camera, preset=small("general"), steps=1)
    check_camera(model, camera.read(scenes[:3]), tmp_path, 8)


@pytest.mark.parametrize("boundary", ["symmetric", "constant"])
def test_calibrated_optics_equal_python(tmp_path, rng, scenes, boundary):
    ideal, size = CAMERAS["hadamard"], (8, 16)
    A = operators.Product(
        operators.Selection(40, rng.permutation(40)),
        ideal.patterns,
        Borders(size, 0.1 * rng.normal(size=(2, 4, 4))),
        operators.Blur(size, rng.random((3, 3)) / 4, boundary),
        operators.Diagonal(0.5 + rng.random(128)),
        operators.Warp(size, [[1.1, 0.2], [-0.1, 0.9]]),
    )
    model = disturbed(spc.train(scenes, ideal, preset=small("fast"), steps=1), rng)
    model = replace(model, sensing=paper_sensing(A), camera=replace(ideal, gain=(3.0,)))
    check_camera(model, 3 * A.forward(scenes[:3, :8, :16].reshape(3, -1)), tmp_path)


@pytest.mark.parametrize(
    "A",
    [
        operators.Fourier.first((6, 7), [[0, 0], [1, -2], [-1, 2], [3, 0], [-2, 0], [2, 3]]),
        operators.Cosine.first((6, 7), count=15),
        operators.SMatrix.first((5, 7), "reversed", 15),
        operators.Scrambled.first((4, 8), count=15),
        operators.Blocks(np.random.default_rng(0).normal(size=(5, 16)), (6, 7), 4),
    ],
    ids=lambda A: type(A).__name__,
)
def test_every_family_of_patterns_equals_python(tmp_path, rng, A):
    size = {42: (6, 7), 35: (5, 7), 32: (4, 8)}[A.shape[1]]
    camera, scenes = spc.Camera.of(size, A), rng.random((40, *size))
    model = disturbed(spc.train(scenes, camera, preset=small("fast"), steps=1), rng)
    check_camera(replace(model, sensing=paper_sensing(A)), camera.read(scenes[:3]), tmp_path)


def test_fewer_bits_and_compact_sensing_save_memory(tmp_path, rng, digits):
    real, sizes = spc.Camera.hadamard(16, count=64).simulated(0.5), {}
    for compact, bits in ((False, 32), (True, 16), (True, 8)):
        model = disturbed(
            spc.train(digits[:100], real, preset=small("fast", compact=compact), steps=1), rng
        )
        y = real.read(digits[:3])
        sizes[bits] = check_camera(model, y, tmp_path, bits).constant_bytes
        gap = export.rounded(model, bits).reconstruct(y, force=True) - model.reconstruct(
            y, force=True
        )
        assert np.sqrt(np.mean(gap**2)) < 4 / 2**bits
    matrix, inverse = 64 * 256, 64 * 64
    least = {32: 12 * matrix, 16: 2 * matrix + 2 * inverse, 8: matrix + 2 * inverse}
    assert all(0 < sizes[bits] - least[bits] < 9000 for bits in sizes)


@pytest.mark.parametrize(
    ("preset", "modulation", "real", "bits"),
    [
        ("ep", "64qam", False, 32),
        ("ep", "bpsk", False, 32),
        ("detnet", "bpsk", True, 32),
        ("detnet", "16qam", False, 8),
    ],
)
def test_detectors_equal_python(tmp_path, rng, preset, modulation, real, bits):
    recipe = mimo.PRESETS[preset]
    recipe = replace(recipe, network=replace(recipe.network, stages=5), batch=8)
    link = mimo.Link(3, 4, modulation, "receive", real=real)
    model = disturbed(mimo.train(link, (5, 9), preset=recipe, steps=1), rng)
    export.to_c(model, bits, rx=5).save(tmp_path)
    H, y = mimo.rayleigh(9, 5, 3, rng, real), mimo.rayleigh(9, 5, 1, rng, real)[..., 0]
    V, E = 0.05 + rng.random((2, 9, 1), np.float32) / 4
    records = np.hstack([H.reshape(9, -1).view(np.float32), y.copy().view(np.float32), V, E])
    expected = mimo.detect(H, y, modulation, V, E, export.rounded(model, bits), force=True).llr
    assert expected.std() > 0.02
    np.testing.assert_allclose(
        through(build(tmp_path), records), expected.ravel(), atol=1e-4, rtol=1e-4
    )
    arrays = (a if real else np.stack([a.real, a.imag], -1) for a in (H, y))
    (llr,) = in_onnx_runtime(export.to_onnx(model, bits, rx=5), *arrays, V[:, 0], E[:, 0])
    np.testing.assert_allclose(llr, expected, atol=1e-4, rtol=0)


def test_the_command_and_its_example_program(kdcs, digits):
    camera = spc.Camera.hadamard(16, count=64)
    spc.train(digits, camera, preset=small("fast"), steps=1).save("model.npz")
    np.save("digits.npy", digits[:20])
    assert "give --images" in kdcs("export model.npz --to c --bits 8 --out c", 2)
    assert "the name must" in kdcs("export model.npz --name */x --out c", 2)
    printed = kdcs("export model.npz --to c --bits 8 --images digits.npy --name eye --out c")
    assert re.search(r"working memory: [\d,]+ bytes.*8-bit weights", printed, re.DOTALL)
    assert "alloc" not in Path("c/model.c").read_text()
    program = build("c", [*FLAGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"])
    assert through(program, camera.read(digits[:2])).shape == (512,)
    for data, cause in (
        (bytes(257), b"cut short"),
        (np.full(64, np.nan, "f4").tobytes(), b"finite"),
    ):
        failed = subprocess.run(program, input=data, capture_output=True)
        assert failed.returncode == 2
        assert cause in failed.stderr


def test_an_operator_that_is_code_is_refused(digits):
    from scipy.sparse.linalg import aslinearoperator

    camera = spc.Camera.of((7, 9), aslinearoperator(MASKS - 0.5))
    with pytest.raises(InputError, match="cannot be exported"):
        export.to_c(spc.train(digits[:50], camera, preset=small("paper"), steps=1))


def untrained(network, link, rng):
    return mimo.Model(network, network.initial_params(link.n, rng), link.describe())


@pytest.fixture
def detector(rng):
    return untrained(mimo.EP(2), mimo.Link(2, 2, "bpsk", "receive", real=True), rng)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_an_edited_example_is_kept_and_the_model_replaced(kdcs, detector):
    detector.save("model.npz")
    kdcs("export model.npz --out c")
    for path in Path("c").iterdir():  # Git on Windows changes line ends, which is no edit.
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "example.c, report.txt in" in kdcs("export model.npz --rx 3 --out c")
    mine = Path("c/example.c").read_text() + "/* mine */\n"
    Path("c/example.c").write_text(mine)
    assert "example.c: kept" in kdcs("export model.npz --rx 4 --out c")
    assert Path("c/example.c").read_text() == mine
    assert "KDCS_INPUTS 14" in Path("c/model.h").read_text()
    kdcs("export model.npz --out c --force")
    assert "mine" not in Path("c/example.c").read_text()


@pytest.mark.parametrize("name", ["model.h", "model.c", "report.txt"])
def test_other_edited_or_foreign_files_stop_the_export(tmp_path, detector, name):
    made = export.to_c(detector)
    made.save(tmp_path)
    for text in (made.texts[name] + "/* mine */\n", "my own\n"):
        (tmp_path / name).write_text(text)
        before = contents(tmp_path)
        with pytest.raises(InputError, match=f"{name}: it was edited.*force=True"):
            export.to_c(detector, rx=3).save(tmp_path)
        assert contents(tmp_path) == before


def test_another_names_model_is_not_replaced(kdcs, detector):
    detector.save("model.npz")
    kdcs("export model.npz --name left --out c")
    before = contents("c")
    assert "the model left, not right" in kdcs("export model.npz --name right --out c", 2)
    assert contents("c") == before


def test_a_detectors_loss_is_measured_on_its_own_channels(kdcs, rng):
    # Nearly equal columns: far more errors than on Rayleigh channels.
    H = mimo.rayleigh(50, 4, 1, rng) + 0.05 * mimo.rayleigh(50, 4, 2, rng)
    link = mimo.Link(2, 4, "qpsk", "receive", measured=H)
    recipe = replace(mimo.PRESETS["detnet"], network=mimo.DetNet(3), batch=50)
    model = mimo.train(link, (10, 10), preset=recipe, steps=2)
    model.save("model.npz")
    np.save("H.npy", H)
    assert "give --channels" in kdcs("export model.npz --bits 8 --out c", 2)
    printed = kdcs("export model.npz --bits 8 --channels H.npy --out c")
    reported = re.search(r"and (\S+) unrounded, for 2 tx, 4 rx, QPSK, measured", printed)[1]
    own = mimo.error_rates(link, {"model": model}, [10], errors=1000, seed=5)[0]
    assert float(reported) == pytest.approx(own.ber, rel=0.08)


def test_a_detectors_loss_is_measured_with_the_exported_antennas(rng):
    model = untrained(mimo.DetNet(2), mimo.Link(2, 2, "bpsk", "receive"), rng)
    assert "for 2 tx, 6 rx" in export.detector_loss(model, 8, rx=6)


def test_ep_is_not_reported_as_rounded(kdcs, detector):
    detector.save("model.npz")
    printed = kdcs("export model.npz --bits 8 --out c")
    assert "rounding: none" in printed
    assert "8-bit" not in printed


def status(program, record):
    data = np.asarray(record, np.float32).tobytes()
    return subprocess.run(program, input=data, capture_output=True).returncode


@pytest.mark.parametrize("flags", [[], ["-O3", "-ffast-math"], ["-ffinite-math-only"]])
def test_bad_records_are_refused_under_any_optimisation(tmp_path, rng, digits, detector, flags):
    camera = spc.Camera.hadamard(8, count=16)
    model = disturbed(spc.train(digits[:50], camera, preset=small("fast"), steps=1), rng)
    export.to_c(model).save(tmp_path)
    program = build(tmp_path, FLAGS + flags)
    assert status(program, np.ones(16)) == 0
    for bad in ([np.nan] + [1] * 15, [1] * 15 + [-np.inf], [3e38] * 16):
        assert status(program, bad) == 2
    export.to_c(detector).save(tmp_path)
    program, H_y = build(tmp_path, FLAGS + flags), [1, 0, 0, 1, 1, -1]
    for variances, expected in ([0.1, 0], 0), ([0, -0.0], 0), ([-0.1, 0], 2), ([0.1, -1e-3], 2):
        assert status(program, H_y + variances) == expected


def test_the_example_asks_windows_for_binary_streams(tmp_path, detector):
    export.to_c(detector).save(tmp_path)
    (tmp_path / "fcntl.h").write_text("#define _O_BINARY 0x8000\n")
    (tmp_path / "io.h").write_text('#define _setmode(fd, mode) printf("%d:%x ", fd, mode)\n')
    program = build(tmp_path, [*FLAGS, "-D_WIN32", f"-I{tmp_path}"])
    assert subprocess.check_output(program, input=b"") == b"0:8000 1:8000 "


@pytest.mark.parametrize("function", [export.to_c, lambda thing: export.rounded(thing, 8)])
def test_only_models_are_exported(function):
    stored = Path(__file__).parents[1] / "stored/version_1/design_gaussian.npz"
    for thing in (design.Design.load(stored), "model.npz"):
        with pytest.raises(InputError, match="only a camera model"):
            function(thing)


@dataclass(frozen=True)
class Shrinking(unrolled.Network):
    A: operators.Operator
    sort: bool = False

    def init(self, source, rng):
        return {"W": rng.standard_normal((7, 5), np.float32) / 9, "t": np.full(2, 0.1, "f4")}

    def __call__(self, params, y):
        x, stages = y @ params["W"].T, []
        for t in (params["t"][0], params["t"][1]):
            v = x + (y - self.A.forward(x)) @ params["W"].T
            x = anp.sign(v) * anp.maximum(anp.abs(v) - t, 0) + 0.1 * anp.tanh(v.mean(1)[:, None])
            stages.append(unrolled.Stage(x))
        return stages

    def estimate(self, params, y):
        x = self(params, y)[-1].x
        return np.sort(x, axis=1) if self.sort else x


def own_network(rng, sort=False):
    A = operators.gaussian_matrix(5, 7, rng)
    source = unrolled.Simulated(A, rng.normal(size=(50, 7)), sigma=0.1)
    return unrolled.fit(Shrinking(A, sort), source, steps=3)


@pytest.mark.parametrize("bits", [8, 32])
def test_a_users_own_network_equals_python(kdcs, rng, bits):
    own_network(rng).save("own.npz")
    model, y = unrolled.Model.load("own.npz"), rng.normal(size=(6, 5))
    made = export.to_c(model, bits)
    made.save("c")
    expected = export.rounded(model, bits).estimate(y)
    np.testing.assert_allclose(through(build("c"), y), expected.ravel(), atol=1e-5)
    assert ("int8_t" in made.texts["model.c"]) == (bits == 8)
    assert "export.to_c" in kdcs("export own.npz --out other", 2)
    np.save("y.npy", y)
    Path("mine.py").write_text('print("defined")\nif __name__ == "__main__":\n    1 / 0\n')
    command = f"export own.npz --code mine.py --bits {bits} --readings y.npy --out own.onnx"
    assert "defined" in kdcs(command)
    np.testing.assert_allclose(in_onnx_runtime("own.onnx", y)[0], expected, atol=1e-5)


def test_an_operation_with_no_translation_is_named(rng):
    with pytest.raises(InputError, match="operation sort"):
        export.to_c(own_network(rng, sort=True))
