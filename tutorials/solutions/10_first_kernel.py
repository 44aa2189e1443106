"""Solutions to exercises/10_first_kernel.py."""

import torch


def padded_attention(q, k, v, tokens):
    scores = q @ k.T / q.shape[-1] ** 0.5
    scores = torch.where(torch.arange(len(k)) < tokens, scores, -torch.inf)
    return (scores.softmax(dim=-1) @ v)[:tokens]
