"""Lesson 6: blocks.

Replace each `raise NotImplementedError`, then run: vit check 6
"""

import torch


def layer_norm(x, weight, bias, eps):
    """(x - mean) / √(variance + eps) · weight + bias, over the last axis, without torch's LayerNorm.

    The variance is the mean of (x - mean)².
    """
    raise NotImplementedError


def block(x, norm1, attention, norm2, mlp):
    """One pre-norm block. The last four arguments are layers that you can call."""
    raise NotImplementedError
