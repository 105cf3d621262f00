"""A job: a function that writes one file, from settings that may include other jobs' files."""

import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..files import open_archive, save_archive
from ..kernels.threads import blas_threads
from ..training.checkpoints import fingerprint

# The last release that changed what a job's function computes, if that is after the first.
FIRST_RELEASE, CHANGED_IN = "0.2.0", {"train_detector": "0.3.0"}
MOST_JOBS = 100_000  # in one study


class Job:
    """`function(out, **settings)` must write the file `out`, and depend on nothing else.

    A setting that is a Job arrives as the path of that job's file. The function must be importable,
    since other processes run it. Equal jobs have equal keys, so they run once.
    """

    def __init__(self, function: Callable[..., None], **settings: Any) -> None:
        self.function = function
        self.needs = {name: job for name, job in settings.items() if isinstance(job, Job)}
        self.settings = {name: value for name, value in settings.items() if name not in self.needs}
        release = CHANGED_IN.get(function.__name__, FIRST_RELEASE)
        place = (release, function.__module__, function.__qualname__)
        self.key = f"{function.__name__}-{fingerprint(place, _plain(settings))[:24]}"

    def __str__(self) -> str:
        shown = (f"{k}={v}" for k, v in self.settings.items() if isinstance(v, str | int | float))
        return f"{self.function.__name__}({', '.join(shown)})"


def _plain(value: Any) -> Any:
    """The value as containers, arrays and numbers, with nothing that a repr would leave out."""
    if isinstance(value, Job):
        return value.key
    if isinstance(value, np.ndarray):
        return value.dtype.str, value
    if is_dataclass(value):
        return type(value).__name__, _plain({f.name: getattr(value, f.name) for f in fields(value)})
    if isinstance(value, Mapping):
        return {name: _plain(value[name]) for name in sorted(value)}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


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
    """Write a job's result. As a job itself, it stores data once for the jobs that need it."""
    save_archive(out, "result", {}, arrays)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    with open_archive(path, "result") as archive:
        return archive.arrays
