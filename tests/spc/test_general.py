"""The general model: its pictures, its leaning on blend, its error map and its training."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

from kdcs_lite import files, operators, spc
from kdcs_lite.errors import InputError
from kdcs_lite.solvers import inverse as inverses
from kdcs_lite.solvers.inverse import DampedInverse
from kdcs_lite.spc import general
from kdcs_lite.spc.general import cameras, inference, network, training, weights
from kdcs_lite.spc.general.inference import Problem
from kdcs_lite.spc.general.scenes import SCENES
from kdcs_lite.spc.general.withheld import Withholding, share

ZIGZAG = spc.Camera.hadamard(32, "zigzag", 256)


def generated(kind, count=4, side=32):
    rng = np.random.default_rng(123)
    return np.array([SCENES[kind][0](side, rng) for _ in range(count)], np.float32).clip(0, 1)


def psnr(x, truth):
    return -10 * np.log10(np.mean((x - truth) ** 2, axis=(1, 2)) + 1e-8).mean()


def gain_over_blend(truth, camera, method="auto", **noise):
    y = camera.simulated(**noise).read(truth)
    ours, blend = (spc.reconstruct(y, camera, m, force=True) for m in (method, "blend"))
    return psnr(ours, truth) - psnr(blend, truth)


def test_the_file_is_small():
    assert weights.SHIPPED.stat().st_size < 2e6


@pytest.mark.parametrize("kind", ["bars", "beads", "text", "masks", "leaves"])
def test_the_default_beats_blend(kind):
    assert gain_over_blend(generated(kind), ZIGZAG) > 0.8


@pytest.mark.parametrize("kind", ["masks", "blocks", "scrambled", "missing", "calibrated"])
def test_any_operator(kind, rng):
    size = (30, 37) if kind in ("masks", "blocks") else (32, 32)
    A = {
        "masks": lambda: 1.0 * (rng.random((280, 30 * 37)) < 0.5),
        "blocks": lambda: operators.Blocks(rng.standard_normal((64, 256)), size, 16),
        "scrambled": lambda: operators.Scrambled(1024, np.arange(256)),
        "missing": lambda: operators.keep_rows(ZIGZAG.patterns, np.arange(256) % 7 != 6),
        "calibrated": lambda: ZIGZAG.simulated(0.3).operator,
    }[kind]()
    truth = generated("masks", side=40)[:, : size[0], : size[1]]
    assert gain_over_blend(truth, spc.Camera.of(size, A)) > 1.5


def test_an_operator_without_factors(rng, monkeypatch):
    monkeypatch.setattr(inverses, "MOST_DENSE", 0)
    camera = spc.Camera.of(32, aslinearoperator(1.0 * (rng.random((256, 1024)) < 0.5)))
    assert not DampedInverse(camera.operator).exact
    assert gain_over_blend(generated("masks", 3), camera) > 1.5


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (7, 1), (2, 2), (3, 5)])
def test_tiny_pictures_fit_their_readings(size, rng):
    n = size[0] * size[1]
    A = operators.Dense(rng.standard_normal((max(n // 2, 1), n)))
    y = A.forward(rng.random((2, n)))
    x, _ = general.solve(DampedInverse(A), y, size, np.zeros(2))
    np.testing.assert_allclose(A.forward(x), y, atol=0.02)


@given(st.integers(-15, 15), st.sampled_from([1, -1]), st.booleans())
def test_scaling_the_readings_scales_the_picture(exponent, sign, told):
    y, k = ZIGZAG.simulated(noise=1).read(generated("text", 1)).astype(float), sign * 10.0**exponent
    inverse, s = DampedInverse(ZIGZAG.operator), np.ones(1) if told else None
    x, noise = general.solve(inverse, y, (32, 32), s)
    scaled, found = general.solve(inverse, k * y, (32, 32), abs(k) * s if told else None)
    # The probes that choose the noise and the leaning do not change sign with the readings.
    np.testing.assert_allclose(scaled / k, x, atol=1e-3 if sign > 0 else 0.1)
    np.testing.assert_allclose(found / abs(k), noise, rtol=1e-3 if sign > 0 else 0.2)


@pytest.mark.parametrize("level", [0, 0.5])
def test_a_flat_scene_stays_flat(level):
    x = spc.reconstruct(ZIGZAG.read(np.full((32, 32), level)), ZIGZAG, errors=True)
    np.testing.assert_allclose(x, level, atol=1e-5)
    assert x.error.max() < 1e-4


def test_a_scene_of_both_signs_is_not_taken_for_light():
    truth = generated("masks")
    truth -= truth.mean(axis=(1, 2), keepdims=True)
    inverse, y = DampedInverse(ZIGZAG.operator), ZIGZAG.operator.forward(truth.reshape(4, -1))
    ours, blend = (spc.classical.solve(inverse, y, (32, 32), m)[0] for m in ("auto", "blend"))
    assert psnr(ours.reshape(truth.shape), truth) > psnr(blend.reshape(truth.shape), truth) + 1


def test_the_noise_is_found():
    y = ZIGZAG.simulated(noise=4).read(generated("masks"))
    _, s = general.solve(DampedInverse(ZIGZAG.operator), y, (32, 32))
    assert np.median(s) == pytest.approx(4, rel=0.25)


@pytest.mark.parametrize("photons", [0.01, 1, 100])
def test_dim_light_is_no_worse_than_blend(photons, scenes):
    assert gain_over_blend(scenes[:6], ZIGZAG, photons=photons) > -0.2


def test_a_bad_network_is_overruled(scenes, rng):
    own = general.shipped()
    noisy = {k: p + 0.025 * rng.standard_normal(p.shape, np.float32) for k, p in own.params.items()}
    bad, camera = (
        replace(own, params=noisy),
        spc.Camera.of(32, operators.Scrambled(1024, range(400))),
    )
    y, truth = camera.read(scenes[:6]), scenes[:6]
    alone, _ = general.solve(DampedInverse(camera.operator), y, (32, 32), lean=False, model=bad)
    blend = spc.reconstruct(y, camera, "blend")
    assert psnr(alone.reshape(truth.shape), truth) < psnr(blend, truth) - 2
    assert gain_over_blend(truth, camera, bad) > -0.2


class TestLargePictures:
    truth = generated("leaves", 1, 192)
    phi = np.random.default_rng(1).standard_normal((64, 256))
    camera = spc.Camera.of(192, operators.Blocks(phi, 192, 16))

    def test_a_clear_win_needs_no_blend_and_fits_the_withheld_readings(self, monkeypatch):
        y = self.camera.read(self.truth)
        alone = spc.reconstruct(y, self.camera, "general", noise=0)
        monkeypatch.setattr(general.default, "leaning", None)
        x = spc.reconstruct(y, self.camera, noise=0)
        assert psnr(x, self.truth) > psnr(alone, self.truth) - 0.15
        np.testing.assert_allclose(self.camera.read(x), y, atol=2e-3 * y.std())

    def test_a_bad_network_is_overruled(self):
        own = general.shipped()
        idle = replace(own, params={k: p * (k == "trust") for k, p in own.params.items()})
        assert gain_over_blend(self.truth, self.camera, idle) > -0.2


def test_a_noisy_scene_at_full_sampling_is_not_taken_for_texture():
    truth, camera = 0.25 + 0.6 * generated("leaves", 4, 64), spc.Camera.hadamard(64, "zigzag")
    y = camera.simulated(noise=0.1 * 64).read(truth)[:, None]
    _, s = general.solve(DampedInverse(camera.operator), y, (64, 64), lean=False)
    np.testing.assert_allclose(s, 0.1 * 64, rtol=0.15)


@pytest.mark.parametrize("size", [(8, 8), (7, 10)])
def test_steps_toward_the_readings_are_the_dense_formula(size, rng):
    A = operators.Blocks(rng.standard_normal((5, 16)), size, 4)
    M, z, y = A.matrix(), rng.standard_normal(A.shape[1]), rng.standard_normal(A.shape[0])
    expected = M.T @ np.linalg.solve(M @ M.T + 0.7 * np.eye(len(M)), y - M @ z)
    for operator in A, operators.Dense(M):
        np.testing.assert_allclose(DampedInverse(operator).toward(y)(z, 0.7), expected, atol=1e-10)


@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_the_share_is_the_slope_given_enough_readings(slope, rng):
    gap, rest = rng.standard_normal((2, 1, 20_000))
    assert share(slope * gap + rest, gap, np.zeros(1)) == pytest.approx(slope, abs=0.03)


def test_withheld_readings_are_fine_ones_and_have_no_effect(rng):
    fewer = Withholding(DampedInverse(ZIGZAG.operator), (32, 32))
    assert fewer.held.sum() == 32
    assert np.flatnonzero(fewer.held).min() > 16
    assert not fewer(rng.standard_normal(256) * fewer.held).any()


@pytest.mark.parametrize(("scrambled", "noise"), [(False, 0), (False, 3), (True, 0)])
def test_nine_in_ten_pixels_lie_within_the_error_map(scrambled, noise):
    truth, camera = generated("leaves", 6, 64), spc.Camera.hadamard(64, "zigzag", 1024)
    camera = spc.Camera.of(64, operators.Scrambled(4096, np.arange(1024))) if scrambled else camera
    x = spc.reconstruct(camera.simulated(noise=noise).read(truth), camera, errors=True)
    error = abs(x - truth)
    assert 0.85 < np.mean(error <= x.error) < 0.97  # The floor is set for photographs.
    assert np.corrcoef(error.ravel(), x.error.ravel())[0, 1] > 0.2


def test_the_error_map_grows_for_a_scene_that_nothing_predicts(rng):
    truth, camera = rng.random((3, 32, 32)), spc.Camera.of(32, rng.standard_normal((256, 1024)))
    x = spc.reconstruct(camera.read(truth), camera, noise=0, errors=True)
    assert np.mean(abs(x - truth) <= x.error) > 0.85


def test_training_and_inference_run_one_network(rng):
    """The separable cameras of the training, against the same camera as a plain matrix."""
    source, model = training.Patches([], 16), general.shipped()
    truth = generated("leaves", 1, 16)
    for _ in range(4):
        observed = source.observe({"x": truth}, rng)
        U, V, S, D, Y = (observed[name][0] for name in "UVSDY")
        read = D.ravel() > 0
        if read.mean() < 0.1:  # Inference then takes more steps to its start.
            continue
        inverse = DampedInverse(
            operators.Dense((D.reshape(-1, 1) * np.kron(U, V) * S.ravel())[read])
        )
        inverse.power = 1.0
        problem = Problem(inverse, Y.ravel()[None, read], (16, 16), observed["noise"].ravel())
        expected = training.General(model.architecture).estimate(model.params, **observed)
        np.testing.assert_allclose(problem.solve(model), expected.reshape(1, -1), atol=2e-3)


@pytest.mark.parametrize("height", [97, 150, 205, 290])
def test_bands_of_a_large_picture_leave_no_seams(height, rng, monkeypatch):
    monkeypatch.setattr(inference, "BAND_PIXELS", 1)
    x, s = rng.standard_normal((2, 2, height, 9), np.float32)
    h = rng.standard_normal((2, (height + 1) // 2, 5, 34), np.float32)
    context = network.Context(*rng.random((3, 2, 1, 1), np.float32))
    given = [general.shipped().params[name] for name in ("5.0", "5.1")], x, s, h, context
    for banded, whole in zip(inference._replayed(*given), network.improve(*given), strict=True):
        np.testing.assert_allclose(banded, whole, atol=1e-3)


def test_random_cameras_are_orthogonal_with_unit_gain(rng):
    for _ in range(30):
        U, V, S, D = cameras.random_camera(32, rng).values()
        np.testing.assert_allclose([U @ U.T, V @ V.T], [np.eye(32)] * 2, atol=1e-12)
        assert (abs(S) == 1).all()
        assert np.mean(D[D > 0] ** 2) == pytest.approx(1)


@given(st.integers(1, 7), st.integers(1, 7))
def test_folding_loses_nothing(height, width):
    x = np.arange(2.0 * height * width).reshape(2, height, width)
    np.testing.assert_array_equal(network.unfolded(network.folded(x), x.shape), x)


def test_retraining_learns_and_its_file_reconstructs(kdcs, monkeypatch, tmp_path):
    small = network.Architecture(stages=3, width=32)
    monkeypatch.setattr(training, "Architecture", lambda: small)
    monkeypatch.setattr(training, "SCENES_IN_ALL", 40)
    monkeypatch.setattr(training, "SCENE_SIDE", 64)
    monkeypatch.setattr(training, "HELD_OUT", 12)
    (tmp_path / "pictures").mkdir()
    for side in (64, 90):
        files.write_pictures(f"pictures/{side}.png", generated("leaves", 1, side))
    kdcs("spc train-general pictures --steps 60 --out g.npz")
    history = spc.GeneralModel.load("g.npz").training["history"]
    assert history[-1]["validation"] < history[0]["validation"] - 0.1
    kdcs("spc train-general pictures --steps 2 --start g.npz --out further.npz")
    first = spc.GeneralModel.load("further.npz").training["history"][0]["validation"]
    assert first < history[0]["validation"] - 0.1
    np.save("y.npy", ZIGZAG.read(truth := generated("masks", 1)))
    kdcs("spc reconstruct y.npy --size 32 --order zigzag --count 256 --model g.npz --out x.npy")
    own = spc.reconstruct(np.load("y.npy"), ZIGZAG, spc.GeneralModel.load("g.npz"))
    np.testing.assert_allclose(np.load("x.npy"), own, atol=1e-3)
    assert psnr(own, truth) < psnr(spc.reconstruct(np.load("y.npy"), ZIGZAG), truth) - 1
    files.write_pictures("pictures/small.png", truth)
    assert "at least 64x64" in kdcs("spc train-general pictures --out h.npz", status=2)


def test_the_command_writes_the_error_map(kdcs, tmp_path):
    np.save("y.npy", y := ZIGZAG.read(generated("text", 2)))
    command = "spc reconstruct y.npy --size 32 --order zigzag --count 256 --out x.png --errors"
    kdcs(f"{command} e.npy")
    np.testing.assert_allclose(
        np.load("e.npy"), spc.reconstruct(y, ZIGZAG, errors=True).error, atol=1e-3
    )
    kdcs(f"{command} trust.pdf")
    assert (tmp_path / "trust.pdf").read_bytes().startswith(b"%PDF")
    assert "same file" in kdcs(f"{command} x.png", status=2)
    with pytest.raises(InputError, match="errors=True"):
        spc.trust_figure(spc.reconstruct(y, ZIGZAG), y, ZIGZAG)


def test_twenty_images_suffice_from_the_general_model(tmp_path):
    twenty, unseen = np.split(generated("text", 60), [20])
    tuned, fresh = (spc.train(twenty, ZIGZAG, preset=p, steps=300) for p in ("general", "fast"))
    tuned.save(tmp_path / "m.npz")
    y = ZIGZAG.read(unseen)
    score = psnr(spc.Model.load(tmp_path / "m.npz").reconstruct(y), unseen)
    assert score > psnr(fresh.reconstruct(y), unseen) + 1
    assert score > psnr(spc.reconstruct(y, ZIGZAG).clip(0, 1), unseen)


def test_a_student_needs_only_readings_in_any_units(kdcs, digits):
    camera, unseen = spc.Camera.hadamard(16, "zigzag", 64), digits[200:250]
    np.save("many.npy", 700 * camera.read(digits[:150]))
    patterns = "--size 16 --order zigzag --count 64"
    kdcs(f"spc train --unlabelled many.npy {patterns} --stages 3 --steps 200 --out m.npz")
    model, y = spc.Model.load("m.npz"), camera.read(unseen)
    x = model.reconstruct(700 * y, force=True) * model.camera.gain[0] / 700
    assert psnr(x, unseen) > psnr(spc.reconstruct(y, camera, "blend"), unseen) + 0.5
    assert "--images" in kdcs(f"spc train {patterns} --sigma 0 --out m.npz", status=2)
