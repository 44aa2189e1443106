"""The textbook ViT with parts that can be swapped by a setting: positions, token merging and pruning."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from vit.checks import check_at_least, check_choice, check_counts
from vit.model import ViT, ViTConfig
from vit.model.config import Grid
from vit.variants.merging import MergingStack
from vit.variants.positions import BlockThenPositions, RelativeAttention, RotaryAttention, sincos
from vit.variants.pruning import narrow

POSITIONS = ("learned", "none", "sincos", "relative", "peg", "rope")
ATTENTIONS = {"relative": RelativeAttention, "rope": RotaryAttention}


@dataclass(frozen=True)
class AdaptableConfig(ViTConfig):
    positions: str = "learned"
    merge: int = 0  # pairs of tokens that each block joins
    kept_heads: tuple[int, ...] = ()  # in each block, after pruning
    kept_units: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, positions=POSITIONS)
        check_at_least(0, self, "merge")
        check_counts(self, self.depth if self.kept_heads else 0, "kept_heads", "kept_units")
        if {"sincos": self.dim, "rope": self.dim // self.heads}.get(self.positions, 0) % 4:
            raise ValueError("sincos needs a dim, and rope a head dim, that is a multiple of 4")
        if self.positions == "peg" and self.depth < 2:
            raise ValueError("peg comes after the first block, so it needs a depth of 2 or more")
        if self.merge and (self.mlp == "depthwise" or self.positions in ("relative", "peg", "rope")):
            raise ValueError(
                "merging breaks up the grid, which the depthwise MLP and relative, peg and rope need"
            )
        if self.kept_heads and self.positions == "relative":
            raise ValueError("a model with relative positions cannot be pruned")


class Adaptable(ViT):
    config: AdaptableConfig

    def __init__(self, config: AdaptableConfig) -> None:
        super().__init__(config)
        if config.positions != "learned":
            del self.pos_embed
        if config.positions == "peg":
            self.blocks[0] = BlockThenPositions(config)
        if config.positions in ATTENTIONS:
            for block in self.blocks:
                block.attn = ATTENTIONS[config.positions](config)
        for block, heads, units in zip(self.blocks, config.kept_heads, config.kept_units):
            narrow(block, heads, units)
        if config.merge:
            self.blocks = MergingStack(self.blocks, config.merge)
            self.no_attention_maps = "its tokens are merged, so attention does not lead back to the patches"
        elif len(set(config.kept_heads)) > 1:
            self.no_attention_maps = (
                "its pruned blocks have different numbers of heads: explain the unpruned model"
            )

    def positions(self, grid: Grid) -> Tensor:
        if self.config.positions == "learned":
            return super().positions(grid)
        if self.config.positions != "sincos":
            return self.cls_token.new_zeros(())
        table = sincos(grid, self.config.dim, self.cls_token.device).to(self.cls_token)
        return F.pad(table, (0, 0, self.cls_token.shape[1], 0))[None]  # The class token gets zeros.
