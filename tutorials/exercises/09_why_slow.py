"""Lesson 9: counting bytes and FLOPs.

Replace each `raise NotImplementedError`, then run: vit check 9
"""

import torch


def attention_flops(tokens, dim):
    """The FLOPs in one head's matrix products."""
    raise NotImplementedError


def least_seconds(bytes_moved, flops, bytes_per_second, flops_per_second):
    """The floor that the roofline gives."""
    raise NotImplementedError


def whole_speedup(share, speedup):
    """How many times faster the whole gets when a part, `share` of its time, gets `speedup` times faster."""
    raise NotImplementedError
