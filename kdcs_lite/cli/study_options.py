"""What the commands that run studies share."""

from pathlib import Path
from typing import TYPE_CHECKING

from .common import Args, Parser

if TYPE_CHECKING:
    from ..experiments import Job
    from ..experiments.runner import Results


def add_workers(parser: Parser, default: str) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, help=f"processes to run jobs in (default: {default})")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run the jobs on this Dask scheduler")


def run_jobs(jobs: list[Job], folder: Path, args: Args, workers: int) -> Results:
    from ..experiments import run

    chosen = workers if args.workers is None else args.workers
    return run(jobs, folder, workers=chosen, scheduler=args.scheduler, show_progress=True)
