"""Each kind of instruction as machine code, through LLVM.

All have one form, `status = f(start, stop, words)`: the words hold their arguments, and the status
is 0 if all went well. A loop is written out in vectors, so LLVM has nothing to optimise, and takes
milliseconds.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from ..kernels.vector import FEATURES, VECTOR_BYTES, emit_shuffle
from .expressions import COMPARISONS, FUNCTIONS, Loop

WORD, INT, BYTE = ir.IntType(64), ir.IntType(32), ir.IntType(8)
INSTRUCTION = ir.FunctionType(INT, [WORD, WORD, WORD.as_pointer()])
PYTHON_CALL = "a call of a Python function"
LONG_SUM = 1 << 14  # terms from which a sum is kept in double precision

_addresses: dict[Any, int] = {}


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        features=",".join(FEATURES), opt=2, jit=True
    )
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


@global_compiler_lock
def addresses(kinds: Iterable[Loop | ir.FunctionType | str]) -> dict[Any, int]:
    """The code for each loop, each type of Numba kernel and PYTHON_CALL. It is compiled once."""
    module = ir.Module()
    names: dict[Any, str] = {}
    for kind in set(kinds) - _addresses.keys():
        names[kind] = f"kdcs_instruction_{len(_addresses) + len(names)}"
        function = ir.Function(module, INSTRUCTION, names[kind])
        builder = ir.IRBuilder(function.append_basic_block())
        emit = {Loop: _emit_loop, str: _emit_python_call}.get(type(kind), _emit_kernel_call)
        builder.ret(emit(builder, kind))
    if names:
        _engine().add_module(llvm.parse_assembly(str(module)))
        _engine().finalize_object()
        _addresses.update((k, _engine().get_function_address(name)) for k, name in names.items())
    return _addresses


def _word(b: Any, index: int, kind: Any) -> Any:
    place = b.gep(b.function.args[2], [WORD(index)])
    return b.load(b.bitcast(place, kind.as_pointer()))


def _emit_kernel_call(b: Any, kind: ir.FunctionType) -> Any:
    """Word 0 is the kernel. It takes places for a result and an error, then start and stop."""
    places = [b.alloca(pointer.pointee) for pointer in kind.args[:2]]
    rest = [_word(b, i, argument) for i, argument in enumerate(kind.args[4:], 1)]
    status = b.call(_word(b, 0, kind.as_pointer()), [*places, *b.function.args[:2], *rest])
    return b.zext(b.icmp_signed(">", status, INT(0)), INT)


def _emit_python_call(b: Any, _: Any) -> Any:
    """Word 0 is a function of the words' address, and word 1 a list that gets its exception.

    A callback of ctypes would drop a Ctrl-C that came while machine code ran.
    """

    def python(name: str, *args: Any) -> Any:
        signature = ir.FunctionType(WORD, [arg.type for arg in args])
        return b.call(cgutils.get_or_insert_function(b.module, signature, name), args)

    error = [b.alloca(WORD) for _ in range(3)]  # its type, value and traceback
    lock, words = python("PyGILState_Ensure"), python("PyLong_FromVoidPtr", b.function.args[2])
    result = python("PyObject_CallOneArg", _word(b, 0, WORD), words)
    with b.if_then(failed := b.icmp_unsigned("==", result, WORD(0))):
        python("PyErr_Fetch", *error)
        python("PyErr_NormalizeException", *error)
        python("PyList_Append", _word(b, 1, WORD), b.load(error[1]))
        for part in error:
            python("Py_DecRef", b.load(part))
    python("Py_DecRef", result)
    python("Py_DecRef", words)
    python("PyGILState_Release", lock)
    return b.zext(failed, INT)


def _vector_axis(loop: Loop, lanes: int) -> int:
    """The axis that costs least to take in vectors. Entries that lie apart are read one by one."""
    sizes = [loop.steps[-1][1].itemsize]
    sizes += [dtype.itemsize for operation, dtype, _ in loop.steps if operation == "read"]

    def cost(axis: int) -> float:
        count, strides = loop.axes[axis]
        apart = sum(stride not in (0, size) for stride, size in zip(strides, sizes, strict=True))
        return len(loop.steps) * math.ceil(count / lanes) / count + 2 * apart

    return min(reversed(range(len(loop.axes))), key=cost)


def _emit_loop(b: Any, loop: Loop) -> Any:
    """Outermost are the axes of the output, so that a reduction's total stays in a register."""
    dtype = loop.steps[-1][1]
    lanes = VECTOR_BYTES // max(4, *(step[1].itemsize for step in loop.steps))
    count = 1 + sum(step[0] == "read" for step in loop.steps)
    pointers = [_word(b, i, BYTE.as_pointer()) for i in range(count)]
    axes = list(loop.axes)
    length, strides = axes.pop(_vector_axis(loop, lanes)) if axes else (1, (0,) * count)
    kept, reduced = ([a for a in axes if bool(a[1][0]) == keep] for keep in (True, False))
    terms = math.prod(n for n, steps in loop.axes if not steps[0])
    total_type = np.dtype(np.float64) if terms > LONG_SUM else dtype
    # A number that no axis moves is read once.
    numbers = {
        k: _load(b, pointers[k], 0, kind, 1)
        for operation, kind, (k, *_) in loop.steps
        if operation == "read" and not any(steps[k] for _, steps in loop.axes)
    }

    def value(at: list[Any], width: int) -> Any:
        found: list[Any] = []
        for operation, kind, used in loop.steps:
            if operation == "read" and used[0] in numbers:
                found.append(emit_shuffle(b, numbers[used[0]], [0] * width))
            elif operation == "read":
                found.append(_load(b, at[used[0]], strides[used[0]], kind, width))
            elif operation == "cast":
                found.append(_cast(b, found[used[0]], loop.steps[used[0]][1], kind))
            else:
                found.append(_operate(b, operation, *(found[i] for i in used)))
        return found[-1]

    def total(at: list[Any], axes: list[Any], width: int) -> Any:
        start = {"add": 0.0, "maximum": -math.inf, "minimum": math.inf}[str(loop.reduction)]

        def add(at: list[Any], so_far: Any) -> Any:
            term = _cast(b, value(at, width), dtype, total_type)
            return _operate(b, str(loop.reduction), so_far, term)

        return _nest(b, axes, at, add, _full(_type(total_type, width), start))

    whole, rest = divmod(length, lanes)
    vectors = (whole, tuple(lanes * stride for stride in strides))

    def past_vectors(at: list[Any]) -> list[Any]:
        return [b.gep(p, [WORD(whole * lanes * s)]) for p, s in zip(at, strides, strict=True)]

    def write(at: list[Any], width: int) -> None:
        if reduced:
            _store(b, at[0], strides[0], _cast(b, total(at, reduced, width), total_type, dtype))
        else:
            _store(b, at[0], strides[0], value(at, width))

    def write_row(at: list[Any], _: None) -> None:
        if whole:
            _nest(b, [vectors], at, lambda at, _: write(at, lanes))
        if rest:
            write(past_vectors(at), rest)

    def reduce_row(at: list[Any], _: None) -> None:
        parts = [total(at, [*reduced, vectors], lanes)] if whole else []
        parts += [total(past_vectors(at), reduced, rest)] if rest else []
        lane_values = [emit_shuffle(b, p, [i]) for p in parts for i in range(p.type.count)]
        while len(lane_values) > 1:
            first, second, *others = lane_values
            lane_values = [*others, _operate(b, str(loop.reduction), first, second)]
        _store(b, at[0], 0, _cast(b, lane_values[0], total_type, dtype))

    _nest(b, kept, pointers, write_row if strides[0] or length == 1 else reduce_row)
    return INT(0)


def _nest(
    b: Any, axes: list[Any], at: list[Any], body: Callable[..., Any], carried: Any = None
) -> Any:
    """`carried = body(pointers, carried)` at every index of the axes."""
    if not axes:
        return body(at, carried)
    (count, strides), before, block = axes[0], b.block, b.append_basic_block()
    b.branch(block)
    b.position_at_end(block)
    index, so_far = b.phi(WORD), carried and b.phi(carried.type)
    moved = [
        b.gep(p, [b.mul(index, WORD(s))]) if s else p for p, s in zip(at, strides, strict=True)
    ]
    result, following = _nest(b, axes[1:], moved, body, so_far), b.add(index, WORD(1))
    for node, first, then in [(index, WORD(0), following), (so_far, carried, result)]:
        if node is not None:
            node.add_incoming(first, before)
            node.add_incoming(then, b.block)
    after = b.append_basic_block()
    b.cbranch(b.icmp_signed("<", following, WORD(count)), block, after)
    b.position_at_end(after)
    return result


def _type(dtype: np.dtype, width: int) -> ir.VectorType:
    """As it lies in memory. In registers a boolean is one bit."""
    floats = {"f": ir.FloatType(), "d": ir.DoubleType()}
    return ir.VectorType(floats.get(dtype.char, ir.IntType(8 * dtype.itemsize)), width)


def _full(kind: ir.VectorType, number: float) -> Any:
    return kind([number] * kind.count)


def _load(b: Any, pointer: Any, stride: int, dtype: np.dtype, width: int) -> Any:
    kind = _type(dtype, width)
    if stride == dtype.itemsize:
        vector = b.load(b.bitcast(pointer, kind.as_pointer()), align=1)
    else:
        vector = kind(ir.Undefined)
        for i in range(width if stride else 1):
            place = b.bitcast(b.gep(pointer, [WORD(i * stride)]), kind.element.as_pointer())
            vector = b.insert_element(vector, b.load(place, align=1), INT(i))
        vector = vector if stride else emit_shuffle(b, vector, [0] * width)
    return b.icmp_unsigned("!=", vector, kind(None)) if dtype.kind == "b" else vector


def _store(b: Any, pointer: Any, stride: int, vector: Any) -> None:
    if vector.type.element == ir.IntType(1):
        vector = b.zext(vector, ir.VectorType(BYTE, vector.type.count))
    if stride * 8 == _bits(vector.type):
        b.store(vector, b.bitcast(pointer, vector.type.as_pointer()), align=1)
        return
    for i in range(vector.type.count):
        place = b.bitcast(b.gep(pointer, [WORD(i * stride)]), vector.type.element.as_pointer())
        b.store(b.extract_element(vector, INT(i)), place, align=1)


def _bits(kind: ir.VectorType) -> int:
    return getattr(kind.element, "width", 32 if kind.element == ir.FloatType() else 64)


def _cast(b: Any, x: Any, old: np.dtype, new: np.dtype) -> Any:
    kind, signed = _type(new, x.type.count), old.kind == "i"
    if old == new:
        return x
    if new.kind == "b":
        return (b.fcmp_unordered if old.kind == "f" else b.icmp_unsigned)("!=", x, x.type(None))
    if old.kind == "b":
        return b.select(x, _full(kind, 1), kind(None))
    if old.kind == "f":
        widen = b.fpext if new.itemsize > old.itemsize else b.fptrunc
        return {"f": widen, "i": b.fptosi, "u": b.fptoui}[new.kind](x, kind)
    if new.kind == "f":
        return (b.sitofp if signed else b.uitofp)(x, kind)
    return (b.trunc if new.itemsize < old.itemsize else b.sext if signed else b.zext)(x, kind)


_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INSTRUCTIONS |= {"negative": "fneg", "where": "select"}
_INSTRUCTIONS |= {"logical_and": "and_", "logical_or": "or_", "logical_not": "not_"}
_RELATIONS = dict(zip(sorted(COMPARISONS), ("==", ">", ">=", "<", "<=", "!="), strict=True))


def _operate(b: Any, operation: str, *x: Any) -> Any:
    if operation in _INSTRUCTIONS:
        return getattr(b, _INSTRUCTIONS[operation])(*x)
    if operation in _RELATIONS:
        compare = b.fcmp_unordered if operation == "not_equal" else b.fcmp_ordered
        return compare(_RELATIONS[operation], *x)
    if operation in ("maximum", "minimum"):  # As in NumPy, NaN wins.
        first = b.fcmp_ordered(">" if operation == "maximum" else "<", *x)
        return b.select(b.or_(first, b.fcmp_unordered("uno", x[0], x[0])), *x)
    if operation in ("exp", "log"):
        return (_exp if operation == "exp" else _log)(b, *x)
    if operation in ("absolute", "sqrt"):
        return _intrinsic(b, "fabs" if operation == "absolute" else operation, *x)
    kind = x[0].type  # The rest are the C library's, a lane at a time.
    name = FUNCTIONS[operation] + "f" * (_bits(kind) == 32)
    signature = ir.FunctionType(kind.element, [kind.element] * len(x))
    function, result = cgutils.get_or_insert_function(b.module, signature, name), kind(ir.Undefined)
    for i in map(INT, range(kind.count)):
        result = b.insert_element(result, b.call(function, [b.extract_element(a, i) for a in x]), i)
    return result


def _intrinsic(b: Any, name: str, *x: Any) -> Any:
    kind = x[0].type
    name, signature = f"llvm.{name}.v{kind.count}f{_bits(kind)}", [kind] * len(x)
    return b.call(
        cgutils.get_or_insert_function(b.module, ir.FunctionType(kind, signature), name), x
    )


def _times_plus(b: Any, a: Any, c: Any, d: Any) -> Any:
    """a c + d, for a vector a. The others may be numbers."""
    given = (_full(a.type, v) if isinstance(v, float) else v for v in (c, d))
    return _intrinsic(b, "fmuladd", a, *given)


def _exp(b: Any, x: Any) -> Any:
    """eˣ = 2ᵏ eʳ for the whole k nearest x / ln 2, with Taylor's series in r = x − k ln 2."""
    kind, bits = x.type, _bits(x.type)
    digits, degree, bound = (23, 7, 105) if bits == 32 else (52, 13, 750)
    whole = ir.VectorType(ir.IntType(bits), kind.count)
    times_plus = functools.partial(_times_plus, b)
    x = _operate(b, "minimum", _operate(b, "maximum", x, _full(kind, -bound)), _full(kind, bound))
    # Adding this number rounds to a whole one, which the sum's lowest bits then hold.
    shift = _full(kind, 1.5 * 2**digits)
    shifted = times_plus(x, 1 / math.log(2), shift)
    k, power = b.fsub(shifted, shift), b.sub(b.bitcast(shifted, whole), b.bitcast(shift, whole))
    # ln 2 in two parts, of which the first is short enough for its product to be exact
    r = times_plus(k, 2.1219444005469058e-4, times_plus(k, -0.693359375, x))
    result = _full(kind, 1 / math.factorial(degree))
    for n in reversed(range(degree)):
        result = times_plus(result, r, 1 / math.factorial(n))
    half = b.ashr(power, _full(whole, 1))  # Two factors reach both infinity and the subnormals.
    for part in (half, b.sub(power, half)):
        exponent = b.add(part, _full(whole, 2 ** (bits - digits - 2) - 1))
        result = b.fmul(result, b.bitcast(b.shl(exponent, _full(whole, digits)), kind))
    return result


def _log(b: Any, x: Any) -> Any:
    """ln x = k ln 2 + 2 artanh s, for x = 2ᵏ m with m within √2 of 1, and s = (m − 1)/(m + 1)."""
    kind, bits = x.type, _bits(x.type)
    dtype, terms = (np.float32, 5) if bits == 32 else (np.float64, 11)
    whole, digits = ir.VectorType(ir.IntType(bits), kind.count), int(np.finfo(dtype).nmant)
    subnormal = b.fcmp_ordered("<", x, _full(kind, float(np.finfo(dtype).tiny)))
    word = b.bitcast(b.select(subnormal, b.fmul(x, _full(kind, 2.0**digits)), x), whole)
    k = b.ashr(b.sub(word, b.bitcast(_full(kind, 0.5**0.5), whole)), _full(whole, digits))
    m = b.bitcast(b.sub(word, b.shl(k, _full(whole, digits))), kind)
    k = b.fsub(b.sitofp(k, kind), b.select(subnormal, _full(kind, digits), kind(None)))
    s = b.fdiv(b.fsub(m, _full(kind, 1)), b.fadd(m, _full(kind, 1)))
    series = _full(kind, 2 / (2 * terms - 1))
    for n in reversed(range(terms - 1)):
        series = _times_plus(b, series, b.fmul(s, s), 2 / (2 * n + 1))
    result = _times_plus(b, k, math.log(2), b.fmul(s, series))
    # What remains: ln ∞ = ∞, NaN stays, ln 0 = −∞, and a negative number has none.
    result = b.select(b.fcmp_ordered("<", x, _full(kind, math.inf)), result, x)
    result = b.select(b.fcmp_ordered("==", x, kind(None)), _full(kind, -math.inf), result)
    return b.select(b.fcmp_ordered("<", x, kind(None)), _full(kind, math.nan), result)
