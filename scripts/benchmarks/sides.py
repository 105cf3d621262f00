"""The sides of a comparison, each in a process of its own, taking turns.

So no side meets another's threads or memory, and a slow spell of the host falls on all of them.
"""

import importlib.util
import json
import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from kdcs_lite.timing import peak_megabytes

from .measure import SETTLING_SECONDS

SCRIPTS = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Side:
    """`setup` names a function of this package that takes `arguments` and returns a Turn.

    `needs` are the modules without which the side is skipped.
    """

    label: str
    setup: str
    arguments: tuple = ()
    needs: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def missing(self) -> list[str]:
        return [name for name in self.needs if not importlib.util.find_spec(name)]


def take_turns(sides: Sequence[Side], rounds: int) -> list[dict[str, float]]:
    """For each side, its least seconds for each job and its greatest `peak_mb`."""

    def answer(side: Side, process: subprocess.Popen) -> dict[str, float]:
        if not (line := process.stdout.readline()):
            raise SystemExit(f"failed: {side.label}")
        time.sleep(SETTLING_SECONDS)
        return json.loads(line)

    with ExitStack() as stack:
        processes, turns = [], [[] for _ in sides]
        for side in sides:
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, side.setup, json.dumps(side.arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                cwd=SCRIPTS,
                env=os.environ | {"PYTHONPATH": str(SCRIPTS.parent)} | side.environment,
            )
            processes.append(stack.enter_context(process))
            answer(side, process)  # It chooses its settings while the others are idle.
        for _ in range(rounds):
            for side, process, own in zip(sides, processes, turns, strict=True):
                print(file=process.stdin, flush=True)
                own.append(answer(side, process))
    return [
        {job: (max if job == "peak_mb" else min)(turn[job] for turn in own) for job in own[0]}
        for own in turns
    ]


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever an engine prints is no answer.
    turn = pkgutil.resolve_name(f"benchmarks.{sys.argv[1]}")(*json.loads(sys.argv[2]))
    print("{}", file=answers, flush=True)
    for _ in sys.stdin:
        seconds = turn()
        print(json.dumps({"peak_mb": peak_megabytes()} | seconds), file=answers, flush=True)
