"""Set up a private environment in .venv if need be, then run a Python module inside it.

python scripts/run.py kdcs_lite demo
python scripts/run.py pytest

The environment has the Python that .python-version names, if that is on the PATH.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
VERSION = (ROOT / ".python-version").read_text().strip()
EXTRAS = {"pytest": "[files,test]", "ruff": "[files,lint]", "mypy": "[files,lint]"}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    extra = EXTRAS.get(sys.argv[1], "[files]")
    stamp, wanted = ENVIRONMENT / f"installed{VERSION}{extra}", (ROOT / "setup.cfg").read_bytes()
    if not (stamp.exists() and stamp.read_bytes() == wanted):
        print(f"installing kdcs_lite{extra} into {ENVIRONMENT}", file=sys.stderr)
        if not any(ENVIRONMENT.glob(f"installed{VERSION}*")):
            base = shutil.which(f"python{VERSION}") or sys.executable
            # Only an environment that this script made, for another Python, is emptied.
            clear = ["--clear"] * any(ENVIRONMENT.glob("installed*"))
            subprocess.run([base, "-m", "venv", *clear, ENVIRONMENT], cwd=ROOT, check=True)
        install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}{extra}"]
        if status := subprocess.call(install):
            sys.exit(status)
        stamp.write_bytes(wanted)
    sys.exit(subprocess.call([PYTHON, "-m", *sys.argv[1:]]))
