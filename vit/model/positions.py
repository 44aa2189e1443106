"""Attention sees a set, not a sequence. A learned vector for each place tells a token where it is."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vit.model.config import Grid
from vit.model.patches import to_image, to_tokens


def split_prefix(tokens: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """The tokens in front that have no place in the image, such as the class token, and the patches."""
    count = tokens.shape[1] - grid[0] * grid[1]
    return tokens[:, :count], tokens[:, count:]


def resize_positions(table: Tensor, old: Grid, new: Grid, antialias: bool) -> Tensor:
    """Fit positions that were learned on one grid to another, by resizing them like a picture."""
    if old == new:
        return table
    prefix, patches = split_prefix(table, old)  # (1, 1, 768), (1, 49, 768)
    picture = to_image(patches, old).to(torch.promote_types(table.dtype, torch.float32))  # (1, 768, 7, 7)
    picture = F.interpolate(picture, size=new, mode="bicubic", antialias=antialias)
    return torch.cat([prefix, to_tokens(picture).to(table.dtype)], dim=1)
