"""Measure speed and memory, and write the tables into docs/speed.md.

Needs the `bench` extra and an idle machine. The sections admm and detnet need --peer, a PyTorch
script with the options and the JSON line of `kdcs bench`. The section latent needs --design.
"""

import argparse
import importlib
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "speed.md"
# Each section's module under benchmarks/, and the option that it needs.
SECTIONS = {
    "admm": ("networks", "peer"),
    "detnet": ("networks", "peer"),
    "layers": ("primitives", None),
    "hadamard": ("primitives", None),
    "tv": ("solvers", None),
    "pursuit": ("solvers", None),
    "latent": ("solvers", "design"),
    "functions": ("functions", None),
    "commands": ("commands", None),
}
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def table(section: str, *given: Path) -> str:
    """Run a section, and print its rows as they come."""
    rows = getattr(importlib.import_module(f"benchmarks.{SECTIONS[section][0]}"), section)(*given)
    lines = []
    for row in rows:
        lines.append(f"| {' | '.join(map(str, row))} |")
        print(lines[-1], flush=True)
    return "\n".join([lines[0], "|---" * len(row) + "|", *lines[1:]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    parser.add_argument("--peer", type=Path)
    parser.add_argument("--design", type=Path, help="a design for MNIST with the prior vae")
    parser.add_argument(
        "--avx2",
        action="store_true",
        help="hold both sides to AVX2; the page has admm and detnet so",
    )
    parser.add_argument("--print-only", action="store_true", help="leave the page as it is")
    args = parser.parse_args()
    for section in (sections := args.sections or SECTIONS):
        if section not in SECTIONS:
            parser.error(f"unknown section {section!r}")
        if (option := SECTIONS[section][1]) and not getattr(args, option):
            parser.error(f"{section} needs --{option}")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ.update(AVX2 if args.avx2 else {})
    for section in sections:
        given = [getattr(args, option)] if (option := SECTIONS[section][1]) else []
        # A new process has neither another section's threads nor its memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            text = pool.submit(table, section, *given).result()
        if not args.print_only:
            old = rf"(?<=<!-- {section}{' avx2' * args.avx2} -->\n)(\|.*\n)*"
            PAGE.write_text(re.sub(old, f"{text}\n", PAGE.read_text("utf-8")), "utf-8")
