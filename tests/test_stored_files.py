"""Files saved in each released format version must keep opening. Never write these again."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kdcs_lite import design, experiments, mimo, spc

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


def train_detector(checkpoint):
    recipe = replace(mimo.PRESETS["detnet"], network=mimo.DetNet(2), batch=20)
    link = mimo.Link(1, 2, "qpsk", "receive")
    return mimo.train(link, (3, 6), preset=recipe, steps=6, checkpoint=checkpoint)


def train_camera(checkpoint):
    recipe = replace(spc.PRESETS["fast"], architecture=spc.Architecture(2, 2, 3, "exact"))
    images, camera = np.random.default_rng(0).random((20, 4, 4)), spc.Camera.hadamard(4, count=8)
    return spc.train(images, camera, preset=recipe, steps=6, checkpoint=checkpoint)


@pytest.mark.parametrize(
    ("name", "train"), [("detector", train_detector), ("camera", train_camera)]
)
def test_checkpoints_resume(tmp_path, name, train):
    model = train(shutil.copy(STORED / f"{name}_checkpoint.npz", tmp_path))
    with np.load(STORED / "finished.npz") as finished:
        weights = np.concatenate([p.ravel() for p in model.params.values()])
        np.testing.assert_allclose(weights, finished[name], atol=1e-3)


@pytest.mark.parametrize("prior", ["nonneg-lasso", "gaussian", "bayes-sparse", "vae", "conv-vae"])
def test_designs(prior):
    made = design.Design.load(STORED / f"design_{prior}.npz")
    with np.load(STORED / "recovered.npz") as found:
        np.testing.assert_allclose(made.recover(found["A"], found["y"]), found[prior], atol=1e-3)
    assert made.variances.sum() == pytest.approx(20)


def test_finished_jobs_keep_their_keys():
    x = np.arange(9 * 64).reshape(9, 8, 8) / 576
    studies = (
        experiments.camera_study(x, x, [0.3], steps=1),
        experiments.design_study(x, [(4, 0)], ["gaussian"], test=x, validation=x),
    )
    assert [study.jobs[0].key for study in studies] == [
        "score_camera-d3e0e38263bc9c8bd720665b",
        "measure-0270d24f5870a07df9a1de24",
    ]
