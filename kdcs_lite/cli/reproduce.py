"""`kdcs reproduce`."""

from pathlib import Path
from typing import Any

from ..errors import InputError, StudyError, naming
from .common import Args, add_command, note, stem_for
from .study_options import add_workers, run_jobs


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "reproduce", reproduce)
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help="names or their beginnings (default: all)")
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "--scale", choices=("quick", "paper"), default="quick", help="of the papers' figures"
    )
    which.add_argument(
        "--distillation", action="store_true", help="the study of what makes a teacher help"
    )
    which.add_argument(
        "--calibration", action="store_true", help="the study of what unknown scenes are worth"
    )
    which.add_argument("--file", metavar="TOML", help="your own studies")
    add(
        "--mnist",
        metavar="FOLDER",
        help="its IDX files; default: the sample, or at paper scale a download",
    )
    add("--faces", metavar="PATH", help="a folder of pictures, or an array of them")
    add("--photographs", metavar="FOLDER", help="at least 10 pictures, to cut patches from")
    add(
        "--out",
        type=Path,
        default=Path("kdcs-results"),
        metavar="DIR",
        help="default: kdcs-results",
    )
    add("--estimate", action="store_true", help="only list the studies, with their time")
    add("--show", action="store_true", help="only print the TOML, to start your own from")
    add_workers(parser, "one for each thread")


def reproduce(args: Args) -> None:
    """Reproduce the figures of both papers, or run your own studies.

    Each study writes a table and plots. Finished jobs stay in DIR/jobs, so a rerun does only what
    is new, changed or was interrupted.
    """
    from ..experiments import plans
    from ..experiments.estimates import estimate_seconds
    from ..experiments.runner import unfinished
    from ..kernels.threads import thread_count

    ours = plans.DISTILLATION if args.distillation else plans.SCALES[args.scale]
    path = Path(args.file or (plans.CALIBRATION if args.calibration else ours))
    plan = plans.read_plan(path)
    if args.show:
        print(path.read_text("utf-8-sig"), end="")
        return
    studies, folder = _studies(plan, path, args), args.out / "jobs"
    endings, inputs = (
        (".csv", ".json", ".png", "-samples.png", "-maps.png"),
        _inputs(plan, path, args),
    )
    for name in studies:
        stem_for(args.out / name, endings, inputs)
    jobs = [job for study in studies.values() for job in study.jobs]
    groups = {name: study.jobs for name, study in studies.items()} if args.estimate else {}
    for name, own in (groups | {"in all": jobs}).items():
        left = unfinished(own, folder)
        note(
            f"{name}: {len(left)} jobs to run, {_duration(estimate_seconds(left))} on this machine"
        )
    if args.estimate:
        return
    try:
        run_jobs(jobs, folder, args, thread_count())
    except StudyError:
        _report(studies, args.out)
        raise
    _report(studies, args.out)


def _studies(plan: dict[str, dict[str, Any]], path: Path, args: Args) -> dict[str, Any]:
    from ..experiments.data import MissingData, Sources
    from ..experiments.plans import make_study

    for wanted in args.studies:
        if not any(name.startswith(wanted) for name in plan):
            raise InputError(f"unknown study {wanted!r}: choose from {', '.join(plan)}")
    sources, studies = Sources(args.mnist, args.faces, path.parent, args.photographs), {}
    for name in plan:
        if name in args.studies or any(
            name.startswith(w) and w not in plan for w in args.studies or [""]
        ):
            try:
                with naming(path):
                    studies[name] = make_study(name, plan[name], sources)
            except MissingData as error:
                if args.studies:
                    raise
                note(f"skipped: {str(error).removeprefix(f'{path}: ')}")
    return studies


def _inputs(plan: dict[str, dict[str, Any]], path: Path, args: Args) -> list[Any]:
    data = [settings["data"] for settings in plan.values() if "data" in settings]
    names = [entry.get("name") if isinstance(entry, dict) else entry for entry in data]
    return [path, args.faces, args.photographs, *(path.parent / str(name) for name in names)]


def _report(studies: dict[str, Any], out: Path) -> None:
    """Every study whose jobs have all finished."""
    from functools import partial

    from ..experiments.runner import result_path, unfinished

    for name, study in studies.items():
        if not unfinished(study.jobs, out / "jobs"):
            print(f"\n{name}\n{study.report(partial(result_path, out / 'jobs'), out / name)}")
    print(f"\nMargins are 95% intervals. Tables and plots are in {out}")


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:.0f} {unit}"
    return f"about {seconds:.0f} seconds"
