"""Solutions to exercises/14_positions_and_savings.py."""

import torch


def relative_index(y, x, side):
    return (y[:, None] - y + side - 1) * (2 * side - 1) + (x[:, None] - x + side - 1)


def rotate(vectors, angles):
    a, b = vectors[:, 0::2], vectors[:, 1::2]
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([a * cos - b * sin, a * sin + b * cos], dim=-1).flatten(1)


def merge_two(a, size_a, b, size_b):
    return (size_a * a + size_b * b) / (size_a + size_b), size_a + size_b


def cut_units(fc1, fc2, scores, count):
    kept = scores.topk(count).indices.sort().values
    return fc1[kept], fc2[:, kept]
