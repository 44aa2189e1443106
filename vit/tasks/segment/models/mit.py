"""MiT, the Mix Transformer (Xie et al., 2021): SegFormer's backbone, a pyramid of four stages.

Every token has a query, but the keys and values come from a shrunken grid, which makes attention on a fine grid cheap.
There is no table of positions. The depthwise MLP, which the paper calls Mix-FFN, tells a token of its neighbours.
Shapes in comments are those of B0's first stage on 512×512 images.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torch import Tensor, nn

from vit.checks import check_counts, check_images, checked_grid
from vit.classifier import Classifier, Grid, MapSize, linear_head
from vit.model import ViTConfig
from vit.model.block import Block
from vit.model.patches import to_image
from vit.variants.cross_attention import CrossAttention
from vit.variants.stages import NormedPatches, StagedConfig, pyramid


@dataclass(frozen=True)
class MiTConfig(StagedConfig):
    dims: tuple[int, ...] = (32, 64, 160, 256)
    depths: tuple[int, ...] = (2, 2, 2, 2)
    heads: tuple[int, ...] = (1, 2, 5, 8)
    reductions: tuple[int, ...] = (8, 4, 2, 1)  # of each side of the grid, for the keys and values
    norm_eps: float = 1e-5

    @property
    def least_side(self) -> int:
        """In pixels. A smaller image would leave some stage without a single key."""
        return max(size.stride * (each - 1) + 1 for size, each in zip(pyramid(self), self.reductions))

    def __post_init__(self) -> None:
        super().__post_init__()
        check_counts(self, len(self.dims), "reductions")


class ReducedBlock(Block):
    """Shrinking the grid is what a patch embedding does: each 8×8 of tokens becomes one."""

    def __init__(self, config: ViTConfig, drop_path: float, reduction: int) -> None:
        super().__init__(config, drop_path, CrossAttention(config))
        of_tokens = replace(config, image_size=reduction, patch_size=reduction, channels=config.dim)
        self.shrink = NormedPatches(of_tokens) if reduction > 1 else None

    def forward(self, x: Tensor, *, grid: Grid | None = None, mask: Tensor | None = None) -> Tensor:
        grid = checked_grid(self, grid, tokens=x.shape[1])
        normed = self.norm1(x)  # (batch, 16384, 32)
        context = self.shrink(to_image(normed, grid)) if self.shrink else normed  # (batch, 256, 32)
        x = x + self.drop(self.attn(normed, context, mask))
        return x + self.drop(self.mlp(self.norm2(x), grid))


class Stage(nn.Module):
    """Patches that overlap their neighbours, then blocks, then a norm."""

    def __init__(self, config: MiTConfig, index: int) -> None:
        super().__init__()
        sizes = config.stage(index, mlp="depthwise")
        inputs = config.dims[index - 1] if index else config.channels
        self.stride = 2 if index else config.patch_size
        overlapping = nn.Conv2d(inputs, sizes.dim, 2 * self.stride - 1, self.stride, padding=self.stride - 1)
        self.patch_embed = NormedPatches(sizes, overlapping)
        self.blocks = nn.ModuleList(
            ReducedBlock(sizes, rate, config.reductions[index]) for rate in config.drop_paths(index)
        )
        self.norm = nn.LayerNorm(sizes.dim, eps=config.norm_eps)

    def forward(self, image: Tensor) -> tuple[Tensor, Grid]:  # (batch, 3, 512, 512)
        grid = math.ceil(image.shape[2] / self.stride), math.ceil(image.shape[3] / self.stride)
        x = self.patch_embed(image)  # (batch, 16384, 32)
        for block in self.blocks:
            x = block(x, grid=grid)
        return self.norm(x), grid


class MiT(Classifier):
    config: MiTConfig
    no_attention_maps = "it has no class token, and its tokens attend to a shrunken grid"

    def __init__(self, config: MiTConfig) -> None:
        super().__init__(config)
        self.stages = nn.ModuleList(Stage(config, index) for index in range(len(config.dims)))
        self.head = linear_head(config.dims[-1], config.num_classes)

    @property
    def map_sizes(self) -> list[MapSize]:
        return pyramid(self.config)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        check_images(images.shape, self.config.channels)
        if min(images.shape[2:]) < (least := self.config.least_side):
            raise ValueError(f"this MiT needs sides of {least} pixels or more, not {tuple(images.shape[2:])}")
        for stage in self.stages:
            tokens, grid = stage(images)
            yield tokens, grid
            images = to_image(tokens, grid)  # The next stage takes this map for its image.

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)


NAMED = {"mit_b0": MiTConfig()} | {
    f"mit_b{size}": MiTConfig(dims=(64, 128, 320, 512), depths=depths)
    for size, depths in enumerate(
        [(2, 2, 2, 2), (3, 4, 6, 3), (3, 4, 18, 3), (3, 8, 27, 3), (3, 6, 40, 3)], 1
    )
}
