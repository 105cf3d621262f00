"""The library's decoders in a file's header: dataclasses of numbers, arrays and one another."""

from dataclasses import fields
from typing import Any

import numpy as np

from ..errors import InputError
from .autoencoders import ConvNet, DenseNet
from .bayes import SpikeSlab
from .gaussian import Gaussian
from .l1_autoencoder import L1Autoencoder
from .latent_search import LatentSearch
from .sparse import L1
from .vae import Vae

KINDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (L1, Gaussian, SpikeSlab, LatentSearch, Vae, DenseNet, ConvNet, L1Autoencoder)
}


def describe(value: Any, arrays: dict[str, np.ndarray], name: str = "decoder") -> Any:
    """JSON for a decoder or a part of one. Its arrays are added to `arrays`."""
    if isinstance(value, np.ndarray):
        arrays[name] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"parts": {k: describe(part, arrays, f"{name}/{k}") for k, part in value.items()}}
    if type(value) in KINDS.values():
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"kind": type(value).__name__} | describe(parts, arrays, name)
    if callable(value):
        raise InputError("your own decoder is code, which no file holds: save the variances alone")
    return value


def rebuild(described: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(described, dict):
        return tuple(described) if isinstance(described, list) else described
    if "array" in described:
        return arrays[described["array"]]
    parts = {k: rebuild(part, arrays) for k, part in described["parts"].items()}
    return KINDS[described["kind"]](**parts) if "kind" in described else parts
