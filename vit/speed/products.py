"""A layer's matrix product from a copy of its weights, which is packed once into the order that a CPU reads best.

The products are oneDNN's, the library of CPU kernels inside PyTorch. They serve inference only.
"""

from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.devices import CPU

# VNNI is the instruction that multiplies bytes and adds them up in 32 bits. AVX2 alone adds pairs in 16.
HAS_VNNI = bool(CPU.get("avx512_vnni") or CPU.get("avx_vnni"))
ZERO_BYTE = 128  # oneDNN is quickest on inputs without a sign, so -127 to 127 are stored as 1 to 255.


class Product(Protocol):
    def __call__(self, x: Tensor, gelu: nn.GELU | None = None) -> Tensor:
        """x · weightᵀ + bias, and then `gelu` if there is one."""


class FloatProduct:
    """In fp32 or bf16. GELU is applied as the product is written, which saves a pass."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype))
        self.bias = None if bias is None else bias.to(dtype)

    def __call__(self, x: Tensor, gelu: nn.GELU | None = None) -> Tensor:
        then: tuple = ("none", [], "") if gelu is None else ("gelu", [], gelu.approximate)
        return torch.ops.mkldnn._linear_pointwise(x.to(self.dtype), self.weight, self.bias, *then)


class Int8Product:
    """Both sides are rounded to whole numbers of a step, multiplied as bytes, and scaled back to fp32.

    Each token gets a step of its own, from its largest value, as it passes. So no photos are needed to
    calibrate the ranges, nothing is ever clipped, and a photo's answer does not depend on the others in its batch.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        whole_numbers, self.weight_steps = quantize_weight(weight, HAS_VNNI)
        self.weight = torch.ops.onednn.qlinear_prepack(whole_numbers, None)
        self.weight_zeros = torch.zeros(len(weight), dtype=torch.long)
        # What the 128 in every byte adds to each output is taken off again. oneDNN would work that out in each call.
        self.correction = -ZERO_BYTE * whole_numbers.sum(dim=1) * self.weight_steps
        self.bias = weight.new_zeros(len(weight)) if bias is None else bias

    def __call__(self, x: Tensor, gelu: nn.GELU | None = None) -> Tensor:
        as_bytes, steps = quantize_tokens(x)
        inputs = (as_bytes, 1.0, 0)  # with one step and one zero for all tokens, which change nothing
        weights = (self.weight, self.weight_steps, self.weight_zeros, self.correction)
        plain_fp32: tuple = (1.0, 0, torch.float32, "none", [], "")
        out = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, *plain_fp32)
        torch.addcmul(self.bias, out, steps, out=out)  # bias + out × steps
        return out if gelu is None else torch.ops.aten.gelu_(out, approximate=gelu.approximate)


def quantize_tokens(x: Tensor) -> tuple[Tensor, Tensor]:
    """Bytes of x's shape, and each token's step: x ≈ (bytes − 128) × step."""
    # Two reductions are quicker than x.abs(), which would write a copy of x.
    largest = torch.maximum(x.amax(dim=-1, keepdim=True), -x.amin(dim=-1, keepdim=True))
    steps = _step_for(largest)
    # A cast rounds down, so a half is added first. PyTorch is several times quicker with a row of
    # these than with one number, and by way of int16 than straight to bytes.
    offset = x.new_full(x.shape[-1:], ZERO_BYTE + 0.5)
    shifted = torch.addcmul(offset, x, steps.reciprocal())
    return shifted.to(torch.int16).to(torch.uint8).contiguous(), steps


def quantize_weight(weight: Tensor, has_vnni: bool) -> tuple[Tensor, Tensor]:
    """int8 of the weight's shape, and each output's step: weight ≈ int8 × step."""
    largest = weight.abs().amax(dim=1)
    if not has_vnni:
        # Two neighbouring products must fit in 16 bits. An input is at most 255, so their weights
        # may add up to 128: that is 127 steps, and a half for the rounding of each.
        padded = F.pad(weight, (0, weight.shape[1] % 2))
        pairs = padded[:, ::2] + padded[:, 1::2]
        largest = torch.maximum(largest, pairs.abs().amax(dim=1))
    steps = _step_for(largest)
    return (weight / steps[:, None]).round_().to(torch.int8), steps


def _step_for(largest: Tensor) -> Tensor:
    """A row of zeros gets a tiny step, since one of 0 would give NaN."""
    return (largest / 127).clamp_(min=torch.finfo(largest.dtype).tiny)
