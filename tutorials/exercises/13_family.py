"""Lesson 13: the family.

Replace each `raise NotImplementedError`, then run: vit check 13
"""

import torch
from einops import rearrange


def distillation_loss(student, teacher, temperature):
    """DeiT's soft loss for logits of (batch, classes): one number for each image.

    With p the teacher's probabilities and q the student's, both at this temperature τ, it is τ² times
    the mean over the classes of p·(log p − log q).
    """
    raise NotImplementedError


def windows(x, size):
    """(batch, rows, columns, dim) -> (batch × windows, size², dim). Windows and their tokens go row by row."""
    raise NotImplementedError


def factorised_attention(q, k, v):
    """Q·(softmax(K)ᵀ·V)/√dim for (tokens, dim), with the softmax over the tokens."""
    raise NotImplementedError


def mix_heads(maps, weight):
    """New map g is the sum over h of weight[g, h] · map h. `maps` is (heads, queries, keys)."""
    raise NotImplementedError
