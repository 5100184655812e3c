"""Callers catch `Error` or a built-in exception; each subclass here is both."""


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
