"""The errors that users can act on. The command line prints them and exits with status 2."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An array, a file or a setting cannot be used. The message names the cause."""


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
