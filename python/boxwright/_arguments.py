"""Checks of what callers pass, so that a wrong argument is our error and has its name in it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from boxwright._errors import Error, InputError, InputTypeError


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


def path_text(value: object, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputTypeError(f"{name} must be a str or a path, got {type(value).__name__}")
    return os.fsdecode(value)


def name_list(names: Iterable[str] | None, argument: str) -> list[str]:
    if names is None:
        return []
    if isinstance(names, Iterable) and not isinstance(names, str):
        listed = list(names)
        if all(isinstance(name, str) for name in listed):
            return listed
    raise InputTypeError(f"{argument} must be a list of names, got {names!r}")


def aligned_array(value: object, name: str, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """It keeps its memory and strides where it can."""
    try:
        array = np.asarray(value, dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} is not an array: {error}") from None
    except (TypeError, RuntimeError) as error:  # As from a torch tensor that needs a gradient.
        raise InputTypeError(f"{name} is not an array: {error}") from None
    return array if array.flags.aligned else array.copy()


def real_array(value: object, name: str) -> NDArray[Any]:
    """An array that the native module can read."""
    array = aligned_array(value, name)
    if array.dtype.kind not in "fiub" or array.itemsize > 8:
        raise InputTypeError(f"{name} must hold real numbers of at most 64 bits, got {array.dtype}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
