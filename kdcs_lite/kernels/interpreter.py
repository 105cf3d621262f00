"""Running a compiled program over the pieces of a batch, on several threads and without the GIL.

A program is an array of words: a header, the bytes in a sample of each of its arrays (0 for one
that all samples share), and then instructions. Each is

    function, count, parts, size,   `size` arguments,   the base that is added to each

Base 0 is nothing, base 1 is working memory, and the rest are the arrays, from the piece's first
sample. `function(start, stop, arguments)` covers range(count), in `parts` that threads can share.

Threads form crews. A crew takes one piece at a time through the whole program, in its own memory.
Its first thread posts parts to the others' mailboxes, and takes back any that they have not begun,
so nothing waits for a thread that is absent.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .compiler import inlined, intrinsic, kernel, subroutine
from .counters import change, claim, pause, publish, read, wait_for
from .vector import Pointer, address, on_cache_line, release

# A program's header. From TAIL on, instructions add to totals, so pieces take them in order.
PIECE, TAIL, END, ARRAYS, MEMORY, MOST_ARGUMENTS, HEADER = range(7)
# A mailbox, and the states of its work
STATE, INSTRUCTION, PART, CONTEXT, STATUS = range(5)
HELD, AWAKE = 8, 9
IDLE, POSTED, BEGUN = range(3)
BOX = 16
# A job, which is one call of `run`. The first two count pieces, and lie a cache line apart.
CLAIMED, ADDED = 0, 8
FAILED, PROGRAM, SAMPLES, LAST, CREWS, SPACE, BOXES, DATA = range(16, 24)
DATA_FIELD = object.__basicsize__ // 8  # where NumPy's C interface keeps an array's address
MOST_SHARED_ARGUMENTS = 256  # words, of an instruction with several parts
LINGER = 3500  # pauses for which a worker stays ready after a job: a millisecond or two


@intrinsic
def _pointer(_: Any, word: Any) -> Any:
    kind = cgutils.intp_t.as_pointer()
    return types.CPointer(types.intp)(types.intp), lambda _, b, __, args: b.inttoptr(args[0], kind)


@intrinsic
def _word(_: Any, pointer: Any) -> Any:
    return types.intp(pointer), lambda _, b, __, args: b.ptrtoint(args[0], cgutils.intp_t)


@intrinsic
def _call(_: Any, function: Any, start: Any, stop: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [arg.type for arg in args[1:]])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.int32(types.intp, types.intp, types.intp, arguments), emit


@inlined
def _post(box: Pointer, instruction: Pointer, part: int, context: Pointer) -> None:
    box[INSTRUCTION], box[PART], box[CONTEXT] = _word(instruction), part, _word(context)
    publish(box + STATE, POSTED)


@inlined
def _take_back(box: Pointer) -> bool:
    """Whether the work is still to be done. If it was begun, this waits for its end."""
    if read(box + STATE) == POSTED and change(box + STATE, POSTED, IDLE):
        return True
    wait_for(box + STATE, IDLE)
    return False


@inlined
def _do_part(instruction: Pointer, part: int, bases: Pointer, arguments: Pointer) -> int:
    """Its status. Each thread has its own `arguments`, since sharing a cache line is slow."""
    function, count, parts, size = instruction[0], instruction[1], instruction[2], instruction[3]
    for i in range(size):
        arguments[i] = instruction[4 + i] + bases[instruction[4 + size + i]]
    if parts == 1:
        return _call(function, 0, count, arguments)
    return _call(function, count * part // parts, count * (part + 1) // parts, arguments)


@subroutine
def _execute(code: Pointer, at: int, end: int, bases: Pointer, helpers: Pointer, gap: int) -> bool:
    """Run instructions, and say whether all succeeded. Mailbox k is at helpers + k gap."""
    arguments = on_cache_line(bases + (code[ARRAYS] + 2))
    while at < end:
        instruction, parts = code + at, code[at + 2]
        at += 4 + 2 * code[at + 3]
        for k in range(1, parts):
            _post(helpers + k * gap, instruction, k, bases)
        failed = _do_part(instruction, 0, bases, arguments) != 0
        for k in range(1, parts):
            box = helpers + k * gap
            status = _do_part(instruction, k, bases, arguments) if _take_back(box) else box[STATUS]
            failed |= status != 0
        if failed:
            return False
    return True


@subroutine
def _lead_crew(crew: int, job: Pointer) -> None:
    code, helpers, gap = _pointer(job[PROGRAM]), _pointer(job[BOXES]) + crew * BOX, job[CREWS] * BOX
    bases = _pointer(job[SPACE] + crew * code[MEMORY])
    bases[0], bases[1] = 0, _word(on_cache_line(bases + (code[ARRAYS] + 10 + code[MOST_ARGUMENTS])))
    while True:
        piece = claim(job + CLAIMED)
        if piece >= job[LAST]:
            return
        first = min(piece * code[PIECE], job[SAMPLES] - code[PIECE])
        for k in range(code[ARRAYS]):
            bases[2 + k] = job[DATA + k] + first * code[HEADER + k]
        good = not read(job + FAILED)
        good = good and _execute(code, HEADER + code[ARRAYS], code[TAIL], bases, helpers, gap)
        if code[TAIL] < code[END]:
            wait_for(job + ADDED, piece)
            good = good and _execute(code, code[TAIL], code[END], bases, helpers, gap)
            claim(job + ADDED)
        if not good:
            publish(job + FAILED, 1)


@kernel
def run(
    program: np.ndarray,
    objects: np.ndarray,
    samples: int,
    first: int,
    last: int,
    crews: int,
    space: np.ndarray,
    boxes: np.ndarray,
) -> bool:
    """Run the pieces from `first` up to `last`, and say whether all succeeded.

    `objects` holds the `id` of each array. A piece that would pass the last sample moves back.
    """
    words = np.zeros(DATA + len(objects), np.intp)
    job, mail = address(words), address(boxes)
    job[CLAIMED], job[ADDED], job[LAST], job[SAMPLES], job[CREWS] = (
        first,
        first,
        last,
        samples,
        crews,
    )
    job[PROGRAM], job[BOXES] = _word(address(program)), _word(mail)
    job[SPACE] = _word(address(space))
    for k in range(len(objects)):
        job[DATA + k] = _pointer(objects[k])[DATA_FIELD]
    for crew in range(1, crews):
        _post(mail + crew * BOX, _pointer(0), crew, job)
    _lead_crew(0, job)
    for crew in range(1, crews):
        _take_back(mail + crew * BOX)  # A crew that never began has no piece left to take.
    return not words[FAILED]


@kernel
def serve(mailbox: np.ndarray) -> None:
    """Do what is posted, until nothing has come for a while and no job holds this thread."""
    box, idle, arguments = address(mailbox), 0, np.empty(MOST_SHARED_ARGUMENTS, np.intp)
    while idle < LINGER or read(box + HELD):
        idle += 1
        if pause(box + STATE, POSTED, idle) and change(box + STATE, POSTED, BEGUN):
            instruction, context = _pointer(box[INSTRUCTION]), _pointer(box[CONTEXT])
            if box[INSTRUCTION]:
                box[STATUS] = _do_part(instruction, box[PART], context, address(arguments))
            else:
                _lead_crew(box[PART], context)
            publish(box + STATE, IDLE)
            idle = 0
    publish(box + AWAKE, 0)
    release(arguments)
