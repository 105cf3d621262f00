"""The names that format version 1, up to release 0.3.0, gave its checkpoints and finished jobs.

They were digests of `repr`s, which are computed here so that such work can be recognised. Nothing
here may ever change.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from .codec import KINDS

# The fields of the library's settings, by package and class. `repr` left out those after a "|".
FIELDS = {
    "spc.Architecture": "stages layers width update threshold_after",
    "spc.Recipe": "architecture schedule optimiser batch epochs loss calibrated warm_start "
    "distillation | compact",
    "mimo.Recipe": "network schedule batch steps clip distillation | warm_start",
    "mimo.EP": "stages",
    "mimo.DetNet": "stages",
    "mimo.Link": "tx rx modulation convention real correlation sigma pilots | measured",
    "nn.Schedule": "rate shape warmup decay every",
    "nn.Adam": "beta1 beta2 epsilon",
    "nn.Soap": "beta1 beta2 epsilon refresh memory largest",
    "operators.Noise": "gaussian drift photon signed",
    "training.Distillation": "gradient output norm last readings soft rate",
    "training.Settings": "steps minutes schedule optimiser clip piece validations seed | together",
}


class Unrecognisable(Exception):
    """Version 1 could not tell this value from others, or had no such value."""


class _Shown(str):
    """Text that stands for a `repr`."""


def _fields(value: Any) -> tuple[str, list[str], list[str]]:
    """A dataclass's name in version 1, the fields that its `repr` showed, and the others."""
    for cls in type(value).__mro__:
        package, _, module = cls.__module__.partition(".")
        listed = FIELDS.get(f"{module.partition('.')[0]}.{cls.__name__}")
        if package != "kdcs_lite":
            break
        if listed:
            shown, _, hidden = (part.split() for part in listed.partition("|"))
            later = (field for field in fields(value) if field.name not in shown + hidden)
            if any(f.default is not MISSING and getattr(value, f.name) != f.default for f in later):
                raise Unrecognisable
            return cls.__name__, shown, hidden
    shown, hidden = ([f.name for f in fields(value) if f.repr == on] for on in (True, False))
    return type(value).__name__, shown, hidden


def _repr(value: Any, **changes: Any) -> _Shown:
    if isinstance(value, _Shown):
        return value
    if not is_dataclass(value) or not type(value).__module__.startswith("kdcs_lite."):
        text = repr(value)
        if " at 0x" in text or "..." in text or hasattr(value, "tocsr"):
            raise Unrecognisable
        return _Shown(text)
    name, shown, _ = _fields(value)
    parts = {key: changes.get(key, getattr(value, key)) for key in shown}
    if name == "Distillation":  # It left out its defaults.
        usual = {"norm": "l2", "last": None, "readings": "own", "soft": 0.0, "rate": 1.0}
        parts = {k: part for k, part in parts.items() if k not in usual or part != usual[k]}
    return _Shown(f"{name}({', '.join(f'{key}={_repr(part)}' for key, part in parts.items())})")


def fingerprint(*parts: Any) -> str:
    """Version 1's digest of arrays, containers of them, and the `repr` of anything else."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        elif isinstance(part, dict | list | tuple):
            digest.update(fingerprint(*(part.items() if isinstance(part, dict) else part)).encode())
        else:
            digest.update(_repr(part).encode())
    return digest.hexdigest()


def camera_run(
    scenes: Any, readings: Any, camera: Any, recipe: Any, teacher: Any, params: Any, settings: Any
) -> str:
    """The name of a checkpoint of `spc.train`, from its starting weights and its settings."""
    net, arrays = recipe.architecture, dict[str, np.ndarray]()
    each = 4 * camera.patterns.shape[1] * net.stages * (net.layers - 1) * net.width
    piece = 1 << min(max((300 << 20) // each, 2), 32).bit_length() - 1
    described = {
        "size": camera.size,
        "patterns": _described(camera.patterns, arrays),
        "operator": None,
        "noise": {name: getattr(camera.noise, name) for name in _fields(camera.noise)[1]},
    } | {name: getattr(camera, name) for name in ("gain", "uncertainty", "findings")}
    if camera.operator is not camera.patterns:
        described["operator"] = _described(camera.operator, arrays)
    unused = {"distillation": _Shown("Distillation(gradient=0.001, output=0.001)")}
    used = _repr(recipe, **{} if teacher else unused)
    recorded = None if readings is None else np.asarray(readings)
    identity = (scenes, recorded, described, arrays, used, teacher and teacher.params)
    return fingerprint(
        params, _repr(settings, piece=piece), identity + ("compact",) * recipe.compact
    )


def _described(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        twins = (
            k for k, a in arrays.items() if a.dtype == value.dtype and np.array_equal(a, value)
        )
        name = next(twins, f"operators/{len(arrays)}")
        arrays[name] = value
        return {"array": name}
    if not hasattr(value, "stored_form"):
        return value
    if type(value) not in KINDS:
        return _described(value.stored_form(), arrays)
    kind = KINDS[type(value)]
    arguments = value.factors if kind.name == "product" else kind.parts(value).values()
    return {"operator": kind.name, "arguments": [_described(a, arrays) for a in arguments]}


def detector_run(
    link: Any, snr_db: Any, recipe: Any, teacher: Any, params: Any, settings: Any
) -> str:
    """The name of a checkpoint of `mimo.train`, from its starting weights and its settings."""
    _check_distillation(recipe, teacher and teacher.network)
    piece = max(1_100_000 // (recipe.network.stages * link.n * (1 + link.n // 32)), 1)
    unused = {"distillation": _Shown("Distillation(gradient=0.01, output=0.01)")}
    used = _repr(recipe, **{} if teacher else unused)
    identity = (link, link.measured, snr_db, used, teacher and teacher.params)
    return fingerprint(params, _repr(settings, piece=piece), identity)


def _check_distillation(recipe: Any, teacher_network: Any) -> None:
    """Version 1 took one explicit Distillation for DetNet's default, and so ran another."""
    explicit = type(recipe.distillation).__name__ == "Distillation"
    mistaken = _repr(recipe.distillation) == "Distillation(gradient=0.01, output=0.01, rate=0.5)"
    if explicit and mistaken and teacher_network not in (None, recipe.network):
        raise Unrecognisable


def l1_autoencoder_run(identity: Any, params: Any, settings: Any) -> str:
    """The name of a checkpoint of `design.train_l1_autoencoder`."""
    return fingerprint(params, _repr(settings, piece=128), identity)


def error_rates_run(link: Any, detectors: Mapping[str, Any], *settings: Any) -> str:
    """The name of a checkpoint of `mimo.error_rates`. A user's own detector was no part of it."""
    if not all(isinstance(d, str) or hasattr(d, "params") for d in detectors.values()):
        raise Unrecognisable
    weights = {name: getattr(d, "params", d) for name, d in detectors.items()}
    return fingerprint(link, link.measured, weights, *settings)


def job_key(job: Any, known: dict[str, str]) -> str:
    """The name of a job's file. `known` remembers such names by their jobs' keys."""

    def plain(value: Any) -> Any:
        if isinstance(value, type(job)):
            return job_key(value, known)
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.dtype.str, value
        if is_dataclass(value):
            name, shown, hidden = _fields(value)
            return name, plain({key: getattr(value, key) for key in shown + hidden})
        if isinstance(value, Mapping):
            return {name: plain(value[name]) for name in sorted(value, key=str)}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if value is None or isinstance(value, int | float | complex | str | np.generic | PurePath):
            return value
        raise Unrecognisable

    if job.key not in known:
        function = job.function
        if "<" in function.__qualname__:  # All lambdas and closures of one name shared their keys.
            raise Unrecognisable
        if function.__name__ == "train_detector" and "teacher" in job.needs:
            taught_by = job.needs["teacher"].settings["recipe"].network
            _check_distillation(job.settings["recipe"], taught_by)
        release = "0.3.0" if function.__name__ == "train_detector" else "0.2.0"
        place = (release, function.__module__, function.__qualname__)
        digest = fingerprint(place, plain(job.settings | job.needs))
        known[job.key] = f"{function.__name__}-{digest[:24]}"
    return known[job.key]
