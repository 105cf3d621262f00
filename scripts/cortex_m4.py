"""Run exported C on QEMU's Cortex-M4F, count its instructions, and time it on the host.

Usage: cortex_m4.py                       the figures of docs/export.md
       cortex_m4.py FOLDER RECORDS.npy    your own export, on inputs (count, ...)

It needs arm-none-eabi-gcc with newlib, and qemu-system-arm. QEMU counts instructions, not cycles.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kdcs_lite import datasets, export, images, mimo, spc

TOOLS = ("cc", "arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
FLAGS = "-std=c99 -O2 -Wall -Wextra -Werror"
TARGET = "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"
# With -icount an instruction takes 1 ns, and the board's timer ticks at 25 MHz.
QEMU = "qemu-system-arm -M mps2-an386 -nographic -semihosting -icount shift=0 -kernel board.elf"
INSTRUCTIONS_PER_TICK = 40
TIMED = 5e9  # of the board's instructions: so much work is timed on the host

BOARD = """
#include "model.h"
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void _start(void);
static void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* Switch the floating-point unit on. */
    _start();
}
/* The first stack, the entry point, and the handlers of two kinds of fault. */
__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, reset, abort, abort};

int main(void)
{
    static float input[KDCS_INPUTS], output[KDCS_OUTPUTS];
    static kdcs_work scratch;
    volatile uint32_t *timer = (uint32_t *)0x40000000; /* control, value, reload */
    FILE *in = fopen("records.f32", "rb"), *out = fopen("results.f32", "wb");
    timer[2] = UINT32_MAX;
    timer[0] = 1;
    while (fread(input, sizeof input, 1, in) == 1) {
        timer[1] = UINT32_MAX;
        if (kdcs_run(input, output, &scratch))
            return 2;
        printf("%lu\\n", UINT32_MAX - timer[1]);
        fwrite(output, sizeof output, 1, out);
    }
    return fclose(out);
}
"""


class Figures(NamedTuple):
    """Bytes are of model.c and its scratch memory. `gap` is relative where results exceed 1."""

    instructions: int
    flash: int
    memory: int
    gap: float
    seconds: float

    def __str__(self) -> str:
        return (
            f"{self.instructions:,} | {self.flash / 1000:,.0f} kB | {self.memory / 1000:,.1f} kB | "
            f"{self.gap:.0e} | {self.seconds * 1e6:,.1f} µs"
        )


def measure(folder: Path, records: np.ndarray, timed: float = TIMED) -> Figures:
    """Those of the export in `folder`, for its slowest record on the board."""
    header, data = (folder / "model.h").read_text(), records.astype("<f4").tobytes()
    name = re.findall(r"^int (\w+)_run\(", header, re.MULTILINE)[0]
    real, entries = re.findall(r"(float|double) values\[(\d+)\]", header)[0]
    memory = int(entries) * (4 if real == "float" else 8)
    with tempfile.TemporaryDirectory() as scratch:

        def run(command: str, given: bytes = b"") -> bytes:
            return subprocess.check_output(command.split(), input=given, cwd=scratch)

        for file in ("model.h", "model.c", "example.c"):
            shutil.copy(folder / file, scratch)
        Path(scratch, "board.c").write_text(
            BOARD.replace("KDCS", name.upper()).replace("kdcs", name)
        )
        Path(scratch, "records.f32").write_bytes(data)
        run(f"cc {FLAGS} model.c example.c -lm -o host")
        host = np.frombuffer(run("./host", data), "f4")
        run(f"arm-none-eabi-gcc {FLAGS} {TARGET} -c model.c")
        run(
            f"arm-none-eabi-gcc {FLAGS} {TARGET} --specs=rdimon.specs board.c model.o -lm "
            "-Wl,--section-start=.vectors=0 -o board.elf"
        )
        instructions = INSTRUCTIONS_PER_TICK * np.array(run(QEMU).split(), int)
        board = np.fromfile(Path(scratch, "results.f32"), "<f4")
        flash = int(run("arm-none-eabi-size model.o").splitlines()[1].split()[0])
        repeats, start = int(timed / instructions.sum()) + 1, time.perf_counter()
        run("./host", repeats * data)
        seconds = (time.perf_counter() - start) / (repeats * len(records))
    gap = np.max(abs(board - host) / np.maximum(abs(host), 1))
    return Figures(instructions.max(), flash, memory, gap, seconds)


def usual_exports() -> Iterator[tuple[str, export.Export, np.ndarray]]:
    rng = np.random.default_rng(0)
    H, symbols = mimo.rayleigh(100, 4, 4, rng), mimo.Constellation("16qam")
    x = symbols.points(rng.integers(4, size=(100, 8)))
    y = (H @ x[..., None] + 0.2 * mimo.rayleigh(100, 4, 1, rng)).astype(np.complex64)
    pairs = [a.reshape(100, -1).view(np.float32) for a in (H, y)]
    for name in ("lmmse", "ep"):
        made = export.to_c(export.detector(name, "16qam", rx=4, tx=4))
        yield f"{name.upper()}, 4x4, 16-QAM", made, np.hstack([*pairs, [[0.04, 0]] * 100])
    digits, unseen = (images.as_images(part, 32) for part in datasets.mnist_sample())
    camera = spc.Camera.hadamard(32, count=256).simulated(0.9)
    model = spc.train(digits, camera, preset=replace(spc.PRESETS["fast"], compact=True), steps=100)
    y = camera.read(unseen[:2])
    yield "Linear, calibrated, 8 bits", export.to_c(export.linear(camera), 8), y
    for bits in (8, 32):
        yield f"Camera, `--compact`, {bits} bits", export.to_c(model, bits), y
    camera = spc.Camera.hadamard(32, "zigzag", 256)
    made = export.to_c(export.general(camera, 0), 8)
    yield "General, Hadamard, 8 bits", made, camera.read(unseen[:1])


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("records", nargs="?", type=Path)
    args = parser.parse_args()
    if args.folder and not args.records:
        parser.error("give the records too")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        print(f"skipped: {', '.join(missing)} not found", file=sys.stderr)
        return
    print("| Export | Most instructions | Flash | Scratch | Differs from the host by | Host |")
    print("|---|---|---|---|---|---|")
    if args.folder:
        print(f"| {args.folder} | {measure(args.folder, np.atleast_2d(np.load(args.records)))} |")
        return
    for label, made, records in usual_exports():
        with tempfile.TemporaryDirectory() as folder:
            made.save(folder)
            print(f"| {label} | {measure(Path(folder), records)} |", flush=True)


if __name__ == "__main__":
    main()
