"""Lesson 14: positions, merging and pruning.

Replace each `raise NotImplementedError`, then run: vit check 14
"""

import torch


def relative_index(y, x, side):
    """(queries, keys): each pair's row in a table of (2·side − 1)² biases. `y` and `x` are the patches' places.

    With Δ = query − key, the table runs through Δx first, and starts at Δy = Δx = −(side − 1).
    """
    raise NotImplementedError


def rotate(vectors, angles):
    """Turn channels (0, 1) anticlockwise by angles[:, 0], channels (2, 3) by angles[:, 1], and so on."""
    raise NotImplementedError


def merge_two(a, size_a, b, size_b):
    """The token that stands for both, and its size."""
    raise NotImplementedError


def cut_units(fc1, fc2, scores, count):
    """The MLP's two weight matrices with only the `count` highest-scoring hidden units, in their old order."""
    raise NotImplementedError
