"""Solutions to exercises/02_positions.py."""

import torch
import torch.nn.functional as F
from einops import rearrange


def make_tokens(patches, cls_token, positions):
    return torch.cat([cls_token.expand(len(patches), -1, -1), patches], dim=1) + positions


def cosine_similarities(table):
    directions = table / table.norm(dim=1, keepdim=True)
    return directions @ directions.T


def resize_positions(table, old, new):
    picture = rearrange(table[:, 1:], "1 (rows cols) d -> 1 d rows cols", rows=old[0])
    picture = F.interpolate(picture, size=new, mode="bicubic")
    patches = rearrange(picture, "1 d rows cols -> 1 (rows cols) d")
    return torch.cat([table[:, :1], patches], dim=1)
