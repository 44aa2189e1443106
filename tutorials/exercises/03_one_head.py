"""Lesson 3: one attention head.

Here `dim` is one head's width, d. It is not always 64.
Replace each `raise NotImplementedError`, then run: vit check 3
"""

import torch


def softmax(scores):
    """Turn each row of (rows, columns) into weights, without torch.softmax. Scores may be as large as 1000."""
    raise NotImplementedError


def attention_weights(q, k):
    """Queries (n, dim) and keys (m, dim) -> weights (n, m)."""
    raise NotImplementedError


def attend(q, k, v):
    """One head: three of (tokens, dim) -> (tokens, dim)."""
    raise NotImplementedError
