"""Values as JSON and named arrays: what the library's files hold, and what `digests` reads.

Numbers, text, lists and dictionaries are plain JSON. Anything else is an object whose key "$" names
its kind:

    {"$": "array", "name": "params/0.w1"}       {"$": "tuple", "items": [32, 32]}
    {"$": "complex", "real": 0, "imag": 1}      {"$": "hadamard", "n": 1024, "rows": {...}}

The last is a registered class. Only those are ever built: no file can have a module imported.
"""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..errors import InputError

TAG = "$"
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Kind:
    """A registered class: `build(**parts(value))` equals `value`."""

    name: str
    parts: Callable[[Any], dict[str, Any]]
    build: Callable[..., Any]


KINDS: dict[type, Kind] = {}
_BY_NAME: dict[str, dict[str, Kind]] = {}  # name → the class's module → its kind


def fields_of(value: Any) -> dict[str, Any]:
    """The arguments that build a dataclass again."""
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


def register[Class: type](
    name: str,
    parts: Callable[[Any], dict[str, Any]] = fields_of,
    build: Callable[..., Any] | None = None,
) -> Callable[[Class], Class]:
    """A class decorator that lets files hold the class's instances.

    Parameters
    ----------
    name : str
        What files call the class. It stays when the class is renamed or moved.
    parts : callable, optional
        From an instance to the keyword arguments that build it. By default, a dataclass's fields.
    build : callable, optional
        What takes those arguments, if not the class itself.

    Returns
    -------
    callable
        The decorator. It returns the class unchanged.
    """

    def decorate(cls: Class) -> Class:
        namesakes = _BY_NAME.setdefault(name, {})
        ours = any(
            module.startswith("kdcs_lite.") for module in namesakes.keys() - {cls.__module__}
        )
        if ours or name in ("array", "tuple", "dict"):
            raise InputError(f"the name {name!r} is taken in kdcs_lite's files: choose another")
        namesakes.pop(cls.__module__, None)
        KINDS[cls] = namesakes[cls.__module__] = Kind(name, parts, build or cls)
        return cls

    return decorate


register("complex", lambda z: {"real": z.real, "imag": z.imag})(complex)


def encode(value: Any) -> tuple[Any, Arrays]:
    """Split a value into JSON and arrays.

    Parameters
    ----------
    value : object
        Numbers, text, arrays, registered classes, and lists, tuples and dictionaries of those.
        Any other object needs a method `stored_form()` that returns such a value.

    Returns
    -------
    tree : object
        Its JSON.
    arrays : dict of ndarray
        Each named by its place in the value. An object that occurs twice is stored once.

    Examples
    --------
    >>> tree, arrays = encode({"size": (4, 4), "params": {"w": np.ones(2)}})
    >>> tree["params"]
    {'w': {'$': 'array', 'name': 'params/w'}}
    >>> decode(tree, arrays)
    {'size': (4, 4), 'params': {'w': array([1., 1.])}}
    """
    arrays: Arrays = {}
    seen: dict[int, tuple[Any, Any]] = {}  # It keeps each object alive, so that no id is reused.

    def each(parts: Mapping[Any, Any], place: str) -> dict[Any, Any]:
        return {key: tree(part, f"{place}/{key}") for key, part in parts.items()}

    def tree(value: Any, place: str) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            items = [tree(item, f"{place}/{i}") for i, item in enumerate(value)]
            return items if isinstance(value, list) else {TAG: "tuple", "items": items}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != TAG for key in value):
                return each(value, place)
            return {TAG: "dict", "items": tree([list(item) for item in value.items()], place)}
        if id(value) not in seen:
            seen[id(value)] = value, tagged(value, place)
        return seen[id(value)][1]

    def tagged(value: Any, place: str) -> Any:
        name = place.removeprefix("/")
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            while name in arrays:
                name += "_"
            arrays[name] = value
            return {TAG: "array", "name": name}
        if type(value) in KINDS:
            kind = KINDS[type(value)]
            return {TAG: kind.name} | each(kind.parts(value), place)
        if hasattr(value, "stored_form"):
            return tree(value.stored_form(), place)
        raise InputError(
            f"{name} is a {type(value).__name__}, which no file can hold: use numbers, text, "
            "arrays of numbers and operators"
        )

    return tree(value, ""), arrays


def decode(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Build the value that `encode` split.

    Parameters
    ----------
    tree : object
        Its JSON.
    arrays : dict of ndarray
        Its arrays by name.

    Returns
    -------
    object
        The value. What was one object is one again.
    """
    built: dict[str, Any] = {}

    def value(tree: Any) -> Any:
        if isinstance(tree, list):
            return [value(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        name, parts = tree.get(TAG), {key: value(part) for key, part in tree.items() if key != TAG}
        match name:
            case None:
                return parts
            case "array":
                return arrays[parts["name"]]
            case "tuple":
                return tuple(parts["items"])
            case "dict":
                return dict(parts["items"])
        text = json.dumps(tree)
        if text not in built:
            built[text] = _named(name).build(**parts)
        return built[text]

    return value(tree)


def _named(name: str) -> Kind:
    if name not in _BY_NAME:
        raise InputError(
            f"it holds a {name!r}, which this program has not defined: files hold no code, so "
            "define or import that class before loading"
        )
    *earlier, latest = _BY_NAME[name]
    if earlier:
        message = f"{', '.join(earlier)} and {latest} each define a {name!r}: using {latest}'s"
        warnings.warn(message, stacklevel=2)
    return _BY_NAME[name][latest]
