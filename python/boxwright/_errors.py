"""Callers catch `Error` or a built-in exception; each subclass here is both."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Bad input. The message names the file, the place in it and the cause."""


class InputError(Error, ValueError):
    """Something is malformed, or over a limit."""


class InputTypeError(Error, TypeError):
    """An argument is of the wrong kind."""


class InputIndexError(Error, IndexError):
    """A position or a mask does not fit."""


class UnsupportedError(Error, ValueError):
    """Something is well formed, but needs what boxwright lacks."""


class FileError(Error, OSError):
    """A file could not be read, written or fetched."""


class NotFoundError(Error, FileNotFoundError):
    """A file does not exist."""


class GuessWarning(UserWarning):
    """A model has no recipe, and runs on values that its graph could not confirm."""


@contextmanager
def checking_types(**arguments: object) -> Iterator[None]:
    """Rewords the native module's TypeError, which speaks of its own private signatures."""
    try:
        yield
    except TypeError as error:
        if isinstance(error, Error):
            raise
        given = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        raise InputTypeError(f"one of these has the wrong type or size: {given}") from None
