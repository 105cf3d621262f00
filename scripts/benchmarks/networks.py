"""The two published networks beside PyTorch, in samples a second."""

import json
import os
import subprocess
import sys
from pathlib import Path

from kdcs_lite.timing import best_seconds

from .measure import Table

JOBS = ("infer", "train", "distill")
ONE_THREAD = dict.fromkeys(("KDCS_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Without the processor's own instructions, bfloat16 is too slow to time on a large batch.
HAS_BF16 = sys.platform == "linux" and "bf16" in Path("/proc/cpuinfo").read_text()


def _table(network: str, peer: Path, runs: list[tuple[str, int, str]], repeated: int) -> Table:
    """Runs are (side, batch, variant). The first `repeated` take turns, and keep their best."""
    commands = {"kdcs_lite": ["-m", "kdcs_lite", "bench", "--json"], "PyTorch": [peer]}
    found: dict[tuple, list[dict]] = {run: [] for run in runs}
    for side, batch, variant in runs + runs[:repeated]:
        command = [sys.executable, *commands[side], network, "--batch", str(batch)]
        command += ["--bf16"] * (variant == "bfloat16")
        environment = os.environ | (ONE_THREAD if variant == "one thread" else {})
        found[side, batch, variant] += [
            json.loads(subprocess.check_output(command, env=environment))
        ]
    yield "", "Batch", "Inference", "Training step", "Distillation step", "Peak memory"
    for side, batch, variant in sorted(runs, key=lambda run: (run[2] == "one thread", run[1])):
        best = {k: max(line[k] for line in found[side, batch, variant]) for k in (*JOBS, "peak_mb")}
        rates = (f"{best[job]:,.{int(best[job] < 1000)}f}" for job in JOBS)
        yield f"{side}, {variant}".strip(", "), f"{batch:,}", *rates, f"{best['peak_mb']:,} MB"


def _both(batch: int, variant: str = "") -> list[tuple[str, int, str]]:
    return [(side, batch, variant) for side in ("kdcs_lite", "PyTorch")]


def admm(peer: Path) -> Table:
    others = [
        ("PyTorch", 16, ""),
        ("PyTorch", 32 if HAS_BF16 else 1, "bfloat16"),
        ("kdcs_lite", 600, ""),
    ]
    return _table("admm", peer, _both(32) + _both(1) + _both(16, "one thread") + others, 4)


def detnet(peer: Path) -> Table:
    others = [("PyTorch", 5000 if HAS_BF16 else 500, "bfloat16")]
    yield from _table("detnet", peer, _both(5000) + _both(1) + _both(500) + others, 2)
    # Only now, since each process above counts this one's memory too.
    from .functions import detection

    seconds = best_seconds(detection("ep", 30, 60, "bpsk")(5000))
    yield "kdcs_lite's `ep` in its place", "5,000", f"{5000 / seconds:,.0f}", "", "", ""
