"""The speed script runs from a checkout. No time is judged."""

import re
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

SCRIPTS = Path(__file__).parent.parent / "scripts"


def test_a_row_runs_beside_another_checkout():
    command = [SCRIPTS / "speed.py", "vector", "--rounds", "1", "--against", SCRIPTS.parent]
    printed = subprocess.check_output([sys.executable, *command], encoding="utf-8")
    assert re.search(r"\| kdcs_lite in \S+ \| [\d.]+ \w+ \| [\d.]+x \|", printed)


def test_a_missing_peer_is_named_and_the_others_are_compared(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    from benchmarks import networks

    engines = {"torch": ("There", ("numpy",)), "jax": ("Absent", ("no_such_engine",))}
    monkeypatch.setattr(networks, "ENGINES", engines)
    monkeypatch.setattr(networks, "take_turns", lambda *_: [{"train": 0.004}, {"train": 0.01}])
    options = Namespace(batch=None, peers=engines, against=None, compile=False, rounds=1)
    assert list(networks.training(options))[1:] == [
        ("kdcs_lite", "8", "2,000", ""),
        ("There", "8", "800", "2.50x"),
        ("Absent", "8", "skipped: it needs no_such_engine"),
    ]
