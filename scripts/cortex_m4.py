"""Run exported C on QEMU's Cortex-M4F, count its instructions, and compare it with the host's.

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
from dataclasses import replace
from pathlib import Path

import numpy as np

from kdcs_lite import datasets, export, images, mimo, spc

TOOLS = ("cc", "arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
FLAGS = "-std=c99 -O2 -Wall -Wextra -Werror"
TARGET = "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16"
# With -icount an instruction takes 1 ns, and the board's timer ticks at 25 MHz.
QEMU = "qemu-system-arm -M mps2-an386 -nographic -semihosting -icount shift=0 -kernel board.elf"
INSTRUCTIONS_PER_TICK = 40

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


def measure(label: str, folder: Path, records: np.ndarray) -> None:
    """Print a row of the table for the export in `folder`."""
    header, data = (folder / "model.h").read_text(), records.astype("<f4").tobytes()
    name = re.findall(r"^int (\w+)_run\(", header, re.MULTILINE)[0]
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
    gap = np.max(abs(board - host) / np.maximum(abs(host), 1))
    print(f"| {label} | {instructions.max():,} | {flash / 1000:,.0f} kB | {gap:.0e} |", flush=True)


def usual_exports(folder: Path) -> None:
    rng = np.random.default_rng(0)
    H, symbols = mimo.rayleigh(100, 4, 4, rng), mimo.Constellation("16qam")
    x = symbols.points(rng.integers(4, size=(100, 8)))
    y = (H @ x[..., None] + 0.2 * mimo.rayleigh(100, 4, 1, rng)).astype(np.complex64)
    pairs = [a.reshape(100, -1).view(np.float32) for a in (H, y)]
    for name in ("lmmse", "ep"):
        export.to_c(export.detector(name, "16qam", rx=4, tx=4)).save(folder)
        measure(f"{name.upper()}, 4x4, 16-QAM", folder, np.hstack([*pairs, [[0.04, 0]] * 100]))
    digits, unseen = (images.as_images(part, 32) for part in datasets.mnist_sample())
    camera = spc.Camera.hadamard(32, count=256).simulated(0.9)
    model = spc.train(digits, camera, preset=replace(spc.PRESETS["fast"], compact=True), steps=100)
    for label, made in (
        ("Linear, calibrated, 8 bits", export.to_c(export.linear(camera), 8)),
        ("Camera, `--compact`, 8 bits", export.to_c(model, 8)),
        ("Camera, `--compact`, 32 bits", export.to_c(model)),
    ):
        made.save(folder)
        measure(label, folder, camera.read(unseen[:2]))
    camera = spc.Camera.hadamard(32, "zigzag", 256)
    export.to_c(export.general(camera, 0), 8).save(folder)
    measure("General, Hadamard, 8 bits", folder, camera.read(unseen[:1]))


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
    print("| Export | Most instructions in a call | Flash | Differs from the host by |")
    print("|---|---|---|---|")
    if args.folder:
        measure(str(args.folder), args.folder, np.atleast_2d(np.load(args.records)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            usual_exports(Path(folder))


if __name__ == "__main__":
    main()
