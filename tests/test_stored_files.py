"""Files saved in each released format version must keep opening. Never write these again."""

from pathlib import Path

import numpy as np
import pytest

from kdcs_lite import mimo, spc

STORED = Path(__file__).parent / "stored" / "version_1"


@pytest.fixture(scope="module")
def expected():
    """Inputs, and what the release that saved the files made of them."""
    with np.load(STORED / "expected.npz") as arrays:
        return dict(arrays)


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_camera_models(expected, name):
    images = spc.Model.load(STORED / f"{name}.npz").reconstruct(expected["readings"])
    np.testing.assert_allclose(images, expected[name], atol=1e-4)


def test_calibration(expected):
    camera = spc.Camera.load(STORED / "calibration.npz")
    np.testing.assert_allclose(
        camera.gain[0] * camera.operator.matrix(), expected["operator"], atol=1e-4
    )
    assert camera.findings["errors"] == ["gains", "illumination", "blur"]


@pytest.mark.parametrize("name", ["ep", "detnet"])
def test_detectors(expected, name):
    model = mimo.Model.load(STORED / f"{name}.npz")
    llr = mimo.detect(expected["H"], expected["y"], "qpsk", 0.3, detector=model).llr
    np.testing.assert_allclose(llr, expected[name], atol=1e-3)
