"""Pruning (after Zhu et al., 2021): give every head and MLP unit a score, and cut out those that score low.

A score multiplies its part's output. vit/training/pruning.py trains the scores under a penalty on
their size, so those that the answer does not need sink towards 0. What is left is a smaller dense model.
"""

import re
from typing import Any

import torch
from torch import Tensor, nn

from vit.model.mlp import DepthwiseMLP
from vit_kernels.layers import Linear


class Scored(nn.Module):
    """Stands in for the layer that reads the heads or the units."""

    def __init__(self, layer: nn.Linear, parts: int) -> None:
        super().__init__()
        self.layer, self.scores = layer, nn.Parameter(layer.weight.new_ones(parts))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer((x.unflatten(-1, (len(self.scores), -1)) * self.scores[:, None]).flatten(-2))


def narrow(block: Any, heads: int, units: int) -> None:
    """Give a new block fewer heads and hidden units. The tokens stay as wide as they were."""
    attn, mlp, dim = block.attn, block.mlp, block.attn.qkv.in_features
    width = dim // attn.heads * heads
    attn.heads, attn.qkv, attn.proj = heads, Linear(dim, 3 * width), Linear(width, dim)
    mlp.fc1, mlp.fc2 = Linear(dim, units), Linear(units, dim)
    if isinstance(mlp, DepthwiseMLP):
        mlp.depthwise = nn.Conv2d(units, units, 3, padding=1, groups=units)


def survivors(scores: list[Tensor], share: float, multiple: int = 1) -> list[Tensor]:
    """Each block's parts that are left once `share` of all blocks' parts are cut. No block loses them all."""
    order = torch.cat(scores).abs().argsort(descending=True, stable=True)
    is_kept = order.argsort() < round((1 - share) * len(order))
    counts = [
        max(1, round(int(kept.sum()) / multiple)) * multiple for kept in is_kept.split(list(map(len, scores)))
    ]
    return [own.abs().topk(min(count, len(own))).indices.sort().values for own, count in zip(scores, counts)]


def cut(
    weights: dict[str, Tensor], head_scores: list[Tensor], unit_scores: list[Tensor], share: float
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The smaller model's config fields and weights. The scores that are left go into the weights."""
    weights = dict(weights)
    heads, units = (
        survivors(head_scores, share),
        survivors(unit_scores, share, multiple=8),
    )  # for tensor cores
    for index in range(len(heads)):
        layers = [
            ("attn.qkv", "attn.proj", 3, head_scores, heads),
            ("mlp.(fc1|depthwise)", "mlp.fc2", 1, unit_scores, units),
        ]
        for writers, reader, copies, scores, kept in layers:
            own, chosen = scores[index], kept[index]
            for name in [name for name in weights if re.match(rf"blocks\.{index}\.{writers}\.", name)]:
                weights[name] = weights[name].unflatten(0, (copies, len(own), -1))[:, chosen].flatten(0, 2)
            name = f"blocks.{index}.{reader}.weight"
            weights[name] = (weights[name].unflatten(1, (len(own), -1)) * own[:, None])[:, chosen].flatten(1)
    return {"kept_heads": tuple(map(len, heads)), "kept_units": tuple(map(len, units))}, weights
