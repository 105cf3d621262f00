"""What the commands that train share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .common import Args, Parser, note


def add_budget(parser: Parser, default: str) -> Any:
    """The budget, and the changes that any preset takes. Returns the group of those changes."""
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, help=f"default: {default}")
    budget.add_argument("--steps", type=int, help="a budget that resumes to the very same weights")
    group = parser.add_argument_group("changes to the preset")
    group.add_argument("--stages", type=int)
    group.add_argument("--batch", type=int)
    group.add_argument("--rate", type=float, help="the peak learning rate")
    group.add_argument("--schedule", choices=("constant", "cosine", "linear", "staircase"))
    group.add_argument("--lambda-grad", type=float, help="the weight of the gradient loss")
    group.add_argument("--lambda-out", type=float, help="the weight of the output loss")
    return group


def changed(settings: Any, **changes: Any) -> Any:
    """A copy of a dataclass with those of the changes that are not None."""
    return replace(
        settings, **{name: value for name, value in changes.items() if value is not None}
    )


def changed_recipe(preset: Any, args: Args, **more: Any) -> Any:
    schedule = changed(preset.schedule, rate=args.rate, shape=args.schedule)
    weights = changed(preset.distillation, gradient=args.lambda_grad, output=args.lambda_out)
    return changed(preset, schedule=schedule, distillation=weights, batch=args.batch, **more)


@contextmanager
def resumable(out: str) -> Iterator[Path]:
    """Yield the checkpoint beside `out`, and delete it once the block has saved its result."""
    checkpoint = Path(out).with_suffix(".checkpoint.npz")
    if checkpoint.exists():
        note(f"resuming from {checkpoint}")
    yield checkpoint
    checkpoint.unlink(missing_ok=True)
