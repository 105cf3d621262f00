"""The scripts that run on emulated processors."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from kdcs_lite import export

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.mark.parametrize("script", ["cortex_m4.py", "aarch64.py"])
def test_a_script_skips_without_its_tools(monkeypatch, capsys, script):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "argv", [script])
    assert not runpy.run_path(SCRIPTS / script)["main"]()
    assert "skipped: " in (said := capsys.readouterr().err)
    assert "qemu" in said


def test_ep_fits_its_instructions_on_a_cortex_m4(tmp_path, rng):
    script = runpy.run_path(SCRIPTS / "cortex_m4.py")
    if not all(map(shutil.which, script["TOOLS"])):
        pytest.skip("it needs arm-none-eabi-gcc and qemu-system-arm")
    export.to_c(export.detector("ep", "16qam", rx=4, tx=4), name="ep").save(tmp_path)
    records = np.hstack([rng.normal(size=(5, 40)), [[0.5, 0]] * 5])
    figures = script["measure"](tmp_path, records, timed=0)
    assert 20_000 < figures.instructions < 120_000
    assert figures.gap < 1e-3
