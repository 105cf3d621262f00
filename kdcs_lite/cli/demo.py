"""`kdcs demo`."""

from pathlib import Path
from typing import Any

from .common import Args, add_command, check_output, note


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", demo)
    parser.add_argument(
        "--out", type=Path, default=Path("kdcs-demo"), metavar="DIR", help="default: kdcs-demo"
    )
    parser.add_argument("--seconds", type=float, default=10.0, help="of training for each network")


def demo(args: Args) -> None:
    """Train four networks for a miscalibrated camera, and compare them on unseen digits."""
    from .. import plots
    from ..spc import score
    from ..spc.demo import SIGMA, run_demo

    picture = args.out / "comparison.png"
    check_output(picture, (".png",), ())
    truth, estimates = run_demo(args.seconds, note, show_progress=True)
    title = f"256 readings of 1,024 pixels, fixed error of sigma = {SIGMA}"
    print(f"{len(truth)} unseen MNIST digits, {title}:")
    rows = {"true scene": truth[:8]}
    for name, images in estimates.items():
        result = score(truth, images)
        print(f"  {name:24}{result}")
        rows[f"{name}\n{result.psnr:.1f} dB"] = images[:8]
    plots.save_figure(plots.comparison(rows, title), picture)
    print(f"wrote {picture}")
