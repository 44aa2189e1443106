"""CaiT (Touvron et al., 2021): three changes that let a ViT gain from more than twelve blocks.

LayerScale starts every block near the identity. Talking heads let the heads share what they see.
And the class token stays out until the end, so that the main blocks have one job: describing patches.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from vit.checks import check_number
from vit.classifier import Grid
from vit.model import ViT, ViTConfig
from vit.model.patches import patch_grid
from vit.model.positions import learned_tokens, prepend
from vit.recording import record
from vit.variants.across_heads import ExplicitAttention, across_heads
from vit.variants.cross_attention import ClassAttention
from vit.variants.minis import minis
from vit.variants.parts import VariantBlock


@dataclass(frozen=True)
class CaiTConfig(ViTConfig):
    layer_scale: float = 1e-5  # the scales' starting value

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(self, "layer_scale")


class TalkingHeads(ExplicitAttention):
    def __init__(self, config: ViTConfig) -> None:
        super().__init__(config)
        self.mix_scores = nn.Linear(config.heads, config.heads)
        self.mix_weights = nn.Linear(config.heads, config.heads)

    def weights(self, scores: Tensor) -> Tensor:
        weights = across_heads(self.mix_scores, scores).softmax(dim=-1)
        return self.drop(across_heads(self.mix_weights, weights))


class ClassBlock(VariantBlock):
    """It reads every token, and returns only the class token: (batch, tokens, dim) -> (batch, 1, dim)."""

    def __init__(self, config: CaiTConfig) -> None:
        super().__init__(
            replace(config, mlp="gelu"), attn=ClassAttention(config), layer_scale=config.layer_scale
        )

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        cls_token = x[:, :1] + self.attention_branch(x, grid, mask)
        return cls_token + self.mlp_branch(cls_token, grid=None)


class CaiT(ViT):
    no_attention_maps = "its main blocks have no class token, and their mixed weights are not shares"

    def __init__(self, config: CaiTConfig) -> None:
        # Stochastic depth has the same rate in every block.
        blocks = [
            VariantBlock(config, config.drop_path, TalkingHeads(config), config.layer_scale)
            for _ in range(config.depth)
        ]
        super().__init__(config, blocks=blocks)
        self.class_blocks = nn.ModuleList(ClassBlock(config) for _ in range(2))

    def add_learned_tokens(self) -> None:
        rows, columns = self.config.grid
        self.cls_token = learned_tokens(1, self.config.dim)
        self.pos_embed = learned_tokens(rows * columns, self.config.dim)  # no row for the class token

    def embed(self, images: Tensor, grid: Grid) -> Tensor:
        patches = self.patch_embed(images).contiguous()
        return self.drop(patches + self.positions(grid))

    def encode(self, images: Tensor) -> Tensor:
        tokens, _ = self.last_level(images)
        return tokens

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        grid = patch_grid(images, self.config)
        patches = self.embed(images, grid)  # (batch, 576, 192)
        *earlier, final = self.blocks
        for block in earlier:
            patches = block(patches, grid=grid)
            yield patches, grid
        patches = final(patches, grid=grid)

        x = prepend(self.cls_token, patches)  # (batch, 1 + 576, 192)
        record(self, tokens=x)
        for block in self.class_blocks:  # The patches are read, and no longer change.
            x = torch.cat([block(x), patches], dim=1)
        yield self.norm(x), grid


NAMED = minis("cait", CaiTConfig, depth=3, layer_scale=0.1) | {
    f"cait_{name}{depth}_{side}": CaiTConfig(side, dim=dim, depth=depth, heads=dim // 48, layer_scale=start)
    for name, dim, depth, start, sides in [
        ("xxs", 192, 24, 1e-5, (224, 384)),
        ("xxs", 192, 36, 1e-5, (224, 384)),
        ("xs", 288, 24, 1e-5, (384,)),
        ("s", 384, 24, 1e-5, (224, 384)),
        ("s", 384, 36, 1e-6, (384,)),
        ("m", 768, 36, 1e-6, (384,)),
        ("m", 768, 48, 1e-6, (448,)),
    ]
    for side in sides
}
