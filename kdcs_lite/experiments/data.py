"""The signals of a study: for training, for validation and for the test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import checks, datasets
from ..design.signals import as_signals
from ..errors import InputError, naming, option
from ..files import read_array, read_images
from ..files.pictures import read_each
from ..images import as_size

MNIST_TRAINING = 50_000


class MissingData(InputError):
    """A study needs data that only the user can name."""


@dataclass(frozen=True)
class Sources:
    """Where a study's data lie.

    Parameters
    ----------
    mnist : str, optional
        A folder of its IDX files.
    faces : str, optional
        A folder of pictures, or an array of them.
    beside : Path
        Where a study's own file names start from.
    photographs : str, optional
        A folder of large pictures, to cut patches from.
    """

    mnist: str | None = None
    faces: str | None = None
    beside: Path = Path()  # where a study's own file names start from
    photographs: str | None = None

    def load(
        self,
        name: str,
        train: int | None = None,
        validation: int | None = None,
        test: int | None = None,
        size: int | None = None,
        colour: bool = False,
        download: bool = False,
    ) -> list[np.ndarray]:
        """At most so many signals of each kind, from a file or a named source.

        The names are "mnist", "faces", "photographs" and "synthetic". Without a folder, MNIST is
        the sample in the package, unless `download`. Files and photographs are split in order,
        70%, 10% and 20%, so that pictures sorted by person leave nobody on both sides.

        Parameters
        ----------
        name : str
        train, validation, test : int, optional
        size : int, optional
            The side to which pictures are resized, or of the photographs' patches.
        colour, download : bool

        Returns
        -------
        list of three ndarray, (count, ...)
            For training, for validation and for the test.
        """
        checks.flag(colour, "colour")
        checks.flag(download, "download")
        counts = (train, validation, test)
        for count in counts:
            checks.whole(1 if count is None else count, 1, "a number of signals")
        if name == "synthetic":
            parts = [
                datasets.power_law_sparse(count or 2000, seed=i) for i, count in enumerate(counts)
            ]
        elif name == "mnist" and (self.mnist or download):
            digits, unseen = (datasets.load_mnist(split, self.mnist) for split in ("train", "test"))
            parts = [digits[:MNIST_TRAINING], digits[MNIST_TRAINING:], unseen]
        elif name == "mnist":
            digits, unseen = datasets.mnist_sample()
            parts = [digits[:-600], digits[-600:], unseen]
        elif name == "faces" and self.faces is None:
            raise MissingData(
                f"it needs {option('faces')}, a folder of pictures or an array of them"
            )
        elif name == "photographs":
            if self.photographs is None:
                raise MissingData(f"it needs {option('photographs')}, a folder of pictures")
            with naming(self.photographs):
                parts = _patches(read_each(self.photographs), size or 32, counts)
        else:
            source = self.faces if name == "faces" and self.faces else self.beside / name
            with naming(source):
                pictures = size is not None or Path(source).is_dir()
                x = (
                    read_images(source, as_size(size) if size else None, colour)
                    if pictures
                    else as_signals(read_array(source))
                )
                if len(x) < 10:
                    raise InputError(f"a study needs at least 10 signals, not {len(x)}")
            parts = np.split(x, [len(x) * 7 // 10, len(x) * 8 // 10])
        return [part[:count] for part, count in zip(parts, counts, strict=True)]


def _patches(pictures: Sequence[np.ndarray], side: int, counts: Sequence[int | None]) -> list:
    """Grey patches (count, side, side) for each count, from its own pictures and in their order."""
    grey = [picture.reshape(*picture.shape[:2], -1).mean(axis=2) for picture in pictures]
    if len(grey) < 10 or min(min(picture.shape) for picture in grey) < side:
        raise InputError(f"a study needs at least 10 pictures, each of {side}x{side} or more")
    rng, parts = np.random.default_rng(0), []
    shares = np.split(np.arange(len(grey)), [len(grey) * 7 // 10, len(grey) * 8 // 10])
    for own, count in zip(shares, counts, strict=True):
        chosen = np.sort(rng.choice(own, count or 1000))
        windows = (sliding_window_view(grey[i], (side, side)) for i in chosen)
        parts.append(np.array([w[*rng.integers(w.shape[:2])] for w in windows]))
    return parts
