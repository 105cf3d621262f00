"""Any recordable function, and the methods that need no training, in both languages."""

import re
import sys
from dataclasses import replace
from pathlib import Path

import autograd.numpy as anp
import numpy as np
import pytest
from exported import DIFFERENTIABLE, FLAGS, OTHERS, build, in_onnx_runtime, needs_compiler, through
from scipy.sparse.linalg import aslinearoperator

from kdcs_lite import InputError, design, export, nn, operators, spc
from kdcs_lite.spc.general import GeneralModel, shipped

pytestmark = needs_compiler
STORED = Path(__file__).parents[1] / "stored/version_1"


def check(model, arrays, expected, folder, bits=32, atol=1e-4, flags=FLAGS):
    """Both languages give the `expected` list of results."""
    found = in_onnx_runtime(export.to_onnx(model, bits), *arrays)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, np.float32(theirs), 1e-5, atol, strict=True)
    export.to_c(model, bits).save(folder)
    records, results = (np.hstack([a.reshape(len(a), -1) for a in s]) for s in (arrays, expected))
    np.testing.assert_allclose(through(build(folder, flags), records), results.ravel(), 1e-5, atol)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_everyday_calls_equal_numpy(tmp_path, rng, dtype):
    x = rng.standard_normal((6, 3, 5), np.float32).astype(dtype)
    everything = export.Function.of(
        lambda x: [f(x) for f in (DIFFERENTIABLE | OTHERS).values()], x=x
    )
    check(everything, [x], everything(x), tmp_path, atol=2e-5)


def test_a_gradient_can_be_exported(tmp_path, rng):
    def slope(x):
        return nn.value_and_grad(lambda p: anp.sum(anp.sin(p["x"][:, [0, 2, 2]])), {"x": x})[1]["x"]

    x = rng.normal(size=(3, 4))
    check(export.Function.of(slope, x=x), [x], [np.cos(x) * [1, 0, 2, 0]], tmp_path)


def test_every_size_of_matrix_and_convolution_stays_in_its_memory(tmp_path, rng):
    """The sizes lie on both sides of each tile's, and the loops are vectorised."""
    sizes = (1, 3, 16, 37, 64, 131)
    params = {
        f"{k}x{n}": rng.normal(size=(k, n)) / 9
        for k in sizes[1::2]
        for n in sizes[::2] + sizes[3:4]
    }
    params |= {f"w{i}": rng.normal(size=(3, 3, *s)) / 3 for i, s in enumerate([(2, 5), (5, 4)])}
    params = {name: p.astype(np.float32) for name, p in params.items()}

    def compute(params, x):
        w, results = [params["w0"], params["w1"]], []
        for W in (p for p in params.values() if p.ndim == 2):
            results += x[:, :, : len(W)] @ W, x[:, :, : W.shape[1]] @ W.T
        for shape in ((1, 1), (2, 8), (5, 13)):
            images = x[:, :, : 2 * shape[0] * shape[1]].reshape(-1, *shape, 2)
            y = nn.conv_stack(images, w, [a[0, 0, 0] for a in w])
            results.append(y.reshape(len(x), -1))
        return results

    x = rng.standard_normal((2, 2, 131), np.float32)
    function = export.Function(compute, export.Function.of(compute, x=x).inputs, params)
    flags = [*FLAGS, "-O2", "-fsanitize=address"]
    check(function, [x], export.rounded(function, 8)(x), tmp_path, 8, flags=flags)


def test_the_batch_axis_is_free(rng):
    camera = spc.Camera.hadamard((8, 16), count=40)
    made = export.to_onnx(export.linear(camera))
    for count in (0, 1, 70):
        assert in_onnx_runtime(made, np.ones((count, 40)))[0].shape == (count, 8, 16)
    shapes = [
        port.type.tensor_type.shape.dim
        for port in (*made.proto.graph.input, *made.proto.graph.output)
    ]
    assert [dims[0].dim_param for dims in shapes] == ["batch", "batch"]


def optics(size):
    ideal = spc.Camera.hadamard(size, "zigzag", 60)
    blur = operators.Blur(ideal.size, np.outer([1, 6, 1], [1, 6, 1]) / 64)
    return replace(ideal, operator=operators.Product(ideal.patterns, blur), gain=(-250.0,))


CAMERAS = {
    "hadamard": spc.Camera.hadamard((8, 16), "zigzag", 40),
    "calibrated": optics(16),
    "masks": spc.Camera.of((7, 9), np.random.default_rng(0).integers(2, size=(30, 63))),
    "blocks": spc.Camera.of((6, 7), np.random.default_rng(0).normal(size=(5, 16)), block=4),
    "s-matrix": spc.Camera.from_family("s-matrix", (5, 7), count=20),
}


@pytest.mark.parametrize("name", CAMERAS)
def test_linear_equals_reconstruct(tmp_path, scenes, name):
    camera = CAMERAS[name]
    y = camera.read(scenes[:3]).astype(np.float32)
    expected = spc.reconstruct(y, camera, "linear", force=True)
    check(export.linear(camera), [y], [np.asarray(expected)], tmp_path)


@pytest.mark.parametrize(("name", "channels"), [("hadamard", 3), ("masks", 1)])
def test_the_general_model_equals_reconstruct(tmp_path, scenes, name, channels):
    camera = CAMERAS[name].simulated(noise=0.05)
    y = camera.read(scenes[:4] if channels == 1 else np.stack(np.split(scenes[:12], 3), 3))
    y = np.float32([y[0], -1000 * y[1], y[2] - y[3], 0 * y[0]])  # below zero, of both signs, dark
    expected = np.asarray(spc.reconstruct(y, camera, "general", force=True))
    function = export.general(camera, channels=channels)
    unit = np.float32([1, 1000, 1, 1]).reshape(-1, *[1] * (expected.ndim - 1))
    found = in_onnx_runtime(export.to_onnx(function), y)[0]
    np.testing.assert_allclose(found / unit, expected / unit, atol=1e-4)
    if channels == 1:
        export.to_c(function).save(tmp_path)
        found = through(build(tmp_path), y).reshape(expected.shape)
        np.testing.assert_allclose(found / unit, expected / unit, atol=1e-4)


def test_the_general_command_needs_the_noise_and_reports_rounding(kdcs, scenes):
    optics(16).save("camera.npz")
    np.save("scenes.npy", scenes[:2, :16, :16])
    command = "export general --calibration camera.npz --out general.onnx"
    assert "give --noise" in kdcs(command, 2)
    assert "noise must be" in kdcs(f"{command} --noise -1", 2)
    printed = kdcs(f"{command} --noise 5 --bits 8 --images scenes.npy")
    after, before = map(float, re.search(r"PSNR: (\S+) dB .* and (\S+) dB", printed).groups())
    assert before > 15
    assert 0 <= abs(before - after) < 0.3
    assert Path("general.onnx").stat().st_size < 2.5 * sum(
        p.size for p in shipped().params.values()
    )


def test_a_retrained_general_model_takes_the_packages_place(kdcs, rng, scenes):
    sizes = replace(shipped().architecture, stages=2)
    params = {k: p + 0.01 * rng.standard_normal(p.shape, "f4") for k, p in sizes.init(rng).items()}
    GeneralModel(sizes, params).save("mine.npz")
    kdcs("export mine.npz --size 8x16 --order zigzag --count 40 --noise 0 --out mine.onnx")
    camera = CAMERAS["hadamard"]
    y = camera.read(scenes[:2])
    expected = export.general(camera, 0, model=GeneralModel.load("mine.npz"))(y)
    np.testing.assert_allclose(in_onnx_runtime("mine.onnx", y)[0], expected, atol=1e-4)
    assert abs(expected - export.general(camera, 0)(y)).max() > 0.01


def test_a_calibration_gives_its_linear_reconstruction(kdcs, scenes):
    camera = replace(optics(16), gain=(2.0, 3.0, 4.0))
    camera.save("camera.npz")
    assert "readings (batch, 60, 3)" in kdcs("export camera.npz --to onnx --out camera.onnx")
    y = camera.read(np.stack(np.split(scenes[:6], 3), 3))
    expected = spc.reconstruct(y, camera, "linear", force=True)
    np.testing.assert_allclose(in_onnx_runtime("camera.onnx", y)[0], expected, atol=1e-4)


def test_a_designs_linear_decoder_equals_recover(kdcs, rng, tmp_path):
    designed = design.Design.load(STORED / "design_gaussian.npz")
    designed.save("design.npz")
    A = designed.matrix(3)
    y = rng.standard_normal((4, len(A)), np.float32)
    check(export.decoder(designed, A), [y], [designed.recover(A, y)], tmp_path / "c")
    np.save("A.npy", A)
    np.save("y.npy", y)
    for options in ("--seed 3", "--matrix A.npy"):
        kdcs(f"export design.npz {options} --noise-var 2 --out d.onnx")
        np.testing.assert_allclose(
            in_onnx_runtime("d.onnx", y)[0], designed.recover(A, y, 2), atol=1e-4
        )
    assert "give --readings" in kdcs("export design.npz --bits 8 --out c", 2)
    assert "change the output by 0." in kdcs("export design.npz --bits 8 --readings y.npy --out c")
    design.Design.load(STORED / "design_nonneg-lasso.npz").save("sparse.npz")
    assert "L1, iterates" in kdcs("export sparse.npz --out d.onnx", 2)


def test_a_camera_that_needs_conjugate_gradients_is_refused():
    ideal = spc.Camera.hadamard(128, count=1024)
    dim = operators.Product(ideal.patterns, operators.Diagonal(np.linspace(1, 2, 128**2)))
    with pytest.raises(InputError, match="conjugate gradients"):
        export.linear(replace(ideal, operator=dim))


def test_an_operator_with_no_rule_becomes_its_matrix(tmp_path, rng):
    basis, x = operators.Basis("wavelet", (4, 6)), rng.normal(size=(3, 24))
    function = export.Function.of(lambda x: basis.forward(abs(basis.adjoint(x))), x=x)
    check(function, [x], [function(x)], tmp_path)


def branching(x):
    return x if x.sum() > 0 else -x


@pytest.mark.parametrize("to", [export.to_c, export.to_onnx])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: np.sort(x), "operation sort"),
        (lambda x: np.median(x, axis=1), "operation median"),
        (lambda x: np.fft.fft(x).real, "operation fft on complex numbers"),
        (lambda x: abs(1j * x), "operation multiply on complex numbers"),
        (lambda x: np.pad(x, 1, "mean"), "operation pad"),
        (lambda x: x[:, x[0].argmax()], "operation getitem"),
        (lambda x: np.linalg.inv(x[:, None] * x[..., None] + np.eye(4)), "operation inv"),
        (lambda x: np.where(x > 0)[1], "operation where"),
        (lambda x: memoryview(x), "bytes-like object.* in <lambda>"),
        (branching, r"values are read.* in branching: return x if x.sum\(\)"),
        (operators.as_operator(aslinearoperator(np.eye(4))).forward, "External is code"),
    ],
)
def test_what_has_no_translation_is_named(to, function, cause):
    with pytest.raises(InputError, match=cause):
        to(export.Function.of(function, x=np.ones((1, 4))))


def test_a_users_names_stay_text(tmp_path):
    names = ["a */ b\n#error\\", "output", "output/0", "$n {0} NAME ??/"]
    x = np.arange(4.0).reshape(2, 2)
    function = export.Function.of(lambda *arrays: sum(arrays), **dict.fromkeys(names, x))
    check(replace(function, writes=names[0]), [x] * 4, [4 * x], tmp_path)
    assert [port.name for port in export.to_onnx(function).proto.graph.input] == names


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("linear --out x.onnx", "give the patterns"),
        ("linear --size 8 --order zigzag --noise 1 --out x.onnx", "--noise is not for this linear"),
        ("linear --size 8 --order zigzag --to onnx --out x", "must end in .onnx"),
        ("linear --size 8 --order zigzag --name a --out x.onnx", "are for C"),
        ("ep --rx 4 --out x.onnx", "needs --modulation"),
        ("kbest --out x.onnx", "kbest cannot be exported"),
        ("missing.npz --out x.onnx", "missing.npz"),
    ],
)
def test_bad_commands_name_the_cause_and_write_nothing(kdcs, options, cause):
    assert cause in kdcs(f"export {options}", 2)
    assert not list(Path().iterdir())


def test_without_onnx_the_extra_is_named(kdcs, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "kdcs_lite[onnx]" in kdcs("export linear --size 8 --order zigzag --out x.onnx", 2)
    kdcs("export linear --size 8 --order zigzag --out c")
