"""Files saved in each released format version must keep opening. Never write these again."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from stored import kinds, runs

from kdcs_lite import InputError, design, experiments, files, mimo, operators, spc
from kdcs_lite.experiments.runner import unfinished
from kdcs_lite.files import migrations

STORED = Path(__file__).parents[1] / "stored" / "version_1"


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
    llr = kinds.own_llr(model, expected["H"], expected["y"])
    np.testing.assert_allclose(llr, expected[name], atol=1e-3)


def train_detector(checkpoint):
    recipe = replace(mimo.PRESETS["detnet"], network=mimo.DetNet(2), batch=20)
    link = mimo.Link(1, 2, "qpsk", "receive")
    return mimo.train(link, (3, 6), preset=recipe, steps=6, checkpoint=checkpoint)


def train_camera(checkpoint):
    recipe = runs.FAST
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
    size = {"stages": 8, "layers": 3, "width": 16}
    studies = (
        experiments.camera_study(x, x, [0.3], steps=1, preset=runs.FAST, **size),
        experiments.design_study(x, [(4, 0)], ["gaussian"], test=x, validation=x),
    )
    assert [migrations.job_key(study.jobs[0], {}) for study in studies] == [
        "score_camera-d3e0e38263bc9c8bd720665b",
        "measure-0270d24f5870a07df9a1de24",
    ]


@pytest.mark.parametrize("name", runs.RUNS)
def test_every_kind_of_run_goes_on_from_where_it_stopped(tmp_path, name):
    checkpoint = shutil.copy(runs.FOLDER / f"{name}.checkpoint.npz", tmp_path)
    with runs.interrupted_at_step(0):  # A run that began again would stop here.
        params = runs.RUNS[name](checkpoint)
    with np.load(runs.FOLDER / "finished.npz") as finished:
        np.testing.assert_allclose(runs.flat(params), finished[name], atol=2e-4)


def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    checkpoint = Path(shutil.copy(runs.FOLDER / "ep.checkpoint.npz", tmp_path))
    before = checkpoint.read_bytes()
    with pytest.raises(InputError, match="the release that began it"):
        runs.RUNS["ep_taught"](checkpoint)
    assert checkpoint.read_bytes() == before


def test_error_rates_go_on_from_their_totals(tmp_path):
    checkpoint = shutil.copy(runs.FOLDER / "error_rates.checkpoint.npz", tmp_path)
    with np.load(checkpoint) as stored:
        errors = stored["totals"][:, :, 1].ravel().tolist()
    assert [point.bit_errors for point in runs.error_rates(checkpoint)] == errors


def test_finished_studies_are_not_run_again(tmp_path):
    folder = shutil.copytree(runs.FOLDER / "jobs", tmp_path / "jobs")
    for name, study in runs.studies().items():
        assert not unfinished(study.jobs, folder)
        report = study.report(experiments.run(study.jobs, folder), tmp_path / name)
        assert report == (runs.FOLDER / f"{name}.txt").read_text()


def test_a_result_that_may_be_another_jobs_is_kept_but_not_used(tmp_path):
    job = experiments.Job(experiments.save_arrays, A=operators.Dense(np.eye(2)))
    old = tmp_path / f"save_arrays-{'0' * 24}.npz"
    old.write_bytes(b"")
    with pytest.warns(UserWarning, match="kept, but not used"):
        assert unfinished([job], tmp_path) == [job]
    assert old.exists()


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (spc.Model, "fast"),
        (spc.Model, "paper"),
        (spc.Camera, "calibration"),
        (mimo.Model, "detnet"),
        (design.Design, "design_conv-vae"),
        (design.Design, "design_bayes-sparse"),
    ],
)
def test_saving_again_loses_nothing(tmp_path, kind, name):
    old = kind.load(STORED / f"{name}.npz")
    old.save(tmp_path / "new.npz")
    assert files.digest(kind.load(tmp_path / "new.npz")) == files.digest(old)
