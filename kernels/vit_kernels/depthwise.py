"""The middle of the depthwise MLP as one call: check the input, then hand it to a backend."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vit_kernels import reference
from vit_kernels.backends import HAS_TRITON, Backend, autocast, uses_kernel

if HAS_TRITON:
    from vit_kernels.fused.depthwise_autograd import FusedDepthwise


def depthwise_gelu(
    x: Tensor, weight: Tensor, bias: Tensor, grid: tuple[int, int], approximate: str = "none", *,
    backend: Backend = "auto",
) -> Tensor:  # fmt: skip
    """GELU of a depthwise 3×3 convolution over the patches: (batch, tokens, channels), in and out.

    The last rows × columns tokens lie on `grid`. Those in front get GELU alone.
    `weight`, (channels, 1, 3, 3), and `bias` are an nn.Conv2d's, and `approximate` is nn.GELU's.
    """
    if x.ndim != 3 or weight.shape != (x.shape[2], 1, 3, 3) or bias.shape != x.shape[2:]:
        raise ValueError(
            "x must be (batch, tokens, channels), weight (channels, 1, 3, 3) and bias (channels,), "
            f"not {tuple(x.shape)}, {tuple(weight.shape)} and {tuple(bias.shape)}"
        )
    if min(grid) < 0 or grid[0] * grid[1] > x.shape[1]:
        raise ValueError(f"{x.shape[1]} tokens do not fill a grid of {grid[0]}×{grid[1]}")
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    x, weight, bias = autocast(x), autocast(weight), autocast(bias)
    if not (x.device == weight.device == bias.device and x.dtype == weight.dtype == bias.dtype):
        found = ", ".join(f"{each.dtype} on {each.device}" for each in (x, weight, bias))
        raise ValueError(f"x, weight and bias must share one dtype and one device, not {found}")

    if not uses_kernel(backend, x):
        return F.gelu(reference.convolve_patches(x, weight, bias, grid), approximate=approximate)
    taps = torch.cat([weight.flatten(1).T, bias[None]]).contiguous()  # (10, channels)
    tanh = approximate == "tanh" or x.dtype == torch.bfloat16  # quicker, and off by less than bf16 rounds
    with_slope = torch.is_grad_enabled() and (x.requires_grad or taps.requires_grad)
    return FusedDepthwise.apply(x.contiguous(), taps, tuple(grid), tanh, with_slope)
