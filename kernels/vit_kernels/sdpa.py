"""The "sdpa" backend: PyTorch's own fused attention, made to take every mask that the others take."""

import torch
from torch import Tensor

# Bound now, so that a program may later put our function in its place.
from torch.nn.functional import scaled_dot_product_attention as pytorch_attention


def attend(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, dropout_p: float, **options: bool
) -> Tensor:
    """`options` are PyTorch's `is_causal` and `enable_gqa`."""
    bias = None if mask is None else _as_bias(mask, q, k)
    return pytorch_attention(q, k, v, bias, dropout_p, scale=scale, **options)


def _as_bias(mask: Tensor, q: Tensor, k: Tensor) -> Tensor:
    # Left to itself, cuDNN's backend may turn False into -65504, and then a query that may see no key sees all.
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -torch.inf)
    bias = mask.to(q.dtype)
    bias = bias[(None,) * (q.ndim - bias.ndim)]  # SDPA's fast backends take no mask of three dimensions.
    if bias.shape[-1] == 1:  # On a GPU, SDPA cannot broadcast along the keys.
        bias = bias.repeat_interleave(k.shape[-2], dim=-1)
    return bias
