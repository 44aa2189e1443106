"""A ViT's fused operations: Triton kernels, and the PyTorch lines that they replace."""

from vit_kernels.backends import BACKENDS, Backend, UnsupportedError
from vit_kernels.depthwise import depthwise_gelu
from vit_kernels.functional import attention, scaled_dot_product_attention

__all__ = [
    "BACKENDS",
    "Backend",
    "UnsupportedError",
    "attention",
    "depthwise_gelu",
    "scaled_dot_product_attention",
]
