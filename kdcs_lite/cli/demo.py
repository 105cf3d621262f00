"""`kdcs demo`."""

from pathlib import Path
from typing import Any

from .common import Args, add_command, check_output, note


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "demo", demo)
    parser.add_argument(
        "--out", type=Path, default=Path("kdcs-demo"), metavar="DIR", help="default: kdcs-demo"
    )
    parser.add_argument("--seconds", type=float, default=8.0, help="of training for each network")


def demo(args: Args) -> None:
    """Reconstruct a real acquisition, then compare remedies for a miscalibrated camera."""
    from .. import plots
    from ..spc import score
    from ..spc.demo import SIGMA, real_pictures, run_demo

    first, picture = args.out / "real.png", args.out / "comparison.png"
    for path in (first, picture):
        check_output(path, (".png",), ())
    note("a real acquisition, with no training (the first run also compiles the kernels)")
    title = "1,024 real readings of 4,096 pixels (data: OPaRu2611, MIT licence)"
    plots.save_figure(_side_by_side(real_pictures(), title), first)
    print(f"wrote {first}: a bar target by the linear inverse and by the default, from {title}")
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


def _side_by_side(pictures: dict[str, Any], title: str) -> Any:
    """Each picture from black to its own brightest pixel."""
    from ..plots import Figure

    figure = Figure((4 * len(pictures), 4.6), layout="constrained")
    figure.suptitle(title)
    for i, (name, picture) in enumerate(pictures.items(), 1):
        axes = figure.add_subplot(1, len(pictures), i, title=name, xticks=[], yticks=[])
        axes.imshow(picture, cmap="gray", vmin=0, interpolation="nearest")
    return figure
