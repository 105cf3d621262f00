"""The `kdcs` command, and how it reports errors."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..errors import DivergenceError, InputError, StudyError, command_line_terms
from . import (
    bench,
    demo,
    design,
    export,
    mimo,
    mimo_radio,
    reproduce,
    spc_acquire,
    spc_design,
    spc_images,
    spc_learn,
)
from .common import note


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kdcs", description="Recover signals from an inexact sensor, on a CPU."
    )
    parser.add_argument("--version", action="version", version=f"kdcs_lite {__version__}")
    groups = parser.add_subparsers(required=True, metavar="COMMAND")
    demo.add_commands(groups)
    spc = groups.add_parser("spc", help="the single-pixel camera")
    commands = spc.add_subparsers(required=True, metavar="COMMAND")
    for module in (spc_acquire, spc_design, spc_learn, spc_images):
        module.add_commands(commands)
    mimo_radio.add_commands(mimo.add_commands(groups))
    design.add_commands(groups)
    reproduce.add_commands(groups)
    export.add_commands(groups)
    bench.add_commands(groups)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0, 2 for input that cannot be used, or 130 if interrupted."""
    args = build_parser().parse_args(argv)
    # A polite kill saves the checkpoint and cleans up, as Ctrl-C does.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(), command_line_terms():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            if args.threads is not None:
                from ..kernels.threads import set_threads

                set_threads(args.threads)
            args.run(args)
    except (InputError, DivergenceError, StudyError) as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"out of memory. {error}")
    except KeyboardInterrupt:
        note("interrupted")
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _fail(message: str) -> int:
    print(f"kdcs: error: {message}", file=sys.stderr)
    return 2
