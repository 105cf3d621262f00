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
    group.add_argument("--stages", type=int, help="of the unrolled network")
    group.add_argument("--batch", type=int, help="samples in each step")
    group.add_argument("--rate", type=float, help="the peak learning rate")
    group.add_argument(
        "--schedule",
        choices=("constant", "cosine", "linear", "staircase"),
        help="how the rate falls",
    )
    group.add_argument(
        "--lambda-grad",
        type=float,
        help="use the paper's losses, with this weight on the gradients",
    )
    group.add_argument("--lambda-out", type=float, help="likewise, with this weight on the outputs")
    group.add_argument("--fresh", action="store_true", help="never start from a teacher's weights")
    return group


def changed_recipe(preset: Any, paper_losses: Any, network: str, args: Args, **more: Any) -> Any:
    """The preset with the command's changes. Either λ puts the paper's losses in its place."""
    from ..training import varied

    changes = {name: getattr(args, name) for name in ("stages", "batch", "rate", "schedule")}
    changes["warm_start"] = preset.warm_start and not args.fresh
    weights = {"gradient": args.lambda_grad, "output": args.lambda_out}
    if args.lambda_grad is not None or args.lambda_out is not None:
        preset = replace(preset, distillation=paper_losses)
    return varied(preset, network, changes | more | {"distillation": weights})


def checkpoint_beside(out: str) -> Path:
    return Path(out).with_suffix(".checkpoint.npz")


@contextmanager
def resumable(out: str) -> Iterator[Path]:
    """Yield the checkpoint beside `out`, and delete it once the block has saved its result."""
    from ..files.atomic import remove_partials

    checkpoint = checkpoint_beside(out)
    if checkpoint.exists():
        note(f"resuming from {checkpoint}")
    yield checkpoint
    checkpoint.unlink(missing_ok=True)
    remove_partials(checkpoint)
