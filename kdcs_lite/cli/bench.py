"""`kdcs bench`."""

import json
from typing import Any

from .common import Args, add_command


def add_commands(commands: Any) -> None:
    parser = add_command(commands, "bench", bench)
    parser.add_argument("network", choices=("admm", "detnet"), help="the camera's or MIMO's")
    parser.add_argument("--batch", type=int, default=32, help="default: 32")
    parser.add_argument(
        "--seconds", type=float, default=3.0, help="spent on each of the three timings"
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON")


def bench(args: Args) -> None:
    """Time a published network: inference, a training step and a distillation step."""
    from ..mimo.benchmark import detnet_rates
    from ..spc.benchmark import admm_rates
    from ..timing import peak_megabytes

    rates = {"admm": admm_rates, "detnet": detnet_rates}[args.network](args.batch, args.seconds)
    if args.json:
        run = {"network": args.network, "batch": args.batch, "bf16": False, "compile": False}
        print(json.dumps({**run, **rates, "peak_mb": peak_megabytes()}))
    else:
        for name, rate in rates.items():
            print(f"{name:8} {rate:10,.1f} samples a second")
        print(f"peak memory {peak_megabytes()} MB")
