"""Lesson 11: the online softmax, in PyTorch.

Here `dim` is one head's width, d. It is not always 64.
Replace each `raise NotImplementedError`, then run: vit check 11
"""

import torch


def absorb(row_max, row_sum, scores):
    """Take one more tile of scores, (rows, tile), into account, and return the new (row_max, row_sum).

    Both are (rows,). row_sum is the sum of e^(score - row_max) over all scores so far.
    """
    raise NotImplementedError


def tiled_attention(q, k, v, tile):
    """One head, three of (tokens, dim) -> (tokens, dim), looking at no more than `tile` keys at a time."""
    raise NotImplementedError
