"""Recording what a function does to its arrays.

A `Traced` stands in for an array, and NumPy hands it every operation that it takes part in. It
does the operation on the real values, and notes it as a `Call`. It lies beneath autograd, so the
reverse pass is recorded just as autograd's rules perform it. `programs` replays a recording, and
`export` writes it as C or ONNX.
"""

import functools
import gc
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

# Gives what to record in place of a function, or None.
Expansions = Callable[[Any], Callable[..., Any] | None]

_numbers = itertools.count()
_expansions: ContextVar[Expansions | None] = ContextVar("expansions", default=None)


class Unrecordable(Exception):
    """The function needs its arrays' values, and not only their shapes, to know what to do."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """A graph of calls makes many objects and no garbage, and searching it takes a tenth of the
    time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nest of tuples, lists and dictionaries, with `function` of each leaf."""
    if isinstance(tree, dict):
        return {key: mapped(function, branch) for key, branch in tree.items()}
    if not isinstance(tree, tuple | list):
        return function(tree)
    branches = [mapped(function, branch) for branch in tree]
    return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)


def leaves(tree: Any, keys: list[Any] | None = None) -> list[Any]:
    """The leaves of such a nest, in the order that `mapped` visits them.

    `keys` is extended by the keys of its dictionaries.
    """
    if isinstance(tree, dict):
        if keys is not None:
            keys += tree
        tree = tree.values()
    elif not isinstance(tree, (tuple, list)):
        return [tree]
    found: list[Any] = []
    for branch in tree:
        if type(branch) is np.ndarray:
            found.append(branch)
        else:
            found += leaves(branch, keys)
    return found


def rebuilt(tree: Any, values: Iterable[Any]) -> Any:
    """The inverse of `leaves`: a nest like `tree`, with these values as its leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)


@dataclass(eq=False)
class Call:
    """`function(*args, **options)`, where an argument that varies is another Call.

    If the result is a tuple, `items` has a Call for each of its arrays.
    """

    name: str
    function: Any = None
    args: tuple = ()
    options: dict[str, Any] = field(default_factory=dict)
    shape: tuple[int, ...] = ()
    dtype: Any = None
    parents: tuple[Call, ...] = ()
    items: tuple[Call, ...] = ()
    number: int = field(default_factory=_numbers.__next__)


class Traced(NDArrayOperatorsMixin):
    """An array during a recording. Whatever would reveal its values raises `Unrecordable`."""

    def __init__(self, value: Any, call: Call) -> None:
        self.value, self.call = value, call
        self.aliased = False  # Another array shares its memory, so it may not be changed.
        self.shape = call.shape = value.shape
        self.dtype = call.dtype = value.dtype
        self.ndim, self.size, self.itemsize = value.ndim, value.size, value.itemsize

    @classmethod
    def constant(cls, value: np.ndarray) -> Traced:
        return cls(value, Call("constant", args=(value,)))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        if any(map(_is_box, args)):
            return NotImplemented  # Autograd goes first, and comes back without its boxes.
        if method == "at" and ufunc is np.add:
            return _replace(args[0], call("add_at", added_at, *args))
        if method == "at":
            raise Unrecordable(f"{ufunc.__name__}.at changes an array in place")
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        (out,) = options.pop("out", (None,))
        result = call(
            name, ufunc if method == "__call__" else getattr(ufunc, method), *args, **options
        )
        return result if out is None else _replace(out, result)

    def __array_function__(self, function: Any, _: Any, args: tuple, options: dict) -> Any:
        name = function.__name__
        if any(map(_is_box, leaves(args))):
            return NotImplemented
        if name in ("shape", "ndim", "size", "result_type", "iscomplexobj", "isrealobj"):
            return function(*mapped(_value, args), **options)
        if name in ("zeros_like", "ones_like", "empty_like"):
            return Traced.constant(function(*mapped(_value, args), **options))
        out = options.pop("out", None)
        result = call(name, function, *args, **options)
        return result if out is None else _replace(out, result)

    def __getitem__(self, index: Any) -> Traced:
        if any(isinstance(part, Traced) and part.dtype == bool for part in leaves(index)):
            raise Unrecordable("a boolean index gives a shape that depends on the values")
        return call("getitem", operator.getitem, self, index)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Traced]:
        return (self[i] for i in range(len(self)))

    def astype(self, dtype: Any, *_: Any, **options: Any) -> Traced:
        if self.dtype == dtype and not options.get("copy", True):
            return self
        return call("astype", np.array, self, dtype)

    def copy(self, *_: Any, **__: Any) -> Traced:
        return self.astype(self.dtype)

    def flatten(self, order: Any = "C") -> Any:
        return np.ravel(self, order=order).copy()

    def view(self, kind: type) -> Traced:
        return self if kind is np.ndarray else self._refuse()

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)  # type: ignore[call-overload]

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)  # type: ignore[call-overload]

    T, mT = property(np.transpose), property(np.matrix_transpose)
    real, imag = property(np.real), property(np.imag)

    def __getattr__(self, name: str) -> Any:
        """An array's other methods are NumPy's functions: x.sum(0) is np.sum(x, 0)."""
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("sort", "resize", "put", "partition") or not hasattr(np, name):
            raise Unrecordable(f"an array's {name} is used")
        return functools.partial(getattr(np, name), self)

    def __setitem__(self, *_: Any) -> NoReturn:
        raise Unrecordable("part of an array is assigned to")

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Unrecordable("an array's values are read, as by `if`, `float` or `np.array`")

    __array__ = __bool__ = __float__ = __int__ = __index__ = __complex__ = _refuse


def _is_box(value: Any) -> bool:
    return hasattr(value, "_trace")  # Autograd's. Importing it here would slow every command.


def _value(leaf: Any) -> Any:
    return leaf.value if type(leaf) is Traced else leaf


def as_array(values: Any) -> Any:
    """`np.asarray`, also for a Traced array, or lists of them."""
    if Traced not in map(type, leaves(values)):
        return np.asarray(values)
    return values if type(values) is Traced else np.stack([as_array(v) for v in values])


def added_at(array: np.ndarray, index: Any, values: np.ndarray) -> np.ndarray:
    """`np.add.at`, on a copy."""
    array = np.array(array)
    np.add.at(array, index, values)
    return array


def _replace(target: Any, result: Traced) -> Traced:
    """An operation in place: from here on, `target` stands for the result."""
    if type(target) is Traced and isinstance(target.value, np.generic):
        return result  # `x += y` leaves a number as it was.
    if type(target) is not Traced or target.aliased or target.shape != result.shape:
        raise Unrecordable("an array that others can see is changed in place")
    vars(target).update(vars(result.astype(target.dtype, copy=False)))
    return target


def _accepts(function: Callable[..., Any], args: tuple, options: dict[str, Any]) -> bool:
    try:
        return bool(inspect.signature(function).bind(*args, **options))
    except TypeError:
        return False


def call(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Run a pure function on the values, and return its result as Traced arrays."""
    expansion = (expansions := _expansions.get()) and expansions(function)
    if expansion and _accepts(expansion, args, options):  # noqa: SIM102
        if (result := expansion(*args, **options)) is not NotImplemented:
            return result
    traced = [leaf for leaf in leaves((args, options)) if type(leaf) is Traced]
    result = function(*mapped(_value, args), **mapped(_value, options))
    args, options = mapped(lambda a: a.call if type(a) is Traced else a, (args, options))
    made = Call(name, function, args, options, parents=tuple(t.call for t in traced))

    def wrapped(value: Any, origin: Call) -> Traced:
        if not isinstance(value, np.ndarray | np.generic):
            raise Unrecordable(f"{name} gives a {type(value).__name__}, not an array")
        out = Traced(value, origin)
        if value.base is not None or any(value is given.value for given in traced):
            for given in traced:
                if np.may_share_memory(value, given.value):
                    out.aliased = given.aliased = True
        return out

    if not isinstance(result, tuple | list):
        return wrapped(result, made)
    if any(isinstance(value, tuple | list | dict) for value in result):
        raise Unrecordable(f"{name} gives a nest of results")
    made.items = tuple(Call("item", args=(made, i), parents=(made,)) for i in range(len(result)))
    return rebuilt(result, map(wrapped, result, made.items, strict=True))


def as_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """Record a pure function of arrays by its name, and not what it does inside."""
    name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"

    @functools.wraps(function)
    def recorded(*args: Any) -> Any:
        if Traced in map(type, leaves(args)):
            return call(name, recorded, *args)
        return function(*args)

    return recorded


@as_one_call
def look_up(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """table[places], for places from 0. A constant table cannot be indexed by a Traced array."""
    return table[places]


@dataclass(frozen=True)
class Recording:
    """`calls` lead from the `inputs` to the `result`, a nest of Calls, in the order that they ran.

    Calls that the result does not need are left out.
    """

    inputs: list[Call]
    calls: list[Call]
    result: Any


def record(
    function: Callable[..., Any], *examples: Any, expansions: Expansions | None = None
) -> Recording:
    """Record `function(*examples)`, which holds for any arrays of those shapes and types.

    Parameters
    ----------
    function : callable
        Pure: it draws no random numbers, and the arrays that it captures never change.
    *examples
        Arrays, or nests of them in tuples, lists and dictionaries.
    expansions : callable, optional
        From a function that is called, to one that is recorded in its place, or None.

    Raises
    ------
    Unrecordable
        If what the function does depends on the arrays' values.

    Examples
    --------
    >>> [call.name for call in record(lambda x: np.exp(2 * x), np.ones(3)).calls]
    ['multiply', 'exp']
    """
    given = mapped(lambda array: Traced(np.asarray(array), Call("input")), examples)
    for array in leaves(given):
        array.aliased = True
    before = _expansions.set(expansions)
    try:
        with np.errstate(all="ignore"):
            returned = function(*given)
    finally:
        _expansions.reset(before)
    result = mapped(
        lambda a: (a if type(a) is Traced else Traced.constant(np.asarray(a))).call, returned
    )
    needed, waiting = set(leaves(result)), leaves(result)
    while waiting:
        fresh = set(waiting.pop().parents) - needed
        needed |= fresh
        waiting += fresh
    calls = sorted((c for c in needed if c.name != "input"), key=operator.attrgetter("number"))
    return Recording([array.call for array in leaves(given)], calls, result)
