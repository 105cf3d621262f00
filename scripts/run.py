"""Set up a private environment in .venv if need be, then run a Python module inside it.

python scripts/run.py kdcs_lite demo
python scripts/run.py pytest
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = {"pytest": "[files,test]", "ruff": "[files,lint]", "mypy": "[files,lint]"}

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    extra = EXTRAS.get(sys.argv[1], "[files]")
    stamp, wanted = ENVIRONMENT / f"installed{extra}", (ROOT / "setup.cfg").read_bytes()
    if not (stamp.exists() and stamp.read_bytes() == wanted):
        print(f"installing kdcs_lite{extra} into {ENVIRONMENT}", file=sys.stderr)
        if not any(ENVIRONMENT.glob("installed*")):
            venv.create(ENVIRONMENT, with_pip=True)
        install = [PYTHON, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}{extra}"]
        if status := subprocess.call(install):
            sys.exit(status)
        stamp.write_bytes(wanted)
    sys.exit(subprocess.call([PYTHON, "-m", *sys.argv[1:]]))
