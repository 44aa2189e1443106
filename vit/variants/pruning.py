"""Pruning (after Zhu et al., 2021): give every head and MLP unit a score, and cut out those that score low.

While the scores are learned (vit/training/pruning.py), each is the chance that its part is present, and
a penalty pulls them all down. Those that the answer depends on are pushed back up. The paper multiplies
by the score instead, but a LayerNorm can undo a factor, so a part that is needed may shrink unnoticed.
"""

import re
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.model.mlp import DepthwiseMLP
from vit_kernels.layers import Linear


class Scored(nn.Module):
    """Stands in for the layer that reads the heads or the units."""

    def __init__(self, layer: nn.Linear, parts: int) -> None:
        super().__init__()
        self.layer, self.scores = layer, nn.Parameter(layer.weight.new_ones(parts))

    def forward(self, x: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return self.layer(x)
        present = (torch.rand(len(x), 1, len(self.scores), device=x.device) < self.scores).float()
        gate = present + self.scores - self.scores.detach()  # 0 or 1, and its gradient goes to the score
        return self.layer((x.unflatten(-1, (len(self.scores), -1)) * gate[..., None].to(x.dtype)).flatten(-2))


def narrow(block: Any, heads: int, units: int) -> None:
    """Give a new block fewer heads and hidden units. The tokens stay as wide as they were."""
    attn, mlp, dim = block.attn, block.mlp, block.attn.qkv.in_features
    width = dim // attn.heads * heads
    attn.heads, attn.qkv, attn.proj = heads, Linear(dim, 3 * width), Linear(width, dim)
    mlp.fc1, mlp.fc2 = Linear(dim, units), Linear(units, dim)
    if isinstance(mlp, DepthwiseMLP):
        mlp.depthwise = nn.Conv2d(units, units, 3, padding=1, groups=units)


def best(scores: Tensor, count: int) -> Tensor:
    return scores.topk(min(max(1, count), len(scores))).indices.sort().values


def surviving_heads(scores: list[Tensor], share: float) -> list[Tensor]:
    """Each block's heads that are left once the lowest of all blocks are cut. No block loses them all."""
    rank = torch.cat(scores).argsort(descending=True, stable=True).argsort()
    is_kept = rank < round((1 - share) * len(rank))
    return [best(own, int(kept.sum())) for own, kept in zip(scores, is_kept.split(list(map(len, scores))))]


def surviving_units(scores: list[Tensor], share: float) -> list[Tensor]:
    """The same share of every block's, to a multiple of 8 for the tensor cores.

    A late block's units each answer to rare things, so on a few images nearly all of them look idle.
    """
    return [best(own, 8 * max(1, round((1 - share) * len(own) / 8))) for own in scores]


def refit(weight: Tensor, bias: Tensor, kept: Tensor, moments: Tensor) -> tuple[Tensor, Tensor]:
    """A layer that reads only its `kept` inputs, and guesses the others from them by least squares.

    `moments` is XᵀX over sample inputs X with a column of ones added. What the samples leave open stays as it was.
    """
    whole, kept = (
        torch.cat([weight, bias[:, None]], dim=1).double(),
        F.pad(kept, (0, 1), value=weight.shape[1]),
    )
    among_kept = moments[kept][:, kept].double()
    ridge = (0.1 * among_kept.diagonal().mean() + 1e-9) * torch.eye(len(kept)).to(among_kept)
    lost = whole.index_fill(1, kept, 0) @ moments[:, kept].double()
    new = (whole[:, kept] + torch.linalg.solve(among_kept + ridge, lost, left=False)).to(weight.dtype)
    return new[:, :-1].contiguous(), new[:, -1]


def cut(
    weights: dict[str, Tensor], scores: dict[str, Tensor], moments: dict[str, Tensor], share: float
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The smaller model's config fields and weights. `scores` and `moments` go by the reading layer's name."""
    weights, fields = dict(weights), {}
    for field, survivors, reader, writers, copies in [
        ("kept_heads", surviving_heads, "attn.proj", "attn.qkv", 3),
        ("kept_units", surviving_units, "mlp.fc2", "mlp.(fc1|depthwise)", 1),
    ]:
        layers = [name for name in scores if name.endswith(reader)]
        kept = survivors([scores[layer] for layer in layers], share)
        fields[field] = tuple(map(len, kept))
        for layer, chosen in zip(layers, kept):
            parts, weight, bias = len(scores[layer]), f"{layer}.weight", f"{layer}.bias"
            for name in [
                name for name in weights if re.match(re.escape(layer.removesuffix(reader)) + writers, name)
            ]:
                weights[name] = weights[name].unflatten(0, (copies, parts, -1))[:, chosen].flatten(0, 2)
            inputs = (
                torch.arange(weights[weight].shape[1], device=chosen.device).view(parts, -1)[chosen].flatten()
            )
            weights[weight], weights[bias] = refit(weights[weight], weights[bias], inputs, moments[layer])
    return fields, weights
