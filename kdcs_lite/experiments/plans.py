"""Study files: TOML with one table for each study. The papers' figures are two such files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import checks
from ..errors import InputError, naming
from ..files.atomic import PathLike
from ..files.numpy_formats import reading
from .calibrations import calibration_study
from .cameras import camera_study
from .data import Sources
from .designs import design_study
from .detectors import detector_study
from .summaries import Study

SCALES = {name: Path(__file__).parent / f"{name}.toml" for name in ("quick", "paper")}
DISTILLATION = Path(__file__).parent / "distillation.toml"
CALIBRATION = Path(__file__).parent / "calibration.toml"
MOST_BYTES = 1 << 20


def read_plan(path: PathLike) -> dict[str, dict[str, Any]]:
    """Each study's settings by its name. A table's `like` names an earlier one to start from.

    Parameters
    ----------
    path : path
        A TOML file of at most 1 MB.

    Returns
    -------
    dict of str to dict
    """
    with reading(path, "a TOML file"):
        if Path(path).stat().st_size > MOST_BYTES:
            raise InputError("it is past the limit of 1 MB for a study file")
        plan: dict[Any, dict[str, Any]] = {}
        for name, table in tomllib.loads(Path(path).read_text("utf-8-sig")).items():
            if not isinstance(table, dict) or not name.replace("-", "").replace("_", "").isalnum():
                raise InputError(f"{name!r} must be a table, named with letters, digits, - and _")
            if "like" in table:
                checks.one_of(table["like"], plan, "earlier study")
            plan[name] = plan.get(table.pop("like", None), {}) | table
        if not plan:
            raise InputError("it holds no study")
        return plan


def make_study(name: str, settings: Mapping[str, Any], sources: Sources) -> Study:
    """`kind` picks the function that takes the other settings. `data` goes to `Sources.load`.

    Parameters
    ----------
    name : str
        The table's name, for messages.
    settings : mapping
        One table of `read_plan`.
    sources : Sources

    Returns
    -------
    Study
    """
    options = dict(settings)
    kind = str(options.pop("kind", None)).lower()
    try:
        with naming(f"[{name}]"):
            checks.one_of(kind, ("camera", "calibration", "mimo", "design"), "kind")
            if kind == "mimo":
                return detector_study(**options)
            data = options.pop("data", {})
            train, validation, test = sources.load(
                **{"name": data} if isinstance(data, str) else data
            )
            if kind == "camera":
                return camera_study(train, test, **options)
            if kind == "calibration":
                return calibration_study(train, test, **options)
            return design_study(train, test=test, validation=validation, **options)
    except InputError:
        raise
    except (
        TypeError,
        ValueError,
        AttributeError,
        LookupError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise InputError(
            f"[{name}]: a setting is missing, unknown or of the wrong type: {error}"
        ) from error
