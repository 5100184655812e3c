"""PyTorch operators. They link no part of torch, so one build serves every release."""

from boxwright.torch._border_align import BorderAlign, border_align

__all__ = ["BorderAlign", "border_align"]
