"""PiT (Heo et al., 2021): a ViT shaped like a CNN, with fewer and wider tokens as it gets deeper.

Between stages a strided depthwise convolution halves each side of the grid and doubles the width.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from vit.checks import check_choice, check_images, check_whole_patches
from vit.classifier import Classifier, Grid, MapSize, linear_head
from vit.model.block import Block
from vit.model.patches import PatchEmbedding, split_prefix, to_image, to_tokens
from vit.model.positions import learned_tokens, prepend, resize_positions
from vit.recording import record
from vit.variants.deit import TwoHeads, tokens_for_head
from vit.variants.stages import StagedConfig, pyramid


@dataclass(frozen=True)
class PiTConfig(StagedConfig):
    distilled: bool = False  # with DeiT's second token

    def grid_for(self, height: int, width: int) -> Grid:
        """A patch is twice as wide as its step and there is no padding, so the grid is one smaller each way."""
        window = 2 * self.patch_size
        if min(height, width) < window:
            raise ValueError(f"images must be at least {window}×{window}")
        return height // self.patch_size - 1, width // self.patch_size - 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, distilled=(True, False))
        check_whole_patches(self.image_size, self.patch_size)
        if any(wide % narrow for narrow, wide in pairwise(self.dims)):
            raise ValueError(f"each of dims {self.dims} must be a multiple of the one before")


class Pool(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(narrow, wide, 3, stride=2, padding=1, groups=narrow)
        self.fc = nn.Linear(narrow, wide)  # for the tokens that are not on the grid

    def forward(self, x: Tensor, grid: Grid) -> tuple[Tensor, Grid]:
        prefix, patches = split_prefix(x, grid)
        image = self.conv(to_image(patches, grid))  # (batch, 144, 27, 27) -> (batch, 288, 14, 14)
        return torch.cat([self.fc(prefix), to_tokens(image)], dim=1), (image.shape[2], image.shape[3])


class PiT(Classifier):
    config: PiTConfig
    no_attention_maps = "its tokens are pooled between stages, so attention does not lead back to the patches"

    def __init__(self, config: PiTConfig) -> None:
        super().__init__(config)
        first, last = config.dims[0], config.dims[-1]
        overlapping = nn.Conv2d(config.channels, first, 2 * config.patch_size, stride=config.patch_size)
        self.patch_embed = PatchEmbedding(config.stage(0), proj=overlapping)
        self.grid = config.grid_for(*config.image_shape)
        self.cls_token = learned_tokens(2 if config.distilled else 1, first)
        self.pos_embed = learned_tokens(self.grid[0] * self.grid[1], first)  # for the patches alone
        self.stages = nn.ModuleList(
            nn.ModuleList(Block(config.stage(index), rate) for rate in config.drop_paths(index))
            for index in range(len(config.dims))
        )
        self.pools = nn.ModuleList(Pool(narrow, wide) for narrow, wide in pairwise(config.dims))
        self.norm = nn.LayerNorm(last, eps=config.norm_eps)
        if config.distilled and config.num_classes:
            self.head = TwoHeads((last, last), config.num_classes)
        else:
            self.head = linear_head(last, config.num_classes)

    @property
    def map_sizes(self) -> list[MapSize]:
        return pyramid(self.config)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        check_images(images.shape, self.config.channels, self.config.patch_size)
        grid = self.config.grid_for(*images.shape[2:])
        patches = self.patch_embed(images) + resize_positions(self.pos_embed, self.grid, grid, antialias=True)
        x = prepend(self.cls_token, patches)  # (batch, 2 + 729, 144)
        record(self, tokens=x)
        for index, blocks in enumerate(self.stages):
            for block in blocks.children():
                x = block(x, grid=grid)
            if index < len(self.pools):
                yield x, grid
                x, grid = self.pools[index](x, grid)  # (batch, 2 + 196, 288), then (batch, 2 + 49, 576)
                record(self, **{f"pools.{index}": x})
        yield self.norm(x), grid

    def head_input(self, images: Tensor) -> Tensor:
        return tokens_for_head(self, images)


NAMED = {
    f"pit_{name}{suffix}_224": PiTConfig(
        image_size=224,
        patch_size=step,
        dims=(dim, 2 * dim, 4 * dim),
        depths=(depth, 6, 4),
        heads=(heads, 2 * heads, 4 * heads),
        distilled=distilled,
    )
    for name, step, dim, depth, heads in [
        ("ti", 8, 64, 2, 2),
        ("xs", 8, 96, 2, 2),
        ("s", 8, 144, 2, 3),
        ("b", 7, 256, 3, 4),
    ]
    for suffix, distilled in [("", False), ("_distilled", True)]
} | {
    f"pit_mini_{side}": PiTConfig(
        side, dims=(40, 80), depths=(2, 2), heads=(1, 2), mlp_ratios=(2, 2), num_classes=10
    )
    for side in (28, 32)
}
