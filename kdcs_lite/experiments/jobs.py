"""A job: a function that writes one file, from settings that may include other jobs' files."""

import re
import tempfile
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import naming
from ..files import digest, migrations, open_archive, save_archive
from ..kernels.threads import blas_threads

REVISION = 2  # Raise it when one of the library's jobs comes to compute something else.
MOST_JOBS = 100_000  # in one study


class Job:
    """`function(out, **settings)` must write the file `out`, and depend on nothing else.

    Jobs with equal code and settings have equal keys, so they run once. See `files.digest`.

    Parameters
    ----------
    function : callable
        It must be importable, since other processes run it.
    **settings : object
        Its arguments. One that is a Job arrives as the path of that job's file.

    Examples
    --------
    >>> Job(save_arrays, x=np.eye(4)).key == Job(save_arrays, x=2 * np.eye(4)).key
    False
    """

    def __init__(self, function: Callable[..., None], **settings: Any) -> None:
        self.function = function
        self.needs = {name: job for name, job in settings.items() if isinstance(job, Job)}
        self.settings = {name: value for name, value in settings.items() if name not in self.needs}
        with naming(f"the job {function.__name__}"):
            self.key = f"{function.__name__}-{digest(REVISION, function, settings)[:32]}"

    def digested_form(self) -> str:
        """What stands for this job among another's settings."""
        return self.key

    def __str__(self) -> str:
        shown = (f"{k}={v}" for k, v in self.settings.items() if isinstance(v, str | int | float))
        return f"{self.function.__name__}({', '.join(shown)})"


def with_needs(jobs: Iterable[Job]) -> dict[str, Job]:
    """The jobs and all that they need, by key, each after its needs."""
    found: dict[str, Job] = {}

    def visit(job: Job) -> None:
        if job.key not in found:
            for need in job.needs.values():
                visit(need)
            found[job.key] = job

    for job in jobs:
        visit(job)
    return found


def adopt_version_1(jobs: Iterable[Job], folder: Path) -> None:
    """Give the results and checkpoints that release 0.3.0 left in `folder` their present names.

    Those that cannot be shown to belong to one of the jobs stay as they are, with a warning.
    """

    def old_files() -> list[Path]:
        found = (*folder.glob("*.npz"), *folder.glob("running/*.checkpoint.npz"))
        return [path for path in found if re.fullmatch(r".+-\w{24}", path.name.partition(".")[0])]

    if not old_files():
        return
    keys: dict[str, str] = {}
    redone = set()
    for job in with_needs(jobs).values():
        with suppress(migrations.Unrecognisable):
            for name in ("{}.npz", "running/{}.checkpoint.npz"):
                old, new = (
                    folder / name.format(k) for k in (migrations.job_key(job, keys), job.key)
                )
                if old.exists() and not new.exists():
                    old.rename(new)
        if not (folder / f"{job.key}.npz").exists():
            redone.add(job.function.__name__)
    if left := [path for path in old_files() if path.name.rpartition("-")[0] in redone]:
        warnings.warn(
            f"{folder} holds {len(left)} file(s) of an earlier release, such as {left[0].name}, "
            "that cannot be shown to have these jobs' settings: they are kept, but not used",
            stacklevel=2,
        )


def checkpoint_for(out: Path) -> Path:
    """Where a job that trains keeps its checkpoint. The runner deletes it once the job is done."""
    return out.with_suffix(".checkpoint.npz")


def execute(function: Callable[..., None], out: Path, settings: Mapping[str, Any]) -> None:
    with blas_threads(1):
        function(out, **settings)


def execute_elsewhere(
    function: Callable[..., None], settings: dict[str, Any], /, **needs: bytes
) -> bytes:
    """For a worker that shares no disk: files come and go as bytes."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, f"need-{i}.npz") for i, name in enumerate(needs)}
        for name, path in paths.items():
            path.write_bytes(needs[name])
        execute(function, Path(folder, "out.npz"), settings | paths)
        return Path(folder, "out.npz").read_bytes()


def save_arrays(out: Path, **arrays: Any) -> None:
    """Write a job's result. As a job itself, it stores data once for the jobs that need it.

    Parameters
    ----------
    out : Path
    **arrays : array_like
        Finite real numbers, of any shapes.
    """
    save_archive(out, "result", {}, arrays)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    """Read what `save_arrays` wrote.

    Parameters
    ----------
    path : Path

    Returns
    -------
    dict of str to ndarray
    """
    with open_archive(path, "result") as archive:
        return archive.arrays
