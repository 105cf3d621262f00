"""Measure speed and memory, and print a table for each section.

Needs an idle machine, and the `bench` extra for the peers. Any that is missing is skipped.
JAX is timed too if it is there. For example:

    python scripts/speed.py training inference
    python scripts/speed.py inference --batch 1 --peers openvino
"""

import argparse
import importlib.util
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # Time this checkout.
# Each section's module under benchmarks/, and the packages without which it is skipped.
SECTIONS = {
    **dict.fromkeys(("training", "inference", "admm", "admm-inference", "detnet"), ("networks",)),
    **dict.fromkeys(("blocks", "vector", "threads", "first-call"), ("networks",)),
    "layers": ("primitives", "torch"),
    "hadamard": ("primitives", "fht_cpu"),
    "tv": ("solvers", "pylops"),
    "pursuit": ("solvers",),
    "sparse": ("solvers", "pylops", "spgl1", "skimage"),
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


def print_table(section: str, options: argparse.Namespace) -> None:
    """Run a section, and print its rows as they come."""
    module = SECTIONS[section][0]
    rows = getattr(importlib.import_module(f"benchmarks.{module}"), section.replace("-", "_"))
    given = [options] if module == "networks" else [options.design] * (section == "latent")
    for i, row in enumerate(rows(*given)):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        if i == 0:
            print("|---" * len(row) + "|")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("sections", nargs="*", help=f"default: all of {', '.join(SECTIONS)}")
    add("--design", type=Path, help="for the section latent: a design for MNIST with the prior vae")
    add("--avx2", action="store_true", help="hold kdcs_lite and PyTorch to AVX2")
    add = parser.add_argument_group("the networks").add_argument
    add("--batch", type=int, nargs="+", help="only these batches")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="only these")
    add("--against", type=Path, metavar="DIR", help="also time this checkout")
    add("--rounds", type=int, help="turns for each side, of which the best counts")
    add("--compile", action="store_true", help="add torch.compile, which takes minutes")
    add("--bfloat16", action="store_true", help="add PyTorch's bfloat16 to admm and detnet")
    options = parser.parse_args()
    for section in set(options.sections) - set(SECTIONS):
        parser.error(f"unknown section {section!r}")
    if options.against and not (options.against / "kdcs_lite").is_dir():
        parser.error(f"{options.against} holds no folder kdcs_lite")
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
            pool.submit(print_table, section, options).result()
