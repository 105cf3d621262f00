"""The papers' data: MNIST, a sample of which ships with the package, and sparse signals."""

import gzip
import hashlib
import os
import urllib.request
from importlib import resources
from pathlib import Path

import numpy as np

from . import checks
from .errors import InputError
from .files import atomic_write, read_array
from .files.atomic import PathLike
from .files.numpy_formats import reading

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
# Checksums are of the content, because mirrors compress it differently.
MNIST_SHA256 = {
    "train": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "t10k": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
}
_MOST_BYTES = 64 << 20


def power_law_sparse(count: int, n: int = 1000, nonzero: float = 10, seed: int = 0) -> np.ndarray:
    """Sun and Scarlett's synthetic signals, each scaled to unit length.

    Entry i = 1..n is uniform on [0, 1] with probability min(1, c/i), and otherwise zero.

    Parameters
    ----------
    count, n : int
    nonzero : float, optional
        The mean number of entries that are drawn, which sets c.
    seed : int, optional

    Returns
    -------
    ndarray, (count, n)
    """
    from scipy.optimize import brentq

    checks.whole(count, 1, "the count")
    checks.whole(n, 2, "n")
    checks.fits_memory(24 * count * n, f"{count} signals", "draw fewer")
    if not 0 < nonzero < n:
        raise InputError(f"the mean number of non-zero entries must be between 0 and {n}")
    i, rng = np.arange(1, n + 1), np.random.default_rng(seed)
    c = brentq(lambda c: np.minimum(1, c / i).sum() - nonzero, 0, n)
    x = rng.random((count, n)) * (rng.random((count, n)) < c / i)
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)


def mnist_sample() -> tuple[np.ndarray, np.ndarray]:
    """The first 6,000 training and 500 test digits of MNIST, as uint8 (count, 28, 28).

    Credit: Yann LeCun, Corinna Cortes and Christopher Burges, from NIST's databases.
    """
    with resources.as_file(resources.files(__package__) / "data" / "mnist_sample.npz") as path:
        return read_array(f"{path}:train"), read_array(f"{path}:test")


def load_mnist(
    split: str = "train", folder: PathLike | None = None, url: str = MNIST_URL
) -> np.ndarray:
    """MNIST's 60,000 training or 10,000 test digits.

    Parameters
    ----------
    split : {"train", "test"}, optional
    folder : path, optional
        It holds the IDX files. Without one they are downloaded once, checked, and kept in
        $XDG_CACHE_HOME/kdcs_lite (by default under ~/.cache).
    url : str, optional
        Where they are downloaded from.

    Returns
    -------
    ndarray of uint8, (count, 28, 28)
    """
    checks.one_of(split, ("train", "test"), "split")
    stem = "train" if split == "train" else "t10k"
    name = f"{stem}-images-idx3-ubyte"
    if folder is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kdcs_lite"
        if not (folder / f"{name}.gz").exists():
            _download(f"{url.rstrip('/')}/{name}.gz", folder / f"{name}.gz", MNIST_SHA256[stem])
    for path in sorted(Path(folder).glob(f"{stem}-images[-.]idx3-ubyte*")):
        if path.is_file():
            return read_array(path)
    raise InputError(f"{folder}: it holds no {name} or {name}.gz")


def _download(url: str, path: Path, checksum: str) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(_MOST_BYTES)
    except OSError as error:
        raise InputError(f"{url}: cannot download it ({error}); name a folder instead") from error
    with atomic_write(path) as file, reading(url, "a gzip file"):
        file.write(content)
        file.seek(0)
        if (
            hashlib.sha256(gzip.GzipFile(fileobj=file, mode="rb").read(_MOST_BYTES)).hexdigest()
            != checksum
        ):
            raise InputError("the download does not match MNIST's checksum")
