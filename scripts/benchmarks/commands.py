"""Each command as a whole process, on a small input and a large one, with a warm cache."""

import contextlib
import subprocess
import sys
import tempfile

from .measure import Table, duration, run_kdcs

# In another process, since a command's peak memory counts its parent's.
DATA = """
import numpy as np
from kdcs_lite import datasets, design, mimo
for n in (1, 100, 10_000):
    np.save(f"x{n}", np.resize(datasets.mnist_sample()[0], (n, 28, 28)))
    np.save(f"s{n}", s := datasets.power_law_sparse(n, 777))
    np.save(f"r{n}", s @ design.draw_matrix(np.ones(777), 53).T)
    np.save(f"H{n}", H := mimo.rayleigh(n, 11, 7, np.random.default_rng(0)))
    np.save(f"v{n}", H.sum(axis=2) * (3 + 5j) / 42**0.5)
np.save("A", design.draw_matrix(np.ones(777), 53))
"""
PATTERNS = "--size 32 --order zigzag --count 300"
DETECTION = "--modulation 64qam --noise-var 0.01"
LINK = "--tx 5 --rx 7 --modulation 64qam --convention receive"
DESIGN = "--measurements 53 --noise-var 0 --prior nonneg-sparse"
# What # stands for, its two values, and the command. Later ones read what earlier ones wrote.
COMMANDS = (
    ("patterns", (1, 4096), "spc patterns --size 64 --order zigzag --count # --out p.npy"),
    ("images", (100, 10_000), f"spc simulate --images x#.npy {PATTERNS} --sigma 0.3 --out y#.npy"),
    (
        "pairs",
        (100, 10_000),
        f"spc calibrate --images x#.npy --readings y#.npy {PATTERNS} --out c.npz",
    ),
    (
        "images; 20 steps",
        (100, 10_000),
        "spc train --images x#.npy --calibration c.npz --steps 20 --out m.npz",
    ),
    ("", (1,), "spc simulate --images x#.npy --calibration c.npz --out y#.npy"),
    ("images; a model", (1, 10_000), "spc reconstruct y#.npy --model m.npz --out o.npy"),
    ("images; the default", (1, 100), f"spc reconstruct y#.npy {PATTERNS} --out o.npy"),
    (
        "of 10,000 images",
        (1, 10_000),
        "spc evaluate --images x10000.npy --readings y10000.npy --model m.npz --first #",
    ),
    (
        "vectors; 7x11 64-QAM",
        (1, 10_000),
        f"mimo detect --channels H#.npy --received v#.npy {DETECTION} --out o.npz",
    ),
    ("steps; 5x7 64-QAM", (1, 50), f"mimo train {LINK} --snr 20 30 --steps # --out d.npz"),
    (
        "vectors; 5x7 64-QAM",
        (1, 10_000),
        f"mimo ber {LINK} --snr 25 --errors # --max-vectors # --out b",
    ),
    ("signals; `auto`", (100, 10_000), f"design fit s#.npy {DESIGN} --trials 500 --out f.npz"),
    ("rows", (1, 10_000), "design matrix f.npz --measurements # --out o.npy"),
    ("signals", (1, 10_000), "design recover r#.npy --matrix A.npy --design f.npz --out o.npy"),
    (
        "signals",
        (100, 10_000),
        f"design compare s#.npy {DESIGN} --methods uniform proportional --out NEW",
    ),
    ("bits", (32, 8), "export m.npz --bits # --images x100.npy --out firmware"),
)


def commands() -> Table:
    yield "`kdcs`", "Sizes", "Small", "Large"
    yield "`--help`", "", duration(min(run_kdcs("--help")[1] for _ in range(3))), ""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        subprocess.check_call([sys.executable, "-c", DATA])
        for what, sizes, command in COMMANDS:
            cells = []
            for i, size in enumerate((sizes[0], *sizes)):  # The first run warms the cache.
                _, seconds, peak = run_kdcs(command.replace("#", str(size)).replace("NEW", f"n{i}"))
                cells.append(f"{duration(seconds)}, {peak} MB")
            if what:
                name = " ".join(command.split()[:2]).removesuffix(" m.npz")
                yield f"`{name}`", f"{sizes[0]:,} / {sizes[1]:,} {what}", *cells[1:]
