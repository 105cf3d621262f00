"""Everything that a run needs to go on, and its file."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import Archive, open_archive, save_archive
from ..files.atomic import PathLike
from ..nn import Params

_ARRAYS = ("params", "optimiser", "best")


@dataclass(frozen=True)
class Progress:
    """A run after `step` steps. `history` has one record for each validation."""

    params: Params
    optimiser: dict[str, np.ndarray] = field(default_factory=dict)
    best: Params = field(default_factory=dict)
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)


def fingerprint(*parts: Any) -> str:
    """A digest of arrays, containers of them and the repr of anything else."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode())
            digest.update(np.ascontiguousarray(part).data)
        elif isinstance(part, dict | list | tuple):
            items = part.items() if isinstance(part, dict) else part
            digest.update(fingerprint(*items).encode())
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()


def save_checkpoint(path: Path, run: str, progress: Progress) -> None:
    header = {key: value for key, value in vars(progress).items() if key not in _ARRAYS}
    arrays = {f"{g}/{name}": a for g in _ARRAYS for name, a in getattr(progress, g).items()}
    save_archive(path, "checkpoint", {"run": run, "progress": header}, arrays)


@contextmanager
def open_run(path: PathLike, run: str) -> Iterator[Archive]:
    """Yield a checkpoint's content, if it has the fingerprint `run`."""
    with open_archive(path, "checkpoint") as archive:
        if archive.header["run"] != run:
            raise InputError(
                "this checkpoint belongs to a run with other data or settings: repeat that run "
                "to finish it, or delete the checkpoint to start afresh"
            )
        yield archive


def load_checkpoint(path: Path, run: str) -> Progress:
    with open_run(path, run) as archive:
        return Progress(**archive.header["progress"] | {g: archive.group(g) for g in _ARRAYS})
