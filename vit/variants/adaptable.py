"""The textbook ViT with parts that can be swapped by a setting: positions, token merging and pruning."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from vit.checks import check_at_least, check_choice, check_counts
from vit.classifier import Grid
from vit.model import ViT, ViTConfig
from vit.model.block import Block, drop_paths
from vit.model.patches import patch_grid
from vit.model.positions import learned_tokens
from vit.variants.merging import Merges, MergingBlock
from vit.variants.parts import VariantBlock
from vit.variants.positions import BlockThenPositions, RelativeAttention, RotaryAttention, sincos
from vit.variants.pruning import narrowed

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
        if self.positions == "sincos" and self.dim % 4:
            raise ValueError(f"sincos needs a dim that is a multiple of 4, not {self.dim}")
        if self.positions == "rope" and self.head_dim % 4:
            raise ValueError(f"rope needs a head dim that is a multiple of 4, not {self.head_dim}")
        if self.positions == "peg" and self.depth < 2:
            raise ValueError("peg comes after the first block, so it needs a depth of 2 or more")
        if self.merge and (self.mlp == "depthwise" or self.positions in ("relative", "peg", "rope")):
            raise ValueError(
                "merging breaks up the grid, which the depthwise MLP and relative, peg and rope need"
            )
        if self.kept_heads and self.positions == "relative":
            raise ValueError("a model with relative positions cannot be pruned")


def new_block(config: AdaptableConfig, index: int, layer_scale: float | None) -> Block:
    """The textbook's block, unless a setting asks for another."""
    rate = drop_paths(config.drop_path, config.depth)[index]
    sizes: ViTConfig = config
    if config.kept_heads:
        sizes = narrowed(config, config.kept_heads[index], config.kept_units[index])

    if config.merge:
        return MergingBlock(sizes, rate, config.merge, layer_scale)
    if config.positions == "peg" and index == 0:
        return BlockThenPositions(sizes, rate, layer_scale)
    if config.positions in ATTENTIONS:
        return VariantBlock(sizes, rate, ATTENTIONS[config.positions](sizes), layer_scale)
    if layer_scale is not None:
        return VariantBlock(sizes, rate, layer_scale=layer_scale)
    return Block(sizes, rate)


class Adaptable(ViT):
    config: AdaptableConfig
    class_tokens = 1

    def __init__(
        self,
        config: AdaptableConfig,
        patch_embed: nn.Module | None = None,
        head: nn.Module | None = None,
        layer_scale: float | None = None,
    ) -> None:
        blocks = [new_block(config, index, layer_scale) for index in range(config.depth)]
        super().__init__(config, patch_embed, blocks, head)
        if config.merge:
            self.no_attention_maps = "its tokens are merged, so attention does not lead back to the patches"
        elif len(set(config.kept_heads)) > 1:
            self.no_attention_maps = (
                "its pruned blocks have different numbers of heads: explain the unpruned model"
            )

    def add_learned_tokens(self) -> None:
        rows, columns = self.config.grid
        self.cls_token = learned_tokens(self.class_tokens, self.config.dim)
        if self.config.positions == "learned":
            self.pos_embed = learned_tokens(self.class_tokens + rows * columns, self.config.dim)

    def positions(self, grid: Grid) -> Tensor:
        if self.config.positions == "learned":
            return super().positions(grid)
        if self.config.positions == "sincos":
            table = sincos(grid, self.config.dim, self.cls_token.device).to(self.cls_token)
            return F.pad(table, (0, 0, self.class_tokens, 0))[None]  # The class token gets zeros.
        return self.cls_token.new_zeros(())

    def encode(self, images: Tensor) -> Tensor:
        if not self.config.merge:
            return super().encode(images)
        grid = patch_grid(images, self.config)
        x = self.embed(images, grid)
        merges = Merges(x, grid)
        for block in self.blocks:
            x = block(x, merges=merges)
        return self.norm(merges.spread(x))

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        if not self.config.merge:
            yield from super().levels(images)
            return
        grid = patch_grid(images, self.config)
        x = self.embed(images, grid)
        merges = Merges(x, grid)
        *earlier, last = self.blocks
        for block in earlier:
            x = block(x, merges=merges)
            yield merges.spread(x), grid
        yield self.norm(merges.spread(last(x, merges=merges))), grid
