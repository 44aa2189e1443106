"""Lesson 5: the MLP.

Replace each `raise NotImplementedError`, then run: vit check 5
"""

import torch
import torch.nn.functional as F
from einops import rearrange


def gelu(x):
    """x·Φ(x), from torch.erf."""
    raise NotImplementedError


def depthwise(x, grid, weight):
    """A depthwise 3×3 convolution over the patches of (batch, 1 + rows·columns, channels), to the same shape.

    `grid` is (rows, columns) and `weight` is (channels, 1, 3, 3). The class token passes unchanged.
    Use F.conv2d(image, weight, padding=…, groups=…), with no bias.
    """
    raise NotImplementedError
