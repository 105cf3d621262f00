"""Calibration from readings of unknown scenes."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from kdcs_lite import spc
from kdcs_lite.errors import InputError, MisfitError
from kdcs_lite.spc.calibration.blind import PATIENCE, Budget, _while_gaining
from kdcs_lite.spc.calibration.dense_error import DenseRegression
from kdcs_lite.spc.calibration.scoring import Round, directions

NOMINAL = spc.Camera.hadamard(16, "cake-cutting", 64)
REAL = NOMINAL.simulated(0.9)


def error(camera, readings, scenes):
    """The mean square by which a camera misses the true readings of scenes."""
    predicted = camera.gain[0] * camera.operator.forward(scenes.reshape(len(scenes), -1))
    return np.mean((predicted - readings) ** 2)


def calibrated(digits, readings, **options):
    return spc.calibrate(None, readings, NOMINAL, unpaired=digits[:900], **options)


def test_a_dense_error_is_found_in_any_units(digits):
    found = calibrated(digits, 50 * REAL.read(digits[900:1900]), rounds=7)
    y = REAL.read(digits[1900:])
    assert error(found, 50 * y, digits[1900:]) / 50**2 < error(NOMINAL, y, digits[1900:]) / 10
    assert found.findings["sigma"] == pytest.approx(0.9, rel=0.25)
    assert found.gain[0] == pytest.approx(50, rel=0.15)
    assert "cannot show the overall gain" in spc.calibration_report(found)[-1]


def test_the_general_model_stands_in_for_images(digits):
    found, y = (
        spc.calibrate(None, REAL.read(digits[:300]), NOMINAL, rounds=4),
        REAL.read(digits[1900:]),
    )
    assert error(found, y, digits[1900:]) < 0.6 * error(NOMINAL, y, digits[1900:])


@pytest.mark.parametrize("fault", [{}, {"sigma": 0.9, "drift": True}, {"noise": 2.0}])
def test_without_a_fixed_error_the_nominal_camera_stays_and_its_noise_is_found(digits, fault):
    real, x = NOMINAL.simulated(**fault), digits[900:1900]
    found = calibrated(digits, real.read(x))
    assert found.operator is NOMINAL.patterns and found.gain == (1.0,)
    theirs, ours = (np.std(c.read(x) - NOMINAL.read(x)) for c in (real, found))
    assert ours == pytest.approx(theirs, rel=0.15)


def test_other_scenes_are_not_taken_for_an_error(digits):
    ink = digits.sum(axis=(1, 2)).argsort()
    thinner = np.concatenate([ink[:1000:2], ink[1000::6]])
    found = spc.calibrate(None, NOMINAL.read(digits[thinner]), NOMINAL, unpaired=digits[ink[1::2]])
    assert found.operator is NOMINAL.patterns


def test_optics_are_found(digits):
    seen = ndimage.shift(ndimage.gaussian_filter(digits, (0, 0.7, 0.7)), (0, 0.5, 0), order=1)
    found = calibrated(digits, NOMINAL.read(seen[900:1900]), rounds=3)
    y = NOMINAL.read(seen[1900:])
    assert "blur" in found.findings["errors"]
    assert error(found, y, digits[1900:]) < error(NOMINAL, y, digits[1900:]) / 4


def test_a_dense_error_is_not_taken_for_optics_where_pixels_stay_dark(digits):
    full = spc.Camera.hadamard(16, "zigzag")
    y = full.simulated(0.3).read(digits[1000:1400])
    found = spc.calibrate(None, y, full, unpaired=digits[:1000], errors=["blur", "illumination"])
    assert found.operator is full.patterns


def test_unknown_scenes_add_to_a_few_known_ones(digits):
    pairs, y = (digits[1860:1900], REAL.read(digits[1860:1900]), NOMINAL), REAL.read(digits[1900:])
    more = {"unlabelled": REAL.read(digits[900:1800]), "unpaired": digits[:900], "rounds": 5}
    alone, both = spc.calibrate(*pairs), spc.calibrate(*pairs, **more)
    assert error(both, y, digits[1900:]) < 0.6 * error(alone, y, digits[1900:])


def test_directions_carry_the_posterior_of_known_scenes(rng):
    X, known = rng.normal(size=(40, 6)), rng.normal(size=(3, 6))
    V = directions(X, DenseRegression(known), 0.5)
    assert pytest.approx(np.linalg.inv(np.eye(6) + known.T @ known / 0.5), abs=1e-5) == V @ V.T
    M = (X @ V).T @ (X @ V)
    assert pytest.approx(np.diag(np.diag(M)), abs=1e-4) == M


def test_the_rounds_stop_when_held_out_readings_fit_no_better():
    runaway = (Round(NOMINAL, abs(i - 4) + 1.0) for i in range(100))
    history, why = _while_gaining(runaway, Budget(None, 100, False))
    assert len(history) == 5 + PATIENCE and "no better" in why


def test_bad_input(digits):
    y = REAL.read(digits[:100])
    with pytest.raises(InputError, match="sign"):
        calibrated(digits, -y)
    with pytest.raises(InputError, match="all zero"):
        calibrated(digits, 0 * y)
    with pytest.raises(InputError, match="either rounds or minutes"):
        calibrated(digits, y, rounds=1, minutes=1)
    with pytest.raises(InputError, match="need `unlabelled`"):
        spc.calibrate(digits[:100], y, NOMINAL, unpaired=digits)
    with pytest.raises(MisfitError, match="zigzag"):
        calibrated(digits, spc.Camera.hadamard(16, "zigzag", 64).read(digits[:100]))


def test_the_commands(kdcs, digits):
    np.save("x.npy", digits[:900])
    np.save("y.npy", REAL.read(digits[900:1900]))
    np.save("few.npy", REAL.read(digits[900:920]))
    patterns = "--size 16 --order cake-cutting --count 64"
    printed = kdcs(f"spc calibrate --readings few.npy --unpaired x.npy {patterns} --out c.npz")
    assert "too few" in printed and "nominal operator is kept" in printed
    assert not spc.Camera.load("c.npz").findings["errors"] and Path("c.png").exists()
    assert "--readings" in kdcs(f"spc calibrate {patterns} --out c.npz", status=2)

    train = f"spc train --images x.npy {patterns} --stages 3 --steps 300"
    assert "fixed dense error" in kdcs(f"{train} --unlabelled y.npy --out blind.npz")
    kdcs(f"{train} --sigma 0.9 --drift --out plain.npz")
    blind, plain = (
        spc.score(digits[1900:], spc.Model.load(name).reconstruct(REAL.read(digits[1900:]))).psnr
        for name in ("blind.npz", "plain.npz")
    )
    assert blind > plain + 1.5
    assert not list(Path().glob("*checkpoint*"))


def test_a_run_in_minutes_resumes_with_its_calibration(digits, tmp_path):
    options = {"unlabelled": REAL.read(digits[900:1100]), "checkpoint": tmp_path / "run.npz"}
    first, again = (spc.train(digits[:900], NOMINAL, minutes=0.005, **options) for _ in range(2))
    assert all(np.array_equal(first.params[name], again.params[name]) for name in first.params)
    with pytest.raises(InputError, match="other data"):
        spc.train(digits[:899], NOMINAL, minutes=0.005, **options)
