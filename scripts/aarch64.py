"""Run the tests of the replay and the kernels on an emulated 64-bit Arm processor.

Usage: aarch64.py [--folder FOLDER] [PYTEST ARGUMENTS]

It needs Linux with Debian's qemu-user-static and libc6-arm64-cross. The first run installs Python
and the dependencies for aarch64 into FOLDER, with micromamba and pip.
"""

import argparse
import configparser
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
QEMU, LIBRARIES = "qemu-aarch64-static", Path("/usr/aarch64-linux-gnu")
PYTHON = (ROOT / ".python-version").read_text().strip()
PLATFORMS = ("manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64")
TESTS = ["tests/programs", "tests/nn", "tests/operators/test_hadamard.py"]


def install(folder: Path) -> None:
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    wanted = [*setup["options"]["install_requires"].split(), "hypothesis", "pytest", "pytest-xdist"]
    create = f"micromamba create -q -y --platform linux-aarch64 -c conda-forge python={PYTHON}"
    subprocess.run([*create.split(), "-p", folder], check=True)
    pip = f"-m pip install -q --no-compile --upgrade --only-binary :all: --python-version {PYTHON}"
    target = ["--target", str(folder / f"lib/python{PYTHON}/site-packages")]
    target += [f"--platform={name}" for name in PLATFORMS]
    subprocess.run([sys.executable, *pip.split(), *target, *wanted], check=True)


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--folder", type=Path, default=ROOT / ".venv/aarch64")
    args, for_pytest = parser.parse_known_args()
    folder = args.folder.resolve()
    emulated = folder / "bin/emulated-python"  # Tests that start Python again start this.
    tools = [QEMU] if emulated.exists() else [QEMU, "micromamba"]
    missing = [tool for tool in tools if not shutil.which(tool)]
    missing += [] if (LIBRARIES / "lib/ld-linux-aarch64.so.1").exists() else ["libc6-arm64-cross"]
    if missing:
        print(f"skipped: {', '.join(missing)} not found", file=sys.stderr)
        return 0
    if not emulated.exists():
        install(folder)
        start = [
            QEMU,
            "-cpu",
            "neoverse-n1",
            "-L",
            LIBRARIES,
            "-0",
            emulated,
            folder / "bin/python",
        ]
        emulated.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, start))} "$@"\n')
        emulated.chmod(0o755)
    settings = {"NUMBA_CACHE_DIR": str(folder / "kernels"), "OPENBLAS_CORETYPE": "NEOVERSEN1"}
    command = [emulated, "-m", "pytest", "-n0", *(for_pytest or TESTS)]
    return subprocess.call(command, cwd=ROOT, env=os.environ | settings)


if __name__ == "__main__":
    sys.exit(main())
