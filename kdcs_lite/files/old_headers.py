"""The headers of format version 1, up to release 0.3.0, rewritten for the codec."""

from collections.abc import Iterable
from typing import Any

from .codec import TAG

# Each operator's arguments, in their order
OPERATORS = {
    "adjoint": ("operator",),
    "blur": ("size", "kernel", "boundary"),
    "borders": ("size", "mixing"),
    "dense": ("matrix",),
    "diagonal": ("d",),
    "hadamard": ("n", "rows"),
    "product": ("factors",),
    "scaled": ("operator", "factor"),
    "selection": ("n", "kept"),
    "shrink-mean": ("m", "c"),
}


def upgraded(header: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """A header in the present format.

    Parameters
    ----------
    header : dict
        A file's header in version 1.
    names : iterable of str
        The file's arrays, which stay as they are.

    Returns
    -------
    dict
        What `codec.decode` takes.
    """
    names = list(names)

    def group(prefix: str) -> dict[str, Any]:
        own = (name for name in names if name.startswith(f"{prefix}/"))
        return {name.removeprefix(f"{prefix}/"): _array(name) for name in own}

    match header["kind"]:
        case "calibration":
            return header | {"camera": _camera(header["camera"])}
        case "camera model":
            sensing = {name: _operator(part) for name, part in header["sensing"].items()}
            return header | {
                "architecture": {TAG: "architecture"} | header["architecture"],
                "params": group("params"),
                "sensing": {TAG: "sensing"} | sensing,
                "camera": _camera(header["camera"]),
            }
        case "detector":
            network = {TAG: header["network"], "stages": header["stages"]}
            return header | {"network": network, "params": group("params")}
        case "design":
            return header | {
                "variances": _array("variances"),
                "decoder": _decoder(header["decoder"]),
                "history": [_decoder(record) for record in header["history"]],
            }
        case "checkpoint" if "progress" in header:
            arrays = {name: group(name) for name in ("params", "optimiser", "best")}
            return header | {"progress": header["progress"] | arrays}
    return header


def _array(name: str) -> dict[str, Any]:
    return {TAG: "array", "name": name}


def _tuple(items: list[Any]) -> dict[str, Any]:
    return {TAG: "tuple", "items": items}


def _operator(old: Any) -> Any:
    if not isinstance(old, dict):
        return old
    if "array" in old:
        return _array(old["array"])
    kind, arguments = old["operator"], [_operator(argument) for argument in old["arguments"]]
    arguments = [arguments] if kind == "product" else arguments
    return {TAG: kind} | dict(zip(OPERATORS[kind], arguments, strict=True))


def _camera(old: dict[str, Any]) -> dict[str, Any]:
    return old | {
        TAG: "camera",
        "patterns": _operator(old["patterns"]),
        "operator": _operator(old["operator"] or old["patterns"]),
        "noise": {TAG: "noise"} | old["noise"],
    }


def _decoder(old: Any) -> Any:
    if not isinstance(old, dict):
        return _tuple(old) if isinstance(old, list) else old
    if "array" in old:
        return _array(old["array"])
    parts = {name: _decoder(part) for name, part in old["parts"].items()}
    return {TAG: f"design.{old['kind']}"} | parts if "kind" in old else parts
