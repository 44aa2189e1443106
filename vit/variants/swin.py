"""Swin (Liu et al., 2021): attention inside 7×7 windows, so its cost grows in line with the image.

Every second block shifts the windows, which lets news cross their borders. Between stages, each 2×2
of tokens becomes one. There is no class token, and positions are a bias on the scores.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from vit.checks import check_at_least, check_images, refuse_mask
from vit.classifier import Classifier, Grid, MapSize, linear_head
from vit.model import ViTConfig
from vit.recording import record
from vit.variants.parts import GridAttention, VariantBlock
from vit.variants.positions import RelativeBias
from vit.variants.stages import NormedPatches, StagedConfig, pyramid


@dataclass(frozen=True)
class SwinConfig(StagedConfig):
    window: int = 7
    norm_eps: float = 1e-5
    # A grid that whole windows do not cover is padded: by timm after the shift, and by transformers before it.
    pad_before_shift: bool = False

    def stage_window(self, index: int) -> Grid:
        """No larger than that stage's grid."""
        stride = pyramid(self)[index].stride
        rows, columns = (math.ceil(side / stride) for side in self.image_shape)
        return min(self.window, rows), min(self.window, columns)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(1, self, "window")


class WindowAttention(GridAttention):
    def __init__(
        self, config: ViTConfig, window: Grid, shifted: bool, pad_before_shift: bool = False
    ) -> None:
        super().__init__(config)
        self.window = window
        self.shifted = shifted
        self.pad_before_shift = pad_before_shift
        self.relative = RelativeBias(window, config.heads)

    def mix(self, x: Tensor, mask: Tensor | None, grid: Grid) -> Tensor:
        refuse_mask(self, mask, "its scores are between the tokens of one window, not of the whole image")
        down, right = self.shift(grid)
        x = x.unflatten(1, grid)  # (batch, 56, 56, 96)
        if self.pad_before_shift:
            x = _pad_to_multiple(x, self.window)
        rolled = x.shape[1], x.shape[2]
        x = _pad_to_multiple(_roll(x, -down, -right), self.window)
        padded = x.shape[1], x.shape[2]
        sizes = {"rows": padded[0] // self.window[0], "y": self.window[0], "x": self.window[1]}
        x = rearrange(x, "b (rows y) (cols x) d -> b (y x) (rows cols) d", **sizes)  # (batch, 49, 64, 96)

        # Each of the 64 windows' heads count as further heads. With qkv's outputs in this order, that is
        # only a view, and all images share one bias.
        qkv = rearrange(self.qkv(x), "b n w (h three d) -> b n three (w h) d", h=self.heads, three=3)
        bias = self.relative(self.window) + self.seams(padded, down, right, x)  # (64, 3, 49, 49)
        x = self.attend(qkv, bias.flatten(0, 1))

        x = rearrange(x, "b (y x) (rows cols d) -> b (rows y) (cols x) d", d=self.proj.in_features, **sizes)
        x = _roll(x[:, : rolled[0], : rolled[1]], down, right)
        return x[:, : grid[0], : grid[1]].flatten(1, 2)  # without the padding

    def shift(self, grid: Grid) -> Grid:
        """Half a window, along each side that has more than one window."""
        if not self.shifted:
            return 0, 0
        down, right = (size // 2 if side > size else 0 for side, size in zip(grid, self.window))
        if self.pad_before_shift and not (down and right):  # transformers shifts both sides or neither.
            return 0, 0
        return down, right

    def seams(self, grid: Grid, down: int, right: int, like: Tensor) -> Tensor:
        """Rolling brings opposite edges of the image into one window. This bias keeps them apart."""
        from_the_top = torch.arange(grid[0], device=like.device) >= grid[0] - down
        from_the_left = torch.arange(grid[1], device=like.device) >= grid[1] - right
        # Number the four pieces of the rolled grid. Only tokens of the same piece may see each other.
        piece = torch.where(from_the_top, 2, 0)[:, None] + torch.where(from_the_left, 1, 0)
        piece = rearrange(
            piece, "(rows y) (cols x) -> (rows cols) 1 (y x)", y=self.window[0], x=self.window[1]
        )
        apart = piece[..., None] != piece[..., None, :]
        return torch.where(apart, -100.0, 0.0).to(like.dtype)


def _roll(x: Tensor, down: int, right: int) -> Tensor:
    return x.roll((down, right), dims=(1, 2)) if down or right else x


def _pad_to_multiple(x: Tensor, step: Grid) -> Tensor:
    """(batch, rows, columns, dim), with zeros below and to the right."""
    below = -x.shape[1] % step[0]
    beside = -x.shape[2] % step[1]
    return F.pad(x, (0, 0, 0, beside, 0, below)) if below or beside else x


def _stage(config: SwinConfig, index: int) -> nn.ModuleList:
    blocks = nn.ModuleList()
    for number, rate in enumerate(config.drop_paths(index)):
        shifted = number % 2 == 1
        attn = WindowAttention(
            config.stage(index), config.stage_window(index), shifted, config.pad_before_shift
        )
        blocks.append(VariantBlock(config.stage(index), rate, attn))
    return blocks


class Swin(Classifier):
    config: SwinConfig
    no_attention_maps = "it has no class token, and its tokens attend only inside windows and are then merged"

    def __init__(self, config: SwinConfig) -> None:
        super().__init__(config)
        self.patch_embed = NormedPatches(config.stage(0))
        self.stages = nn.ModuleList(_stage(config, index) for index in range(len(config.dims)))
        self.merges = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(4 * narrow, eps=config.norm_eps), nn.Linear(4 * narrow, wide, bias=False)
            )
            for narrow, wide in pairwise(config.dims)
        )
        self.norm = nn.LayerNorm(config.dims[-1], eps=config.norm_eps)
        self.head = linear_head(config.dims[-1], config.num_classes)

    @property
    def map_sizes(self) -> list[MapSize]:
        return pyramid(self.config)

    def levels(self, images: Tensor) -> Iterator[tuple[Tensor, Grid]]:
        x, grid = self.embed(images)  # (batch, 3136, 96)
        for index, blocks in enumerate(self.stages):
            for block in blocks.children():
                x = block(x, grid=grid)
            if index < len(self.merges):
                yield x, grid
                x, grid = self.merge(index, x, grid)  # (batch, 784, 192), …
                record(self, **{f"merges.{index}": x})
        yield self.norm(x), grid

    def embed(self, images: Tensor) -> tuple[Tensor, Grid]:
        check_images(images.shape, self.config.channels)
        size = self.config.patch_size
        images = _pad_to_multiple(images.movedim(1, 3), (size, size)).movedim(3, 1)
        return self.patch_embed(images), (images.shape[2] // size, images.shape[3] // size)

    def merge(self, index: int, x: Tensor, grid: Grid) -> tuple[Tensor, Grid]:
        """Each 2×2 of tokens becomes one."""
        x = _pad_to_multiple(x.unflatten(1, grid), (2, 2))
        grid = x.shape[1] // 2, x.shape[2] // 2
        x = rearrange(x, "b (rows y) (cols x) d -> b (rows cols) (x y d)", y=2, x=2)
        return self.merges[index](x), grid

    def pool(self, tokens: Tensor) -> Tensor:
        return tokens.mean(dim=1)


NAMED = {
    f"swin_{name}_patch4_window{window}_{32 * window}": SwinConfig(
        image_size=32 * window,
        dims=(dim, 2 * dim, 4 * dim, 8 * dim),
        depths=(2, 2, depth, 2),
        heads=(heads, 2 * heads, 4 * heads, 8 * heads),
        window=window,
    )
    for name, dim, heads, depth, window in [
        ("tiny", 96, 3, 6, 7),
        ("small", 96, 3, 18, 7),
        ("base", 128, 4, 18, 7),
        ("large", 192, 6, 18, 7),
        ("base", 128, 4, 18, 12),
        ("large", 192, 6, 18, 12),
    ]
} | {
    f"swin_mini_{side}": SwinConfig(
        side,
        step,
        dims=(40, 80),
        depths=(2, 2),
        heads=(1, 2),
        mlp_ratios=(2, 2),
        num_classes=10,
        window=window,
    )
    for side, step, window in [(28, 2, 7), (32, 4, 4)]
}
