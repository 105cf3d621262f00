"""The errors that users can act on. The command line prints them and exits with status 2."""

from collections.abc import Iterator
from contextlib import contextmanager

_on_command_line = False


class InputError(ValueError):
    """An array, a file or a setting cannot be used. The message names the cause."""


class AmbiguityError(InputError):
    """A file or an array can be read in two ways. The message names the option that settles it."""


class MisfitError(InputError):
    """The stated setup cannot explain the readings. The message names the likely mistake."""


class DivergenceError(FloatingPointError):
    """A computation on valid input stopped being finite. The message names the step or stage."""


class StudyError(RuntimeError):
    """Some of a study's jobs failed. The others' results are kept."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put `source`, usually a file name, in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        if str(error).startswith(f"{source}: "):
            raise
        raise type(error)(f"{source}: {error}") from error


def option(name: str, value: object = None, *, flag: str | None = None) -> str:
    """An option as its reader would type it: `pairs="columns"`, or `--pairs columns` in a command.

    True stands for a switch, and None names the option alone. `flag` is the command's whole
    wording, where that differs.
    """
    if not _on_command_line:
        shown = f'"{value}"' if isinstance(value, str) else value
        return f"`{name}`" if value is None else f"{name}={shown}"
    switch = "--" + name.replace("_", "-")
    return flag or (switch if value is None or value is True else f"{switch} {value}")


@contextmanager
def command_line_terms() -> Iterator[None]:
    """Inside, `option` words options for the command line."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before
