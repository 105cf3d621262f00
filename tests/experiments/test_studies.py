import csv
from pathlib import Path

import numpy as np
import pytest

from kdcs_lite.experiments import camera_study, detector_study, plans
from kdcs_lite.experiments.data import Sources
from kdcs_lite.experiments.jobs import with_needs

GRID = """
[camera]
kind = "camera"
data = "digits.npy"
size = 8
count = 16
stages = 2
width = 4
steps = 3
sigmas = [0.3, 0.9]
repetitions = 2
students.plain = {}
students."=$a$".teacher = { sigma = [0, 0.5], steps = 5 }

[link]
kind = "mimo"
tx = 2
rx = 3
stages = 2
batch = 20
steps = 2
vectors = 200
sigmas = [0.3]
"""


def trained(study):
    return [job for job in with_needs(study.jobs).values() if job.key.startswith("train")]


def test_the_papers_grid_shares_its_teachers():
    study = plans.make_study("fig4", plans.read_plan(plans.SCALES["paper"])["fig4"], Sources())
    jobs = trained(study)
    assert len(jobs) == 10 * (4 + 4 + 11)  # baselines, teachers, and pairs with σ_t < σ
    for job in jobs:
        recipe, link = job.settings["recipe"], job.settings["link"]
        assert (recipe.network.stages, recipe.batch, recipe.steps, link.tx) == (90, 5000, 1000, 30)
        assert (recipe.distillation.output, recipe.warm_start) == (1e-2, False)
        assert not job.needs or job.needs["teacher"].settings["link"].sigma < link.sigma


def test_a_chain_of_teachers_has_rising_errors():
    students = {"last": {"teacher": {"share": 0.5, "steps": 7, "teacher": {"sigma": 0}}}}
    jobs = trained(detector_study([0.8], students, steps=3))
    found = [(job.settings["link"].sigma, job.settings["recipe"].steps) for job in jobs]
    assert found == [(0, 3), (0.4, 7), (0.8, 3)]


def test_students_share_each_seeds_camera_and_teachers_do_not(digits):
    students = {"plain": {}, "taught": {"teacher": {"sigma": 0.1}}}
    jobs = trained(camera_study(digits[:9], digits[:9], [0.5], students, repetitions=2, steps=1))
    rigs = sorted((job.settings["rig"].sigma, job.settings["rig"].seed) for job in jobs)
    assert rigs == [(0.1, 1000), (0.1, 1001), (0.5, 0), (0.5, 0), (0.5, 1), (0.5, 1)]


@pytest.mark.parametrize("options", ["--scale quick", "--distillation"])
def test_the_shipped_studies_are_valid(kdcs, options):
    assert "in all" in kdcs(f"reproduce {options} --estimate")


def test_a_users_grid_runs_and_reruns_only_what_changed(kdcs, digits):
    np.save("digits.npy", digits[:60])
    Path("grid.toml").write_text(GRID)
    assert "in all: 29 jobs to run, about" in kdcs("reproduce --file grid.toml --out r --workers 1")
    with open("r/camera.csv") as file:
        rows = list(csv.DictReader(file))
    assert [row["teacher_sigma"] for row in rows] == ["", "0.0", "", "0.0", "0.5"]
    assert rows[1]["student"] == "'=$a$"
    assert float(rows[1]["gain"]) == pytest.approx(float(rows[1]["psnr"]) - float(rows[0]["psnr"]))
    assert {"camera.png", "camera-samples.png", "link.png"} < {p.name for p in Path("r").iterdir()}
    Path("grid.toml").write_text(GRID.replace("vectors = 200", "vectors = 100"))
    assert "in all: 2 jobs" in kdcs("reproduce --file grid.toml --out r --workers 1")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("width", "widht", "unknown setting 'widht'"),
        ("steps = 3", "", "steps"),
        ("size = 8", 'size = 8\ndrift = "false"', "without quotes"),
        ("size = 8", 'size = 8\ncalibrated = "no"', "without quotes"),
        ("steps = 3", 'steps = "many"', "steps must be a whole number"),
        ("sigmas = [0.3]", "sigmas = 0.3", "wrong type"),
        ("sigmas = [0.3]", "sigmas = []", "no student"),
        ("sigma = [0, 0.5], ", "", "either `sigma` or `share`"),
        ("[link]", '["../link"]', "named with letters"),
        ("[link]", "[link", "not a TOML file"),
        ("[link]", "[link]\nlike = 'later'", "unknown earlier study"),
        ('"mimo"', '"radar"', "unknown kind"),
        ("digits.npy", "missing.npy", "missing.npy: No such file"),
        ("repetitions = 2", "repetitions = 1000000", "at most"),
    ],
)
def test_a_bad_study_file_names_the_cause_before_any_work(kdcs, digits, old, new, cause):
    np.save("digits.npy", digits[:60])
    Path("grid.toml").write_text(GRID.replace(old, new))
    printed = kdcs("reproduce --file grid.toml --out r", 2)
    assert "grid.toml" in printed
    assert cause in printed
    assert not Path("r").exists()
