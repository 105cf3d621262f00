"""From a model to its C files."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import checks
from ..errors import InputError
from ..files.atomic import PathLike
from .folders import save_export, signed
from .functions import Exportable, Function, described, function_of, plain
from .primitives import Translation
from .rounding import rounded

FILES = ("model.h", "model.c", "example.c", "report.txt")
PRECISIONS = {"single": np.float32, "double": np.float64}

HEADER = """\
/* C99, with no heap and no state: link with -lm. */
#ifndef {NAME}_MODEL_H
#define {NAME}_MODEL_H

#ifdef __cplusplus
extern "C" {{
#endif

/* {reads} */
#define {NAME}_INPUTS {inputs}
/* {writes} */
#define {NAME}_OUTPUTS {outputs}

/* Scratch memory. It needs no setting up, and each thread needs its own. */
typedef struct {{
    {real} values[{work}];
}} {name}_work;

/* Returns 0, or 1 if {failure}. */
int {name}_run(const float *input, float *output, {name}_work *scratch);

#ifdef __cplusplus
}}
#endif
#endif
"""

SOURCE = """\
/* Recorded from the operations that the model performs in Python. */
#include "model.h"

/* An overflow must reach the output, where it is noticed, even under -ffast-math or /fp:fast. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__ || defined(_M_FP_FAST)
#if defined(__clang__) || defined(_MSC_VER)
#pragma float_control(precise, on)
#else
#pragma GCC optimize("no-fast-math")
#endif
#endif

#include <math.h>
#include <stdint.h>

typedef {real} real;

#if defined(__clang__)
#define UNROLL _Pragma("unroll")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define UNROLL _Pragma("GCC unroll 8")
#else
#define UNROLL
#endif

#ifdef __FP_FAST_FMA{F} /* GCC has one instruction for it, and under -std=c99 would take two. */
#define MULTIPLY_ADD __builtin_fma{f}
#else
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

{constants}

{functions}

/* By the exponent's bits: a compiler may be told to assume that isfinite() is true. */
static int finite_values(const float *values, long count)
{{
    volatile union {{
        float value;
        uint32_t bits;
    }} word;
    for (long i = 0; i < count; i++) {{
        word.value = values[i];
        if ((word.bits & 0x7f800000) == 0x7f800000)
            return 0;
    }}
    return 1;
}}

int {name}_run(const float *input, float *output, {name}_work *scratch)
{{
    real *work = scratch->values;
    if (!finite_values(input, {NAME}_INPUTS){negative})
        return 1;
{calls}
    return !finite_values(output, {NAME}_OUTPUTS);
}}
"""

EXAMPLE = """\
/* Reads float32 records on standard input, and writes a float32 result for each. */
#include "model.h"

#include <stdio.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

int main(void)
{{
    static float input[{NAME}_INPUTS], output[{NAME}_OUTPUTS];
    static {name}_work scratch;
    size_t bytes;
#ifdef _WIN32 /* Text mode would change the bytes 10, 13 and 26. */
    if (_setmode(0, _O_BINARY) < 0 || _setmode(1, _O_BINARY) < 0)
        return 1;
#endif
    while ((bytes = fread(input, 1, sizeof input, stdin)) == sizeof input) {{
        if ({name}_run(input, output, &scratch)) {{
            fputs("{failure}\\n", stderr);
            return 2;
        }}
        if (fwrite(output, sizeof output, 1, stdout) != 1)
            return 1;
    }}
    if (bytes || ferror(stdin)) {{
        fputs("the last record is cut short: each has {inputs} float32 values\\n", stderr);
        return 2;
    }}
    return fflush(stdout) != 0;
}}
"""

REPORT = """\
input: {inputs} float32 values: {reads}
output: {outputs} float32 values: {writes}
constant memory: {constant_bytes:,} bytes, without the code
working memory: {working_bytes:,} bytes, without the input and the output
operations for each call: {operations:,}, in {real}
"""


@dataclass(frozen=True)
class Export:
    """A model as C.

    Attributes
    ----------
    texts : dict of str to str
        Each file's content, by name.
    constant_bytes, working_bytes : int
        Memory, without the code, the input and the output.
    operations : int
        For each call. A multiply-add counts as two.
    """

    texts: dict[str, str]
    constant_bytes: int
    working_bytes: int
    operations: int

    def save(self, folder: PathLike, *, force: bool = False) -> list[str]:
        """Write the files, in place of an earlier export of the same name.

        Parameters
        ----------
        folder : path
            An `example.c` that was edited there is kept. If any other file was edited, or is
            another model's or not an export's at all, nothing is written.
        force : bool
            Replace every file, whatever it holds.

        Returns
        -------
        list of str
            The names of the files written.
        """
        return save_export(self.texts, folder, force)


def to_c(
    model: Exportable,
    bits: int = 32,
    name: str = "kdcs",
    *,
    rx: int | None = None,
    tx: int | None = None,
    precision: str | None = None,
) -> Export:
    """C for one acquisition, received vector or sample at a time.

    Parameters
    ----------
    model : spc.Model, mimo.Model, unrolled.Model or Function
    bits : {8, 16, 32}
        Of the weights; see `rounded`.
    name : str
        Begins every public C name.
    rx, tx : int, optional
        A detector's antennas, if they are not those that it trained with.
    precision : {"single", "double"}, optional
        Of the arithmetic. By default single, unless your own weights or examples are float64.

    Returns
    -------
    Export

    Examples
    --------
    >>> made = to_c(Function.of(np.tanh, x=np.ones((1, 3), np.float32)))
    >>> list(made.texts)
    ['model.h', 'model.c', 'example.c', 'report.txt']
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,23}", name):
        raise InputError(
            f"the name must be a letter, then up to 23 letters, digits or _, not {name!r}"
        )
    function = function_of(rounded(model, bits), rx, tx)
    if precision is None:
        precision = "double" if _is_double(function) else "single"
    checks.one_of(precision, PRECISIONS, "precision")
    p = Translation(PRECISIONS[precision])
    if p.suffix and function.in_single:
        function = replace(function, compute=function.in_single)
    recording = function.recorded({})
    given = _parameter(p, "input", recording.inputs)
    arrays = [
        p.copy(part, dtype=call.dtype) for part, call in zip(given, recording.inputs, strict=True)
    ]
    results = p.translate(recording, arrays)
    for part, result in zip(_parameter(p, "output", results), results, strict=True):
        p.assign(part, result)
    inputs, outputs = (sum(math.prod(a.shape) for a in side) for side in (given, results))
    work, stored = p.place_buffers(), sum(c.array.nbytes for c in p.constants.values())
    checks.fits_memory(40 * stored, "the C source", "export a smaller model")
    sizes = {
        "constant_bytes": stored,
        "working_bytes": work * p.dtype.itemsize,
        "operations": p.operations,
    }
    fields = sizes | {
        "name": name,
        "NAME": name.upper(),
        "real": "float" if p.suffix else "double",
        "f": p.suffix,
        "F": p.suffix.upper(),
        "inputs": inputs,
        "outputs": outputs,
        "reads": described(function),
        "writes": plain(function.writes),
        "work": work,
        "negative": "".join(f" || input[{inputs - 1 - i}] < 0" for i in range(function.variances)),
        "failure": "an input or an output is not finite"
        + ", or a variance is negative" * bool(function.variances),
        "constants": "\n".join(_definition(*p.named[c], c.array) for c in p.constants.values()),
        "functions": "\n\n".join(text.replace("NAME", f) for text, f in p.functions.items()),
        "calls": "\n".join(f"    {f}({', '.join(map(p.argument, args))});" for f, args in p.calls),
    }
    texts = [signed(template.format(**fields)) for template in (HEADER, SOURCE, EXAMPLE)]
    texts.append(REPORT.format(**fields))
    return Export(dict(zip(FILES, texts, strict=True)), **sizes)


def _is_double(function: Function) -> bool:
    """By its weights, or if it has none by its inputs."""
    return any(a.dtype == "float64" for a in (function.params or function.inputs).values())


def _parameter(p: Translation, name: str, arrays: Sequence[Any]) -> list[np.ndarray]:
    """The caller's floats, as parts with the shapes of these arrays, one after the other."""
    ends = np.cumsum([math.prod(a.shape) for a in arrays])
    parts = np.split(p.parameter(name, [ends[-1]]), ends[:-1])
    return [part.reshape(a.shape) for part, a in zip(parts, arrays, strict=True)]


def _definition(name: str, ctype: str, array: np.ndarray) -> str:
    style, across = {"float32": ("%.8ef,", 6), "float64": ("%.16e,", 4)}.get(
        array.dtype.name, ("%d,", 20)
    )
    numbers = [style % number for number in array.ravel().tolist()]
    lines = ("    " + " ".join(numbers[i : i + across]) for i in range(0, len(numbers), across))
    values = re.sub("nanf?", "NAN", re.sub("inff?", "INFINITY", "\n".join(lines)))
    return f"static const {ctype} {name}[{array.size}] = {{\n{values}\n}};"
