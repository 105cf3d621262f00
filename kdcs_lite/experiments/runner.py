"""Running jobs. Each finished one is a file named by its key, and is never run again."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from itertools import islice
from pathlib import Path

from .. import checks
from ..errors import InputError, StudyError
from ..files.atomic import PathLike, remove_partials
from ..progress import share_bar
from .jobs import Job, adopt_version_1, checkpoint_for, with_needs
from .workers import Cluster, Here, Processes

Results = Callable[[Job], Path]


def result_path(folder: PathLike, job: Job) -> Path:
    """The file in `folder` that holds the job's result, once it has run."""
    return Path(folder, f"{job.key}.npz")


def unfinished(jobs: Iterable[Job], folder: PathLike) -> list[Job]:
    """Those of the jobs and their needs that have no result in `folder`, each after its needs."""
    jobs = list(jobs)
    adopt_version_1(jobs, Path(folder))
    return [job for job in with_needs(jobs).values() if not result_path(folder, job).exists()]


def run(
    jobs: Iterable[Job],
    folder: PathLike,
    *,
    workers: int = 1,
    scheduler: str | None = None,
    show_progress: bool = False,
) -> Results:
    """Run what `folder` still lacks, and return a function from a job to its file.

    Parameters
    ----------
    jobs : iterable of Job
        The jobs that they need run too.
    folder : path
        Keeps one file for each finished job.
    workers : int
        Processes that share the threads. With more than one, the calling script needs the usual
        `if __name__ == "__main__"` guard.
    scheduler : str, optional
        A Dask scheduler's address, in place of `workers`. Its workers need this release.
    show_progress : bool
        Draw a bar on standard error.

    Returns
    -------
    callable
        From a Job to the path of its file.

    Raises
    ------
    StudyError
        If jobs fail. It names each cause, once all that do not need them have run.

    Examples
    --------
    >>> from kdcs_lite.experiments import Job, load_arrays, save_arrays
    >>> job = Job(save_arrays, x=[1, 2, 3])
    >>> results = run([job], "my-jobs")
    >>> load_arrays(results(job))["x"].tolist()
    [1, 2, 3]
    """
    checks.whole(workers, 1, "workers", 1024)
    waiting, scratch = unfinished(jobs, folder), Path(folder, "running")
    if waiting:
        scratch.mkdir(parents=True, exist_ok=True)
        pool = Cluster(scheduler) if scheduler else Processes(workers) if workers > 1 else Here()
        with closing(pool), share_bar("jobs", 0, show_progress) as show:
            _drain(waiting, pool, Path(folder), scratch, show)
    return lambda job: result_path(folder, job)


def _tidy(out: Path) -> None:
    checkpoint_for(out).unlink(missing_ok=True)
    remove_partials(checkpoint_for(out))
    remove_partials(out)


def _drain(
    waiting: list[Job],
    pool: Here | Processes | Cluster,
    folder: Path,
    scratch: Path,
    show: Callable,
) -> None:
    running: dict[Future, Job] = {}
    total, done, failures = len(waiting), 0, []
    missing = {job.key for job in waiting}
    while True:
        ready = (job for job in waiting if not any(n.key in missing for n in job.needs.values()))
        for job in list(islice(ready, pool.slots - len(running))):
            waiting.remove(job)
            needs = {name: result_path(folder, need) for name, need in job.needs.items()}
            running[pool.start(job, result_path(scratch, job), needs)] = job
        if not running:
            break
        for future in pool.finished(running):
            job = running.pop(future)
            try:
                future.result()
                os.replace(result_path(scratch, job), result_path(folder, job))
                missing.remove(job.key)
                _tidy(result_path(scratch, job))
                done += 1
            except Exception as error:
                cause = (
                    error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
                )
                failures.append(f"  {job}: {cause}")
            show((done + len(failures)) / total, f"{done} of {total} done, {len(failures)} failed")
    if failures:
        summary = (
            f"{len(failures)} job(s) failed, and {len(waiting)} needed them; the rest are kept"
        )
        raise StudyError("\n".join([summary, *failures[:10]]))
