"""Students and their teachers over a grid of σ, on paired seeds, for the camera or a detector."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .. import checks
from ..errors import InputError
from .jobs import MOST_JOBS, Job

TEACHER_SEED = 1000  # is added to the student's, so that the two share no draws
TEACHING = ("teacher", "distillation", "warm_start", "unlabelled")  # No teacher inherits these.

# (σ, seed, the settings, the teacher's job or None, the seed of a fixed error) → a training job
Builder = Callable[[float, int, dict[str, Any], Job | None, int], Job]


@dataclass(frozen=True)
class Cell:
    """One student's training jobs, a seed each."""

    sigma: float
    student: str
    teacher_sigma: float | None
    jobs: list[Job]

    @property
    def labels(self) -> dict[str, Any]:
        """The columns that name this cell in a table."""
        return {"sigma": self.sigma, "student": self.student, "teacher_sigma": self.teacher_sigma}


def cells(
    build: Builder,
    sigmas: Sequence[float],
    students: Mapping[str, Mapping[str, Any]] | None,
    repetitions: int,
    shared: Mapping[str, Any],
) -> Iterator[Cell]:
    """For each σ, every student: the shared settings under its own.

    A student's `teacher` is the shared settings under that table's. It has `sigma`, a number or a
    list of which those below σ are used, or `share`, for σ_t = share · σ. With `seed`, all
    repetitions learn from one teacher. It may have a teacher of its own. A costly student, but not
    the first, may have fewer `repetitions`.

    Parameters
    ----------
    build : Builder
        Makes one training job.
    sigmas : sequence of float
    students : mapping of str to mapping, or None
    repetitions : int
    shared : mapping

    Yields
    ------
    Cell
        One for each σ, student and teacher's σ.
    """
    checks.whole(repetitions, 1, "repetitions", 1000)
    tables = [{**shared, **own}.get("teacher") for own in (students or {"": {}}).values()]
    each = sum(len(_teacher_sigmas(math.inf, table)) or 1 for table in tables)
    checks.whole(len(sigmas) * each * repetitions, 0, "the grid's size", MOST_JOBS)
    inherited = {name: value for name, value in shared.items() if name not in TEACHING}

    def job(
        sigma: float, seed: int, own: dict[str, Any], teacher_sigma: float | None, error_seed: int
    ) -> Job:
        table, teacher = own.pop("teacher", None), None
        if table is not None and teacher_sigma is not None:
            theirs = inherited | {k: v for k, v in table.items() if k not in ("sigma", "share")}
            their_seed = TEACHER_SEED + theirs.pop("seed", seed)
            part = own.get("distillation", {}).get("readings") == "part"
            below = next(iter(_teacher_sigmas(teacher_sigma, theirs.get("teacher"))), None)
            teacher = job(
                teacher_sigma, their_seed, theirs, below, error_seed if part else their_seed
            )
        return build(sigma, seed, own, teacher, error_seed)

    for sigma in map(float, sigmas):
        for name, own in (students or {"no teacher": {}}).items():
            settings = {**shared, **own}
            seeds = settings.pop("repetitions", repetitions)
            checks.whole(
                seeds,
                repetitions if name == next(iter(students or [name])) else 1,
                "a student's repetitions",
                repetitions,
            )
            for teacher_sigma in _teacher_sigmas(sigma, settings.get("teacher")):
                jobs = [job(sigma, s, dict(settings), teacher_sigma, s) for s in range(seeds)]
                yield Cell(sigma, name, teacher_sigma, jobs)


def _teacher_sigmas(sigma: float, table: Mapping[str, Any] | None) -> list[float | None]:
    if table is None:
        return [None]
    if ("sigma" in table) == ("share" in table):
        raise InputError("a teacher needs either `sigma` or `share`")
    if "share" in table:
        return [round(table["share"] * sigma, 12)]
    if isinstance(table["sigma"], list):
        return [float(value) for value in table["sigma"] if value < sigma]
    return [float(table["sigma"])]


def label(row: Mapping[str, Any]) -> str:
    """A row's student, and its teacher's σ if it has one, for a legend."""
    taught = row["teacher_sigma"] is not None
    return f"{row['student']}, teacher at {row['teacher_sigma']:g}" if taught else row["student"]
