"""Everything that a run needs to go on, and its file."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import InputError
from ..files import Archive, open_archive, save_values
from ..files.atomic import PathLike
from ..files.migrations import Unrecognisable
from ..nn import Params


@dataclass(frozen=True)
class Progress:
    """A run after `step` steps. `history` has one record for each validation."""

    params: Params
    optimiser: dict[str, np.ndarray] = field(default_factory=dict)
    best: Params = field(default_factory=dict)
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Checkpoint(os.PathLike):
    """A checkpoint's path, for a run that says by itself what it depends on.

    `identity` is the data and options as the user gave them: what is computed from them may round
    otherwise on another processor. `version_1(params, settings)` names the run in that format.
    """

    path: PathLike
    identity: Any
    version_1: Callable[[Params, Any], str]

    def __fspath__(self) -> str:
        return os.fspath(self.path)


@contextmanager
def open_run(path: PathLike, run: str, version_1: Callable[[], str]) -> Iterator[Archive]:
    """Yield a checkpoint's content, if it belongs to this run.

    Parameters
    ----------
    path : path
        The checkpoint. One of another run is refused, and left as it is.
    run : str
        The digest of the run's data and settings.
    version_1 : callable
        Computes what stood for that digest in format version 1.
    """
    with open_archive(path, "checkpoint") as archive:
        try:
            expected = version_1() if archive.version == 1 else run
        except Unrecognisable:
            expected = None
        if archive.header["run"] != expected:
            release = " with the release that began it" * (archive.version == 1)
            raise InputError(
                "this checkpoint belongs to a run with other data or settings: repeat that run"
                f"{release} to finish it, or delete the checkpoint to start afresh"
            )
        yield archive


def save_checkpoint(path: PathLike, run: str, progress: Progress) -> None:
    """Write a run's progress under the digest of its data and settings."""
    save_values(path, "checkpoint", run=run, progress=vars(progress))


def load_checkpoint(path: PathLike, run: str, version_1: Callable[[], str]) -> Progress:
    """Read what `save_checkpoint` wrote. The arguments are those of `open_run`."""
    with open_run(path, run, version_1) as archive:
        return Progress(**archive["progress"])
