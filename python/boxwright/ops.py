"""Detection operators on NumPy arrays."""

import numbers
import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright import _native
from boxwright._arguments import aligned_array, real_array
from boxwright._errors import InputError, InputTypeError

__all__ = ["batched_nms", "border_align", "nms"]


def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float) -> NDArray[np.int64]:
    """The indices of the boxes that survive non-maximum suppression, best score first.

    `boxes` is [N, 4]: x1, y1, x2, y2. A box is suppressed if its IoU with a better survivor is
    above `iou_threshold`. The lowest index wins a tie, and a box with a NaN or infinite score or
    coordinate is dropped.
    """
    return _native.nms(_boxes(boxes), real_array(scores, "scores"), _threshold(iou_threshold))


def batched_nms(
    boxes: ArrayLike, scores: ArrayLike, idxs: ArrayLike, iou_threshold: float
) -> NDArray[np.int64]:
    """Like `nms`, but only boxes that have the same entry in `idxs` suppress each other."""
    return _native.batched_nms(
        _boxes(boxes),
        real_array(scores, "scores"),
        real_array(idxs, "idxs"),
        _threshold(iou_threshold),
    )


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
        boxes = aligned_array(boxes, "boxes", np.result_type(features, np.float32))
    return _native.border_align(
        features,
        _floats(boxes, "boxes"),
        _integer(pool_size, "pool_size"),
        _integer(threads, "threads"),
    )


def _boxes(value: ArrayLike) -> NDArray[Any]:
    array = real_array(value, "boxes")
    return array.reshape(0, 4) if array.shape == (0,) else array


def _threshold(value: float) -> float:
    if not isinstance(value, float | numbers.Real):
        raise InputTypeError(f"iou_threshold must be a number, got {value!r}")
    return float(value)


def _floats(value: ArrayLike, name: str) -> NDArray[Any]:
    array = aligned_array(value, name)
    if array.dtype not in (np.float16, np.float32, np.float64):
        raise InputTypeError(f"{name} must be float16, float32 or float64, got {array.dtype}")
    return array


def _integer(value: int, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputTypeError(f"{name} must be an integer, got {value!r}") from None
    if number.bit_length() > 31:
        raise InputError(f"{name} is {number}, which does not fit 32 bits")
    return number
