import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from kdcs_lite import InputError, spc
from kdcs_lite.errors import DivergenceError
from kdcs_lite.spc.evaluation import linear_start
from kdcs_lite.training import Distillation

IDEAL = spc.Camera.hadamard(16, count=64)
REAL = IDEAL.simulated(0.9)
SMALL = replace(spc.PRESETS["fast"], architecture=spc.Architecture(4, 3, 8, "exact"))


@pytest.fixture(scope="module")
def model(digits):
    return spc.train(digits[:1800], IDEAL, REAL.read(digits[:1800]), preset=SMALL, steps=150)


def quality(model, camera, images):
    readings = camera.read(images)
    start, end = linear_start(model, readings), model.reconstruct(readings)
    return spc.score(images, start).psnr, spc.score(images, end).psnr


def test_training_beats_the_linear_estimate_and_calibration_beats_both(model, digits):
    plain = spc.train(digits[:1800], REAL, preset=replace(SMALL, calibrated=False), steps=150)
    linear, learned = quality(plain, REAL, digits[1800:])
    assert linear + 1 < learned < quality(model, REAL, digits[1800:])[1] - 4


def test_a_simulated_error_is_estimated_not_handed_over(digits):
    model = spc.train(digits[:40], REAL, preset=SMALL, steps=1)
    error = model.sensing.A.matrix() - REAL.operator.matrix()
    assert error.std() > 0.7  # 40 pairs cannot reveal 256 columns.


def test_a_saved_model_is_enough_by_itself(model, digits, tmp_path):
    model.save(tmp_path / "m.npz")
    loaded, y = spc.Model.load(tmp_path / "m.npz"), REAL.read(digits[:5])
    assert np.array_equal(loaded.reconstruct(y), model.reconstruct(y))
    assert np.array_equal(loaded.camera.patterns.rows, IDEAL.patterns.rows)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda header, arrays: header.update(format_version=99), "upgrade"),
        (lambda header, arrays: header.update(kind="calibration"), "holds a calibration"),
        (lambda header, arrays: header.pop("sensing"), "damaged"),
        (lambda header, arrays: header["architecture"].update(width=9), "do not fit"),
        (lambda header, arrays: header["camera"].update(size=[8, 8]), "do not fit"),
        (lambda header, arrays: arrays.pop("params/0.b1"), "damaged"),
        (lambda header, arrays: arrays["params/0.b1"].fill(np.nan), "non-finite"),
        (lambda header, arrays: arrays.update(extra=np.array([print])), "pickled"),
    ],
)
def test_damaged_models_are_refused(model, tmp_path, damage, cause):
    model.save(tmp_path / "m.npz")
    arrays = dict(np.load(tmp_path / "m.npz"))
    header = json.loads(str(arrays.pop("header")))
    damage(header, arrays)
    np.savez(tmp_path / "m.npz", header=json.dumps(header), **arrays)
    with pytest.raises(InputError, match=rf"m\.npz: .*{cause}"):
        spc.Model.load(tmp_path / "m.npz")


def test_divergence_names_the_stage(model, digits):
    params = model.params | {"2.alpha": np.float32(np.inf)}
    with pytest.raises(DivergenceError, match="stage 3"):
        replace(model, params=params).reconstruct(REAL.read(digits[:2]))


def test_units_come_from_a_gain_or_a_white_scene(model, digits):
    y = REAL.read(digits[:4])
    with pytest.raises(InputError, match="`gain`"):
        model.reconstruct(1000 * y)
    with pytest.raises(InputError, match="`gain`"):
        model.reconstruct(y / 1000)
    with pytest.warns(UserWarning, match="level"):
        model.reconstruct(y / 10)
    np.testing.assert_allclose(
        model.reconstruct(1000 * y, gain=1000), model.reconstruct(y), atol=1e-3
    )
    white = 1000 * REAL.read(np.ones((16, 16)))
    assert model.camera.gain_from_white(white) == pytest.approx(1000, rel=0.02)


def test_missing_readings_are_ignored(model, digits):
    y, valid = REAL.read(digits[1800:]), np.arange(64) < 56
    x = model.reconstruct(np.where(valid, y, np.nan), valid=valid)
    zeroed = model.reconstruct(y * valid)
    assert spc.score(digits[1800:], x).psnr > spc.score(digits[1800:], zeroed).psnr + 3


@pytest.mark.parametrize(
    ("camera", "stages", "reason"),
    [
        (spc.Camera.hadamard(8, count=64), 4, "image size"),
        (spc.Camera.hadamard(16, count=60), 4, "number of patterns"),
        (spc.Camera.hadamard(16, "zigzag", 64), 4, "patterns are not"),
        (IDEAL, 5, "4 stages and the student 5"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(model, digits, camera, stages, reason):
    recipe = replace(SMALL, architecture=replace(SMALL.architecture, stages=stages))
    recipe = replace(recipe, distillation=Distillation())
    with pytest.raises(InputError, match=reason):
        spc.train(digits[:20], camera, preset=recipe, teacher=model, steps=1)


def test_the_teacher_is_frozen_and_pulls_the_student(model, digits):
    before, gaps = {k: p.copy() for k, p in model.params.items()}, []
    for weight in (0, 10):
        recipe = replace(SMALL, warm_start=False, distillation=Distillation(0, weight))
        student = spc.train(digits, model.camera, preset=recipe, teacher=model, steps=60)
        y = REAL.read(digits[:50])[:, None]
        gaps.append(np.linalg.norm(student.stages(y)[1].x - model.stages(y)[1].x))
    assert gaps[1] < 0.8 * gaps[0]
    assert all(np.array_equal(before[k], model.params[k]) for k in before)


MASKS = (np.random.default_rng(0).random((90, 13 * 18)) < 0.5).astype(np.uint8)


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize(
    "patterns", [MASKS, aslinearoperator(2.0 * MASKS - 1)], ids=["01", "scipy"]
)
def test_networks_take_any_patterns_at_any_size(digits, tmp_path, preset, patterns):
    camera, recipe = spc.Camera.of((13, 18), patterns).simulated(photons=1000), spc.PRESETS[preset]
    recipe = replace(recipe, batch=8, architecture=replace(recipe.architecture, stages=3, width=8))
    spc.train(digits[:1800], camera, preset=recipe, steps=40).save(tmp_path / "m.npz")
    linear, learned = quality(spc.Model.load(tmp_path / "m.npz"), camera, digits[1800:])
    assert learned > linear + 0.5


def test_channels_go_through_training_with_a_gain_each(digits):
    spectra = digits[..., None] * np.array([1, 0.8, 0.5, 0.3], np.float32)
    camera = replace(REAL, gain=(10.0, 20.0, 5.0, 7.0))
    model = spc.train(spectra[:600], IDEAL, camera.read(spectra[:600]), preset=SMALL, steps=60)
    assert model.camera.gain == pytest.approx(camera.gain, rel=0.03)
    linear, learned = quality(model, camera, spectra[1800:])
    assert learned > linear + 2
    with pytest.raises(InputError, match="channel"):
        model.reconstruct(REAL.read(digits[:1]))


def test_few_images_are_not_memorised_by_the_linear_start(scenes):
    camera = spc.Camera.hadamard(32, count=256)
    model = spc.train(scenes[:60], camera, preset=SMALL, steps=1)
    seen, unseen = (quality(model, camera, part)[0] for part in (scenes[:60], scenes[60:]))
    assert abs(seen - unseen) < 1


def test_identical_patterns_still_train(scenes):
    camera = spc.Camera.of(16, np.ones((20, 256)))
    model = spc.train(scenes[:50], camera, steps=3)
    x = model.reconstruct(camera.read(np.full((16, 16), 0.5)), force=True)
    assert abs(x.mean() - 0.5) < 0.05
