"""What all commands share."""

import argparse
import os
import sys
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from ..errors import AmbiguityError, InputError

Args = argparse.Namespace
Parser = argparse.ArgumentParser


def note(message: str) -> None:
    print(message, file=sys.stderr)


def add_command(commands: Any, name: str, run: Callable[[Args], None]) -> Parser:
    """A command whose help is the docstring of `run`."""
    summary = (run.__doc__ or "").partition("\n")[0]
    parser = commands.add_parser(name, help=summary, description=run.__doc__, allow_abbrev=False)
    parser.add_argument("--threads", type=int, help="default: KDCS_THREADS, or every allowed core")
    parser.set_defaults(run=run)
    return parser


def size(text: str) -> tuple[int, int]:
    """32, or 32x64 for height x width."""
    height, _, width = text.lower().partition("x")
    return int(height), int(width or height)


def count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"it must be a whole number of at least 1, not {text}")
    return int(text)


def numbers(text: str) -> list[float]:
    """One number, or several with commas between."""
    return [float(part) for part in text.split(",")]


def add_text_options(parser: Any) -> None:
    """The options that settle a table in text which can be read in two ways."""
    add = parser.add_argument
    add("--decimal", choices=("comma", "point"), help="for text that can be read both ways")
    add("--header-lines", type=int, metavar="N", help="for text whose first row may be headings")


def take(source: str, args: Args, main: bool = False, **options: Any) -> Any:
    """The array of `select`."""
    return select(source, args, main, **options).array


def select(source: str, args: Args, main: bool = False, **options: Any) -> Any:
    """The `files.Selection` in `source`, after one line that says what was taken from the file.

    The text options describe the command's `main` file; for any other, they only settle a doubt.
    `options` are those of `files.read`.
    """
    from ..files import read

    given: Any = {name: getattr(args, name, None) for name in ("decimal", "header_lines")}
    try:
        taken = read(source, **options, **(given if main else {}))
    except AmbiguityError:
        if main or all(value is None for value in given.values()):
            raise
        taken = read(source, **options, **given)
    note(f"{source}: took {taken.description}")
    return taken


def add_image_options(parser: Any) -> None:
    """The options that settle an array of images which can be read in several ways."""
    add = parser.add_argument
    add("--image-axes", metavar="NAMES", help="of an array of images, such as height,width,count")
    add("--white-level", type=float, metavar="W", help="white in the images, such as 4095")


def take_images(source: str, args: Args, size: Any, colour: bool, clip: bool = False) -> Any:
    """The images in `source`, after one line that says what was taken.

    Estimates, to `clip`, are read as they are unless that leaves a doubt.
    """
    from ..files import read_scenes

    given = {"axes": args.image_axes, "white_level": args.white_level}
    try:
        taken = read_scenes(source, size, colour, clip=clip, **({} if clip else given))
    except InputError:
        if not (clip and any(given.values())):
            raise
        taken = read_scenes(source, size, colour, clip=clip, **given)
    note(f"{source}: took {taken.description}")
    return taken.array


def check_output(out: Any, suffixes: Collection[str], inputs: Iterable[Any]) -> None:
    """Before any work, refuse an output of the wrong kind, unwritable, or one of the inputs.

    What a killed run left of the same output is removed.
    """
    from ..files import source_file
    from ..files.atomic import remove_partials
    from ..files.pictures import is_picture_in

    path = Path(out)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{out}: the name must end in {' or '.join(suffixes)}")
    if suffixes and path.is_dir():
        raise InputError(f"{out}: it is a folder")
    for source in (source_file(given) for given in inputs if given):
        among = is_picture_in(path.resolve(), source.resolve())
        if path.exists() and source.exists() and (among or path.samefile(source)):
            raise InputError(f"{out}: it is also an input, and would be overwritten")
        if among:
            raise InputError(f"{out}: it would join the pictures in {source}: write it elsewhere")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{out}: cannot write in {folder}")
    remove_partials(path)


def stem_for(out: str | Path, endings: Collection[str], inputs: Collection[Any]) -> Path:
    """NAME from `--out NAME` or `--out NAME.csv`, once NAME with each ending is checked."""
    stem = Path(out).with_suffix("") if Path(out).suffix.lower() in endings else Path(out)
    for ending in endings:
        check_output(f"{stem}{ending}", (Path(f"x{ending}").suffix,), inputs)
    return stem
