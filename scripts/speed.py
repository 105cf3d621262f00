"""Measure speed and memory, and write the tables into docs/speed.md.

Needs an idle machine, and the `bench` extra for the peers. Any that is missing is skipped.
JAX is timed too if it is there. For example:

    python scripts/speed.py training inference --print-only
    python scripts/speed.py inference --batch 1 --peers openvino
"""

import argparse
import importlib.util
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "speed.md"
sys.path.insert(1, str(PAGE.parent.parent))  # Time this checkout, whatever is installed.
# Each section's module under benchmarks/, and the packages without which it is skipped.
SECTIONS = {
    **dict.fromkeys(("training", "inference", "admm", "admm-inference", "detnet"), ("networks",)),
    **dict.fromkeys(("blocks", "vector", "threads", "first-call"), ("networks",)),
    "layers": ("primitives", "torch"),
    "hadamard": ("primitives", "fht_cpu"),
    "tv": ("solvers", "pylops"),
    "pursuit": ("solvers",),
    "latent": ("solvers", "torch"),
    "functions": ("functions",),
    "commands": ("commands",),
}
PEERS = ("openvino", "onnxruntime", "torch", "jax")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def table(section: str, options: argparse.Namespace) -> str:
    """Run a section, and print its rows as they come."""
    module = SECTIONS[section][0]
    rows = getattr(importlib.import_module(f"benchmarks.{module}"), section.replace("-", "_"))
    given = [options] if module == "networks" else [options.design] * (section == "latent")
    lines = []
    for row in rows(*given):
        lines.append(f"| {' | '.join(map(str, row))} |")
        print(lines[-1], flush=True)
        if len(lines) == 1:
            lines.append("|---" * len(row) + "|")
    return "\n".join(lines)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    add("--design", type=Path, help="for the section latent: a design for MNIST with the prior vae")
    add("--avx2", action="store_true", help="hold kdcs_lite and PyTorch to AVX2")
    add("--print-only", action="store_true", help="leave the page as it is")
    add = parser.add_argument_group("the networks").add_argument
    add("--batch", type=int, nargs="+", help="only these batches; the page is left as it is")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="only these; likewise")
    add("--against", type=Path, metavar="DIR", help="also time this checkout; likewise")
    add("--rounds", type=int, help="turns for each side, of which the best counts")
    add("--compile", action="store_true", help="add torch.compile, which takes minutes")
    add("--bfloat16", action="store_true", help="add PyTorch's bfloat16 to admm and detnet")
    options = parser.parse_args()
    for section in set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {section!r}")
    if options.against and not (options.against / "kdcs_lite").is_dir():
        parser.error(f"{options.against} holds no folder kdcs_lite")
    options.print_only |= bool(options.batch or options.against or options.peers != PEERS)
    return options


if __name__ == "__main__":
    options = parse()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    os.environ.update(AVX2 if options.avx2 else {})
    for section in options.sections or SECTIONS:
        missing = [name for name in SECTIONS[section][1:] if not importlib.util.find_spec(name)]
        missing += ["--design"] * (section == "latent" and not options.design)
        print(f"\n{section}" + f": skipped, as it needs {', '.join(missing)}" * bool(missing))
        if missing:
            continue
        sys.stdout.flush()
        # A new process has neither another section's threads nor its memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            text = pool.submit(table, section, options).result()
        if not options.print_only and "| skipped: " not in text:
            old = rf"(?<=<!-- {section}{' avx2' * options.avx2} -->\n)(\|.*\n)*"
            PAGE.write_text(re.sub(old, f"{text}\n", PAGE.read_text("utf-8")), "utf-8")
