"""Swin (Liu et al., 2021): attention inside 7×7 windows, so its cost grows in line with the image.

Every second block shifts the windows, which lets news cross their borders. Between stages, each 2×2
of tokens becomes one. There is no class token, and positions are a bias on the scores.
"""

from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn

from vit.checks import check_at_least
from vit.model import ViTConfig
from vit.model.attention import Attention
from vit.model.classifier import linear_head
from vit.model.config import NO_GRID, Grid
from vit.model.recorder import SILENT, Recorder
from vit.variants.positions import RelativeBias
from vit.variants.stages import NormedPatches, Staged, StagedConfig
from vit_kernels.layers import Linear


@dataclass(frozen=True)
class SwinConfig(StagedConfig):
    window: int = 7
    norm_eps: float = 1e-5

    def stage_window(self, index: int) -> Grid:
        """No larger than that stage's grid."""
        rows, columns = (min(self.window, side // self.patch_size >> index) for side in self.image_shape)
        return rows, columns

    def check_tiling(self, height: int, width: int) -> None:
        for index in range(len(self.dims)):
            rows, columns = (max(1, side) * self.patch_size << index for side in self.stage_window(index))
            if height % rows or width % columns:
                raise ValueError(
                    f"stage {index}'s windows are {rows}×{columns} pixels, and do not tile {height}×{width}"
                )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(1, self, "window")
        self.check_tiling(*self.image_shape)


class WindowAttention(Attention):
    def __init__(self, config: ViTConfig, window: Grid, shifted: bool) -> None:
        super().__init__(config)
        self.window, self.shifted = window, shifted
        self.relative = RelativeBias(window, config.heads)

    def forward(
        self, x: Tensor, grid: Grid = NO_GRID, record: Recorder = SILENT, keep: int | None = None
    ) -> Tensor:
        down, right = (
            size // 2 if self.shifted and side > size else 0 for side, size in zip(grid, self.window)
        )
        sizes = {"rows": grid[0] // self.window[0], "y": self.window[0], "x": self.window[1]}
        x = _roll(x.unflatten(1, grid), -down, -right)
        x = rearrange(
            x, "b (rows y) (cols x) d -> b (y x) (rows cols) d", **sizes
        )  # (batch, 49, 64 windows, 96)

        # Each window's heads count as further heads. With qkv's outputs in this order, that is only a view,
        # and all images share one bias.
        qkv = rearrange(
            record("qkv", self.qkv(x)), "b n w (h three d) -> b n three (w h) d", h=self.heads, three=3
        )
        bias = self.relative(self.window) + self.seams(grid, down, right, x)  # (64, 3, 49, 49)
        x = self.attend(qkv, grid, record, bias.flatten(0, 1))

        x = rearrange(x, "b (y x) (rows cols d) -> b (rows y) (cols x) d", d=self.proj.in_features, **sizes)
        return record("proj", self.proj(record("mixed", _roll(x, down, right).flatten(1, 2))))

    def seams(self, grid: Grid, down: int, right: int, like: Tensor) -> Tensor:
        """Rolling brings opposite edges of the image into one window. They must not see each other."""
        rows, columns = (torch.arange(side, device=like.device) for side in grid)
        part = 2 * (rows[:, None] >= grid[0] - down) + (
            columns >= grid[1] - right
        )  # which came round the edge
        part = rearrange(part, "(rows y) (cols x) -> (rows cols) 1 (y x)", y=self.window[0], x=self.window[1])
        return (part[..., None] != part[..., None, :]).to(like.dtype) * -100


def _roll(x: Tensor, down: int, right: int) -> Tensor:
    return x.roll((down, right), dims=(1, 2)) if down or right else x


class Swin(Staged):
    no_attention_maps = "it has no class token, and its tokens attend only inside windows and are then merged"

    def __init__(self, config: SwinConfig) -> None:
        super().__init__(config)
        self.patch_embed = NormedPatches(config.stage(0))
        self.stages = nn.ModuleList()
        for index in range(len(config.dims)):
            self.stages.append(blocks := config.blocks(index))
            for number, block in enumerate(blocks):
                block.attn = WindowAttention(config.stage(index), config.stage_window(index), number % 2 == 1)
        self.merges = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(4 * narrow, eps=config.norm_eps), Linear(4 * narrow, wide, bias=False))
            for narrow, wide in zip(config.dims, config.dims[1:])
        )
        self.norm = nn.LayerNorm(config.dims[-1], eps=config.norm_eps)
        self.head = linear_head(config.dims[-1], config.num_classes)

    def encode_on_grid(self, images: Tensor, record: Recorder) -> tuple[Tensor, Grid]:
        grid = self.patch_embed.grid(images)
        self.config.check_tiling(*images.shape[2:])
        x = self.patch_embed(images, record)  # (batch, 3136, 96)
        for index, blocks in enumerate(self.stages):
            if index:
                grid = grid[0] // 2, grid[1] // 2
                x = rearrange(x, "b (rows y cols x) d -> b (rows cols) (x y d)", rows=grid[0], y=2, x=2)
                x = record(f"merges.{index - 1}", self.merges[index - 1](x))  # (batch, 784, 192), …
            x = blocks(x, grid, record.inside(f"stages.{index}.blocks"))
        return record("norm", self.norm(x)), grid

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)


NAMED = {
    f"swin_{name}_patch4_window{window}_{32 * window}": SwinConfig(
        32 * window, dims=tuple(dim << n for n in range(4)), depths=(2, 2, depth, 2),
        heads=tuple(dim // 32 << n for n in range(4)), window=window,
    )
    for name, dim, depth, window in [
        ("tiny", 96, 6, 7), ("small", 96, 18, 7), ("base", 128, 18, 7), ("large", 192, 18, 7),
        ("base", 128, 18, 12), ("large", 192, 18, 12),
    ]
} | {
    f"swin_mini_{side}": SwinConfig(
        side, step, dims=(40, 80), depths=(2, 2), heads=(1, 2), mlp_ratios=(2, 2), num_classes=10, window=window
    )
    for side, step, window in [(28, 2, 7), (32, 4, 4)]
}  # fmt: skip
