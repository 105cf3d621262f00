import json
from pathlib import Path

import numpy as np
from PIL import Image

from kdcs_lite.experiments.data import Sources


def test_the_study_compares_five_methods(kdcs):
    Path("s.toml").write_text("""[s]
kind = "calibration"
data = { name = "mnist", train = 700, test = 50 }
size = 16
count = 64
sigma = 0.9
acquisitions = [200]
rounds = 3
stages = 2
steps = 30
""")
    kdcs("reproduce --file s.toml --workers 1 --out r")
    psnr = {row["method"]: row["psnr"] for row in json.loads(Path("r/s.json").read_text())}
    assert len(psnr) == 5 and Path("r/s.png").exists()
    assert psnr["true pairs"] > psnr["unknown scenes"] > psnr["no calibration"]
    assert "needs --photographs" in kdcs("reproduce --calibration --estimate")


def test_no_photograph_is_in_two_parts(tmp_path):
    for level in range(10):
        Image.fromarray(np.full((9, 12), 20 * level, np.uint8)).save(tmp_path / f"{level}.png")
    parts = Sources(photographs=str(tmp_path)).load("photographs", 200, 5, 30, size=8)
    assert [part.shape for part in parts] == [(200, 8, 8), (5, 8, 8), (30, 8, 8)]
    assert parts[0].max() < parts[1].min() and parts[1].max() < parts[2].min()
