"""Solutions to exercises/05_mlp.py."""

import torch
import torch.nn.functional as F
from einops import rearrange


def gelu(x):
    return x * (1 + torch.erf(x / 2**0.5)) / 2


def depthwise(x, grid, weight):
    image = rearrange(x[:, 1:], "b (rows cols) c -> b c rows cols", rows=grid[0])
    image = F.conv2d(image, weight, padding=1, groups=len(weight))
    patches = rearrange(image, "b c rows cols -> b (rows cols) c")
    return torch.cat([x[:, :1], patches], dim=1)
