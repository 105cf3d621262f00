import numpy as np
import pytest
from scipy.linalg import hadamard

from kdcs_lite import InputError, spc
from kdcs_lite.spc import Layout, prepare_readings

CAMERA = spc.Camera.hadamard(16, "zigzag", 200)
H = hadamard(256)[CAMERA.patterns.rows]
SCENES = np.random.default_rng(2).random((3, 256))
Y = SCENES @ H.T
PAIRS = np.stack([SCENES @ (H > 0).T, SCENES @ (H < 0).T], axis=2)  # (3, 200, 2)
INTERLEAVED = Layout(pairs="interleaved")


@pytest.mark.parametrize(
    ("raw", "layout", "expected"),
    [
        (Y, Layout(), Y),
        (Y[0], Layout(), Y[:1]),
        (Y[:1].T, Layout(), Y[:1]),
        (Y.T, Layout(table="columns"), Y),
        (Y.T, Layout(table="channels"), Y.T[None]),
        (Y.T, Layout(column=2), Y[2:]),
        (PAIRS.reshape(3, 400), INTERLEAVED, Y),
        (PAIRS[0].ravel(), INTERLEAVED, Y[:1]),
        (PAIRS, Layout(pairs="columns"), Y),
        (PAIRS[0], Layout(pairs="columns"), Y[:1]),
        (PAIRS[..., ::-1], Layout(pairs="columns", minus_first=True), Y),
        (PAIRS[0].T, Layout(pairs="columns"), Y[:1]),
        (PAIRS.transpose(1, 2, 0)[None], Layout(pairs="columns"), Y.T[None]),
    ],
)
def test_layouts(raw, layout, expected):
    readings = prepare_readings(raw, CAMERA, layout)
    np.testing.assert_allclose(readings.values, expected, atol=1e-12)
    assert readings.valid.all()


@pytest.mark.parametrize(
    ("raw", "layout", "advice"),
    [
        (PAIRS[0].ravel(), Layout(), 'pairs="interleaved"'),
        (PAIRS[0].ravel()[:150], Layout(), "pairs=.interleaved"),
        (PAIRS[0], Layout(), 'pairs="columns"'),
        (PAIRS[0, :, 0], Layout(), "masks=.01"),
        (PAIRS[0].ravel(), Layout(pairs="columns"), 'pairs="interleaved"'),
        (Y.T, Layout(), "table="),
        (PAIRS[0].ravel()[1:], INTERLEAVED, "keep=199"),
        (PAIRS[0, :, ::-1], Layout(pairs="columns"), "minus_first=True"),
        (Y[0].repeat(5), Layout(), "samples"),
        (np.where(np.arange(200) == 9, np.nan, Y[0]), Layout(), "skip_dropouts=True"),
    ],
)
def test_an_unclear_layout_says_what_to_pass(raw, layout, advice):
    with pytest.raises(InputError, match=advice):
        prepare_readings(raw, CAMERA, layout)


def test_on_off_masks_leave_no_bright_corner():
    camera = spc.Camera.hadamard(2, "natural")
    readings = prepare_readings(np.array([10, 4, 3, 5]) + 7, camera, masks="01", dark=7)
    assert readings.values.tolist() == [[10, -2, -4, 0]]
    assert spc.reconstruct(readings.values, camera, "linear").ravel().tolist() == [1, 2, 3, 4]
    with pytest.raises(InputError, match="row 0"):
        prepare_readings([4, 3], spc.Camera.hadamard(2, [1, 2]), masks="01")


def test_pairs_need_the_signed_matrix():
    with pytest.raises(InputError, match="±1"):
        prepare_readings(PAIRS[0].ravel(), spc.Camera.of(16, H > 0), INTERLEAVED)
    readings = prepare_readings(PAIRS[0].ravel(), spc.Camera.of(16, H), INTERLEAVED)
    np.testing.assert_allclose(readings.values, Y[:1])


def test_unsigned_counts_do_not_wrap():
    counts = np.array([200, 0, 3, 250], np.uint8)
    readings = prepare_readings(counts, spc.Camera.hadamard(2, [0, 1]), INTERLEAVED)
    assert readings.values.tolist() == [[200, -247]]


def test_an_acquisition_that_stopped_within_a_pair():
    readings = prepare_readings(PAIRS[0].ravel()[:101], CAMERA, INTERLEAVED)
    assert readings.taken == readings.valid.sum() == 50
    x = spc.reconstruct(readings.values, CAMERA, "linear", valid=readings.valid)
    np.testing.assert_allclose(x.ravel(), H[:50].T @ Y[0, :50] / 256, atol=1e-12)


@pytest.mark.parametrize("samples", [10, 10.37])
def test_a_raw_trace(samples):
    exposure, phase = np.divmod(np.arange(int(400 * samples) + 1), samples)
    trace = PAIRS[0].ravel()[exposure.astype(int) % 400] + 50 * (phase < 3)  # It rings at first.
    trace = np.concatenate([np.zeros(17), trace, np.zeros(35)])
    layout = Layout(pairs="interleaved", samples=samples, offset=17, settle=3)
    np.testing.assert_allclose(prepare_readings(trace, CAMERA, layout).values, Y[:1], atol=1e-10)


def test_source_drift_is_reported_and_corrected():
    raw = (PAIRS[0] * np.linspace(1, 0.7, 200)[:, None]).ravel() + 5
    assert "-2" in prepare_readings(raw, CAMERA, INTERLEAVED, dark=5).notes[-1]
    readings = prepare_readings(raw, CAMERA, INTERLEAVED, dark=5, correct_drift=True)
    np.testing.assert_allclose(readings.values, Y[:1], atol=1e-9)


def test_dropouts_are_found_and_the_noise_is_measured(rng):
    raw = PAIRS + 0.5 * rng.normal(size=PAIRS.shape)
    raw[1, 190:194], raw[1, 189, 1], raw[2, 5, 0] = 0, 10, np.nan
    layout = Layout(pairs="columns")
    kept = prepare_readings(raw[:2], CAMERA, layout)
    assert kept.valid.all()
    assert "189, 190, 191, 192, 193 of acquisition 1" in kept.notes[-1]
    assert kept.noise == pytest.approx(0.5 * 2**0.5, rel=0.25)
    skipped = prepare_readings(raw, CAMERA, layout, skip_dropouts=True)
    assert np.argwhere(~skipped.valid).tolist() == [[1, j] for j in range(189, 194)] + [[2, 5]]


def test_frames_are_what_the_readings_assume():
    shown = np.array(list(spc.frames(CAMERA, "pairs"))).reshape(400, 256)
    np.testing.assert_allclose(prepare_readings(SCENES @ shown.T, CAMERA, INTERLEAVED).values, Y)
    assert np.array_equal(np.reshape(list(spc.frames(CAMERA, "signed")), H.shape), H)
    assert np.array_equal(np.reshape(list(spc.frames(CAMERA, "01")), H.shape), (H + 1) // 2)


def test_frames_are_enlarged_and_centred():
    frame = list(spc.frames(spc.Camera.hadamard(2, "natural"), "01", device=(5, 8)))[1]
    assert frame.tolist() == [[0, 0, 1, 1, 0, 0, 0, 0]] * 4 + [[0] * 8]
