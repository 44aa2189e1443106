"""Pruning (after Zhu et al., 2021): give every head and MLP unit a score, and cut out those that score low.

While the scores are learned (vit/tasks/classify/pruning.py), each is the chance that its part is present, and
a penalty pulls them all down. Those that the answer depends on are pushed back up. The paper multiplies
by the score instead, but a LayerNorm can undo a factor, so a part that is needed may shrink unnoticed.
"""

from dataclasses import dataclass, fields
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vit.model import ViTConfig


class Scored(nn.Module):
    """Stands in for the layer that reads the heads or the units."""

    def __init__(self, layer: nn.Linear, parts: int) -> None:
        super().__init__()
        self.layer = layer
        self.scores = nn.Parameter(layer.weight.new_ones(parts))

    def forward(self, x: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return self.layer(x)
        present = (torch.rand(len(x), 1, len(self.scores), device=x.device) < self.scores).float()
        # A straight-through estimator: the gate's value is 0 or 1, but its gradient is that of the score.
        gate = present + self.scores - self.scores.detach()
        parts = x.unflatten(-1, (len(self.scores), -1))
        return self.layer((parts * gate[..., None].to(x.dtype)).flatten(-2))


@dataclass(frozen=True)
class PrunedBlockConfig(ViTConfig):
    """One block's sizes. Its heads are as wide as before, so together they are narrower than a token."""

    heads_before: int = 1

    @property
    def head_dim(self) -> int:
        return self.dim // self.heads_before

    def __post_init__(self) -> None:
        """The model's own config has been checked, and the heads that are left need not divide `dim`."""


def narrowed(config: ViTConfig, heads: int, units: int) -> PrunedBlockConfig:
    """The sizes of a block with only so many heads and hidden units."""
    sizes = {field.name: getattr(config, field.name) for field in fields(ViTConfig)}
    sizes.update(heads=heads, heads_before=config.heads, mlp_ratio=units / config.dim)
    return PrunedBlockConfig(**sizes)


def best(scores: Tensor, count: int) -> Tensor:
    return scores.topk(min(max(1, count), len(scores))).indices.sort().values


def surviving_heads(scores: list[Tensor], share: float) -> list[Tensor]:
    """Each block's heads that are left once the lowest of all blocks are cut. No block loses them all."""
    rank = torch.cat(scores).argsort(descending=True, stable=True).argsort()
    is_kept = rank < round((1 - share) * len(rank))
    in_each_block = is_kept.split([len(own) for own in scores])
    return [best(own, int(kept.sum())) for own, kept in zip(scores, in_each_block)]


def surviving_units(scores: list[Tensor], share: float) -> list[Tensor]:
    """The same share of every block's, to a multiple of 8 for the tensor cores.

    A late block's units each answer to rare things, so on a few images nearly all of them look idle.
    """
    return [best(own, 8 * max(1, round((1 - share) * len(own) / 8))) for own in scores]


def refit(weight: Tensor, bias: Tensor, kept: Tensor, moments: Tensor) -> tuple[Tensor, Tensor]:
    """A layer that reads only its `kept` inputs, and guesses the others from them by least squares.

    `moments` is XᵀX over sample inputs X with a column of ones added. What the samples leave open stays as it was.
    """
    # The bias is the weight of one more input, the column of ones, which is always kept.
    whole = torch.cat([weight, bias[:, None]], dim=1).double()
    kept = F.pad(kept, (0, 1), value=weight.shape[1])
    among_kept = moments[kept][:, kept].double()
    ridge = (0.1 * among_kept.diagonal().mean() + 1e-9) * torch.eye(len(kept)).to(among_kept)
    lost = whole.index_fill(1, kept, 0) @ moments[:, kept].double()
    new = (whole[:, kept] + torch.linalg.solve(among_kept + ridge, lost, left=False)).to(weight.dtype)
    return new[:, :-1].contiguous(), new[:, -1]


def cut(
    weights: dict[str, Tensor], scores: dict[str, Tensor], moments: dict[str, Tensor], share: float
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The smaller model's config fields and weights. `scores` and `moments` go by the reading layer's name."""
    blocks = [name.removesuffix(".attn.proj") for name in scores if name.endswith(".attn.proj")]
    kept_heads = surviving_heads([scores[f"{block}.attn.proj"] for block in blocks], share)
    kept_units = surviving_units([scores[f"{block}.mlp.fc2"] for block in blocks], share)

    weights = dict(weights)
    for block, heads, units in zip(blocks, kept_heads, kept_units):
        proj = f"{block}.attn.proj"
        width = weights[f"{proj}.weight"].shape[1]
        each_heads_channels = torch.arange(width, device=heads.device).view(len(scores[proj]), -1)
        channels = each_heads_channels[heads].flatten()
        in_q_k_and_v = torch.cat([channels, width + channels, 2 * width + channels])
        _keep_outputs(weights, f"{block}.attn.qkv", in_q_k_and_v)
        _keep_inputs(weights, proj, channels, moments)

        _keep_outputs(weights, f"{block}.mlp.fc1", units)
        if f"{block}.mlp.depthwise.weight" in weights:
            _keep_outputs(weights, f"{block}.mlp.depthwise", units)
        _keep_inputs(weights, f"{block}.mlp.fc2", units, moments)
    return {"kept_heads": tuple(map(len, kept_heads)), "kept_units": tuple(map(len, kept_units))}, weights


def _keep_outputs(weights: dict[str, Tensor], layer: str, kept: Tensor) -> None:
    for name in (f"{layer}.weight", f"{layer}.bias"):
        weights[name] = weights[name][kept]


def _keep_inputs(weights: dict[str, Tensor], layer: str, kept: Tensor, moments: dict[str, Tensor]) -> None:
    weight, bias = f"{layer}.weight", f"{layer}.bias"
    weights[weight], weights[bias] = refit(weights[weight], weights[bias], kept, moments[layer])
