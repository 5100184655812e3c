"""BorderAlign in torch.onnx.export.

Both exporters are handed the very nodes that boxwright's optimizer writes and recognises. Left to
translate the composition, each release of each exporter would spell it differently.
"""

from typing import Any

import torch
from torch import Tensor

from boxwright.torch import _composition


def border_align(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
    """Takes checked arguments, and computes in the boxes' type."""
    features = input if input.dtype == boxes.dtype else input.to(boxes.dtype)
    output: Tensor
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        is_double = boxes.dtype == torch.float64
        output = _Traced.apply(features, boxes, pool_size, is_double)
    elif hasattr(torch.onnx, "ops"):
        output = _exported(features, boxes, pool_size)
    else:
        output = _composition.border_align(features, boxes, pool_size)
    return output if output.dtype == input.dtype else output.to(input.dtype)


def _standard_nodes(pool_size: int, is_double: bool) -> tuple[list[Any], list[int]]:
    """The nodes, and the sizes that stand for N, C, H, W and K in the shapes of their results."""
    from boxwright import _native

    sizes = [size for size in (5, 7, 11, 13, 17, 19) if pool_size + 1 not in (size, 4 * size)][:5]
    images, channels, height, width, count = sizes
    input_shape = [images, 4 * channels, height, width]
    return _native.border_align_nodes(input_shape, count, pool_size, is_double), sizes


def _exported(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
    nodes, sizes = _standard_nodes(pool_size, input.dtype == torch.float64)
    images, channels, height, width = input.shape
    actual = dict(zip(sizes, (images, channels // 4, height, width, boxes.shape[1]), strict=True))
    actual[4 * sizes[1]] = channels
    values = [input.detach(), boxes]
    for op_type, operands, attributes, dtype, shape in nodes:
        values.append(
            torch.onnx.ops.symbolic(
                op_type,
                [
                    values[x] if isinstance(x, int) else torch.tensor(x, device=input.device)
                    for x in operands
                ],
                attributes,
                dtype=dtype,
                shape=[actual.get(size, size) for size in shape],
            )
        )
    return values[-1]


class _Traced(torch.autograd.Function):
    """For the exporter that is based on TorchScript."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, boxes: Tensor, pool_size: int, is_double: bool) -> Tensor:
        return _composition.border_align(input.detach(), boxes, pool_size)

    @staticmethod
    def symbolic(graph: Any, input: Any, boxes: Any, pool_size: int, is_double: bool) -> Any:
        values = [input, boxes]
        for op_type, operands, attributes, _, _ in _standard_nodes(pool_size, is_double)[0]:
            inputs = [
                values[x] if isinstance(x, int) else graph.op("Constant", value_t=torch.tensor(x))
                for x in operands
            ]
            integers = {f"{name}_i": value for name, value in attributes.items()}
            values.append(graph.op(op_type, *inputs, **integers))
        return values[-1]
