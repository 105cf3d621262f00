import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal, stats

from kdcs_lite import InputError, MisfitError, datasets, images, spc
from kdcs_lite.spc import Faults, Layout, correct_faults, prepare_readings
from kdcs_lite.spc.faults.fit import ROUGHNESS, SIZES, strongest_prior

CAMERA = spc.Camera.hadamard(32, "zigzag", 512)
PAIRS = Layout("interleaved")
T = np.linspace(0, 1, 1024)


def landscape(seed, size=(32, 32)):
    """Smooth shading with a few edges."""
    rng = np.random.default_rng(seed)
    soft, hard = (ndimage.gaussian_filter(rng.normal(size=size), s) for s in (4, 3))
    return 0.45 + 0.1 * soft / soft.std() + 0.15 * np.sign(hard)


SCENE = landscape(0)


def pairs(scene=SCENE, camera=CAMERA):
    y = camera.patterns.forward(scene.ravel())
    return np.ravel([scene.sum() + y, scene.sum() - y], "F") / 2


def noisy(values, deviation=0.02):
    return values + deviation * np.random.default_rng(1).normal(size=np.shape(values))


def share_left(raw, camera, truth, *layout, **options):
    """The readings' error after the correction over that before, and the faults found."""
    before = prepare_readings(raw, camera, *layout, **options)
    after = correct_faults(before, camera)
    errors = [np.linalg.norm(r.values[0] - truth) for r in (after, before)]
    return errors[0] / errors[1], after.faults[0]


@given(st.floats(0, 0.8), st.floats(0.5, 1), st.floats(-3, 3), st.integers(0, 99))
def test_the_model_is_a_first_order_filter_and_undo_inverts_it(lag, arm, ambient, seed):
    e, gain = np.random.default_rng(seed).random((2, 20)) + 0.5
    faults = Faults(gain, ambient, lag=lag, arms=(1, arm))
    d = signal.lfilter([1 - lag], [1, -lag], gain * np.tile([1, arm], 10) * e + ambient)
    np.testing.assert_allclose(faults.apply(e), d, atol=1e-12)
    np.testing.assert_allclose(faults.undo(d), e, atol=1e-9)


def test_the_evidence_is_the_bayes_factor(rng):
    J = rng.normal(size=(30, 3))
    r = J @ [0.9, 0.3, 0.1] + rng.normal(size=30)
    without = stats.multivariate_normal(np.zeros(30)).logpdf(r)
    factors = [
        stats.multivariate_normal(
            cov=np.eye(30) + J * (tau * rho ** np.arange(3)) ** 2 @ J.T
        ).logpdf(r)
        for tau in SIZES
        for rho in ROUGHNESS
    ]
    assert strongest_prior(J.T @ J, J.T @ r)[0] == pytest.approx(max(factors) - without)


@pytest.mark.parametrize("unit", [1e-9, 1, -3e6])
@pytest.mark.parametrize("minus_first", [False, True])
def test_all_faults_of_pairs_together(unit, minus_first):
    gain = 1 - 0.2 * T + 0.05 * np.sin(9 * T)
    e = pairs().reshape(-1, 2)[:, :: -1 if minus_first else 1].ravel()
    raw = unit * noisy(Faults(gain, 20, lag=0.1, arms=(1, 0.97)).apply(e))
    layout, truth = Layout("interleaved", minus_first), unit * CAMERA.read(SCENE)[0]
    left, found = share_left(raw, CAMERA, truth, layout)
    assert left < 0.02
    assert (found.lag, *found.arms) == pytest.approx((0.1, 1, 0.97), abs=2e-3)
    assert found.ambient == pytest.approx(20 * unit, rel=0.1)
    np.testing.assert_allclose(found.gain, gain, atol=5e-3)
    notes = spc.reconstruct(
        prepare_readings(raw, CAMERA, layout), CAMERA, "tikhonov", gain=unit
    ).fit.notes
    for words in (
        "ambient",
        "fades",
        "lag, which carries 10.0%",
        f"{'−+'[minus_first]} arm is 3.0",
    ):
        assert words in " ".join(notes)


def test_a_detector_that_had_settled_on_the_first_exposure():
    d = signal.lfilter([0.8], [1, -0.2], pairs(), zi=[0.2 * SCENE.sum()])[0]
    assert share_left(noisy(d), CAMERA, CAMERA.read(SCENE)[0], PAIRS)[0] < 0.02


@pytest.mark.parametrize("family", ["hadamard", "cosine", "scrambled"])
@pytest.mark.parametrize(
    "faults", [Faults(ambient=9), Faults(1 + 0.1 * np.tanh(6 * T[::2])), Faults(lag=0.15)]
)
def test_on_off_masks(family, faults):
    camera = spc.Camera.from_family(family, 32, None, 512)
    raw = noisy(faults.apply(pairs(SCENE, camera)[::2]))
    assert share_left(raw, camera, camera.read(SCENE)[0], masks="01")[0] < 0.06


@pytest.mark.parametrize("steps", [3, 4])
def test_phase_steps(steps):
    camera = spc.Camera.from_family("fourier", (24, 30), None, 120)
    scene = landscape(1, camera.size)
    e = camera.read(scene, phases=steps)[0]
    raw = noisy(Faults(np.linspace(1, 0.8, len(e)), lag=0.1).apply(e))
    assert share_left(raw, camera, camera.read(scene)[0], Layout(phases=steps))[0] < 0.03


def test_blocks_share_a_gain_of_any_shape(rng):
    camera = spc.Camera.of((60, 64), rng.normal(size=(96, 256)) / 16, block=16)
    y, gain = camera.read(landscape(2, camera.size))[0], 1 - 0.3 * np.sin(np.linspace(0, 2.5, 96))
    left, found = share_left(noisy(y.reshape(16, 96) * gain).ravel(), camera, y)
    assert left < 0.25
    np.testing.assert_allclose(found.gain, gain, atol=0.04)


def test_each_channel_has_its_own_ambient_light_and_each_frame_its_own_faults():
    scenes = np.stack([SCENE, landscape(3), 1 - SCENE], axis=2)
    e = np.array([pairs(scenes[..., c])[::2] for c in range(3)])
    lit = Faults(1 - 0.05 * T[::2], np.array([[4], [30], [12]])).apply(e)
    readings = prepare_readings(np.array([e.T, lit.T]), CAMERA, masks="01")
    x = spc.reconstruct(readings, CAMERA, "tikhonov")
    assert list(x.faults) == list(pickle.loads(pickle.dumps(x)).faults) == [1]
    assert "in 1 of 2 acquisitions" in x.fit.notes[0]
    np.testing.assert_allclose(x.faults[1].ambient.ravel(), [4, 30, 12], atol=1)
    np.testing.assert_allclose(x[1], x[0], atol=0.06)


@pytest.mark.parametrize("family", ["hadamard", "fourier", "cosine", "scrambled"])
@pytest.mark.parametrize("noise", [0, 0.3, 10])
def test_sound_readings_are_left_alone(family, noise):
    camera = spc.Camera.from_family(family, 32, None, 200).simulated(noise=noise)
    stars = np.random.default_rng(0).random((32, 32)) < 0.01
    stars[0, 0] = True
    scenes = [*images.as_images(datasets.mnist_sample()[0][:6], 32), *map(landscape, range(6))]
    y = camera.read([*scenes, stars, stars & (np.eye(32) > 0), 0 * SCENE, 0 * SCENE + 1])
    readings = prepare_readings(y, camera, masks="signed")
    after = correct_faults(readings, camera)
    assert not after.faults
    np.testing.assert_array_equal(after.values, readings.values)


def test_stripes_are_no_lag(rng):
    camera, (i, j) = spc.Camera.hadamard(32, "zigzag"), np.indices((32, 32))
    scenes = [0.5 + 0.4 * np.sin(u * i + v * j) for u, v in rng.uniform(0, 3, (40, 2))]
    readings = prepare_readings(camera.read(scenes), camera, masks="signed")
    assert not any(found.lag for found in correct_faults(readings, camera).faults.values())


def test_strong_lag_in_dim_pairs_is_no_dropout():
    readings = prepare_readings(noisy(Faults(lag=0.3).apply(pairs()), 2), CAMERA, PAIRS)
    assert not readings.dropouts[0, :2].any()
    assert correct_faults(readings, CAMERA).faults[0].lag == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("faults", [Faults(lag=0.3), Faults(offset=20 + 30 * T[::2])])
def test_faults_neither_cause_nor_hide_a_refusal(faults):
    y = faults.apply(noisy(CAMERA.read(SCENE)))
    assert spc.reconstruct(y, CAMERA, "tikhonov").faults
    with pytest.raises(MisfitError, match="zigzag order"):
        spc.reconstruct(y, spc.Camera.hadamard(32, "cake-cutting", 512), "tikhonov")


def test_a_scan_says_nothing_of_the_source():
    ramp = np.linspace(1, 0.2, 255).reshape(15, 17)
    for camera in (
        spc.Camera.from_family("s-matrix", (15, 17)),
        spc.Camera.of((15, 17), np.eye(255)),
    ):
        assert not spc.reconstruct(camera.read(ramp), camera, "tikhonov").faults


def test_linear_and_one_option_leave_the_faults_in():
    raw = Faults(arms=(1, 0.95)).apply(pairs())
    readings = prepare_readings(raw, CAMERA, PAIRS)
    np.testing.assert_allclose(readings.values[0], raw[::2] - raw[1::2])
    corner = {
        (method, correct): spc.reconstruct(readings, CAMERA, method, correct=correct)[0, 0, 0]
        for method, correct in (("linear", True), ("blend", False), ("blend", True))
    }
    assert min(corner["linear", True], corner["blend", False]) > 3
    assert corner["blend", True] == pytest.approx(SCENE[0, 0], abs=0.1)


def test_a_calibration_that_learned_a_fault_is_not_corrected_twice(rng):
    camera, faults = spc.Camera.hadamard(8, "zigzag"), Faults(arms=(1, 0.9))
    scenes = rng.random((300, 8, 8))
    readings = prepare_readings([faults.apply(pairs(x, camera)) for x in scenes], camera, PAIRS)
    calibrated = spc.calibrate(scenes, readings.values, camera, errors=["dense"])
    x = spc.reconstruct(readings.first(3), calibrated, "tikhonov", noise=0)
    np.testing.assert_allclose(x, scenes[:3], atol=0.05)


def test_a_trained_model_and_a_live_view():
    camera = spc.Camera.hadamard(32, "zigzag", 256)
    digits = images.as_images(datasets.mnist_sample()[0][:403], 32)
    model = spc.train(digits[3:], camera, steps=10)
    e = np.array([pairs(digit, camera) for digit in digits[:3]])
    for faults in (Faults(lag=0.2), Faults(arms=(1, 0.96))):
        x = model.reconstruct(prepare_readings(faults.apply(e), camera, PAIRS))
        np.testing.assert_allclose(x, model.reconstruct(camera.read(digits[:3])), atol=0.03)
    faint = camera.read(digits[:3]) + 2.5
    assert len(model.reconstruct(faint).faults) == 3
    assert not model.reconstruct(faint, correct=False).faults
    live = spc.Live(camera, PAIRS, method="tikhonov")
    live.add(Faults(lag=0.2).apply(e[0]))
    assert live.picture().faults[0].lag == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize("place", [41, 300, 777])
@pytest.mark.parametrize("lost", [True, False])
@pytest.mark.parametrize("same_length", [False, True])
def test_a_slipped_trigger_in_pairs(place, lost, same_length):
    e = noisy(Faults(1 - 0.1 * T).apply(pairs()))
    raw = np.delete(e, place) if lost else np.insert(e, place, e[place])
    readings = prepare_readings(np.resize(raw, 1024) if same_length else raw, CAMERA, PAIRS)
    (found,) = readings.faults[0].lost if lost else readings.faults[0].extra
    assert abs(found - place) <= 4
    assert f"trigger at value {found}" in readings.notes[0]
    assert readings.valid.sum() >= 500
    valid = readings.valid[0]
    np.testing.assert_allclose(readings.values[0, valid], (e[::2] - e[1::2])[valid], atol=0.5)


def test_a_slipped_trigger_in_masks_and_two_slips():
    readings = prepare_readings(np.delete(pairs()[::2], 100), CAMERA, masks="01")
    assert abs(readings.faults[0].lost[0] - 100) <= 10
    with pytest.raises(MisfitError, match=r"trigger.* near value (29|30)\d"):
        prepare_readings(np.delete(pairs(), [301, 640]), CAMERA, PAIRS)
    with pytest.raises(InputError, match="1 short"):
        prepare_readings(np.delete(pairs(), 301), CAMERA, PAIRS, correct=False)


def test_the_command(kdcs):
    np.savetxt("lab.txt", np.delete(Faults(lag=0.1).apply(pairs()), 600))
    np.savetxt("whole.txt", Faults(lag=0.1).apply(pairs()))
    command = "spc reconstruct --size 32 --order zigzag --count 512 --pairs interleaved"
    said = kdcs(f"{command} lab.txt --method tikhonov --out on.npy")
    assert said.count("a lost trigger") == said.count("detector lag") == 1
    said = kdcs(f"{command} whole.txt --method tikhonov --no-correct --out off.npy")
    assert "corrected" not in said
    on, off = (
        np.std(np.load(name)[0] - SCENE) + abs(np.load(name).mean() - SCENE.mean())
        for name in ("on.npy", "off.npy")
    )
    assert on < 0.6 * off


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_lone_point_in_the_corner_is_not_taken_for_an_offset():
    picture = spc.reconstruct(np.ones(64), spc.Camera.hadamard(8))
    assert not picture.faults
    assert picture[0, 0, 0] == pytest.approx(1, abs=0.01)
