"""Attention for short sequences: a fused Triton kernel and the PyTorch lines that it replaces."""

from vit_kernels.backends import BACKENDS, Backend, UnsupportedError
from vit_kernels.functional import attention, scaled_dot_product_attention

__all__ = ["BACKENDS", "Backend", "UnsupportedError", "attention", "scaled_dot_product_attention"]
