"""BorderAlign in plain torch operators, for devices that have no kernel."""

import torch
from torch import Tensor


def border_align(input: Tensor, boxes: Tensor, pool_size: int) -> Tensor:
    """Takes checked arguments, and computes in the boxes' type.

    It finds each winner without a gradient and then samples only there, so that the memory does
    not grow with `pool_size`.
    """
    images, channels, height, width = input.shape
    planes = input.to(boxes.dtype).reshape(images, 4, channels // 4, height * width)

    def per_border(*coordinates: int) -> Tensor:
        return torch.stack([boxes[..., i] for i in coordinates], 1).unsqueeze(2)  # [N, 4, 1, K]

    with torch.no_grad():
        x, y = per_border(0, 0, 2, 2), per_border(1, 1, 3, 3)
        # Some devices divide by a plain number by multiplying with its rounded inverse.
        steps = torch.full_like(x, pool_size)
        dx, dy = (per_border(2, 0, 0, 2) - x) / steps, (per_border(1, 3, 3, 1) - y) / steps
        best, best_x, best_y = _sample(planes, x, y, height, width), x, y
        for _ in range(pool_size):
            x, y = x + dx, y + dy
            value = _sample(planes, x, y, height, width)
            wins = value > best
            best = torch.where(wins, value, best)
            best_x, best_y = torch.where(wins, x, best_x), torch.where(wins, y, best_y)
    if planes.requires_grad:
        best = _sample(planes, best_x, best_y, height, width)
    return best.permute(0, 2, 3, 1).contiguous().to(input.dtype)


def _sample(planes: Tensor, x: Tensor, y: Tensor, height: int, width: int) -> Tensor:
    inside = (x >= -1) & (x <= width) & (y >= -1) & (y <= height)
    columns = _neighbours(torch.where(inside, x, 0), width)
    terms = [
        row_weight * column_weight * _read(planes, row * width + column)
        for row, row_weight in _neighbours(torch.where(inside, y, 0), height)
        for column, column_weight in columns
    ]
    return torch.where(inside, terms[0] + terms[1] + terms[2] + terms[3], 0)


def _neighbours(position: Tensor, size: int) -> list[tuple[Tensor, Tensor]]:
    """The two cells that each position lies between, with their weights."""
    position = position.clamp(0, size - 1)
    low = position.floor()
    fraction = position - low
    return [(low.long(), 1 - fraction), ((low + 1).clamp(max=size - 1).long(), fraction)]


def _read(planes: Tensor, cells: Tensor) -> Tensor:
    return planes.gather(3, cells.expand(-1, -1, planes.shape[2], -1))
