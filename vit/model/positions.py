"""Attention sees a set, not a sequence. A learned vector for each place tells a token where it is."""

import torch
import torch.nn.functional as F
from einops import repeat
from torch import Tensor, nn

from vit.classifier import Grid
from vit.model.patches import split_prefix, to_image, to_tokens


def learned_tokens(count: int, dim: int) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(1, count, dim), std=0.02))


def prepend(prefix: Tensor, patches: Tensor) -> Tensor:
    """The same tokens in front of every image's patches."""
    prefix = repeat(prefix, "1 n d -> b n d", b=patches.shape[0])  # (batch, 1, 768)
    return torch.cat([prefix, patches], dim=1)  # (batch, 50, 768)


def resize_positions(table: Tensor, old: Grid, new: Grid, antialias: bool) -> Tensor:
    """Fit positions that were learned on one grid to another, by resizing them like a picture."""
    if old == new:
        return table
    prefix, patches = split_prefix(table, old)  # (1, 1, 768), (1, 49, 768)
    # Not every device can resize in half precision.
    at_least_fp32 = torch.promote_types(table.dtype, torch.float32)
    picture = to_image(patches, old).to(at_least_fp32)  # (1, 768, 7, 7)
    picture = F.interpolate(picture, size=new, mode="bicubic", antialias=antialias)
    return torch.cat([prefix, to_tokens(picture).to(table.dtype)], dim=1)
