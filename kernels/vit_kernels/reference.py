"""The operations in plain PyTorch: the definitions that every other backend must reproduce."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vit_kernels.checks import check_mask


def split_qkv(qkv: Tensor) -> tuple[Tensor, ...]:
    """(batch, tokens, 3, heads, dim) -> three views of (batch, heads, tokens, dim). Nothing is copied."""
    return qkv.permute(2, 0, 3, 1, 4).unbind()


def attention_weights(q: Tensor, k: Tensor, mask: Tensor | None = None, scale: float | None = None) -> Tensor:
    """softmax(QKᵀ/√d): how much each query (row) takes from each key (column)."""
    if scale is None:
        scale = q.shape[-1] ** -0.5
    scores = (q * scale) @ k.mT  # (batch, heads, queries, keys)
    return scores.softmax(dim=-1) if mask is None else masked_softmax(scores, mask)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Over the keys. A boolean mask is True where a query may look, and any other is added to the scores."""
    check_mask(mask, scores, scores.shape)
    masked = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    # A query that may see no key would get 0/0. It takes nothing instead.
    blind = masked.isneginf().all(dim=-1, keepdim=True)
    weights = masked.masked_fill(blind, 0).softmax(dim=-1)
    return weights.masked_fill(blind, 0).to(scores.dtype)


def attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, dropout_p: float) -> Tensor:
    """Each query's weighted mean of the values: (batch, heads, queries, dim)."""
    return F.dropout(attention_weights(q, k, mask, scale), dropout_p) @ v


def hide_later_keys(mask: Tensor | None, q: Tensor, k: Tensor) -> Tensor:
    """The mask, with query i also kept from every key after key i."""
    visible = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool, device=q.device).tril()
    if mask is None:
        return visible
    return mask & visible if mask.dtype == torch.bool else torch.where(visible, mask, -torch.inf)


def repeat_heads(x: Tensor, q: Tensor) -> Tensor:
    """Keys or values whose heads each serve a group of query heads, with a copy for every one of those."""
    return x.repeat_interleave(q.shape[-3] // x.shape[-3], dim=-3)


def convolve_patches(x: Tensor, weight: Tensor, bias: Tensor, grid: tuple[int, int]) -> Tensor:
    """A depthwise convolution of (batch, tokens, channels). The last tokens lie on `grid`, row by row.

    Those in front, such as the class token, have no neighbours and pass unchanged.
    """
    if 0 in grid:  # No patches. The filter still gets a gradient, of 0, as optimisers expect.
        return x + 0 * (weight.sum() + bias.sum()).to(x.dtype)
    patches = grid[0] * grid[1]
    prefix, image = x.split([x.shape[1] - patches, patches], dim=1)
    image = image.contiguous().unflatten(1, grid).permute(0, 3, 1, 2)  # (batch, channels, rows, columns)
    image = F.conv2d(image, weight, bias, padding=weight.shape[-1] // 2, groups=len(weight))
    return torch.cat([prefix, image.permute(0, 2, 3, 1).flatten(1, 2)], dim=1)
