"""Detection operators on NumPy arrays."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright import _native
from boxwright._errors import InputError, InputTypeError

__all__ = ["border_align"]


def border_align(
    input: ArrayLike, boxes: ArrayLike, pool_size: int, *, threads: int = 0
) -> NDArray[Any]:
    """The greatest of `pool_size + 1` bilinear samples along each border of each box.

    `input` is [N, 4C, H, W], and its four blocks of channels feed the top, left, bottom and right
    border. `boxes` is [N, K, 4]: x1, y1, x2, y2 in cells. The result is [N, C, K, 4]. `threads=0`
    means one per CPU. For gradients, use `boxwright.torch`.
    """
    features = _floats(input, "input")
    if isinstance(boxes, list | tuple):
        boxes = np.asarray(boxes, np.result_type(features, np.float32))
    return _native.border_align(
        features,
        _floats(boxes, "boxes"),
        _integer(pool_size, "pool_size"),
        _integer(threads, "threads"),
    )


def _floats(value: ArrayLike, name: str) -> NDArray[Any]:
    array = np.asarray(value)
    if array.dtype not in (np.float16, np.float32, np.float64):
        raise InputTypeError(f"{name} must be float16, float32 or float64, got {array.dtype}")
    return array if array.flags.aligned else array.copy()


def _integer(value: int, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputTypeError(f"{name} must be an integer, got {value!r}") from None
    if number.bit_length() > 31:
        raise InputError(f"{name} is {number}, which does not fit 32 bits")
    return number
