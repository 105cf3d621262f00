"""A digest of what a value holds or does, which tells whether stored work may be used again."""

import copyreg
import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, field, fields, is_dataclass
from functools import cached_property
from importlib import import_module, util
from operator import methodcaller
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..errors import InputError
from .codec import KINDS

LIBRARY = __name__.partition(".")[0]
STANDARD_LIBRARY = sysconfig.get_path("stdlib")
COMPILED = 1 << 8  # the flag of a class that is written in C


def digest(*values: Any) -> str:
    """SHA-256 of the values' content. It depends on no `repr`, address or module of the user's.

    Arrays and sparse matrices count by their entries, registered classes by what files hold of
    them, and other objects by their state. The user's functions and classes count by their code
    and by the values that it refers to. The library's own count by name, so that stored work
    outlives an upgrade. An object may answer for itself with a method `digested_form()`.

    Parameters
    ----------
    *values : object
        Anything whose content can be read.

    Returns
    -------
    str
        64 hexadecimal digits.

    Raises
    ------
    InputError
        If some content cannot be read, as that of an open file or a generator.

    Examples
    --------
    >>> digest(np.eye(4)) == digest(np.eye(4)), digest(np.eye(4)) == digest(2 * np.eye(4))
    (True, False)
    >>> digest(lambda x: x + 1) == digest(lambda x: x + 2)
    False
    """
    seen: dict[int, tuple[Any, bytes]] = {}  # It keeps each object alive, so that no id is reused.

    def hashed(value: Any, depth: int) -> bytes:
        if id(value) not in seen:
            seen[id(value)] = value, b"cycle %d" % depth  # for a value that contains itself
            kind, content = _content(value)
            result = hashlib.sha256(f"{kind}:".encode())
            if isinstance(content, bytes | memoryview):
                result.update(content)
            else:
                parts = [hashed(part, depth + 1) for part in content]
                result.update(b"".join(sorted(parts) if kind in ("dict", "set") else parts))
            seen[id(value)] = value, result.digest()
        return seen[id(value)][1]

    try:
        return hashed(values, 0).hex()
    except RecursionError:
        raise InputError("a setting is nested too deeply to be compared with stored work") from None


def added_field(default: Any) -> Any:
    """A new field of a released dataclass. At its default it leaves the digest as it was."""
    return field(default=default, metadata={"added": True})


def _is_added_and_unused(declared: Field, value: Any) -> bool:
    return "added" in declared.metadata and digest(value) == digest(declared.default)


def _content(value: Any) -> tuple[str, Any]:
    """A value's kind, and either its bytes or the values that it consists of."""
    cls = type(value)
    if value is None or cls in (bool, int, float, str):
        return cls.__name__, str(value).encode(errors="surrogatepass")
    if cls in (bytes, memoryview):
        return "bytes", value
    if cls in (list, tuple):
        return "sequence", value
    if cls in (set, frozenset):
        return "set", value
    if cls is dict:
        return "dict", value.items()
    if cls in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return "array", _entries(np.asarray(value))
    if isinstance(value, type):
        return "class", _class(value)
    if cls is FunctionType:
        return "function", _function(value)
    if cls is CodeType:
        return "code", _instructions(value)
    if isinstance(value, ModuleType):  # Of the user's own, `_function` reads what it uses.
        return "module", [_package(value.__name__) and value.__name__]
    return "object", _state(value)


def _entries(array: np.ndarray) -> list[Any]:
    if array.dtype.hasobject:
        return [array.shape, array.ravel().tolist()]
    native = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return [array.shape, native.dtype.descr, native.reshape(-1).view(np.uint8).data]


def _state(value: Any) -> list[Any]:
    cls = type(value)
    if cls in KINDS and not is_dataclass(value):
        return [cls, KINDS[cls].parts(value)]
    if hasattr(cls, "digested_form"):
        return [value.digested_form()]
    if is_dataclass(cls) and _package(cls.__module__) == LIBRARY:
        parts = [(f, getattr(value, f.name)) for f in fields(cls)]
        return [cls, {f.name: part for f, part in parts if not _is_added_and_unused(f, part)}]
    if hasattr(cls, "tocsr"):
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return ["sparse", matrix.shape, matrix.data, np.array(matrix.nonzero(), np.int64)]
    if cls is MethodType:
        return [value.__func__, value.__self__]
    if cls in (property, cached_property):
        return [value.fget if cls is property else value.func]
    if hasattr(value, "__wrapped__") and _package(cls.__module__):  # compiled, or with a cache
        return [cls, value.__wrapped__]
    if isinstance(value, Mapping) and cls.__module__ == "builtins":
        return [dict(value)]
    try:
        # How `copy` would build it again. An iterator among those parts holds its items.
        recipe = copyreg.dispatch_table.get(cls, methodcaller("__reduce_ex__", 4))(value)
    except Exception as error:
        raise InputError(
            f"a {cls.__name__} cannot be compared with that of stored work ({error}): use numbers, "
            "text, arrays, operators, dataclasses, and functions of those"
        ) from error
    if isinstance(recipe, str):
        return [cls, _package(getattr(value, "__module__", None)), recipe]
    caches = {name for name in dir(cls) if isinstance(getattr(cls, name, None), cached_property)}
    build, arguments, state, *rest = [*recipe, None][: max(len(recipe), 3)]
    if type(state) is dict:
        state = {name: part for name, part in state.items() if name not in caches} or None
    items = [list(part) if isinstance(part, Iterator) else part for part in rest]
    return [cls, build, arguments, state, items]


def _package(module: str | None) -> str | None:
    """The installed package that a module belongs to, or None for the user's own code."""
    top = (module or "__main__").partition(".")[0]
    if top == LIBRARY or top in sys.builtin_module_names:
        return top
    if top in sys.modules:
        file = getattr(sys.modules[top], "__file__", None) or ""
    else:
        file = getattr(util.find_spec(top), "origin", None) or ""
    installed = "-packages" in file or file.startswith(STANDARD_LIBRARY)
    return top if installed and top != "__main__" else None


def _class(cls: type) -> list[Any]:
    name = KINDS[cls].name if cls in KINDS else cls.__qualname__
    package = _package(cls.__module__)
    if cls.__flags__ & COMPILED or package not in (None, "builtins"):  # `exec` defines in builtins.
        return [package, name]
    members = {
        key: member
        for key, member in vars(cls).items()
        if key not in ("__repr__", "__annotate_func__")  # Neither changes what it computes.
        and (isinstance(member, FunctionType) or not key.startswith(("__", "_abc_")))
    }
    return [name, cls.__bases__, members]


def _function(function: FunctionType) -> list[Any]:
    code, space = function.__code__, function.__globals__
    closure = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
    package = _package(space.get("__name__"))
    if package == LIBRARY:
        return [package, function.__qualname__, closure]
    given = [code, closure, function.__defaults__, function.__kwdefaults__]
    if package:
        return [package, function.__qualname__, *given]
    steps = list(_all_instructions(code))
    used = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    referred = {name: space[name] for name in sorted(used) if name in space and name[:2] != "__"}
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    return [
        *given,
        referred,
        _members([*referred.values(), *closure, *_imported(steps, space)], names),
    ]


def _imported(steps: list[dis.Instruction], space: dict[str, Any]) -> Iterator[ModuleType]:
    """The user's own modules that a function's body imports."""
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError, ValueError):
                dots = "." * level.argval if isinstance(level.argval, int) else ""
                name = util.resolve_name(dots + step.argval, space.get("__package__"))
                if not _package(name):
                    yield import_module(name)


def _is_filled(cell: Any) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _members(values: list[Any], names: list[str]) -> list[Any]:
    """What those names stand for in the user's own modules among the values, and in theirs."""
    found, modules = list(values), []
    for value in found:
        if isinstance(value, ModuleType) and not _package(value.__name__) and value not in modules:
            modules.append(value)
            found += [vars(value)[n] for n in names if n in vars(value) and n[:2] != "__"]
    return found[len(values) :]


def _all_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _all_instructions(step.argval)


def _instructions(code: CodeType) -> list[Any]:
    """What the code does, without its file, line numbers and docstring."""
    steps = [
        (step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.arg)
        for step in dis.get_instructions(code)
    ]
    arguments = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return [steps, code.co_names, arguments, code.co_exceptiontable]
