"""PiT (Heo et al., 2021): a ViT shaped like a CNN, with fewer and wider tokens as it gets deeper.

Between stages a strided depthwise convolution halves each side of the grid and doubles the width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from vit.checks import check_choice
from vit.model.classifier import linear_head
from vit.model.config import Grid
from vit.model.patches import PatchEmbedding, to_image, to_tokens
from vit.model.positions import resize_positions, split_prefix
from vit.model.recorder import SILENT, Recorder
from vit.variants.deit import TwoHeads
from vit.variants.stages import Staged, StagedConfig, learned_tokens, prepend


@dataclass(frozen=True)
class PiTConfig(StagedConfig):
    distilled: bool = False  # with DeiT's second token

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice(self, distilled=(True, False))
        self.stage(0, image_size=self.image_size)
        if any(wide % narrow for narrow, wide in zip(self.dims, self.dims[1:])):
            raise ValueError(f"each of dims {self.dims} must be a multiple of the one before")


class HalfOverlappingPatches(PatchEmbedding):
    """Windows twice as wide as their step, with no padding, so the grid is one smaller each way."""

    def __init__(self, config: StagedConfig) -> None:
        super().__init__(config.stage(0))
        self.window, self.proj = (
            2 * self.size,
            nn.Conv2d(self.channels, config.dims[0], 2 * self.size, self.size),
        )

    def grid(self, images: Tensor) -> Grid:
        rows, columns = super().grid(images)
        if min(rows, columns) < 2:
            raise ValueError(f"images must be at least {self.window}×{self.window}")
        return rows - 1, columns - 1


class Pool(nn.Module):
    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(narrow, wide, 3, stride=2, padding=1, groups=narrow)
        self.fc = nn.Linear(narrow, wide)  # for the tokens that are not on the grid

    def forward(self, x: Tensor, grid: Grid) -> tuple[Tensor, Grid]:
        prefix, patches = split_prefix(x, grid)
        image = self.conv(
            to_image(patches.contiguous(), grid)
        )  # (batch, 144, 27, 27) -> (batch, 288, 14, 14)
        return torch.cat([self.fc(prefix), to_tokens(image)], dim=1), (image.shape[2], image.shape[3])


class PiT(Staged):
    no_attention_maps = "its tokens are pooled between stages, so attention does not lead back to the patches"

    def __init__(self, config: PiTConfig) -> None:
        super().__init__(config)
        first, last = config.dims[0], config.dims[-1]
        self.patch_embed = HalfOverlappingPatches(config)
        self.grid = self.patch_embed.grid(torch.empty(0, config.channels, *config.image_shape))
        self.cls_token = learned_tokens(1 + config.distilled, first)
        self.pos_embed = learned_tokens(self.grid[0] * self.grid[1], first)  # for the patches alone
        self.stages = nn.ModuleList(config.blocks(index) for index in range(len(config.dims)))
        self.pools = nn.ModuleList(Pool(narrow, wide) for narrow, wide in zip(config.dims, config.dims[1:]))
        self.norm = nn.LayerNorm(last, eps=config.norm_eps)
        self.has_two_heads = config.distilled and config.num_classes > 0
        self.head = (
            TwoHeads((last, last), config.num_classes)
            if self.has_two_heads
            else linear_head(last, config.num_classes)
        )

    def encode_on_grid(
        self, images: Tensor, record: Recorder, keep: int | None = None
    ) -> tuple[Tensor, Grid]:
        grid = self.patch_embed.grid(images)
        x = self.patch_embed(images, record) + resize_positions(
            self.pos_embed, self.grid, grid, antialias=True
        )
        x = record("tokens", prepend(self.cls_token, x))  # (batch, 2 + 729, 144)
        for index, pool in enumerate(self.pools):
            x, grid = pool(self.stages[index](x, grid, record.inside(f"stages.{index}.blocks")), grid)
            record(f"pools.{index}", x)  # (batch, 2 + 196, 288), then (batch, 2 + 49, 576)
        x = self.stages[-1](x, grid, record.inside(f"stages.{len(self.pools)}.blocks"), keep)
        return record("norm", self.norm(x)), grid

    def head_input(self, images: Tensor, record: Recorder = SILENT) -> Tensor:
        tokens, _ = self.encode_on_grid(
            images, record, keep=None if record.active else self.cls_token.shape[1]
        )
        features = record("features", tokens[:, 0])
        return record("both_tokens", tokens[:, :2].flatten(1)) if self.has_two_heads else features


NAMED = {
    f"pit_{name}{'_distilled' * distilled}_224": PiTConfig(
        224, step, dims=(dim, 2 * dim, 4 * dim), depths=(depth, 6, 4), heads=(heads, 2 * heads, 4 * heads),
        distilled=distilled,
    )
    for name, step, dim, depth, heads in [
        ("ti", 8, 64, 2, 2), ("xs", 8, 96, 2, 2), ("s", 8, 144, 2, 3), ("b", 7, 256, 3, 4),
    ]
    for distilled in (False, True)
} | {
    f"pit_mini_{side}": PiTConfig(side, dims=(40, 80), depths=(2, 2), heads=(1, 2), mlp_ratios=(2, 2), num_classes=10)
    for side in (28, 32)
}  # fmt: skip
