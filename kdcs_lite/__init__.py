"""Recover signals from y = (A_known + error) x + noise, and design the measurements."""

import importlib
from typing import Any

__version__ = "0.5.0"

# Loaded on first use, so that importing the package starts neither Numba nor matplotlib.
_SUBPACKAGES = (
    "datasets",
    "design",
    "experiments",
    "export",
    "files",
    "images",
    "metrics",
    "mimo",
    "nn",
    "operators",
    "programs",
    "solvers",
    "spc",
    "training",
    "unrolled",
)
_HOMES = {
    "InputError": "errors",
    "MisfitError": "errors",
    "fwht": "operators",
    "set_threads": "kernels.threads",
    "thread_count": "kernels.threads",
}
__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f".{name}", __name__)
    if name in _HOMES:
        return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
