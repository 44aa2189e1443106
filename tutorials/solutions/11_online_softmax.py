"""Solutions to exercises/11_online_softmax.py."""

import torch


def absorb(row_max, row_sum, scores):
    new_max = torch.maximum(row_max, scores.amax(dim=1))
    return new_max, row_sum * (row_max - new_max).exp() + (scores - new_max[:, None]).exp().sum(dim=1)


def tiled_attention(q, k, v, tile):
    row_max, row_sum, out = torch.full((len(q),), -torch.inf), torch.zeros(len(q)), torch.zeros_like(q)
    for keys, values in zip(k.split(tile), v.split(tile)):
        scores = q @ keys.T / q.shape[-1] ** 0.5
        new_max, row_sum = absorb(row_max, row_sum, scores)
        out = out * (row_max - new_max).exp()[:, None] + (scores - new_max[:, None]).exp() @ values
        row_max = new_max
    return out / row_sum[:, None]
