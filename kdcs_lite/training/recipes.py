"""Changing a preset by flat names, as the command line and study files do."""

from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

from .. import checks
from ..errors import InputError
from .distillation import Distillation


def changed[T](settings: T, **changes: Any) -> T:
    """A copy of a dataclass with those of the changes that are not None."""
    known = [field.name for field in fields(settings)]  # type: ignore[arg-type]
    for name in changes.keys() - known:
        raise InputError(f"unknown setting {name!r}: choose from {', '.join(known)}")
    for name, value in changes.items():
        if value is not None and isinstance(getattr(settings, name), bool):
            checks.flag(value, name)
    return replace(settings, **{k: v for k, v in changes.items() if v is not None})  # type: ignore[type-var]


def varied(recipe: Any, network: str, changes: Mapping[str, Any]) -> Any:
    """The camera's or a detector's recipe, whose network is in the field named `network`.

    Parameters
    ----------
    recipe : spc.Recipe or mimo.Recipe
    network : str
    changes : dict
        The recipe's own fields and its network's, `rate` and `schedule` for the learning rate's
        peak and shape, and under `distillation` a mapping of that one's fields. None is no change.

    Returns
    -------
    spc.Recipe or mimo.Recipe
    """
    rest, net = dict(changes), getattr(recipe, network)
    inner = {field.name: rest.pop(field.name, None) for field in fields(net)}
    distillation, own = recipe.distillation, rest.pop("distillation", {})
    if any(value is not None for value in own.values()):  # It is then no preset's default.
        distillation = Distillation(**asdict(distillation))
    parts = {
        network: changed(net, **inner),
        "schedule": changed(
            recipe.schedule, rate=rest.pop("rate", None), shape=rest.pop("schedule", None)
        ),
        "distillation": changed(distillation, **own),
    }
    return changed(recipe, **rest | parts)
