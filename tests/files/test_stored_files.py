"""Files that releases wrote in format version 2 open whole. Never write those files again.

A checkpoint is refused once the digest of its settings changes. So declare a new field of a
dataclass among them with `files.digests.added_field`.
"""

import shutil

import numpy as np
import pytest
from stored import kinds, runs

from kdcs_lite import experiments, files
from kdcs_lite.experiments.runner import unfinished


def content(path):
    with files.open_archive(path, files.archive_kind(path)) as archive:
        return archive


def is_part(old, new):
    """Whether JSON `new` has all that `old` has. Its objects may have more keys."""
    if isinstance(old, dict):
        return all(key in new and is_part(part, new[key]) for key, part in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_part, old, new, strict=True))
    return old == new


@pytest.mark.parametrize("name", kinds.FILES)
def test_a_file_gives_the_results_that_its_release_gave(name):
    stored, expected = kinds.FILES[name], np.load(kinds.FOLDER / f"{name}.expected.npy")
    found = stored.use(stored.kind.load(kinds.FOLDER / f"{name}.npz"))
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("name", kinds.FILES)
def test_saving_again_loses_nothing(tmp_path, name):
    kinds.FILES[name].kind.load(kinds.FOLDER / f"{name}.npz").save(tmp_path / "new.npz")
    old, new = content(kinds.FOLDER / f"{name}.npz"), content(tmp_path / "new.npz")
    assert is_part(old.header, new.header)
    for key, array in old.arrays.items():
        np.testing.assert_array_equal(new.arrays[key], array, err_msg=key)


@pytest.mark.parametrize("name", runs.RUNS)
def test_every_kind_of_run_goes_on_from_where_it_stopped(tmp_path, name):
    checkpoint = shutil.copy(kinds.RUNS / f"{name}.checkpoint.npz", tmp_path)
    with runs.interrupted_at_step(0):  # A run that began again would stop here.
        params = runs.RUNS[name](checkpoint)
    with np.load(kinds.RUNS / "finished.npz") as finished:
        np.testing.assert_allclose(runs.flat(params), finished[name], atol=2e-4)


def test_error_rates_go_on_from_their_totals(tmp_path):
    checkpoint = shutil.copy(kinds.RUNS / "error_rates.checkpoint.npz", tmp_path)
    errors = content(checkpoint).arrays["totals"][:, :, 1].ravel().tolist()
    assert [point.bit_errors for point in runs.error_rates(checkpoint)] == errors


def test_finished_studies_are_not_run_again(tmp_path):
    folder = shutil.copytree(kinds.RUNS / "jobs", tmp_path / "jobs")
    for name, study in runs.studies().items():
        assert not unfinished(study.jobs, folder)
        report = study.report(experiments.run(study.jobs, folder), tmp_path / name)
        assert report == (kinds.RUNS / f"{name}.txt").read_text()
