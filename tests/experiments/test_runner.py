from dataclasses import replace

import numpy as np
import pytest
from study_jobs import crash, noise, scaled

from kdcs_lite import training
from kdcs_lite.errors import StudyError
from kdcs_lite.experiments import Job, load_arrays, run
from kdcs_lite.experiments.summaries import interval


def test_jobs_are_shared_kept_and_invalidated_one_by_one(tmp_path):
    log = tmp_path / "log"

    def study(*seeds):
        return [
            Job(scaled, source=Job(noise, seed=s, log=str(log)), factor=f)
            for s in seeds
            for f in (2, 4)
        ]

    results = run(study(1, 2), tmp_path)
    run(study(1, 3), tmp_path)
    assert log.read_text().split() == ["1", "2", "3"]
    expected = np.random.default_rng(2).normal(size=3) / 4
    np.testing.assert_array_equal(load_arrays(results(study(2)[1]))["x"], expected)


def test_keys_see_every_difference():
    long, settings = np.zeros(5000), training.Settings(steps=1)
    values = (
        long,
        long + (np.arange(5000) == 2500),
        long.view(int),
        settings,
        replace(settings, together=2),
        "1",
        1,
    )
    assert len({Job(noise, seed=value).key for value in values}) == len(values)
    assert Job(scaled, source=1, factor=2).key == Job(scaled, factor=2, source=1).key


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_job_loses_nothing_else(tmp_path, workers):
    source = Job(noise, seed=0)
    bad = Job(crash) if workers > 1 else Job(scaled, source=source, factor=0)
    good = [Job(scaled, source=source, factor=f) for f in (1, 2, 3)]
    with pytest.raises(StudyError, match=r"1 job\(s\) failed, and 1 needed them"):
        run([Job(scaled, source=bad, factor=1), *good], tmp_path, workers=workers)
    assert {p.stem for p in tmp_path.glob("*.npz")} == {job.key for job in (source, *good)}


def test_intervals_cover_the_mean_95_times_in_100(rng):
    found = [interval(sample) for sample in rng.normal(size=(4000, 4))]
    assert np.mean([abs(mean) < margin for mean, margin in found]) == pytest.approx(0.95, abs=0.01)
    assert interval([3]) == (3, None)
