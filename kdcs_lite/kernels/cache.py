"""Compiled kernels on disk, which any number of processes and processors may share.

Numba's own cache numbers its files in an index that has no lock, so two processes can leave one's
code under the other's entry. Here there is no index. A file is named by a digest of all that its
code depends on, and starts with a checksum. A file that is missing, half written or damaged costs
a compilation, and nothing else.
"""

import functools
import hashlib
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

CHECKSUM_BYTES = 32
# Numba's settings that change the code it makes.
SETTINGS = ("BOUNDSCHECK", "DEBUGINFO_DEFAULT", "ENABLE_AVX", "LOOP_VECTORIZE", "SLP_VECTORIZE")
RELATIVE_IMPORT = re.compile(r"^ *from \.[\w.]* import (?:\([^)]*\)|.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """The two methods through which a Numba dispatcher keeps one function's machine code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._sources = _sources_digest(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        path = self._path(sig, target_context.codegen())
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, code = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        if checksum != _checksum(path, code):
            return None
        return self._impl.rebuild(target_context, pickle.loads(code))

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._impl.check_cachable(data):
            path, code = self._path(sig, data.codegen), dumps(self._impl.reduce(data))
            with suppress(OSError):  # A full or read-only disk: the next process compiles again.
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_checksum(path, code) + code)

    def _path(self, sig: Any, codegen: Any) -> Path:
        key = (
            self._index_key(sig, codegen),  # argument types, the processor and its features
            self._sources,
            [library.__version__ for library in (numba, llvmlite, np)],
            [getattr(numba.config, name) for name in SETTINGS],
            int(numba.config.OPT),  # type: ignore[attr-defined]
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:32]
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest}.kernel")


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


@functools.cache
def _sources_digest(module: Path) -> str:
    """A digest of a module and of the modules beside it that it imports, however indirectly.

    Their subroutines are compiled into its kernels, so a change to any of them must be noticed.
    """
    beside = {path.stem for path in module.parent.glob("*.py")}
    texts, waiting = {}, {module.stem}
    while waiting:
        name = waiting.pop()
        texts[name] = module.with_stem(name).read_text("utf-8")
        imported = re.findall(r"\w+", " ".join(RELATIVE_IMPORT.findall(texts[name])))
        waiting |= beside.intersection(imported) - texts.keys()
    return hashlib.sha256(repr(sorted(texts.items())).encode()).hexdigest()
