"""Lesson 10: one tile, in PyTorch.

Here `dim` is one head's width, d. It is not always 64.
Replace each `raise NotImplementedError`, then run: vit check 10
"""

import torch


def padded_attention(q, k, v, tokens):
    """q, k and v are (tile, dim), and zero after the first `tokens` rows. Return (tokens, dim).

    Work on whole tiles, as a kernel must, and cut the result down only at the end.
    """
    raise NotImplementedError
